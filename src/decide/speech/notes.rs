//! The sentences that explain a project's situation in the report.

use super::{errors, list, list_of, paragraphs};
use crate::decide::lifecycle::FailureCause;
use crate::decide::ownership::Fit;
use crate::decide::target::{Approval, PlanSpec};
use crate::decide::wants::Wait;
use crate::decide::{Facts, PlanBlocker, ProjectTree};
use crate::model::{
    Environment, OutputRef, PullNumber, Rollback, Run, Sha, StateLock, TeardownReason, Topic, Unhonoured, Verdict,
    clock,
};
use crate::report::count;
use crate::report::markdown::{code, fence};
use crate::suggest::nearest;

pub fn obstacle(obstacle: &PlanBlocker) -> String {
    match obstacle {
        PlanBlocker::Conflict(files) => format!(
            "This branch conflicts with its base in {}, and furrow plans the result of the merge. Resolve the \
             conflicts and push.",
            list(files.iter().map(String::as_str))
        ),
        PlanBlocker::Config(error) => {
            format!("The projects file is not valid. Correct it and push.\n\n{}", fence("text", error))
        }
        PlanBlocker::Limit(why) => format!("furrow cannot read this commit: {why}."),
        PlanBlocker::NoBase => "The base branch no longer exists. Choose another one.".into(),
    }
}

pub fn untrusted(head: &Sha) -> String {
    format!(
        "This pull request comes from a fork, or from someone without write access, and planning runs its code with \
         the project's credentials. A writer who has read it can comment `furrow plan {head}`."
    )
}

pub fn wait(facts: &Facts, wait: &Wait) -> Option<String> {
    match wait {
        Wait::Trust => None,
        Wait::Dependants(labels) => Some(format!(
            "It is blocked by {}, which must be destroyed first. It is planned once that is done.",
            list(labels.iter().map(String::as_str))
        )),
        Wait::Lock(holder) => Some(locked(facts, *holder)),
        Wait::Upstream(awaited) => Some(format!(
            "It is waiting for the output {} of {}, and is planned once that has been applied.",
            code(&awaited.output.output),
            code(&awaited.output.project)
        )),
    }
}

pub fn premature(upstream: &[String]) -> String {
    format!(
        "It is waiting for {}: it cannot be planned yet, and is planned again after that apply. The engine's error \
         follows, in case the cause is another.",
        list(upstream.iter().map(String::as_str))
    )
}

pub fn no_such_output(wanted: &OutputRef, others: &[String]) -> String {
    let remedy = match nearest(&wanted.output, others.iter().map(String::as_str)) {
        Some(meant) => format!("Did you mean {}?", code(meant)),
        None => "Add the output and apply it, or correct `inputs`.".into(),
    };
    format!(
        "`inputs` names the output {}, which {} does not have. {remedy}",
        code(&wanted.output),
        code(&wanted.project)
    )
}

pub fn unreadable_upstream(project: &str, why: &str) -> String {
    format!("It takes `inputs` from {}, whose outputs cannot be read. {why}", code(project))
}

pub fn failed_read(read: &Run) -> String {
    paragraphs(["To try again, comment `furrow plan`.".into(), errors(read)])
}

pub fn local_state() -> String {
    "This root has local state, and this server's replicas share no disk to keep it on. Add a `backend` block, \
     such as `backend \"s3\"`, `\"pg\"` or `\"http\"`, inside a `terraform` block; `init -migrate-state` moves an \
     existing state there."
        .into()
}

pub fn unhonoured(key: &Unhonoured) -> String {
    let Unhonoured { key, instead, blocks } = key;
    match blocks {
        true => {
            format!(
                "**Nothing is applied, because furrow cannot honour {},** a setting from Atlantis. {instead}",
                code(key)
            )
        }
        false => format!("Atlantis's {} is not honoured. {instead}", code(key)),
    }
}

pub fn would_undo(facts: &Facts, applier: PullNumber) -> String {
    format!("**This plan would undo work that {} applied** and has not merged.", facts.link(applier))
}

pub fn state_locked(lock: &StateLock) -> String {
    format!(
        "**The state is still locked** by a run of furrow's that died. To free it, comment {}.",
        code(&format!("furrow unlock --state {}", lock.id))
    )
}

pub fn silent() -> String {
    "The replica that runs it has gone silent, so it may still be running, or may have died half way. It is never \
     started again, and its state stays blocked until that replica comes back with the outcome. If you are sure \
     that it is not running, comment `furrow unlock`."
        .into()
}

pub fn locked(facts: &Facts, holder: PullNumber) -> String {
    format!(
        "It is locked by {}, which has applied changes that are not merged, so a plan from here would undo them. It \
         is planned again when the lock frees.",
        facts.link(holder)
    )
}

pub fn foreign_state() -> String {
    "Another repository has a project with this state. Give this one its own backend settings or workspace. If the \
     project has moved here, the operator can release the state with `furrow envs forget`."
        .into()
}

pub fn taken_state() -> String {
    "This state belongs to another environment. Give the project its own backend settings or workspace.".into()
}

pub fn new_rules(keys: &[&str], default_branch: &str) -> Option<String> {
    (!keys.is_empty()).then(|| {
        format!(
            "Rules are read from {}, so the change to {} takes effect after the merge.",
            code(default_branch),
            list(keys.iter().copied())
        )
    })
}

pub fn other_branch(branch: &str) -> String {
    format!(
        "This plan is for reading only: the project is applied from {}, and this pull request has another base.",
        code(branch)
    )
}

pub fn state_left_behind(project: &str, kept: bool) -> String {
    let (cause, remedy) = match kept {
        true => (
            "furrow keeps its state by directory and workspace",
            "Move it back, or have the operator move the state first",
        ),
        false => ("its backend settings or workspace changed", "Change them back, or migrate the state first"),
    };
    format!(
        "**The state of {} is left behind,** because {cause}. What is in it stays, unmanaged, and this plan may \
         create it all again. {remedy}.",
        code(project)
    )
}

pub fn destroy_flag() -> String {
    "**This is a destroy plan,** because of `destroy: true`. It parks the environment; removing the flag brings it \
     back."
        .into()
}

pub fn unapplied(facts: &Facts, pending_on: &Topic) -> String {
    match pending_on {
        Topic::Pull(number) => {
            format!("This plan includes unapplied changes from {}, which is merged.", facts.link(*number))
        }
        Topic::Branch(_) | Topic::Drift(_) => {
            "This plan includes unapplied changes from a direct push; see the project's drift issue.".into()
        }
    }
}

pub fn kept_on_delete(environment: Option<&Environment>) -> String {
    let known = environment
        .filter(|environment| environment.state.resource_count > 0)
        .map(|environment| format!(" ({})", resources(environment)));
    format!(
        "This project is deleted, but its infrastructure{} and its state are kept, unmanaged. To destroy them, merge \
         `destroy: true` or `on_delete: destroy` for the project before deleting it; afterwards the operator can run \
         `furrow envs destroy`. A project put back in the same place adopts them.",
        known.unwrap_or_default()
    )
}

pub fn misplaced(old_dir: &str, new_dir: &str) -> String {
    format!(
        "This project seems to have moved from {} to {}, but its files and its `dir` in `furrow.yaml` do not agree. \
         Make them agree. Nothing is destroyed meanwhile.",
        code(old_dir),
        code(new_dir)
    )
}

pub fn unmanaged() -> String {
    "No branch has this project now. Its infrastructure and state are kept, unmanaged.".into()
}

pub fn cannot_take_back(branch: &str) -> String {
    format!(
        "What was applied from here is not on {}, the project's branch, so this pull request keeps its lock. Open \
         one into that branch, and comment `furrow unlock` here.",
        code(branch)
    )
}

pub fn destroyed_on_delete() -> String {
    "**This is a destroy plan:** the project is deleted, and has `on_delete: destroy`.".into()
}

pub fn teardown(cause: TeardownReason) -> String {
    match cause {
        TeardownReason::Closed => "The pull request is no longer open, so this environment is torn down.",
        TeardownReason::Deleted => "The project was deleted, so this environment is torn down.",
        TeardownReason::Operator => "The operator is tearing this environment down.",
        TeardownReason::Expired => {
            "Its `ttl` has passed, so a destroy plan parks it. To keep it, comment `furrow extend 1d`."
        }
        TeardownReason::Asked => "A destroy plan parks it, as a writer asked. To keep it, comment `furrow up`.",
    }
    .into()
}

pub fn asleep() -> String {
    "It is parked: destroyed on purpose, with its state kept. A push does not wake it. To bring it back, comment \
     `furrow up`."
        .into()
}

pub fn left_over() -> String {
    "This environment is live, though the latest commit gives no plan for it. It is torn down when the pull request \
     closes."
        .into()
}

pub fn take_back(base: &str, spec: &PlanSpec, rollback: Option<&Rollback>, holds_lock: bool) -> Vec<String> {
    let how = match (spec.destroy && spec.located.is_none(), holds_lock) {
        (true, _) => {
            ", which does not have this project. This plan takes it back by destroying what this pull request created"
        }
        (false, true) => ", and this pull request keeps its lock. This plan takes the changes back",
        (false, false) => ". This plan takes the changes back",
    };
    let leave = if holds_lock { " To leave it in place, comment `furrow unlock`." } else { "" };
    let lead = format!(
        "What was applied from here is not merged, so the infrastructure no longer matches {}{how}.{leave}",
        code(base)
    );
    let rearranges =
        rollback.is_some_and(|rollback| rollback.moves.len() + rollback.forgets.len() + rollback.imports.len() > 0);
    let more = match spec.fit {
        Some(Fit::More { .. }) if spec.approval == Approval::Never => Some(
            "**This plan is for reading only:** it would destroy something that this pull request is not known to \
             have created. To get a plan that can be applied all the same, comment `furrow plan`.",
        ),
        Some(Fit::More { .. }) => Some(
            "**This plan may do more than undo this pull request's applies,** so it is an ordinary plan, with every \
             requirement.",
        ),
        _ => None,
    };
    let others = [
        rearranges.then_some(
            "What this pull request imported is forgotten and not deleted, what it moved is moved back, and what it \
             forgot is imported again.",
        ),
        rollback
            .is_some_and(|rollback| rollback.forgets.iter().any(|block| block.contains(".furrow_forgets_")))
            .then_some(
                "The engine forgets only whole blocks, so one instance is first moved to a `furrow_forgets` block.",
            ),
        rollback
            .is_some_and(|rollback| !rollback.targets.is_empty())
            .then_some("It leaves out the changes to objects that this pull request did not touch."),
        more,
    ];
    [lead].into_iter().chain(others.into_iter().flatten().map(str::to_owned)).collect()
}

pub fn unprovisioned(base: &str, objects: usize) -> String {
    format!(
        "**This plan deletes {} without running a destroy-time provisioner,** since {} lacks the block that has it. To \
         run it first, have this pull request open with that block, and comment `furrow destroy -target=ADDRESS`.",
        count(objects, "object"),
        code(base)
    )
}

pub fn others_deleted(objects: usize) -> String {
    format!(
        "**This plan deletes {} that this pull request did not create,** such as one that it imported, so no rule \
         applies it. To spare one, the operator can run `furrow envs exec ENV -- state rm ADDRESS`.",
        count(objects, "object")
    )
}

pub fn catch_up(base: &ProjectTree, after_merge: bool) -> String {
    let how = if after_merge { "merged into" } else { "pushed directly to" };
    format!(
        "Changes were {how} {} and not applied, so this is planned from its tip, `{}`.",
        code(&base.branch),
        base.commit.short()
    )
}

pub fn drift(default: &ProjectTree) -> String {
    format!(
        "A scheduled check planned it from {} at `{}`. Drift is never applied automatically.",
        code(&default.branch),
        default.commit.short()
    )
}

pub fn lost(environment: &Environment, plan: &Run) -> String {
    let found = match plan.state() {
        Some(state) if state.resource_count > 0 => "another state, of another lineage, is in its place",
        _ => "it is empty",
    };
    let remedy = match environment.teardown {
        Some(_) => "comment `furrow destroy`, or remove them by hand and comment `furrow forget`",
        None => "comment `furrow plan`, or remove them by hand and have the operator run `furrow envs forget`",
    };
    format!(
        "**The state is lost:** {found}. What furrow had recorded in it is not destroyed, and may still exist: {}. \
         Restore the state and {remedy}.",
        resources(environment)
    )
}

fn resources(environment: &Environment) -> String {
    list_of(environment.state.resources.iter().map(String::as_str), environment.state.resource_count)
}

pub fn remains(environment: &Environment) -> Option<String> {
    (environment.state.resource_count > 0)
        .then(|| format!("What remains of {}: {}.", code(&environment.project), resources(environment)))
}

/// Whether the engine refused an apply's plan.
pub fn was_stale(run: &Run) -> bool {
    run.changed_nothing() && FailureCause::of(run.diagnostics()) == FailureCause::StalePlan
}

/// What went wrong with a run, where the engine's own errors do not say.
pub fn mishap(run: &Run) -> Option<String> {
    let text = match (run.outcome.as_ref()?.verdict, run.as_apply().is_some()) {
        (Verdict::Cancelled, false) => "It was cancelled. To plan again, comment `furrow plan`.",
        (Verdict::Cancelled, true) if run.changed_nothing() => {
            "It was cancelled before it changed anything, by a writer or because its plan went stale in the queue."
        }
        _ if was_stale(run) => {
            "**Nothing was changed:** the engine refused the plan, because the state was changed from outside furrow \
             after the plan was made."
        }
        _ if run.changed_nothing() => "**Nothing was changed:** it ended before the engine began on any object.",
        (Verdict::Cancelled, true) => "It was cancelled. Whatever it had done by then is in the state.",
        (Verdict::Interrupted, false) => "The run's process was killed. To plan again, comment `furrow plan`.",
        (Verdict::Interrupted, true) => {
            "The run's process was killed, so the engine may have made changes that the state lacks, and may have left \
             the state locked. It is not run again; check the infrastructure against the fresh plan."
        }
        (Verdict::Succeeded | Verdict::Failed, _) => return None,
    };
    Some(text.to_owned())
}

/// Providers read such an attribute from the state, so newer source alone does not help.
fn force_destroy(environment: &Environment) -> String {
    let how = match environment.teardown.as_ref().map(|teardown| teardown.cause).filter(|_| environment.is_ephemeral())
    {
        Some(TeardownReason::Asked | TeardownReason::Expired) => {
            ": comment `furrow up`, push and apply it, then comment `furrow destroy`"
        }
        Some(TeardownReason::Closed) => {
            ": reopen the pull request if it was not merged, comment `furrow up`, push and apply it, then close again"
        }
        Some(TeardownReason::Deleted) => {
            ": put the project back with it, comment `furrow up` and apply, then delete it again"
        }
        Some(TeardownReason::Operator) | None => "",
    };
    format!("An attribute such as `force_destroy` lets the provider do so, but only once it has been applied{how}.")
}

/// What remains after a failed teardown, why, and the ways out. `retries` is whether furrow itself
/// will try again.
pub fn way_out(environment: &Environment, failed: &Run, retries: bool) -> Vec<String> {
    let cause = match FailureCause::of(failed.diagnostics()) {
        FailureCause::Protected => {
            "`prevent_destroy` protects a resource. Lift the rule on a branch and comment \
             `furrow destroy --from head` or `--from default`, or have the operator take the resource out of the \
             state with `furrow envs exec`."
        }
        FailureCause::Leftover => &format!(
            "Something made outside the code seems to be in the way, such as an object in a bucket. furrow touches \
             nothing outside the state, so remove that by hand. {}",
            force_destroy(environment)
        ),
        FailureCause::StateLocked if environment.state_lock.is_some() => "",
        FailureCause::StateLocked => {
            "The state is locked. Wait for whoever holds it, or have the operator run \
             `furrow envs exec ENV -- force-unlock -force ID`."
        }
        FailureCause::StalePlan | FailureCause::Other => "",
    };
    let retry_at = environment.teardown.as_ref().and_then(|teardown| teardown.retry_at).filter(|_| retries);
    let retry = retry_at.map(|at| format!("It is tried again at {}. ", clock(at))).unwrap_or_default();
    let commands = "To retry now, comment `furrow destroy`; add `--from head` or `--from default` for newer source. \
         To give up the record, comment `furrow forget`.";
    let parts = [remains(environment).unwrap_or_default(), cause.to_owned(), format!("{retry}{commands}")];
    parts.into_iter().filter(|part| !part.is_empty()).collect()
}
