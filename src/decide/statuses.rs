//! What the two commit statuses say, and which of them need posting.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::draft::PassState;
use super::members::{Progress, ProjectStatus};
use super::target::Approval;
use super::wants::{Goal, Wait};
use super::{PlanBlocker, approvals, overrides, speech, submission};
use crate::model::{CommitStatus, Run, Sha, StatusState, StatusValue};

pub struct Statuses {
    names: [String; 2],
    pub plan: StatusValue,
    /// `None` under `apply_status = false`.
    pub apply: Option<StatusValue>,
}

fn signal(state: StatusState, description: impl Into<String>) -> StatusValue {
    StatusValue { state, description: description.into() }
}

pub(super) fn signals(pass: &PassState, members: &[ProjectStatus]) -> Statuses {
    let policy = &pass.facts.settings;
    Statuses {
        names: policy.status_names(),
        plan: plan(pass, members),
        apply: policy.apply_status.then(|| apply(pass, members)),
    }
}

fn plan(pass: &PassState, members: &[ProjectStatus]) -> StatusValue {
    use StatusState::{Abandoned, Failure, Pending, Success};
    let failed = members.iter().filter(|member| member.has_failed()).count();
    match pass.facts.obstacle() {
        _ if pass.facts.is_closed() => signal(Abandoned, "Closed before it was planned"),
        Some(PlanBlocker::Config(_)) => signal(Failure, "The projects file is not valid"),
        Some(PlanBlocker::Conflict(_)) => signal(Failure, "The branch conflicts with its base"),
        Some(PlanBlocker::Limit(_)) => signal(Failure, "The commit is over a limit"),
        Some(PlanBlocker::NoBase) => signal(Failure, "The base branch is gone"),
        None if members.iter().any(ProjectStatus::is_planning) => signal(Pending, "Planning"),
        None if failed > 0 => signal(Failure, format!("{failed} of {} projects could not be planned", members.len())),
        None if members.iter().any(|member| matches!(member.desired.goal, Goal::Wait(Wait::Trust))) => {
            signal(Pending, "Waiting for a writer to comment furrow plan <commit>")
        }
        None if members.iter().any(|member| overrides::is_stopped(pass, member)) => {
            signal(Failure, "A policy stops the plan")
        }
        None if members.is_empty() => signal(Success, "No project is affected"),
        None => signal(Success, format!("Planned: {}", speech::headline(members))),
    }
}

fn apply(pass: &PassState, members: &[ProjectStatus]) -> StatusValue {
    use StatusState::{Failure, Pending, Success};
    let applies: Vec<_> = pass.runs.keys().filter_map(|state_id| pass.last_apply(state_id)).collect();
    let still_counts = |apply: &&Rc<Run>| {
        let member = members.iter().find(|member| member.is(&apply.state_id));
        let is_of_this_head = pass.facts.pull().is_some_and(|pull| pull.head == apply.source.commit)
            || apply.source.merged_into.is_none()
            || member
                .and_then(|member| member.desired.spec())
                .is_some_and(|spec| pass.was_tried(&apply.state_id, &spec.fingerprint));
        member.is_some_and(|member| !member.is_in_place()) && is_of_this_head
    };
    let standing = || members.iter().filter(|member| member.desired.standing);
    // What waits for a project that applies on merge cannot be planned, or applied, before the merge.
    let applies_on_merge = standing().any(is_applied_on_merge);
    let is_owed_a_plan =
        |member: &ProjectStatus| lacks_a_full_plan(member) && !(applies_on_merge && member.waits_for_upstream());
    let follows_the_merge = |member: &ProjectStatus| {
        let upstream = submission::ancestors(pass, member);
        standing().any(|other| upstream.contains(other.desired.project.as_str()) && is_applied_on_merge(other))
    };
    if applies.iter().any(|apply| apply.is_active()) {
        signal(Pending, "Applying")
    } else if applies
        .iter()
        .copied()
        .filter(still_counts)
        .any(|apply| apply.failed() && !speech::notes::was_stale(apply))
    {
        signal(Failure, "An apply failed")
    } else if pass.facts.is_closed() {
        signal(Success, "Closed")
    } else if pass.facts.obstacle().is_some() || standing().any(is_owed_a_plan) {
        signal(Pending, "Waiting for a full plan")
    } else if standing().any(|member| waits_for_a_comment(member) && !(applies_on_merge && follows_the_merge(member))) {
        signal(Pending, "Waiting for furrow apply")
    } else if applies_on_merge {
        signal(Success, "Applies on merge")
    } else if members.iter().any(|member| matches!(member.progress, Progress::Applied(_))) {
        signal(Success, "Applied")
    } else {
        signal(Success, "Nothing has to be applied before the merge")
    }
}

fn lacks_a_full_plan(member: &ProjectStatus) -> bool {
    let has_one = matches!(member.progress, Progress::Applied(_))
        || member.ready().is_some_and(|(_, operation, _)| !operation.is_partial());
    !has_one && !matches!(member.desired.goal, Goal::Rest(_))
}

fn is_applied_on_merge(member: &ProjectStatus) -> bool {
    member.has_changes() && approvals::waits_for_merge(member)
}

fn waits_for_a_comment(member: &ProjectStatus) -> bool {
    member.has_changes() && member.desired.spec().is_some_and(|spec| spec.approval == Approval::ByComment)
}

impl Statuses {
    pub fn on(&self, commit: &Sha) -> Vec<CommitStatus> {
        let both = self.names.iter().zip([Some(&self.plan), self.apply.as_ref()]);
        both.filter_map(|(context, signal)| Some((commit.clone(), context.clone(), signal?.clone()))).collect()
    }
}

/// The statuses to post. Of what open pull requests `want` on one commit, the worst wins. Where
/// none wants anything, a closed pull request's `parting` word ends what is pending or has changed
/// on its head, and whatever else is pending is called off. Those that only change their words go last.
pub fn to_post(wanted: &[CommitStatus], parting: &[CommitStatus], posted: &[CommitStatus]) -> Vec<CommitStatus> {
    let mut worst: BTreeMap<(&Sha, &String), StatusValue> = BTreeMap::new();
    for (commit, context, wish) in wanted {
        worst
            .entry((commit, context))
            .and_modify(|known| *known = wish.clone().max(known.clone()))
            .or_insert_with(|| wish.clone());
    }
    for (commit, context, stands) in posted {
        let last_word =
            parting.iter().find(|(own, name, _)| own == commit && name == context).map(|(.., word)| word.clone());
        let next = match last_word {
            Some(word) if stands.state == StatusState::Pending => word,
            // What has finished cannot be called off, but may have another result by now.
            Some(word) if word.state != StatusState::Abandoned && word.state != stands.state => word,
            None if stands.state == StatusState::Pending => {
                signal(StatusState::Abandoned, "Superseded by a newer commit")
            }
            _ => continue,
        };
        worst.entry((commit, context)).or_insert(next);
    }
    let all = worst.into_iter().map(|((commit, context), signal)| (commit.clone(), context.clone(), signal));
    let mut due: Vec<_> = all.filter(|status| !posted.contains(status)).collect();
    due.sort_by_key(|status| is_a_rewording(status, posted));
    due
}

/// Whether a status must be up before anything else happens, since what stands may allow a merge.
pub fn is_urgent(status @ (.., signal): &CommitStatus, posted: &[CommitStatus]) -> bool {
    signal.state == StatusState::Pending && !is_a_rewording(status, posted)
}

fn is_a_rewording((commit, context, signal): &CommitStatus, posted: &[CommitStatus]) -> bool {
    let stands = posted.iter().find(|(own, name, _)| own == commit && name == context);
    stands.is_some_and(|(.., stands)| stands.state == signal.state && *stands != StatusValue::UNCONFIRMED)
}

#[cfg(test)]
mod tests {
    use StatusState::{Abandoned, Failure, Pending, Success};

    use super::*;

    const PLAN: &str = "furrow/plan";
    const APPLY: &str = "furrow/apply";

    fn status(commit: char, context: &str, state: StatusState) -> CommitStatus {
        (commit.to_string().repeat(40).parse().unwrap(), context.to_owned(), signal(state, ""))
    }

    fn states(statuses: Vec<CommitStatus>) -> Vec<StatusState> {
        statuses.into_iter().map(|(.., signal)| signal.state).collect()
    }

    #[test]
    fn pull_requests_that_share_a_head_get_the_worst() {
        let wanted = [status('a', APPLY, Success), status('a', APPLY, Pending)];
        assert_eq!(states(to_post(&wanted, &[], &[])), [Pending]);
        assert_eq!(to_post(&wanted, &[status('a', APPLY, Success)], &[status('a', APPLY, Pending)]), []);
    }

    #[test]
    fn nothing_waits_for_a_status_that_only_changes_its_words() {
        let worded = |context, state, words: &str| {
            let (commit, context, _) = status('a', context, state);
            (commit, context, signal(state, words))
        };
        let (apply, plan) = (worded(APPLY, Pending, "Waiting for furrow apply"), worded(PLAN, Success, "Planned"));
        let posted = [worded(APPLY, Pending, "Waiting for a full plan"), worded(PLAN, Pending, "Planning")];
        assert_eq!(states(to_post(&[apply.clone(), plan], &[], &posted)), [Success, Pending]);
        assert!(!is_urgent(&apply, &posted));
        assert!(is_urgent(&apply, &[worded(APPLY, Success, "Applied")]));
        assert!(is_urgent(&apply, &[worded(APPLY, Pending, "")]), "an unconfirmed one is not trusted");
    }

    #[test]
    fn nothing_stays_pending_on_an_old_head_or_a_closed_pull_request() {
        let parting = [status('b', PLAN, Abandoned), status('b', APPLY, Success)];
        let posted = [
            status('a', APPLY, Pending),
            status('a', PLAN, Failure),
            status('b', APPLY, Pending),
            status('b', PLAN, Success),
        ];
        assert_eq!(states(to_post(&[], &parting, &posted)), [Abandoned, Success]);
        assert_eq!(to_post(&[], &parting, &[]), []);
        assert_eq!(
            states(to_post(&[], &parting, &[status('b', APPLY, Failure), status('b', PLAN, Failure)])),
            [Success]
        );
    }
}
