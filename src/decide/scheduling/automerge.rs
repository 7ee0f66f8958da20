//! `automerge`: merges the head that a writer applied, once nothing of it is left to apply.

use crate::command::MergeOptions;
use crate::decide::desired::uncovered::uncovered;
use crate::decide::desired::{Goal, Note, Pass, ProjectStatus, Skip};
use crate::decide::facts::{Facts, ProjectTree};
use crate::decide::pass_state::PassState;
use crate::model::{Actor, Automerge, Digest, Merge, MergeRequest, PullState, Purpose, User};

/// Why furrow does not ask the forge to merge yet. A `Vec` holds projects' names.
#[derive(Debug, PartialEq)]
pub enum MergeWait {
    /// Something is being planned or applied.
    Busy,
    /// The pull request cannot be planned at all.
    Unplanned,
    Unapplied(Vec<String>),
    /// Merging would apply these, which no comment has approved.
    AppliedByMerge(Vec<String>),
    /// It changes infrastructure files that no project covers.
    Uncovered,
    StoppedByPolicy(Vec<String>),
    /// It changes rules or policies, or takes a project out of furrow's hands. No apply approves that.
    ChangesRules,
}

/// Call when a writer's apply of `chosen` has been allowed. The last apply decides, as it does in Atlantis.
pub fn intend(pass: &mut Pass, chosen: &[&ProjectStatus], by: &User, options: &MergeOptions) {
    let facts = pass.facts;
    let is_the_change = |project: &&ProjectStatus| {
        let is_whole =
            project.ready().is_some_and(|(_, plan, _)| !plan.is_partial() && plan.purpose != Purpose::Rollback);
        project.desired.standing && !project.desired.has_joined() && is_whole
    };
    let Some(pull) = facts.pull().filter(|_| facts.is_open() && facts.automerges()) else { return };
    if options.is_disabled {
        pass.subject_state.automerge = None;
    } else if chosen.iter().any(is_the_change) {
        let (head, base_branch) = (pull.head.clone(), pull.base_branch.clone());
        let intended =
            Automerge { head, base_branch, method: options.method, by: by.clone(), answer: None, is_unanswered: false };
        pass.subject_state.automerge = Some(intended);
    }
}

/// Gives the merge up if the pull request is no longer what was applied, and audits one that the forge has taken.
pub fn follow(pass: &mut Pass) {
    let facts = pass.facts;
    let Some((mut intended, pull)) = pass.subject_state.automerge.clone().zip(facts.pull()) else { return };
    let is_same = (&pull.head, &pull.base_branch) == (&intended.head, &intended.base_branch);
    if intended.is_unanswered && is_same && matches!(pull.state, PullState::Merged { .. }) {
        intended.answer = Some((Merge::Merged, facts.now));
        pass.subject_state.automerge = Some(intended.clone());
    }
    match &intended.answer {
        Some((Merge::Merged | Merge::Queued, _)) => {
            let key = Digest::of(&("merge", facts.subject.to_string(), &intended.head));
            pass.audit(Actor::Person(intended.by), "merge", None).key = key;
        }
        Some((Merge::Refused(_) | Merge::HeadMoved, _)) => {}
        _ if !facts.is_open() || !facts.automerges() => pass.subject_state.automerge = None,
        _ if !is_same => {
            intended.answer = Some((Merge::HeadMoved, facts.now));
            pass.subject_state.automerge = Some(intended);
        }
        Some((Merge::NotYet(_), _)) | None => {}
    }
}

/// Call once the messages are written. A last answer is told once.
pub fn forget_finished(pass: &mut Pass) {
    if pass.subject_state.automerge.as_ref().is_some_and(|intended| !is_pending(intended)) {
        pass.subject_state.automerge = None;
    }
}

fn is_pending(intended: &Automerge) -> bool {
    matches!(intended.answer, Some((Merge::NotYet(_), _)) | None)
}

pub fn merge_wait(pass: &PassState, projects: &[ProjectStatus]) -> Option<MergeWait> {
    let is_left = |project: &&ProjectStatus| {
        let is_skipped = matches!(project.desired.goal, Goal::Skip(_))
            && !project.desired.notes.iter().any(|note| matches!(note, Note::Unmerged(_)));
        project.desired.standing && !project.desired.has_joined() && !project.is_in_place() && !is_skipped
    };
    let (by_merge, left): (Vec<_>, Vec<_>) = projects.iter().filter(is_left).partition(|it| it.waits_for_merge());
    let names = |projects: Vec<&ProjectStatus>| projects.iter().map(|it| it.desired.name.clone()).collect();
    let stopped =
        Vec::from_iter(projects.iter().filter(|it| !it.desired.has_joined() && it.is_stopped_by_policy(pass)));
    Some(match () {
        () if pass.facts.blocker().is_some() => MergeWait::Unplanned,
        () if projects.iter().any(ProjectStatus::is_busy) => MergeWait::Busy,
        () if changes_rules(pass.facts, projects) => MergeWait::ChangesRules,
        () if !stopped.is_empty() => MergeWait::StoppedByPolicy(names(stopped)),
        () if !left.is_empty() => MergeWait::Unapplied(names(left)),
        () if !by_merge.is_empty() => MergeWait::AppliedByMerge(names(by_merge)),
        () if !uncovered(pass.facts).is_empty() => MergeWait::Uncovered,
        () => return None,
    })
}

/// furrow's account may have a right to merge that the author lacks, and must not lend it to loosen a rule.
fn changes_rules(facts: &Facts, projects: &[ProjectStatus]) -> bool {
    fn shared(tree: &ProjectTree) -> impl PartialEq {
        (&tree.common.rules, &tree.common.unmatched, tree.common.policies.as_ref().map(|files| &files.id))
    }
    let has_new_rules = |project: &ProjectStatus| {
        matches!(project.desired.goal, Goal::Skip(Skip::DeletedAndKept | Skip::NoLongerAProject))
            || project.desired.notes.iter().any(|note| matches!(note, Note::NewRules(_) | Note::Unsupported(_)))
    };
    projects.iter().any(has_new_rules) || facts.merged_tree().map(shared) != facts.base.as_ref().map(shared)
}

/// The merge to ask the forge for, once this pass's statuses are posted.
pub fn wanted(pass: &PassState, projects: &[ProjectStatus]) -> Option<MergeRequest> {
    let intended = pass.subject_state.automerge.as_ref().filter(|intended| is_pending(intended))?;
    let changed = projects.iter().filter(|project| project.desired.standing && !project.desired.has_joined());
    let delete_branch = changed.filter_map(|project| project.desired.spec()).any(|it| it.rules.deletes_merged_branch);
    (pass.facts.is_open() && merge_wait(pass, projects).is_none()).then(|| MergeRequest {
        head: intended.head.clone(),
        method: intended.method,
        delete_branch,
    })
}
