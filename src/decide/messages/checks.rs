//! The report's notes on a project's steps, policies and unsupported keys.

use super::notes;
use super::text::list;
use crate::decide::desired::PlanSpec;
use crate::decide::facts::Facts;
use crate::decide::pass_state::PassState;
use crate::model::{Hook, HookKind, HookResult, Moment, PolicyVerdict, Run};
use crate::report::markdown::{code, fence};

const MESSAGES_SHOWN: usize = 30;

pub fn unsupported(facts: &Facts, spec: &PlanSpec) -> impl Iterator<Item = String> {
    let steps = spec.skips_steps(facts).then(|| {
        "**This project's `steps` were not run,** because the server does not have `allow_steps = true` for this \
         repository. A step may be a safeguard, so nothing is applied until the server allows them or they are \
         removed."
            .to_owned()
    });
    spec.rules.unsupported.iter().map(notes::unsupported).chain(steps)
}

pub fn steps(run: &Run) -> impl Iterator<Item = String> {
    let all = run.outcome.iter().flat_map(|outcome| &outcome.hooks);
    all.filter(|result| !result.succeeded || !result.hook.kind.sets_variables()).map(
        |HookResult { hook, succeeded, output }| {
            let moment = match hook.moment {
                _ if hook.kind == HookKind::Script && *succeeded => "as part of the workflow",
                Moment::BeforePlan | Moment::AfterInit => "before the plan",
                Moment::AfterPlan => "after the plan",
                Moment::BeforeApply => "before the apply",
                Moment::AfterApply => "after the apply",
            };
            let verdict = if *succeeded { "ran" } else { "**failed**" };
            let sentence = format!("The step {} {verdict} {moment}", code(&hook.label()));
            if output.trim().is_empty() { sentence + "." } else { format!("{sentence}:\n\n{}", fence("text", output)) }
        },
    )
}

pub fn steps_ahead(plan: &Run) -> Option<String> {
    let ahead = plan.source.steps.iter().filter(|hook| matches!(hook.moment, Moment::BeforeApply | Moment::AfterApply));
    let of_unit = plan.source.unit.iter().flat_map(|unit| unit.apply_hooks.iter().cloned());
    let commands: Vec<String> = ahead.map(Hook::label).chain(of_unit).collect();
    (!commands.is_empty()).then(|| format!("Applying this plan also runs these steps: {}.", list(commands)))
}

/// Says which engine ran, if that is not the repository's default, and that a plan did not refresh.
pub fn engine(facts: &Facts, run: &Run) -> impl Iterator<Item = String> {
    let version =
        run.engine_version().filter(|_| run.source.engine_choice() != facts.settings.engines.default_choice());
    let engine = version.map(|version| format!("This project runs on {} {version}.", run.source.engine.title()));
    let skips_refresh = run.source.tuning.plan.iter().any(|option| option == "-refresh=false")
        && run.as_plan().is_some_and(|plan| !plan.must_refresh());
    let stale = "This plan was made with `-refresh=false`, so it misses changes that were made outside the code.";
    engine.into_iter().chain(skips_refresh.then(|| stale.to_owned()))
}

pub fn policies(pass: &PassState, plan: &Run) -> Vec<String> {
    let Some(verdict) = plan.policy() else { return Vec::new() };
    let mut notes = policy_messages(verdict);
    let plan_set = pass.subject_state.plan_set.as_ref().filter(|plan_set| plan_set.plans.contains_key(&plan.state_id));
    let approvers = &pass.facts.settings.policy_approvers;
    notes.push(match plan_set.map(|plan_set| (&plan_set.id, plan_set.overridden.get(&plan.state_id))) {
        _ if verdict.allows() => "This plan passes its policies.".into(),
        Some((id, Some(user))) => {
            format!("These policy failures were overridden by {}, for plan `{id}` only.", code(&user.login))
        }
        Some((id, None)) if !approvers.is_empty() => format!(
            "This plan cannot be applied until it passes, or one of {} comments `furrow override {id}`.",
            list(approvers.names())
        ),
        _ => "This plan cannot be applied until it passes.".into(),
    });
    notes
}

pub fn policy_messages(verdict: &PolicyVerdict) -> Vec<String> {
    let error = verdict.error.iter().map(|error| {
        format!("**The policies could not be checked,** which counts as a failure:\n\n{}", fence("text", error))
    });
    let failures = messages("**This plan fails its policies:**", &verdict.failures);
    error.chain(failures).chain(messages("The policies warn about this plan:", &verdict.warnings)).collect()
}

fn messages(heading: &str, all: &[String]) -> Option<String> {
    let mut lines: Vec<String> = all.iter().take(MESSAGES_SHOWN).cloned().collect();
    lines.extend((all.len() > MESSAGES_SHOWN).then(|| format!("and {} more", all.len() - MESSAGES_SHOWN)));
    (!all.is_empty()).then(|| format!("{heading}\n\n{}", fence("text", &lines.join("\n"))))
}
