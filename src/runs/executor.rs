//! The boundary between the service and wherever the engine runs.

use std::time::SystemTime;

use anyhow::Result;

use crate::findings::{EngineOutput, Trial};
use crate::model::RunId;
use crate::runner::{Credentials, RunInputs, RunResult, RunSpec};

/// Everything crosses it as values, so an executor need not share a disk with the service. A run must outlive the
/// service that started it. Every method may block.
pub trait Executor: Send + Sync {
    /// Starts the run and waits for it to end. `may_start` is asked at the last moment, and gives a deadline after
    /// which the run must not begin.
    fn start(
        &self,
        spec: &RunSpec,
        inputs: &RunInputs,
        credentials: &Credentials,
        may_start: &dyn Fn() -> Result<SystemTime>,
    ) -> Result<Ended>;

    /// Waits until nothing of the run is alive, whichever process started it.
    fn attach(&self, spec: &RunSpec) -> Result<Ended>;

    /// Interrupts the engine, once, however often it is called.
    fn cancel(&self, spec: &RunSpec) -> Result<()>;

    /// At most `limit` bytes of the engine's event stream, from `offset` on.
    fn events(&self, spec: &RunSpec, offset: u64, limit: u64) -> Result<Vec<u8>>;

    /// Reads what a run that has ended left. It is safe to repeat.
    fn result(&self, spec: &RunSpec, credentials: &Credentials) -> Result<RunResult>;

    /// Runs one read-only trial of a proof, and waits for it.
    fn trial(
        &self,
        spec: &RunSpec,
        inputs: &RunInputs,
        credentials: &Credentials,
        trial: &Trial,
    ) -> Result<EngineOutput>;

    /// Fails, as a full disk does, if there is no space for a run.
    fn check_space(&self) -> Result<()>;

    /// Removes the checkout, which the next run on the state may share. The run's own record stays.
    fn remove_checkout(&self, spec: &RunSpec) -> Result<()>;

    /// Removes the run's own record, once its result is stored.
    fn remove(&self, spec: &RunSpec) -> Result<()>;

    /// The runs that it has a record of.
    fn known_runs(&self) -> Vec<RunId>;

    /// Ends and removes a run that the store no longer has. A state that it left is set aside.
    fn discard(&self, id: &RunId) -> Result<()>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ended {
    /// It provably never began a step.
    NeverStarted,
    /// It ended by itself, and all that it wrote can be read.
    Complete,
    /// It died, or left no trace.
    Unknown,
}
