//! The progress of running runs, stored so that any replica can show it.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{Claim, renew_lease, wake_subject};
use crate::model::{Progress, RunId, Subject};
use crate::store::database::Flush;
use crate::store::sql::sql;
use crate::store::{Store, Tx, subjects};

impl Store {
    /// Renews the run's lease too. A pass then updates the report if the run `has_moved`: an apply to another
    /// resource, or a plan to its outline.
    pub async fn note_progress(&self, claim: &Claim, progress: &Progress, has_moved: bool) -> Result<()> {
        let run = &claim.run;
        let mut tx = self.write([&run.subject.repo], Flush::Later).await?;
        if renew_lease(&mut tx, claim).await? {
            let insert = "INSERT INTO progress VALUES ($1, $2) ON CONFLICT (run) DO UPDATE SET data = excluded.data";
            sql(insert, &[&run.id.0, &self.seal.close("progress", progress)?]).run(&mut tx).await?;
            if has_moved && run.as_apply().is_some() {
                subjects::wake_for_progress(&mut tx, &run.subject).await?;
            } else if has_moved && !progress.outline.is_empty() {
                wake_subject(&mut tx, run).await?;
                return self.announce(tx).await.map(|()| self.subjects_due.notify_one());
            }
        }
        Ok(tx.commit().await?)
    }

    pub async fn progress_of(&self, run: &RunId) -> Result<Option<Progress>> {
        let select = "SELECT data FROM progress WHERE run = $1";
        let sealed: Option<Vec<u8>> = sql(select, &[&run.0]).value(&self.readers).await?;
        sealed.map(|sealed| self.seal.open("progress", &sealed)).transpose()
    }

    pub(in crate::store) async fn progress_in(
        &self,
        tx: &mut Tx,
        subject: &Subject,
    ) -> Result<BTreeMap<RunId, Progress>> {
        let select =
            "SELECT run, progress.data FROM runs JOIN progress ON run = id WHERE status = 'running' AND subject = $1";
        let rows: Vec<(String, Vec<u8>)> = sql(select, &[subject]).rows(&mut **tx).await?;
        rows.into_iter().map(|(run, sealed)| Ok((RunId(run), self.seal.open("progress", &sealed)?))).collect()
    }
}
