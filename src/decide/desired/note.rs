//! Facts about a project that the report explains. `messages/notes.rs` has the sentences.

use std::rc::Rc;

use crate::decide::lifecycle::TeardownReason;
use crate::decide::pass_state::PassState;
use crate::model::{
    LocateError, OutputRef, PullNumber, Rollback, Run, Sha, StateId, StateStorage, Unmerged, Unsupported,
};

pub enum Note {
    /// The pull request changes these rules, which count only once they are merged.
    NewRules(Vec<&'static str>),
    Unmerged(Unmerged),
    Unsupported(Unsupported),
    /// The project is applied from this branch, which is not the pull request's base.
    OtherBranch(String),
    /// The project now resolves to another state, and that of `project` is abandoned.
    StateLeftBehind {
        project: String,
        is_local: bool,
    },
    DestroyFlag,
    Locked(PullNumber),
    /// The preview waits for `furrow up`, or for this label.
    OnRequest(Option<String>),
    /// The preview that it had is gone.
    WasTornDown,
    DeletedAndDestroyed,
    Teardown(TeardownReason),
    Rollback(RollbackNote),
    CatchUp {
        branch: String,
        commit: Sha,
    },
    Drift,
}

pub struct RollbackNote {
    pub branch: String,
    /// The branch does not have the project, so the rollback is a destroy.
    pub destroys: bool,
    pub holds_lock: bool,
    pub narrowed_by: Rollback,
    /// The plan does more than undo this pull request's applies.
    pub exceeds: bool,
    pub is_read_only: bool,
    /// How many objects it deletes without running their destroy-time provisioners.
    pub unprovisioned: usize,
}

/// Why a project cannot be planned until someone changes something.
pub enum Fault {
    Unlocated(LocateError),
    /// It has local state, and the server has replicas.
    NoLocalState,
    StateOfAnotherRepo,
    StateOfAnotherEnvironment,
    /// Its state is a copy of that of the environment with this label, or the same state under another name.
    StateInUse(String),
    /// Either its files or its `dir` setting moved, but not both.
    Misplaced {
        from: String,
        to: String,
    },
    /// A rollback needs this branch, which is neither the base nor the default branch.
    CannotRollBack(String),
    NoSuchOutput {
        wanted: OutputRef,
        others: Vec<String>,
    },
    Upstream {
        project: String,
        cause: Box<Fault>,
    },
    ReadFailed(Rc<Run>),
}

/// Why this repository can make no run on a state, if it cannot.
pub fn unusable_state(pass: &PassState, state_id: &StateId, storage: &StateStorage) -> Option<Fault> {
    if *storage == StateStorage::Local && !pass.facts.settings.allows_local_state {
        return Some(Fault::NoLocalState);
    }
    pass.stored.foreign.contains(state_id).then_some(Fault::StateOfAnotherRepo)
}
