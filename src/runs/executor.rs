//! The boundary between the service and wherever the engine runs.

use anyhow::Result;
use async_trait::async_trait;

use crate::findings::EngineOutput;
use crate::model::Printed;
use crate::plan::{Diagnostic, Secrets};
use crate::runner::{Ended, RunResult, TrialSpec};

/// Why a trial left no output at all, so that no further one is worth trying.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.summary)]
pub struct TrialLost(pub Diagnostic);

/// Carries out one claimed run, which must outlive the service that started it. Only values cross this boundary, so an
/// executor need not share a disk with the service.
///
/// A method fails with [`crate::store::Conflict`] if the run has been cancelled before it began, or has gone to another
/// replica.
#[async_trait]
pub trait Executor: Send + Sync {
    /// Waits until nothing of the run is alive, whichever process started it.
    async fn attach(&self) -> Result<Ended>;

    /// Starts the run and waits for it to end. One that may write gets the store's permission at the last moment.
    async fn start(&self) -> Result<()>;

    /// Runs one read-only trial of a proof, and waits for it.
    async fn trial(&self, trial: TrialSpec) -> Result<EngineOutput>;

    /// Interrupts the engine, once, however often it is called.
    async fn cancel(&self) -> Result<()>;

    /// Some of the engine's event stream, from `offset` on.
    async fn events(&self, offset: u64) -> Result<Vec<u8>>;

    /// The end of what its programs have printed so far.
    async fn printed(&self) -> Result<Vec<Printed>>;

    /// The secrets that were known before the run, those that it started with, and the credentials that its files have
    /// held. They may have been rotated since.
    async fn given_secrets(&self) -> Result<Secrets>;

    /// The secrets that its source declares, and that its steps have set so far.
    async fn found_secrets(&self) -> Result<Secrets>;

    /// Reads the result of a run that has ended. Safe to repeat.
    async fn result(&self) -> Result<RunResult>;

    /// Fails with a "disk full" error if there is no space for a run, and frees what this one holds.
    async fn check_space(&self) -> Result<()>;

    /// Removes the checkout, whose path the next run on the state may use.
    async fn remove_checkout(&self) -> Result<()>;

    /// Removes the rest, once the result is stored.
    async fn remove(&self) -> Result<()>;
}
