//! The ends of runs, as outgoing webhooks name them.

use serde::{Deserialize, Serialize};

use super::{Purpose, Run, Task, Verdict, keyword};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(remote = "Self", rename_all = "lowercase")]
pub enum Event {
    Plan,
    Apply,
    Teardown,
    Drift,
}

keyword!(Event);

impl Event {
    pub const ALL: [Self; 4] = [Self::Plan, Self::Apply, Self::Teardown, Self::Drift];

    /// What the end of a run counts as. A drift check that finds nothing is no event.
    pub fn of(run: &Run) -> Option<Self> {
        match &run.task {
            Task::Plan(task) if task.purpose == Purpose::Drift => {
                let is_quiet = run.changes().is_some_and(|changes| changes.empty);
                (!is_quiet && run.outcome.as_ref()?.verdict != Verdict::Cancelled).then_some(Self::Drift)
            }
            Task::Plan(_) => Some(Self::Plan),
            Task::Apply(apply) if apply.planned.destroys_all() => Some(Self::Teardown),
            Task::Apply(_) => Some(Self::Apply),
            Task::Cleanup { .. } => Some(Self::Teardown),
            Task::Exec { .. } | Task::Prove { .. } | Task::Read { .. } => None,
        }
    }
}
