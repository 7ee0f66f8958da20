//! Runs that were abandoned while their replica was unreachable. A result that arrives later is still recorded.

use anyhow::Result;

use super::Runs;
use super::executor::Executor;
use super::handle::{RunHandle, pack, warn_of_files};
use super::local::LocalExecutor;
use crate::decide::{after_late_result, after_run};
use crate::model::Verdict;
use crate::plan::Diagnostic;
use crate::runner::RunResult;
use crate::runtime::retrying;
use crate::store::{Claim, Finished};

impl Runs {
    /// Records each abandoned run as interrupted. Returns whether there were any.
    pub async fn end_abandoned(&self) -> Result<bool> {
        let abandoned = self.store.abandoned_runs().await?;
        for claim in &abandoned {
            let why = Diagnostic::error(
                "This run was abandoned, because its replica became unreachable",
                "It may have changed any part of what was planned, and may still be running there.",
            );
            let mut result = RunResult::bare(Verdict::Interrupted, Some(why));
            result.outcome.prepared = claim.started;
            let finished = pack(&self.store, claim, result, claim.started).await?;
            self.store.finish_run(&finished, |environment| after_run(environment, &finished.run)).await?;
        }
        Ok(!abandoned.is_empty())
    }

    /// Records a result if its run had been abandoned, and does nothing otherwise.
    pub(super) async fn record_late_result(&self, finished: &Finished) -> Result<()> {
        if self.store.is_shared() {
            // The interruption must be recorded first, or it would overwrite this result.
            self.end_abandoned().await?;
            let transition = |current, former| after_late_result(current, former, &finished.run);
            if self.store.finish_late(finished, transition).await? {
                tracing::warn!("this run had been abandoned, so its state is planned again");
            }
        }
        Ok(())
    }

    /// Waits for a run that this replica lost while it was down, and removes its files. The checkout stays if another
    /// run shares it.
    pub async fn finish_lost(&self, claim: &Claim, shares_checkout: bool) -> Result<()> {
        let (handle, writes) = (RunHandle::new(self, claim.clone()).await?, claim.run.operation.writes());
        let executor = LocalExecutor::new(handle.clone());
        if !writes {
            executor.cancel().await?;
        }
        executor.attach().await?;
        if writes {
            let collect = || async { handle.remember_secrets(executor.result().await?).await };
            let result = retrying("collect the run", collect).await;
            let result = result.unwrap_or_else(|_| RunResult::bare(Verdict::Interrupted, None));
            let finished = pack(&self.store, claim, result, true).await?;
            retrying("store the late result", || self.record_late_result(&finished)).await?;
        }
        if !shares_checkout {
            executor.remove_checkout().await.unwrap_or_else(warn_of_files);
        }
        executor.remove().await.unwrap_or_else(warn_of_files);
        Ok(())
    }
}
