//! What a pass reads from the store, and what it writes back in one transaction.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::gate::Access;
use super::lifecycle::Environment;
use crate::model::{
    AuditEntry, Checkout, CommandRequest, Message, Progress, PullNumber, Run, RunId, StateId, Subject, SubjectState,
    Topic,
};

/// One subject's rows and its repository's environments, as of one moment.
#[derive(Debug, Clone, Default)]
pub struct Records {
    pub subject_state: SubjectState,
    /// The runs that a report or a decision still needs, oldest first.
    pub runs: Vec<Run>,
    /// The commands that have no reply yet, oldest first.
    pub commands: Vec<CommandRequest>,
    pub environments: BTreeMap<StateId, Environment>,
    pub locks: BTreeMap<StateId, PullNumber>,
    /// States that another repository has a record of.
    pub foreign: BTreeSet<StateId>,
    /// Runs that may be writing to a state, on a replica that cannot be reached.
    pub unreachable_runs: BTreeSet<RunId>,
    /// How far the running runs have got. One that started a second or two ago has no entry.
    pub progress: BTreeMap<RunId, Progress>,
}

/// A run in the queue, with the credentials that it is to get.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct QueuedRun {
    #[serde(flatten)]
    pub run: Run,
    #[serde(default)]
    pub access: Access,
}

#[derive(Debug, Default)]
pub struct Writes {
    pub subject_state: Option<SubjectState>,
    /// Each is saved only if its row has not changed since it was read.
    pub environments: Vec<Environment>,
    pub dropped: Vec<Environment>,
    pub runs: Vec<QueuedRun>,
    /// These are stored first, since the runs start from them.
    pub checkouts: Vec<Checkout>,
    pub cancelled: Vec<RunId>,
    /// Runs to cancel only if they are still in the queue.
    pub withdrawn: Vec<RunId>,
    /// Runs on an unreachable replica that a writer or the operator has given up on. Each ends as interrupted.
    pub abandoned: Vec<RunId>,
    /// Finished runs that no report needs any more.
    pub retired: Vec<RunId>,
    pub locks_taken: Vec<(StateId, PullNumber)>,
    pub locks_freed: Vec<StateId>,
    pub commands: Vec<CommandRequest>,
    pub messages: Vec<Message>,
    pub audit: Vec<AuditEntry>,
    pub wake: BTreeSet<Topic>,
    /// The pull requests whose base has moved. Nobody waits for them, so their passes and plans go last.
    pub outdated: Vec<Subject>,
    /// If set, the transaction fails rather than leave the repository with more live previews than this.
    pub cap: Option<usize>,
}

impl Writes {
    /// The audit entries, each that the gate allowed with its run. A run gets its id only after the gate.
    pub fn audit_with_runs(&self) -> impl Iterator<Item = AuditEntry> {
        let writers = self.runs.iter().map(|queued| &queued.run).filter(|run| run.operation.writes());
        let writers: BTreeMap<_, _> = writers.map(|run| (&run.state_id, &run.id)).collect();
        self.audit.iter().map(move |entry| {
            let started = entry.state_id.as_ref().filter(|_| entry.starts_a_run).and_then(|it| writers.get(it));
            AuditEntry { run: started.map(|id| RunId::clone(id)).or(entry.run.clone()), ..entry.clone() }
        })
    }

    /// Saves the records that differ between `read` and `now`, and drops those that `now` lacks.
    pub(super) fn change_environments(
        &mut self,
        read: &BTreeMap<StateId, Environment>,
        now: BTreeMap<StateId, Environment>,
    ) {
        self.dropped = read.values().filter(|old| !now.contains_key(&old.state_id)).cloned().collect();
        for mut new in now.into_values() {
            // A record that was dropped and begun again in one decision takes over the old row.
            new.revision = read.get(&new.state_id).map_or(0, |old| old.revision);
            if read.get(&new.state_id) != Some(&new) {
                self.environments.push(new);
            }
        }
    }
}
