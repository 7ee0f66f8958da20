//! Facts in, writes out. Nothing here does I/O, reads a clock or draws a random number.
//!
//! Each stage is a folder that imports only those before it:
//!
//! ```text
//! facts → lifecycle → gate → desired → scheduling → commands → messages
//! ```
//!
//! [`decide`] serves a pull request or a drift issue, [`branch`] a base branch, and [`decide_offline`] a pull request
//! that cannot be read.

pub mod branch;
mod commands;
mod desired;
mod facts;
mod gate;
mod lifecycle;
mod messages;
mod pass_state;
mod records;
mod scheduling;
pub mod status_updates;
#[cfg(test)]
mod tests;

use jiff::Timestamp;

pub use commands::OperatorContext;
pub use facts::{Facts, Labeller, Locator, PendingCommand, PlanBlocker, ProjectTree, PullFacts, Review, ServerInputs};
pub use gate::Access;
pub use lifecycle::{Environment, after_late_result, after_run, label};
pub use messages::{merge_queue, run_view, state_changes, unlocated, waiting_for};
pub use records::{QueuedRun, Records, Writes};
pub use scheduling::note_posted;

use crate::model::{
    AwaitedApproval, CommandState, CommitStatus, KnownRoots, LocateError, LocatedProject, MergeRequest, Project,
    ProjectCheck, RepoId, RepoKey, Requirement, SubjectState,
};
use commands::Commands;
use desired::{Pass, ProjectStatus, any_planning};
use gate::{Refusal, Unmet};
use lifecycle::TeardownReason;
use scheduling::{HeldBack, automerge, locks, previews};

pub struct Decision {
    pub writes: Writes,
    /// The subject's state after the writes. It holds the report's view.
    pub subject_state: SubjectState,
    /// Whether that view shows the current plans. False while new ones are being made.
    pub shows_plan_set: bool,
    /// For the pull request's head. Empty on a drift issue.
    pub statuses: Vec<CommitStatus>,
    /// For the same head, on a forge that shows them.
    pub checks: Vec<ProjectCheck>,
    /// Whether a drift issue should be open. `None` while it is too early to say.
    pub needs_attention: Option<bool>,
    /// The subject waits for another environment or a lock, so a change to any of those must wake it.
    pub is_blocked: bool,
    /// A plan, a proof or a read is under way.
    pub awaits_results: bool,
    /// An apply is queued or running.
    pub is_applying: bool,
    /// It may go on when a status or a check on its head ends.
    pub awaits_checks: bool,
    pub approval: Option<AwaitedApproval>,
    /// The merge to ask for, once the statuses are posted.
    pub merge: Option<MergeRequest>,
    /// When to decide again if nothing else happens, as for an expiry or a retry.
    pub again: Option<Timestamp>,
}

/// Decides one pass over a pull request or a drift issue. Each step sees the changes of those before it.
pub fn decide(facts: &Facts, records: Records) -> Decision {
    let (mut pass, mut commands) = follow_commands(facts, records);
    locks::free_unused(&mut pass, &commands.approved_states());
    if pass.environments.values().any(|environment| environment.failed_apply.is_some()) {
        lifecycle::drop_failed_applies(facts, &mut pass.environments);
    }
    let held_back = scheduling::auto_apply(&mut pass);
    scheduling::start_proofs(&mut pass);
    locks::record_lock_waits(&mut pass);
    commands.answer_planned(&pass);
    commands.renew_buttons(&mut pass);

    pass.writes.messages = messages::outbox(&pass, &commands, &held_back);
    automerge::forget_finished(&mut pass);
    record_waits(&mut pass, &held_back);
    scheduling::record_served_commits(&mut pass);
    scheduling::prune(&mut pass, &commands.approved_plans());
    let awaits_a_branch = scheduling::wake_awaited_branches(&mut pass);
    let (projects, view) = (pass.projects(), messages::view(&pass, &held_back));
    pass.set_view(view);
    pass.writes.commands = commands.requests().cloned().collect();

    let has_a_fix_to_push = commands.requests().any(|request| matches!(request.state, CommandState::Fixing { .. }));
    let awaits_mergeability =
        held_back.values().any(|why| matches!(why, Refusal::Unmet { because: Unmet::MergeabilityUnknown, .. }));
    let merge = automerge::wanted(&pass, &projects);
    let awaits_checks = merge.is_some()
        || projects.iter().any(ProjectStatus::waits_for_checks)
        || held_back.values().any(|why| matches!(why, Refusal::Unmet { requirement: Requirement::Mergeable, .. }));
    let is_applying = pass.last_applies().any(|apply| apply.is_active());
    let awaits_results = pass.all_runs().any(|run| run.is_active() && !run.operation.writes());
    Decision {
        subject_state: pass.subject_state.clone(),
        shows_plan_set: !any_planning(&projects),
        statuses: messages::statuses(&pass, &projects, &held_back),
        checks: messages::check_runs(&pass, &projects),
        needs_attention: desired::need_attention(&projects),
        is_blocked: awaits_a_branch
            || awaits_checks
            || !held_back.is_empty()
            || projects.iter().any(|project| project.desired.is_blocked()),
        awaits_results,
        is_applying,
        awaits_checks,
        approval: scheduling::awaited_approval(&pass, &projects),
        merge,
        again: if has_a_fix_to_push { Some(facts.now) } else { scheduling::next_timer(&pass, awaits_mergeability) },
        writes: pass.into_writes(),
    }
}

/// Only starts what comes next while many projects are applied in turn, and leaves the rest to a later pass. `None` if
/// there is something to say now: a reply, a new head, or that nothing is running any more.
pub fn decide_next_runs(facts: &Facts, records: Records) -> Option<Writes> {
    if facts.is_open() && facts.head() != records.subject_state.head.as_ref() {
        return None;
    }
    let (mut pass, commands) = follow_commands(facts, records);
    if pass.writes.runs.is_empty() {
        scheduling::auto_apply_next(&mut pass);
    }
    pass.writes.commands = commands.requests().cloned().collect();
    (pass.is_busy() && commands.replies.is_empty()).then(|| pass.into_writes())
}

/// The first half of a pass: follows the facts, starts the plans that are needed, and carries out the commands.
fn follow_commands(facts: &Facts, records: Records) -> (Pass<'_>, Commands) {
    let (mut pass, mut commands) = (Pass::new(facts, records), Commands::new(facts));
    scheduling::follow_head(&mut pass);
    scheduling::follow_outputs(&mut pass);
    scheduling::check_drift_when_due(&mut pass);
    lifecycle::follow_pull(facts, &mut pass.environments);
    previews::follow_checks(&mut pass);
    previews::follow_labels(&mut pass);
    automerge::follow(&mut pass);

    commands.before_planning(&mut pass);
    start_plans(&mut pass);
    commands.approve(&mut pass);
    (pass, commands)
}

/// Why furrow cannot read a pull request.
#[derive(Clone, Copy, PartialEq)]
pub enum Unreadable {
    Deleted,
    OverLimit { is_closed: bool },
}

/// Decides for a pull request that cannot be read. Previews still expire and automatic teardowns still run, since they
/// need only the store. No command is read and nothing is posted. Returns the writes, and when to decide again.
pub fn decide_offline(facts: &Facts, records: Records, why: Unreadable) -> (Writes, Option<Timestamp>) {
    let mut pass = Pass::new(facts, records);
    let own = pass.owned_state_ids();
    for state_id in &own {
        pass.edit(state_id, |environment| match why {
            _ if !environment.is_ephemeral() => {}
            Unreadable::OverLimit { is_closed: true } => environment.tear_down(TeardownReason::Closed, facts.now),
            Unreadable::OverLimit { .. } | Unreadable::Deleted => environment.check_expiry(facts.now),
        });
    }
    // Unless a preview is being torn down, leave the running plans alone: the forge may only be slow to show the pull
    // request.
    if pass.owned().any(|environment| environment.is_ephemeral() && environment.is_tearing_down()) {
        start_plans(&mut pass);
        scheduling::auto_apply(&mut pass);
        scheduling::prune(&mut pass, &[]);
    }
    let phrase = messages::waits_for_operator(why == Unreadable::Deleted);
    for state_id in &own {
        pass.edit(state_id, |environment| environment.waits_for = environment.writer.is_none().then(|| phrase.into()));
    }
    let again = scheduling::next_timer(&pass, false);
    (pass.into_writes(), again)
}

/// The name of each project whose state not even the engine could locate, with the reason in Markdown.
pub fn faults(projects: Vec<Project>) -> Vec<(String, String)> {
    let Some(commit) = projects.iter().find_map(|project| Some(project.root.as_ref()?.checkout.tree.clone())) else {
        return Vec::new();
    };
    let locator = Locator {
        repo: &RepoKey { forge: String::new(), id: RepoId(0) },
        pull: None,
        default: None,
        allow_steps: true,
        allows_local_state: true,
        by_patterns: &[],
        is_anothers: &|_, _| false,
        credentials: &|_| None,
        has_identity: &|_| false,
        variable: &|_, env, name| env.get(name).cloned(),
        known: &KnownRoots::default(),
        now: Timestamp::UNIX_EPOCH,
    };
    let tree = ProjectTree::new(locator, None, "", &commit, projects);
    let fault = |project: &LocatedProject| {
        let error = match project.location.as_ref().err()? {
            LocateError::NotYet { .. } => &project.incomplete_backend()?,
            other => other,
        };
        Some((project.entry.name.clone(), messages::unlocated(error)))
    };
    tree.located.iter().filter_map(fault).collect()
}

fn start_plans(pass: &mut Pass) {
    scheduling::settle(pass);
    scheduling::start_runs(pass);
    scheduling::renew_plan_set(pass);
}

fn record_waits(pass: &mut Pass, held_back: &HeldBack) {
    let projects = pass.projects();
    for state_id in [pass.owned_state_ids(), pass.held_locks()].concat() {
        let project = projects.iter().find(|project| project.is(&state_id));
        let phrase = project.and_then(|project| messages::waits_for(pass, project, held_back.get(&state_id)));
        pass.edit(&state_id, |environment| environment.waits_for = phrase);
    }
}
