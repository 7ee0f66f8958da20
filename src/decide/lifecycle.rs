//! How an environment's record changes.
//!
//! A record is dropped only by [`after_run`], on a cleanup that saw an empty state, and by those
//! who ask [`has_no_trace`] or were told to forget it.

mod snag;
mod state_lock;
#[cfg(test)]
mod tests;
mod work;

use jiff::Timestamp;

pub(super) use snag::FailureCause;
pub(super) use work::follow_leaks;

use crate::command::Origin;
use crate::model::{
    Applied, ApplyOperation, BeforeApply, Condition, Digest, Environment, LocatedProject, Location, OnDelete,
    Operation, Outcome, Period, PlanOperation, PullNumber, Purpose, RepoKey, Rules, Run, RunId, RunSource,
    StateSummary, Teardown, TeardownReason, UnmergedWork, Verdict,
};

/// The waits before a failed teardown is tried again. After the last it waits for a writer.
const BACKOFF_SECONDS: [u64; 8] = [5, 20, 60, 300, 900, 3600, 4 * 3600, 12 * 3600];

/// With any other, such as `-dry-run`, `-state` or `-help`, a command may succeed and leave the state as it is.
const PLAIN_OPTIONS: [&str; 9] =
    ["", "no-color", "force", "lock", "lock-timeout", "backup", "ignore-remote-version", "var", "var-file"];

/// A record of a state on which furrow has done nothing yet.
pub(super) fn begin(
    repo: &RepoKey,
    located: &LocatedProject,
    location: &Location,
    pull: Option<PullNumber>,
    rules: Rules,
    generation: RunId,
    now: Timestamp,
) -> Environment {
    Environment {
        state_id: location.state_id.clone(),
        repo: repo.clone(),
        project: located.entry.name.clone(),
        dir: located.entry.dir.clone(),
        workspace: location.workspace.clone(),
        pull: pull.filter(|_| located.entry.ephemeral),
        created_at: now,
        rules,
        depends_on: Vec::new(),
        condition: Condition::Planned,
        generation,
        writer: None,
        source: None,
        applied: None,
        state: StateSummary::default(),
        unverified: false,
        inherited: false,
        unmanaged: false,
        asleep: false,
        tracked: None,
        extended_until: None,
        pending_on: None,
        teardown: None,
        waits_for: None,
        work: Vec::new(),
        leaks: Vec::new(),
        before_apply: None,
        crashed_run: None,
        state_lock: None,
        serves: None,
        revision: 0,
    }
}

/// Sets it on its way down. An ending for good overrules one that only parks.
pub(super) fn end(environment: &mut Environment, cause: TeardownReason, now: Timestamp) {
    match &mut environment.teardown {
        Some(teardown) if teardown.cause.parks() && !cause.parks() => {
            *teardown = Teardown { cause, since: now, failures: 0, retry_at: None, ..teardown.clone() }
        }
        Some(teardown) if teardown.cause == TeardownReason::Deleted && cause == TeardownReason::Closed => {
            teardown.cause = cause
        }
        Some(_) => {}
        None => {
            environment.teardown = Some(Teardown {
                cause,
                since: now,
                source: None,
                is_from_default: false,
                started: false,
                failures: 0,
                retry_at: None,
            })
        }
    }
}

/// Its project is gone. Only `on_delete: destroy` takes the infrastructure with it.
pub(super) fn delete(environment: &mut Environment, now: Timestamp) {
    match environment.rules.on_delete {
        OnDelete::Destroy => end(environment, TeardownReason::Deleted, now),
        OnDelete::Keep => environment.unmanaged = true,
    }
}

/// A standing project is on its branch. Even a teardown that has begun must not go on, since it
/// would take whatever is applied from now on.
pub(super) fn restore(environment: &mut Environment) {
    environment.unmanaged = false;
    environment.teardown.take_if(|teardown| teardown.cause == TeardownReason::Deleted);
}

/// An ephemeral project is in its pull request.
pub(super) fn adopt(environment: &mut Environment) {
    environment.unmanaged = false;
    call_off(environment, TeardownReason::Deleted);
}

/// Calls off an ending with this cause, unless its destroy has begun.
pub(super) fn call_off(environment: &mut Environment, cause: TeardownReason) {
    environment.teardown.take_if(|teardown| teardown.cause == cause && !teardown.started);
}

/// Starts its ending afresh, perhaps from other source.
pub(super) fn retry(environment: &mut Environment, source: Option<(RunSource, Origin)>, now: Timestamp) {
    let Some(teardown) = &mut environment.teardown else { return };
    (teardown.since, teardown.failures, teardown.retry_at) = (now, 0, None);
    if let Some((source, origin)) = source {
        (teardown.source, teardown.is_from_default) = (Some(source), origin == Origin::Default);
    }
}

/// A writer has cancelled. A park that has not begun is called off, and any other ending waits for their word.
pub(super) fn halt(environment: &mut Environment) {
    call_off(environment, TeardownReason::Asked);
    if let Some(teardown) = &mut environment.teardown {
        (teardown.failures, teardown.retry_at) = (teardown.failures.max(1), None);
    }
}

/// A run that may write to the state is about to be queued. `unmerged` is the pull request whose work it is.
pub(super) fn start(environment: &mut Environment, run: &Run, unmerged: Option<PullNumber>) {
    (environment.writer, environment.waits_for) = (Some(run.id.clone()), None);
    let destroys = match &run.operation {
        Operation::Apply(apply) => {
            let had_work = environment.work_of(run.subject.topic.pull()).is_some();
            environment.before_apply = Some(Box::new(BeforeApply {
                condition: environment.condition,
                inherited: environment.inherited,
                source: environment.source.replace(run.source.clone()),
                had_begun_to_end: environment.teardown.as_ref().is_some_and(|teardown| teardown.started),
                had_work,
            }));
            let is_known = !environment.takes_room();
            environment.work.extend(unmerged.filter(|_| !had_work).map(|pull| UnmergedWork {
                pull,
                is_known,
                objects: [].into(),
            }));
            environment.inherited |= environment.condition == Condition::Planned && apply.found_objects;
            environment.condition = Condition::Live;
            apply.planned.purpose == Purpose::Teardown && apply.planned.destroys_all()
        }
        Operation::Cleanup { .. } => true,
        Operation::Plan(_) | Operation::Exec { .. } | Operation::Prove { .. } | Operation::Read { .. } => false,
    };
    if let Some(teardown) = environment.teardown.as_mut().filter(|_| destroys) {
        teardown.started = true;
    }
}

/// Takes back what [`start`] assumed of an apply that changed nothing.
fn unstart(environment: &mut Environment, run: &Run, before: BeforeApply) {
    (environment.condition, environment.inherited) = (before.condition, before.inherited);
    if environment.source.as_ref() == Some(&run.source) {
        environment.source = before.source;
    }
    environment.teardown.iter_mut().for_each(|teardown| teardown.started &= before.had_begun_to_end);
    environment.work.retain(|work| before.had_work || Some(work.pull) != run.subject.topic.pull());
}

/// The state has been seen to hold nothing.
pub(super) fn found_empty(environment: &mut Environment) {
    environment.condition = Condition::Parked;
    environment.state.resource_count = 0;
    environment.state.resources.clear();
    environment.unverified = false;
    environment.extended_until = None;
    environment.asleep |= environment.teardown.take_if(|teardown| teardown.cause.parks()).is_some();
    clear_failures(environment);
}

/// A writer wants it up, whatever became of its way down.
pub(super) fn wake(environment: &mut Environment, now: Timestamp) {
    (environment.asleep, environment.teardown) = (false, None);
    environment.extended_until = environment.rules.ttl.map(|ttl| now + ttl).max(environment.extended_until);
}

/// A full plan has shown that the infrastructure already is what its inputs say.
pub(super) fn found_matching(environment: &mut Environment, plan: &Run, operation: &PlanOperation, now: Timestamp) {
    let at = environment.applied.as_ref().map_or(now, |applied| applied.at);
    environment.applied = Some(Applied { at, commit: plan.source.commit.clone(), inputs: operation.inputs.clone() });
    environment.source = Some(RunSource { bundle: Some(plan.id.bundle()), ..plan.source.clone() });
    environment.work.clear();
    if operation.destroy {
        found_empty(environment);
    } else {
        environment.condition = Condition::Live;
    }
}

pub(super) fn matches(environment: &Environment, inputs: &Digest) -> bool {
    environment.applied.as_ref().is_some_and(|applied| applied.inputs.as_ref() == Some(inputs))
}

/// Whether furrow never got as far as a workspace for it, so that there is nothing to clean up.
pub(super) fn has_no_trace(environment: &Environment) -> bool {
    environment.condition != Condition::Live
        && environment.writer.is_none()
        && environment.leaks.is_empty()
        && teardown_source(environment).is_none()
}

pub(super) fn teardown_source(environment: &Environment) -> Option<&RunSource> {
    environment.teardown.as_ref().and_then(|teardown| teardown.source.as_ref()).or(environment.source.as_ref())
}

/// Whether [`teardown_source`] has passed the gate before, or is a branch's own. Otherwise it is a pull
/// request's code that nobody has approved.
pub(super) fn has_approved_code(environment: &Environment) -> bool {
    // Only an apply gives an ephemeral environment's recipe a bundle.
    let applied = environment.source.as_ref().filter(|source| source.bundle.is_some());
    match environment.teardown.as_ref().and_then(|teardown| Some((teardown, teardown.source.as_ref()?))) {
        Some((teardown, newer)) => {
            teardown.is_from_default
                || applied.is_some_and(|applied| RunSource { bundle: None, ..applied.clone() } == *newer)
        }
        None => applied.is_some() || !environment.is_ephemeral(),
    }
}

/// Whether `seen` cannot be the state in which resources were recorded. A destroy on it would
/// succeed and remove nothing, or remove something else.
pub(super) fn is_lost(environment: &Environment, seen: &StateSummary) -> bool {
    let recorded = &environment.state;
    let same_lineage = seen.lineage == recorded.lineage;
    recorded.resource_count > 0 && (!same_lineage || (seen.resource_count == 0 && !environment.unverified))
}

/// The record after a run has finished. `None` drops it.
pub fn after_run(mut environment: Environment, run: &Run) -> Option<Environment> {
    let Some(outcome) = &run.outcome else {
        return Some(environment);
    };
    if run.operation.writes() {
        environment.writer = None;
        environment.generation = run.id.clone();
    }
    state_lock::follow(&mut environment, run, outcome);
    follow_leaks(&mut environment, run, outcome);
    match &run.operation {
        Operation::Plan(operation) => {
            if environment.condition != Condition::Live
                && environment.applied.is_none()
                && outcome.prepared
                && environment.is_ephemeral()
            {
                environment.source = Some(run.source.clone());
            }
            let has_begun = environment.teardown.as_ref().is_some_and(|teardown| teardown.started);
            match outcome.verdict {
                _ if operation.purpose != Purpose::Teardown => {}
                Verdict::Failed | Verdict::Interrupted => note_failure(&mut environment, outcome),
                // Only plans can have failed so far, and that is over.
                Verdict::Succeeded if !has_begun => clear_failures(&mut environment),
                Verdict::Succeeded | Verdict::Cancelled => {}
            }
        }
        Operation::Apply(apply) => after_apply(&mut environment, run, apply, outcome),
        Operation::Prove { .. } | Operation::Read { .. } => {}
        Operation::Exec { args, restores, .. } => after_exec(&mut environment, args, restores.is_some(), outcome),
        Operation::Cleanup { .. } => match &outcome.state {
            Some(state) if state.resource_count > 0 => {
                note_state(&mut environment, state, true);
                environment.teardown.iter_mut().for_each(|teardown| teardown.started = false);
            }
            Some(_) if !environment.leaks.is_empty() => halt(&mut environment),
            Some(_) if outcome.succeeded() && environment.is_terminating() => return None,
            _ => note_failure(&mut environment, outcome),
        },
    }
    Some(environment)
}

fn after_apply(environment: &mut Environment, run: &Run, apply: &ApplyOperation, outcome: &Outcome) {
    let planned = &apply.planned;
    let ends_it = planned.purpose == Purpose::Teardown && planned.destroys_all();
    if let Some(before) = environment.before_apply.take().filter(|_| outcome.changed_nothing) {
        unstart(environment, run, *before);
        if ends_it {
            note_failure(environment, outcome);
        }
        return;
    }
    let emptied = outcome.state.as_ref().is_some_and(|state| state.resource_count == 0);
    let complete = outcome.succeeded() && planned.covers_all() && (emptied || !planned.destroy);
    let inputs = planned.inputs.clone().filter(|_| complete);
    environment.applied = Some(Applied { at: outcome.finished_at, commit: run.source.commit.clone(), inputs });
    work::follow_apply(environment, run, apply, outcome, complete);
    match &outcome.state {
        Some(_) if complete && planned.destroy => found_empty(environment),
        Some(state) if outcome.succeeded() || is_its_own_work(environment, state, outcome) => {
            note_state(environment, state, planned.destroy)
        }
        Some(_) => {}
        None => environment.unverified |= planned.destroy && outcome.prepared,
    }
    if ends_it && !complete {
        note_failure(environment, outcome);
    }
}

/// Whether a failed apply can have left this state. If not, recording it would hide a loss.
fn is_its_own_work(environment: &Environment, state: &StateSummary, outcome: &Outcome) -> bool {
    let never_began =
        matches!(FailureCause::of(&outcome.diagnostics), FailureCause::StalePlan | FailureCause::StateLocked);
    let may_have_emptied = state.lineage == environment.state.lineage && !never_began;
    state.lineage.is_some() && (may_have_emptied || !is_lost(environment, state))
}

/// An operator who repairs the state vouches for it. One who only looks at a lost state does not.
fn after_exec(environment: &mut Environment, args: &[String], restores: bool, outcome: &Outcome) {
    let (options, words): (Vec<&str>, Vec<&str>) =
        args.iter().map(String::as_str).partition(|arg| arg.starts_with('-'));
    let is_plain = |option: &&str| {
        option.trim_start_matches('-').split('=').next().is_some_and(|name| PLAIN_OPTIONS.contains(&name))
    };
    let took_effect = outcome.succeeded() && options.iter().all(is_plain);
    let vouches = took_effect && (restores || matches!(words[..], ["state", "rm" | "push", ..]));
    if vouches && restores {
        environment.applied.iter_mut().for_each(|applied| applied.inputs = None);
    }
    if let Some(state) = outcome.state.as_ref().filter(|state| vouches || !is_lost(environment, state)) {
        note_state(environment, state, environment.teardown.is_some() || environment.condition == Condition::Parked);
    }
    if vouches || (took_effect && matches!(words[..], ["force-unlock" | "import", ..] | ["state", "mv", ..])) {
        clear_failures(environment);
    }
}

/// A destroy removes outputs first, and on the way down the last ones are worth keeping.
fn note_state(environment: &mut Environment, state: &StateSummary, going_down: bool) {
    let outputs = std::mem::replace(&mut environment.state, state.clone()).outputs;
    environment.unverified = false;
    if state.outputs.is_empty() && going_down {
        environment.state.outputs = outputs;
    }
}

pub(super) fn clear_failures(environment: &mut Environment) {
    if let Some(teardown) = &mut environment.teardown {
        (teardown.failures, teardown.retry_at) = (0, None);
    }
}

fn note_failure(environment: &mut Environment, outcome: &Outcome) {
    let Some(teardown) = &mut environment.teardown else { return };
    let may_pass =
        outcome.verdict != Verdict::Cancelled && FailureCause::of(&outcome.diagnostics) != FailureCause::Protected;
    let wait = BACKOFF_SECONDS.get(teardown.failures as usize).filter(|_| may_pass);
    teardown.retry_at = wait.map(|seconds| outcome.finished_at + Period::seconds(*seconds));
    teardown.failures += 1;
}

/// Whether an ending may go on without a writer's word.
pub(super) fn may_try(teardown: &Teardown, now: Timestamp) -> bool {
    teardown.failures == 0 || teardown.retry_at.is_some_and(|at| at <= now)
}
