//! The boundary between the service and wherever the engine runs.

use std::time::SystemTime;

use anyhow::Result;

use crate::findings::{EngineOutput, Trial};
use crate::model::{Printed, RunId};
use crate::plan::Secrets;
use crate::runner::{Credentials, Ended, RunInputs, RunResult, RunSpec, Variables};

/// Only values cross it, so an executor need not share a disk with the service. A run must outlive the service that
/// started it. Every method may block.
pub trait Executor: Send + Sync {
    /// Starts the run and waits for it to end. `may_start` is called just before it starts, and returns the deadline
    /// for starting.
    fn start(&self, spec: &RunSpec, inputs: &RunInputs, may_start: &dyn Fn() -> Result<SystemTime>) -> Result<Ended>;

    /// Waits until nothing of the run is alive, whichever process started it.
    fn attach(&self, spec: &RunSpec) -> Result<Ended>;

    /// Interrupts the engine, once, however often it is called.
    fn cancel(&self, spec: &RunSpec) -> Result<()>;

    /// At most `limit` bytes of the engine's event stream, from `offset` on.
    fn events(&self, spec: &RunSpec, offset: u64, limit: u64) -> Result<Vec<u8>>;

    /// The end of what its programs have printed so far.
    fn printed(&self, spec: &RunSpec) -> Vec<Printed>;

    /// The secrets that it started with, whichever process started it, and the credentials that its files have held at
    /// any call of this. They may have been rotated since.
    fn given_secrets(&self, spec: &RunSpec, variables: &Variables) -> Secrets;

    /// The secrets that its source declares, and that its steps have set so far.
    fn found_secrets(&self, spec: &RunSpec, variables: &Variables) -> Secrets;

    /// Reads the result of a run that has ended. Safe to repeat.
    fn result(&self, spec: &RunSpec, credentials: &Credentials) -> Result<RunResult>;

    /// Runs one read-only trial of a proof, and waits for it.
    fn trial(&self, spec: &RunSpec, inputs: &RunInputs, trial: &Trial) -> Result<EngineOutput>;

    /// Fails with a "disk full" error if there is no space for a run.
    fn check_space(&self) -> Result<()>;

    /// Removes the checkout, whose path the next run on the state may use. The run's job and output stay.
    fn remove_checkout(&self, spec: &RunSpec) -> Result<()>;

    /// Removes the run's job and output, once its result is stored.
    fn remove(&self, spec: &RunSpec) -> Result<()>;

    /// The runs whose job and output it has.
    fn known_runs(&self) -> Vec<RunId>;

    /// Stops and removes a run that the store does not know. An unsaved state is set aside for the operator.
    fn discard(&self, id: &RunId) -> Result<()>;
}
