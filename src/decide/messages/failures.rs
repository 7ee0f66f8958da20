//! The messages about a run that failed or went missing, and what to do about it.

use itertools::chain;

use super::leaks;
use super::text::resources;
use crate::decide::lifecycle::{Environment, FailureCause, TeardownReason};
use crate::decide::pass_state::PassState;
use crate::model::{Run, StateLock, Verdict, clock};
use crate::plan::Diagnostic;
use crate::report::diagnostics;
use crate::report::markdown::code;

const INTERRUPTED: [&str; 6] = [
    "execution halted",
    "operation cancel",
    "context canceled",
    "request cancel",
    "signal: interrupt",
    "signal: killed",
];

pub fn state_locked(lock: &StateLock) -> String {
    format!(
        "**The state is still locked** by a furrow run that crashed. To free it, comment {}.",
        code(&format!("furrow unlock --state {}", lock.id))
    )
}

pub const UNREACHABLE_REPLICA: &str = "The replica that was running it cannot be reached, so the run may still be \
    going, or may have died half way. furrow never starts it again, and starts no other run on this state until that \
    replica reports the outcome. If you are sure that it has stopped, comment `furrow unlock`.";

pub fn lost(environment: &Environment, plan: &Run) -> String {
    let found = match plan.state() {
        Some(state) if state.resource_count > 0 => "it has been replaced by a state of another lineage",
        _ => "it is empty",
    };
    let remedy = match environment.teardown() {
        Some(_) => "comment `furrow destroy`, or remove them by hand and comment `furrow forget`",
        None => "comment `furrow plan`, or remove them by hand and have the operator run `furrow envs forget`",
    };
    format!(
        "**The state is lost:** {found}. The resources that furrow had recorded in it were not destroyed, and may \
         still exist: {}. Restore the state and {remedy}.",
        resources(environment)
    )
}

pub fn remains(environment: &Environment) -> Option<String> {
    (environment.last_seen.resource_count > 0)
        .then(|| format!("What remains of {}: {}.", code(&environment.project), resources(environment)))
}

/// Whether a person stopped the run.
pub fn was_cancelled(pass: &PassState, run: &Run) -> bool {
    run.verdict() == Some(Verdict::Cancelled) && pass.is_cancelled_by_writer(run)
}

/// The words after "cancelled", in Markdown.
pub fn by_canceller(pass: &PassState, run: &Run) -> String {
    match pass.subject_state.cancellers.get(&run.id) {
        Some(user) => format!(" by {}", code(&user.login)),
        None if pass.is_cancelled_by_writer(run) => " from the dashboard or the API".into(),
        None => String::new(),
    }
}

/// Whether the engine refused an apply's plan.
pub fn was_stale(run: &Run) -> bool {
    run.changed_nothing() && FailureCause::of(run.diagnostics()) == FailureCause::StalePlan
}

/// What a comment says about a failed run: the cause, the engine's errors, and how far an apply got.
pub fn details(run: &Run, limit: usize) -> impl Iterator<Item = String> {
    chain!(explanation(run), [diagnostics(&errors_of(run), limit)], leaks::breakdown(run, limit))
}

/// A run's diagnostics, without the engine's complaints that it was interrupted if that was asked for.
pub fn errors_of(run: &Run) -> Vec<Diagnostic> {
    let is_echo = |one: &&Diagnostic| {
        let text = format!("{} {}", one.summary, one.detail).to_lowercase();
        run.verdict() == Some(Verdict::Cancelled) && INTERRUPTED.iter().any(|phrase| text.contains(phrase))
    };
    run.diagnostics().iter().filter(|one| !is_echo(one)).cloned().collect()
}

/// What went wrong with a run, where the engine's own errors do not say.
pub fn explanation(run: &Run) -> Option<String> {
    let text = match (run.outcome.as_ref()?.verdict, run.as_apply().is_some()) {
        (Verdict::Cancelled, false) => "The run was cancelled. To plan again, comment `furrow plan`.",
        (Verdict::Cancelled, true) if run.changed_nothing() => "The apply was cancelled before it changed anything.",
        _ if run.changed_nothing() && run.operation.applied_edit().is_some() => "**Nothing was changed.**",
        _ if was_stale(run) => {
            "**Nothing was changed:** the engine refused the plan, because the state was changed from outside furrow \
             after the plan was made."
        }
        _ if run.changed_nothing() => "**Nothing was changed:** the apply ended before the engine touched any object.",
        (Verdict::Cancelled, true) => "The apply was cancelled. Whatever it had done by then is in the state.",
        (Verdict::Interrupted, false) => "The run's process was killed. To plan again, comment `furrow plan`.",
        (Verdict::Interrupted, true) => {
            "The run's process was killed, so the engine may have made changes that the state lacks, and may have left \
             the state locked. The apply is not run again; check the infrastructure against the fresh plan."
        }
        (Verdict::Succeeded | Verdict::Failed, _) => return None,
    };
    Some(text.to_owned())
}

/// Providers read such an attribute from the state, so newer source alone does not help.
fn force_destroy(environment: &Environment) -> String {
    let how = match environment.teardown().map(|teardown| teardown.reason).filter(|_| environment.is_ephemeral()) {
        Some(TeardownReason::Asked | TeardownReason::Expired | TeardownReason::Unlabelled) => {
            ": comment `furrow up`, push and apply the attribute, then comment `furrow destroy`"
        }
        Some(TeardownReason::Closed) => {
            ": reopen the pull request if it was not merged, comment `furrow up`, push and apply the attribute, then \
             close again"
        }
        Some(TeardownReason::Deleted) => {
            ": restore the project with that attribute, comment `furrow up` and apply, then delete it again"
        }
        Some(TeardownReason::Operator) | None => "",
    };
    format!("An attribute such as `force_destroy` lets the provider remove it, but only once it has been applied{how}.")
}

/// What remains after a failed teardown, why, and what to do next. `retries` is whether furrow itself will try again.
pub fn teardown_advice(environment: &Environment, failed: &Run, retries: bool) -> Vec<String> {
    let cause = match FailureCause::of(failed.diagnostics()) {
        FailureCause::Protected => {
            "`prevent_destroy` protects a resource. Lift the rule on a branch and comment `furrow destroy --from head` \
             or `--from default`, or have the operator take the resource out of the state with `furrow envs exec`."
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
    let retry_at = environment.teardown().and_then(|teardown| teardown.retry_at).filter(|_| retries);
    let retry = retry_at.map(|at| format!("The teardown is tried again at {}. ", clock(at))).unwrap_or_default();
    let commands = "To retry now, comment `furrow destroy`; add `--from head` or `--from default` for newer source. To \
        stop trying and leave what remains, comment `furrow forget`.";
    let parts = [remains(environment).unwrap_or_default(), cause.to_owned(), format!("{retry}{commands}")];
    parts.into_iter().filter(|part| !part.is_empty()).collect()
}
