//! Obeys every command but `apply`, which goes to the gate.
//!
//! Each function here returns the reply, or says that the reply must wait for plans.

use super::draft::Draft;
use super::lifecycle;
use super::members::{self, Member, Progress};
use super::planning::Asks;
use super::speech::{self, list};
use super::wants::{Goal, Wait};
use crate::command::{self, Command, Origin, Scope, Selector, Verb};
use crate::model::{Actor, Address, Cause, Content, Environment, Order, Period, Recipe, Stage, clock};
use crate::report::markdown::code;
use crate::suggest::nearest;

enum Reply {
    Now(String),
    AfterPlanning,
    /// The command is taken up again in a later pass.
    NotYet,
}

pub(super) fn obey(draft: &mut Draft) -> Asks {
    let mut asks = Asks::new();
    for order in draft.orders.clone().into_iter().filter(|order| order.stage == Stage::New) {
        draft.send(("reaction", order.id), Content::Reaction(order.id));
        match command::parse(&order.lines)
            .map_or_else(|error| Reply::Now(error.to_string()), |command| carry_out(draft, &order, command, &mut asks))
        {
            Reply::Now(text) => draft.answer(order.id, text),
            Reply::AfterPlanning => draft.advance(order.id, Stage::Planning),
            Reply::NotYet => {}
        }
    }
    asks
}

fn carry_out(draft: &mut Draft, order: &Order, Command { verb, selector }: Command, asks: &mut Asks) -> Reply {
    let may_write = draft.facts.writers.contains(&order.author.id);
    if let Some(complaint) = unknown_project(draft, &selector).filter(|_| may_write) {
        return Reply::Now(complaint);
    }
    let actor = Actor::Person(order.author.clone());
    match verb {
        Verb::Help => Reply::Now(speech::HELP.to_owned()),
        Verb::Apply { .. } => Reply::NotYet,
        _ if !may_write => {
            Reply::Now("That command needs write access to this repository. Ask someone who has it.".into())
        }
        Verb::Plan { commit, scope } => plan(draft, order, &selector, commit.as_deref(), &scope, asks),
        Verb::Destroy { from } => destroy(draft, order, &selector, from, asks),
        Verb::Up => up(draft, order, &selector, asks),
        Verb::Extend(period) => Reply::Now(extend(draft, &selector, period)),
        Verb::Forget => Reply::Now(forget(draft, &actor, &selector)),
        Verb::Cancel => Reply::Now(cancel(draft, order, &selector)),
        Verb::Unlock => Reply::Now(unlock(draft, &actor, &selector)),
    }
}

fn unknown_project(draft: &Draft, selector: &Selector) -> Option<String> {
    let members = members::of(draft);
    let wants = || members.iter().map(|member| &member.want);
    let names =
        selector.names.iter().map(|typed| (typed, wants().map(|want| want.project.as_str()).collect::<Vec<_>>()));
    let dirs = selector.dirs.iter().map(|typed| (typed, wants().map(|want| want.dir.as_str()).collect()));
    let (typed, known) = names.chain(dirs).find(|(typed, known)| !known.contains(&typed.as_str()))?;
    let remedy = match nearest(typed, known.iter().copied()) {
        Some(meant) => format!("Did you mean {}?", code(meant)),
        None if known.is_empty() => "There are none here.".to_owned(),
        None => format!("Those here are {}.", list(known)),
    };
    Some(format!("{} is not one of the projects that the report covers. {remedy}", code(typed)))
}

fn plan(
    draft: &mut Draft,
    order: &Order,
    selector: &Selector,
    commit: Option<&str>,
    scope: &Scope,
    asks: &mut Asks,
) -> Reply {
    if let Some((pull, commit)) = draft.facts.pull().zip(commit) {
        // A short id that also fits an earlier head may have been made to.
        let fitting =
            draft.memory.untrusted_heads.iter().filter(|head| head.as_str().starts_with(commit) && **head != pull.head);
        if !pull.head.as_str().starts_with(commit) || fitting.count() > 0 {
            return Reply::Now(format!(
                "Not planned: `{commit}` does not name the latest commit. Read that one, then comment \
                 `furrow plan {}`.",
                pull.head
            ));
        }
        draft.memory.granted = Some(pull.head.clone());
    }
    let members = members::of(draft);
    let selected: Vec<&Member> = members.iter().filter(|member| member.is_selected(selector)).collect();
    if let Some(pull) =
        draft.facts.pull().filter(|_| selected.iter().any(|member| matches!(member.want.goal, Goal::Wait(Wait::Trust))))
    {
        return Reply::Now(format!("Not planned: {}", speech::notes::untrusted(&pull.head)));
    }
    if selected.iter().any(|member| matches!(member.progress, Progress::Applying(_))) {
        return Reply::NotYet;
    }
    let plannable: Vec<&Address> = selected
        .iter()
        .filter(|member| member.want.target().is_some())
        .filter_map(|member| member.want.address.as_ref())
        .collect();
    if *scope != Scope::default() && plannable.len() > 1 {
        let names = list(selected.iter().map(|member| member.want.project.as_str()));
        return Reply::Now(format!(
            "An address belongs to one project, and there are several here: {names}. Add `-p NAME`."
        ));
    }
    asks.extend(plannable.into_iter().map(|address| (address.clone(), (order.id, scope.clone()))));
    Reply::AfterPlanning
}

/// The selected environments of this subject that pass `test`.
fn chosen(draft: &Draft, selector: &Selector, test: impl Fn(&Environment) -> bool) -> Vec<Environment> {
    draft
        .kept()
        .filter(|environment| selector.selects(&environment.project, &environment.dir) && test(environment))
        .cloned()
        .collect()
}

fn names(environments: &[Environment]) -> String {
    list(environments.iter().map(|environment| environment.project.as_str()))
}

fn destroy(draft: &mut Draft, order: &Order, selector: &Selector, from: Option<Origin>, asks: &mut Asks) -> Reply {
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
        match from.map(|origin| newer_recipe(draft, environment, origin)).transpose() {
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
    Reply::AfterPlanning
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
    if let Some(last) = &environment.recipe {
        recipe.variables = last.variables.clone();
    }
    Ok(recipe)
}

fn up(draft: &mut Draft, order: &Order, selector: &Selector, asks: &mut Asks) -> Reply {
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
    Reply::AfterPlanning
}

fn extend(draft: &mut Draft, selector: &Selector, period: Period) -> String {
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

fn forget(draft: &mut Draft, actor: &Actor, selector: &Selector) -> String {
    let environments = chosen(draft, selector, |environment| environment.ending.is_some());
    if environments.is_empty() {
        return "There is no teardown here to give up. `furrow forget` abandons one that cannot finish; \
             `furrow destroy` starts one."
            .into();
    }
    // The others may only be waiting for the one that is stuck.
    if environments.len() > 1 && selector.names.is_empty() && selector.dirs.is_empty() {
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

/// Stops what earlier approvals have yet to start. Returns whether there was any.
fn withdraw_approvals(draft: &mut Draft, cancel: &Order) -> bool {
    let mut withdrew = false;
    for order in draft.orders.clone().into_iter().filter(|order| order.id < cancel.id) {
        match (order.stage, command::parse(&order.lines).map(|command| command.verb)) {
            (Stage::New, Ok(Verb::Apply { .. })) => {
                draft.answer(order.id, "**Not applied:** `furrow cancel` came before it had started.".into())
            }
            (Stage::Applying { id, mut addresses }, _) => {
                addresses.retain(|address| draft.runs_on(address).any(|run| run.order == Some(order.id)));
                draft.advance(order.id, Stage::Applying { id, addresses });
            }
            _ => continue,
        }
        withdrew = true;
    }
    withdrew
}

fn cancel(draft: &mut Draft, order: &Order, selector: &Selector) -> String {
    let withdrew = withdraw_approvals(draft, order);
    let active =
        draft.runs.values().flatten().filter(|run| run.is_active() && selector.selects(&run.project, &run.recipe.dir));
    let runs: Vec<_> = active.cloned().collect();
    if runs.is_empty() {
        let so = if withdrew { "and what was approved will not start" } else { "so there is nothing to cancel" };
        return format!("Nothing is running here, {so}.");
    }
    for run in &runs {
        draft.writes.cancelled.push(run.id.clone());
        draft.memory.halted.insert(run.id.clone());
    }
    let projects: std::collections::BTreeSet<&str> = runs.iter().map(|run| run.project.as_str()).collect();
    format!(
        "Cancelling {}. The engine is interrupted once, and gets time to save its state. To start again, comment \
         `furrow plan`.",
        list(projects)
    )
}

fn unlock(draft: &mut Draft, actor: &Actor, selector: &Selector) -> String {
    let held = draft.held_locks().into_iter().filter_map(|address| draft.environments.get(&address).cloned());
    let environments: Vec<Environment> =
        held.filter(|environment| selector.selects(&environment.project, &environment.dir)).collect();
    if environments.is_empty() {
        let holder = members::of(draft).iter().find_map(|member| draft.other_holder(member.want.address.as_ref()?));
        let pointer = holder
            .map(|holder| format!(" The lock is held by {}: comment `furrow unlock` there.", draft.facts.link(holder)));
        return format!("There is no lock here to free.{}", pointer.unwrap_or_default());
    }
    if environments.iter().any(|environment| environment.writer.is_some()) {
        return "Not unlocked: an apply is running. Comment `furrow unlock` again once it has finished.".into();
    }
    for environment in &environments {
        draft.locks.remove(&environment.address);
        draft.edit(&environment.address, |environment| environment.waits_for = None);
        draft.audit(actor.clone(), "unlock", &environment.address);
    }
    format!(
        "Unlocked {}. What was applied from here stays in place until another apply undoes it.",
        names(&environments)
    )
}
