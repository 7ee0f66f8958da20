//! The commit statuses of a merge queue's groups. A group is never planned or applied: it gets the worst status of the
//! pull requests in it.

use itertools::Itertools;

use crate::model::{CommitStatus, PullNumber, Sha, StatusState, StatusValue};

/// A pull request in the merge queue.
pub struct QueuedPull {
    pub pull: PullNumber,
    /// The commit that merges this pull request and all those ahead of it, once the forge has made it.
    pub group: Option<Sha>,
    /// What furrow has posted on its head, by name.
    pub statuses: Vec<(String, StatusValue)>,
}

impl QueuedPull {
    /// A status that is not posted yet counts as pending.
    fn state(&self, name: &str) -> StatusState {
        let status = self.statuses.iter().find(|(own, _)| own == name);
        status.map_or(StatusState::Pending, |(_, value)| value.state)
    }
}

/// The statuses called `names` of every group. `queue` is front first.
pub fn statuses(queue: &[QueuedPull], names: &[String], sigil: char) -> Vec<CommitStatus> {
    let groups = (1..).zip(queue).filter_map(|(size, last)| Some((last.group.as_ref()?, &queue[..size])));
    let statuses = groups.cartesian_product(names);
    statuses.map(|((group, members), name)| (group.clone(), name.clone(), worst_status(members, name, sigil))).collect()
}

fn worst_status(members: &[QueuedPull], name: &str, sigil: char) -> StatusValue {
    let state = members.iter().map(|member| member.state(name)).max().unwrap_or(StatusState::Pending);
    let causes = members.iter().filter(|member| member.state(name) == state);
    let causes = causes.map(|member| format!("{sigil}{}", member.pull)).join(", ");
    let description = match state {
        // It names no pull request, so that it need not be posted again each time one leaves the group.
        StatusState::Success => "Passed on every pull request of the group".to_owned(),
        StatusState::Pending => format!("Waiting for {causes}"),
        StatusState::Abandoned => format!("Called off on {causes}"),
        StatusState::Failure => format!("Failed on {causes}"),
    };
    StatusValue::new(state, description)
}

#[cfg(test)]
mod tests {
    use StatusState::{Failure, Pending, Success};

    use super::*;

    fn member(pull: u64, is_built: bool, state: Option<StatusState>) -> QueuedPull {
        QueuedPull {
            pull: PullNumber(pull),
            group: is_built.then(|| pull.to_string().repeat(40).parse().unwrap()),
            statuses: Vec::from_iter(state.map(|state| ("plan".to_owned(), StatusValue::new(state, "")))),
        }
    }

    #[test]
    fn a_group_is_as_bad_as_the_worst_member_up_to_it() {
        let queue = [
            member(1, true, Some(Success)),
            member(2, false, None),
            member(3, true, Some(Pending)),
            member(4, true, Some(Failure)),
            member(5, true, Some(Success)),
        ];
        let statuses = statuses(&queue, &["plan".to_owned()], '#');
        let seen: Vec<_> =
            statuses.iter().map(|(group, _, value)| (&group.short()[..1], value.state, &*value.description)).collect();
        assert_eq!(
            seen,
            [
                ("1", Success, "Passed on every pull request of the group"),
                ("3", Pending, "Waiting for #2, #3"),
                ("4", Failure, "Failed on #4"),
                ("5", Failure, "Failed on #4"),
            ]
        );
    }
}
