//! The ends of runs, as outgoing webhooks name them.

use serde::{Deserialize, Serialize};

use super::{Operation, Purpose, Run, Verdict, keyword};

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
        match &run.operation {
            Operation::Plan(operation) if operation.purpose == Purpose::Drift => {
                let is_quiet = run.changes().is_some_and(|changes| changes.empty);
                (!is_quiet && run.outcome.as_ref()?.verdict != Verdict::Cancelled).then_some(Self::Drift)
            }
            Operation::Plan(_) => Some(Self::Plan),
            Operation::Apply(apply) if apply.planned.destroys_all() => Some(Self::Teardown),
            Operation::Apply(_) => Some(Self::Apply),
            Operation::Cleanup { .. } => Some(Self::Teardown),
            _ => None,
        }
    }
}
