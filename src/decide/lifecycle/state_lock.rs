//! Works out whether a backend's state lock was left by a crashed run of furrow's, or belongs to someone else.

use std::time::Duration;

use super::environment::Environment;
use super::failure_cause::FailureCause;
use crate::model::{Outcome, Run, StateLock};

/// How far the clock of the replica that took a lock may be from this one's.
const SKEW: Duration = Duration::from_secs(5);

pub fn follow(environment: &mut Environment, run: &Run, outcome: &Outcome) {
    let is_own = |lock: &&StateLock| {
        let span = environment
            .crashed_run
            .and_then(|(queued, found)| Some(queued.checked_sub(SKEW).ok()?..=found.checked_add(SKEW).ok()?));
        span.is_some_and(|span| lock.created.is_none_or(|created| span.contains(&created)))
    };
    let has_probed = run.as_plan().is_some_and(|operation| operation.probes_lock) && outcome.succeeded();
    if outcome.state_lock.is_some() || has_probed {
        environment.state_lock = outcome.state_lock.as_ref().filter(is_own).cloned();
    }
    if !run.operation.writes() {
        return;
    }
    let never_held_it = !outcome.prepared || FailureCause::of(&outcome.diagnostics).is_refusal_to_start();
    match run.as_apply() {
        Some(_) if outcome.succeeded() => (environment.crashed_run, environment.state_lock) = (None, None),
        // An engine that was killed fails like any other.
        Some(_) if !never_held_it => environment.crashed_run = Some((run.created_at, outcome.finished_at)),
        // A state command may have freed the lock. The next plan checks.
        None if outcome.succeeded() => environment.state_lock = None,
        _ => {}
    }
}
