//! Which commit statuses need posting, given those that are wanted and those that stand.

use std::collections::BTreeMap;

use crate::model::{CommitStatus, Sha, StatusState, StatusValue};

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
                StatusValue::new(StatusState::Abandoned, "Superseded by a newer commit")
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
        (commit.to_string().repeat(40).parse().unwrap(), context.to_owned(), StatusValue::new(state, ""))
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
