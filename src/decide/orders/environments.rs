//! The commands on a pull request's own environments: `destroy`, `up`, `extend` and `forget`.

use super::{Reply, is_selected, names};
use crate::command::{Origin, Scope, Selector};
use crate::decide::draft::Draft;
use crate::decide::planning::Asks;
use crate::decide::{lifecycle, speech};
use crate::model::{Actor, Cause, Environment, Order, Period, Recipe, Stage, clock};
use crate::report::markdown::code;

/// The selected environments of this subject that pass `test`.
fn chosen(draft: &Draft, selector: &Selector, test: impl Fn(&Environment) -> bool) -> Vec<Environment> {
    draft.kept().filter(|environment| is_selected(selector, environment) && test(environment)).cloned().collect()
}

pub(super) fn destroy(
    draft: &mut Draft,
    order: &Order,
    selector: &Selector,
    from: Option<Origin>,
    asks: &mut Asks,
) -> Reply {
    let environments =
        chosen(draft, selector, |environment| environment.ending.is_some() || environment.is_ephemeral());
    if environments.is_empty() {
        return Reply::Now(
            "There is no ephemeral environment or teardown here. To park a standing project, set `destroy: true` for \
             it in `furrow.yaml`."
                .into(),
        );
    }
    if environments.iter().any(|environment| environment.writer.is_some()) {
        return Reply::NotYet;
    }
    let mut recipes = Vec::new();
    for environment in &environments {
        match from.map(|origin| newer_recipe(draft, environment, origin).map(|recipe| (recipe, origin))).transpose() {
            Ok(recipe) => recipes.push(recipe),
            Err(because) => return Reply::Now(format!("Not planned: {because}")),
        }
    }
    let now = draft.facts.now;
    for (environment, recipe) in environments.iter().zip(recipes) {
        draft.edit(&environment.address, |environment| {
            lifecycle::end(environment, Cause::Asked, now);
            lifecycle::retry(environment, recipe, now);
        });
        asks.insert(environment.address.clone(), (order.id, Scope::default()));
    }
    Reply::Later(Stage::Planning)
}

/// The last apply's variables and state, with source from the head or the default branch.
fn newer_recipe(draft: &mut Draft, environment: &Environment, origin: Origin) -> Result<Recipe, String> {
    let facts = draft.facts;
    let (tip, place) = match (origin, &facts.proposed, facts.pull()) {
        (Origin::Default, ..) => (&facts.default, "the default branch"),
        (Origin::Head, _, Some(pull)) if !draft.may_plan_head() => return Err(speech::notes::untrusted(&pull.head)),
        (Origin::Head, Some(Ok(tip)), _) => (tip, "the head"),
        (Origin::Head, Some(Err(obstacle)), _) => return Err(speech::notes::obstacle(obstacle)),
        (Origin::Head, None, _) => {
            return Err("there is no head to read here. Try `furrow destroy --from default`.".into());
        }
    };
    let (site, location) = tip.at(&environment.address).ok_or_else(|| {
        format!(
            "{place} has no project with the state of {}. Put it back there, or leave `--from` out.",
            code(&environment.project)
        )
    })?;
    draft.sources.push(site.root.checkout.clone());
    let mut recipe = tip.recipe(site, location, facts.pull());
    recipe.steps = facts.policy.steps(&facts.default.rules_for(site));
    if let Some(last) = &environment.recipe {
        (recipe.variables, recipe.inputs) = (last.variables.clone(), last.inputs.clone());
    }
    Ok(recipe)
}

pub(super) fn up(draft: &mut Draft, order: &Order, selector: &Selector, asks: &mut Asks) -> Reply {
    let is_down = |environment: &Environment| match &environment.ending {
        None => environment.asleep,
        Some(ending) if ending.cause.parks() => true,
        // A teardown that failed half way may need an apply, as of `force_destroy`, to get any further.
        Some(ending) => {
            let is_wanted = draft.facts.merged_tree().is_some_and(|tip| tip.at(&environment.address).is_some());
            ending.cause != Cause::Operator && ending.failures > 0 && is_wanted
        }
    };
    let environments = chosen(draft, selector, is_down);
    if environments.is_empty() {
        return Reply::Now(
            match draft.facts.is_closed() {
                true => "This pull request is closed. Reopen it to have an environment again.",
                false => {
                    "Nothing here is parked by `furrow destroy` or by its `ttl`. A project with `destroy: true` \
                     comes back when that is removed."
                }
            }
            .into(),
        );
    }
    if environments.iter().any(|environment| environment.writer.is_some()) {
        return Reply::NotYet;
    }
    let now = draft.facts.now;
    for environment in &environments {
        draft.edit(&environment.address, |environment| lifecycle::wake(environment, now));
        asks.insert(environment.address.clone(), (order.id, Scope::default()));
    }
    Reply::Later(Stage::Planning)
}

pub(super) fn extend(draft: &mut Draft, selector: &Selector, period: Period) -> String {
    let is_too_late = |environment: &Environment| {
        environment.ending.as_ref().is_some_and(|ending| ending.cause != Cause::Expired || ending.started)
    };
    let environments =
        chosen(draft, selector, |environment| environment.expires_at().is_some() && !is_too_late(environment));
    if environments.is_empty() {
        return "Nothing here is live with a `ttl` to extend. To bring a parked environment back, comment `furrow up`."
            .into();
    }
    let now = draft.facts.now;
    let mut lines = Vec::new();
    for environment in &environments {
        let until = environment.expires_at().unwrap_or(now).max(now) + period;
        draft.edit(&environment.address, |environment| {
            environment.extended_until = Some(until);
            lifecycle::call_off(environment, Cause::Expired);
        });
        lines.push(format!("Extended: {} now expires at {}.", code(&environment.project), clock(until)));
    }
    lines.join("\n\n")
}

pub(super) fn forget(draft: &mut Draft, actor: &Actor, selector: &Selector) -> String {
    let environments = chosen(draft, selector, |environment| environment.ending.is_some());
    if environments.is_empty()
        && let Some(reply) = forget_leaks(draft, actor, selector)
    {
        return reply;
    }
    if environments.is_empty() {
        return "There is no teardown here to give up. `furrow forget` abandons one that cannot finish; \
             `furrow destroy` starts one."
            .into();
    }
    // The others may only be waiting for the one that is stuck.
    if environments.len() > 1 && selector.is_all() {
        return format!(
            "Not forgotten: there are several teardowns here, of {}. Name the one to give up with `-p NAME`.",
            names(&environments)
        );
    }
    if environments.iter().any(|environment| environment.writer.is_some()) {
        return "Not forgotten: the engine is at work on it. Wait for the result, or comment `furrow cancel` first."
            .into();
    }
    for environment in &environments {
        draft.audit(actor.clone(), "forget", &environment.address);
        draft.environments.remove(&environment.address);
    }
    let mut remains: Vec<String> = environments.iter().filter_map(speech::notes::remains).collect();
    remains.extend(environments.iter().flat_map(|environment| speech::leaks::lists(&environment.leaks)));
    let is_wanted =
        |environment: &Environment| draft.facts.merged_tree().is_some_and(|tip| tip.at(&environment.address).is_some());
    if environments.iter().any(is_wanted) {
        remains.push(
            "This pull request is open, so it is planned again, and its next apply takes that state over.".into(),
        );
    }
    format!(
        "Forgotten: {}. Nothing more is destroyed and the state is kept, so whatever is left is now yours to \
         remove.\n\n{}",
        names(&environments),
        remains.join("\n\n")
    )
}

/// Gives up on what was left behind in environments that go on. `None` if there is nothing of the kind.
fn forget_leaks(draft: &mut Draft, actor: &Actor, selector: &Selector) -> Option<String> {
    let known = draft.runs.keys().filter_map(|address| draft.environments.get(address));
    let leaking = known.filter(|own| is_selected(selector, own) && !own.leaks.is_empty() && own.ending.is_none());
    let environments: Vec<Environment> = leaking.cloned().collect();
    if environments.len() > 1 && selector.is_all() {
        return Some(format!(
            "Not forgotten: objects were left behind in {}. Name one with `-p NAME`.",
            names(&environments)
        ));
    }
    for environment in &environments {
        draft.audit(actor.clone(), "forget", &environment.address);
        draft.edit(&environment.address, |environment| environment.leaks.clear());
    }
    let heading = format!(
        "Forgotten: the objects that were left behind in {}, which are now yours to remove. The environment itself stays.",
        names(&environments)
    );
    let lists = environments.iter().flat_map(|environment| speech::leaks::lists(&environment.leaks));
    (!environments.is_empty()).then(|| speech::paragraphs([heading].into_iter().chain(lists)))
}
