//! What a pass reads from the store, and what it writes back in one transaction.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    AuditEntry, CommandRequest, Environment, Message, Progress, PullNumber, Run, RunId, StateId, SubjectState, Topic,
};

/// One subject's rows and its repository's environments, as of one moment.
#[derive(Debug, Clone, Default)]
pub struct Records {
    pub subject_state: SubjectState,
    /// Those that still matter, oldest first.
    pub runs: Vec<Run>,
    /// Those not yet answered, oldest first.
    pub commands: Vec<CommandRequest>,
    pub environments: BTreeMap<StateId, Environment>,
    pub locks: BTreeMap<StateId, PullNumber>,
    /// States that another repository has a record of.
    pub foreign: BTreeSet<StateId>,
    /// Runs that may be writing to a state, on a replica that has gone silent.
    pub silent: BTreeSet<RunId>,
    /// How far its running runs have got. One that has run for less than a second or two has none.
    pub progress: BTreeMap<RunId, Progress>,
}

#[derive(Debug, Default)]
pub struct Writes {
    pub subject_state: Option<SubjectState>,
    /// Each is saved only if its row has not changed since it was read.
    pub environments: Vec<Environment>,
    pub dropped: Vec<Environment>,
    pub runs: Vec<Run>,
    pub cancelled: Vec<RunId>,
    /// To be cancelled only if they are still in the queue.
    pub withdrawn: Vec<RunId>,
    /// Silent runs that a writer has given up on. Each is to end as interrupted.
    pub abandoned: Vec<RunId>,
    /// Finished runs that no report needs any more.
    pub retired: Vec<RunId>,
    pub locks_taken: Vec<(StateId, PullNumber)>,
    pub locks_freed: Vec<StateId>,
    pub commands: Vec<CommandRequest>,
    pub messages: Vec<Message>,
    pub audit: Vec<AuditEntry>,
    pub wake: BTreeSet<Topic>,
    /// The most live ephemeral environments that the repository may have afterwards.
    pub cap: Option<usize>,
}
