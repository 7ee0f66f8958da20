//! Works out which commit statuses to post, from those that are wanted and those that are already posted.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::model::{CommitStatus, Sha, StatusState, StatusValue};

/// The statuses to post. If several open pull requests share a commit, the worst of their `wanted` statuses wins. If
/// none wants a status there, a closed pull request's `closing` status replaces one that is pending or has changed, and
/// any other pending status is abandoned. Statuses that only change their description go last.
pub fn to_post(wanted: &[CommitStatus], closing: &[CommitStatus], posted: &[CommitStatus]) -> Vec<CommitStatus> {
    let mut worst: BTreeMap<(&Sha, &String), StatusValue> = BTreeMap::new();
    // There is nothing to call off where nothing was posted.
    let is_needless = |(commit, context, value): &&CommitStatus| {
        value.state == StatusState::Abandoned && find(posted, commit, context).is_none()
    };
    for (commit, context, value) in wanted.iter().filter(|status| !is_needless(status)) {
        let known = worst.entry((commit, context)).or_insert_with(|| value.clone());
        *known = value.max(known).clone();
    }
    for (commit, context, current) in posted {
        let next = match find(closing, commit, context) {
            Some(last) if current.state == StatusState::Pending => last.clone(),
            // A finished status cannot be abandoned, but its result may have changed.
            Some(last) if last.state != StatusState::Abandoned && last.state != current.state => last.clone(),
            None if current.state == StatusState::Pending => {
                StatusValue::new(StatusState::Abandoned, "Superseded by a newer commit")
            }
            _ => continue,
        };
        worst.entry((commit, context)).or_insert(next);
    }
    let all = worst.into_iter().map(|((commit, context), value)| (commit.clone(), context.clone(), value));
    all.filter(|status| !posted.contains(status)).sorted_by_key(|status| is_a_rewording(status, posted)).collect()
}

/// Adds the `doubted` statuses, which the forge may not show any more, unless `updates` replace them.
pub fn with_reposts(mut updates: Vec<CommitStatus>, mut doubted: Vec<CommitStatus>) -> Vec<CommitStatus> {
    doubted.retain(|(commit, context, _)| find(&updates, commit, context).is_none());
    updates.extend(doubted);
    // In a new pipeline, a passed status that came first could let the merge through.
    updates.sort_by_key(|(.., value)| value.state != StatusState::Failure);
    updates
}

/// Whether a status must be posted before anything else, because the one on the forge may allow a merge.
pub fn is_urgent(status @ (.., value): &CommitStatus, posted: &[CommitStatus]) -> bool {
    value.state == StatusState::Pending && !is_a_rewording(status, posted)
}

fn is_a_rewording((commit, context, value): &CommitStatus, posted: &[CommitStatus]) -> bool {
    find(posted, commit, context).is_some_and(|old| old.state == value.state && *old != StatusValue::UNCONFIRMED)
}

fn find<'a>(statuses: &'a [CommitStatus], commit: &Sha, context: &str) -> Option<&'a StatusValue> {
    statuses.iter().find(|(own, name, _)| own == commit && name == context).map(|(.., value)| value)
}

#[cfg(test)]
mod tests {
    use StatusState::{Abandoned, Failure, Pending, Success};

    use super::*;

    const PLAN: &str = "furrow/plan";
    const APPLY: &str = "furrow/apply";

    fn status(commit: char, context: &str, state: StatusState) -> CommitStatus {
        (commit.to_string().repeat(40).parse().unwrap(), context.to_owned(), StatusValue::new(state, ""))
    }

    fn states(statuses: Vec<CommitStatus>) -> Vec<StatusState> {
        statuses.into_iter().map(|(.., value)| value.state).collect()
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
            (commit, context, StatusValue::new(state, words))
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
        let closing = [status('b', PLAN, Abandoned), status('b', APPLY, Success)];
        let posted = [
            status('a', APPLY, Pending),
            status('a', PLAN, Failure),
            status('b', APPLY, Pending),
            status('b', PLAN, Success),
        ];
        assert_eq!(states(to_post(&[], &closing, &posted)), [Abandoned, Success]);
        assert_eq!(to_post(&[], &closing, &[]), []);
        assert_eq!(
            states(to_post(&[], &closing, &[status('b', APPLY, Failure), status('b', PLAN, Failure)])),
            [Success]
        );
    }
}
