//! The commands on a pull request's own environments: `destroy`, `up`, `extend` and `forget`.

use super::{Reply, is_selected, names};
use crate::command::{Origin, Scope, Selector};
use crate::decide::draft::PassState;
use crate::decide::planning::Asks;
use crate::decide::{lifecycle, speech};
use crate::model::{Actor, CommandRequest, CommandState, Environment, Period, RunSource, TeardownReason, clock};
use crate::report::markdown::code;

/// The selected environments of this subject that pass `test`.
fn chosen(pass: &PassState, selector: &Selector, test: impl Fn(&Environment) -> bool) -> Vec<Environment> {
    pass.kept().filter(|environment| is_selected(selector, environment) && test(environment)).cloned().collect()
}

pub(super) fn destroy(
    pass: &mut PassState,
    request: &CommandRequest,
    selector: &Selector,
    from: Option<Origin>,
    asks: &mut Asks,
) -> Reply {
    let environments =
        chosen(pass, selector, |environment| environment.teardown.is_some() || environment.is_ephemeral());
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
    let mut sources = Vec::new();
    for environment in &environments {
        match from.map(|origin| newer_source(pass, environment, origin).map(|source| (source, origin))).transpose() {
            Ok(source) => sources.push(source),
            Err(because) => return Reply::Now(format!("Not planned: {because}")),
        }
    }
    let now = pass.facts.now;
    for (environment, source) in environments.iter().zip(sources) {
        pass.edit(&environment.state_id, |environment| {
            lifecycle::end(environment, TeardownReason::Asked, now);
            lifecycle::retry(environment, source, now);
        });
        asks.insert(environment.state_id.clone(), (request.id, Scope::default()));
    }
    Reply::Later(CommandState::Planning)
}

/// The last apply's variables and state, with source from the head or the default branch.
fn newer_source(pass: &mut PassState, environment: &Environment, origin: Origin) -> Result<RunSource, String> {
    let facts = pass.facts;
    let (tree, place) = match (origin, &facts.proposed, facts.pull()) {
        (Origin::Default, ..) => (&facts.default, "the default branch"),
        (Origin::Head, _, Some(pull)) if !pass.may_plan_head() => return Err(speech::notes::untrusted(&pull.head)),
        (Origin::Head, Some(Ok(tree)), _) => (tree, "the head"),
        (Origin::Head, Some(Err(obstacle)), _) => return Err(speech::notes::obstacle(obstacle)),
        (Origin::Head, None, _) => {
            return Err("there is no head to read here. Try `furrow destroy --from default`.".into());
        }
    };
    let (located, location) = tree.at(&environment.state_id).ok_or_else(|| {
        format!(
            "{place} has no project with the state of {}. Put it back there, or leave `--from` out.",
            code(&environment.project)
        )
    })?;
    pass.sources.push(located.root.checkout.clone());
    let mut source = tree.source(located, location, facts.pull());
    source.steps = facts.settings.steps(&facts.default.rules_for(located));
    if let Some(last) = &environment.source {
        (source.variables, source.inputs) = (last.variables.clone(), last.inputs.clone());
    }
    Ok(source)
}

pub(super) fn up(pass: &mut PassState, request: &CommandRequest, selector: &Selector, asks: &mut Asks) -> Reply {
    let is_down = |environment: &Environment| match &environment.teardown {
        None => environment.asleep,
        Some(teardown) if teardown.cause.parks() => true,
        // A teardown that failed half way may need an apply, as of `force_destroy`, to get any further.
        Some(teardown) => {
            let is_wanted = pass.facts.merged_tree().is_some_and(|tree| tree.at(&environment.state_id).is_some());
            teardown.cause != TeardownReason::Operator && teardown.failures > 0 && is_wanted
        }
    };
    let environments = chosen(pass, selector, is_down);
    if environments.is_empty() {
        return Reply::Now(
            match pass.facts.is_closed() {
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
    let now = pass.facts.now;
    for environment in &environments {
        pass.edit(&environment.state_id, |environment| lifecycle::wake(environment, now));
        asks.insert(environment.state_id.clone(), (request.id, Scope::default()));
    }
    Reply::Later(CommandState::Planning)
}

pub(super) fn extend(pass: &mut PassState, selector: &Selector, period: Period) -> String {
    let is_too_late = |environment: &Environment| {
        environment
            .teardown
            .as_ref()
            .is_some_and(|teardown| teardown.cause != TeardownReason::Expired || teardown.started)
    };
    let environments =
        chosen(pass, selector, |environment| environment.expires_at().is_some() && !is_too_late(environment));
    if environments.is_empty() {
        return "Nothing here is live with a `ttl` to extend. To bring a parked environment back, comment `furrow up`."
            .into();
    }
    let now = pass.facts.now;
    let mut lines = Vec::new();
    for environment in &environments {
        let until = environment.expires_at().unwrap_or(now).max(now) + period;
        pass.edit(&environment.state_id, |environment| {
            environment.extended_until = Some(until);
            lifecycle::call_off(environment, TeardownReason::Expired);
        });
        lines.push(format!("Extended: {} now expires at {}.", code(&environment.project), clock(until)));
    }
    lines.join("\n\n")
}

pub(super) fn forget(pass: &mut PassState, actor: &Actor, selector: &Selector) -> String {
    let environments = chosen(pass, selector, |environment| environment.teardown.is_some());
    if environments.is_empty()
        && let Some(reply) = forget_leaks(pass, actor, selector)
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
        pass.audit(actor.clone(), "forget", &environment.state_id);
        pass.environments.remove(&environment.state_id);
    }
    let mut remains: Vec<String> = environments.iter().filter_map(speech::notes::remains).collect();
    remains.extend(environments.iter().flat_map(|environment| speech::leaks::lists(&environment.leaks)));
    let is_wanted = |environment: &Environment| {
        pass.facts.merged_tree().is_some_and(|tree| tree.at(&environment.state_id).is_some())
    };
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
fn forget_leaks(pass: &mut PassState, actor: &Actor, selector: &Selector) -> Option<String> {
    let known = pass.runs.keys().filter_map(|state_id| pass.environments.get(state_id));
    let leaking = known.filter(|own| is_selected(selector, own) && !own.leaks.is_empty() && own.teardown.is_none());
    let environments: Vec<Environment> = leaking.cloned().collect();
    if environments.len() > 1 && selector.is_all() {
        return Some(format!(
            "Not forgotten: objects were left behind in {}. Name one with `-p NAME`.",
            names(&environments)
        ));
    }
    for environment in &environments {
        pass.audit(actor.clone(), "forget", &environment.state_id);
        pass.edit(&environment.state_id, |environment| environment.leaks.clear());
    }
    let heading = format!(
        "Forgotten: the objects that were left behind in {}, which are now yours to remove. The environment itself stays.",
        names(&environments)
    );
    let lists = environments.iter().flat_map(|environment| speech::leaks::lists(&environment.leaks));
    (!environments.is_empty()).then(|| speech::paragraphs([heading].into_iter().chain(lists)))
}
