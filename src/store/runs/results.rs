//! Stores a run's result, together with the change to its environment.

use anyhow::Result;

use super::{Claim, jobs, wake_subject};
use crate::decide::Environment;
use crate::model::{Period, Run, Seen};
use crate::store::blobs::{self, Packed};
use crate::store::database::Flush;
use crate::store::sql::sql;
use crate::store::subjects::{self, Urgency};
use crate::store::{Store, environments};

const LOG_RETENTION: Period = Period::days(30);

/// A run with its outcome, and what it produced, ready to be stored.
pub struct Finished {
    pub run: Run,
    /// What it showed of its root.
    seen: Seen,
    /// The addresses in its state, if it saw them.
    resources: Option<Vec<String>>,
    fence: i64,
    log: Packed,
    others: Vec<Packed>,
}

impl Store {
    /// Compresses and encrypts what a run produced. `run` is the claimed run with its outcome filled in.
    pub async fn pack_result(
        &self,
        claim: &Claim,
        (run, seen, resources): (Run, Seen, Option<Vec<String>>),
        log: String,
        plan_json: Option<Vec<u8>>,
        bundle: Option<Vec<u8>>,
    ) -> Result<Finished> {
        let log = self.pack(run.id.log(), log.into_bytes(), Some(LOG_RETENTION)).await?;
        let mut others = Vec::new();
        for (id, bytes) in [(run.id.plan_json(), plan_json), (run.id.bundle(), bundle)] {
            if let Some(bytes) = bytes {
                others.push(self.pack(id, bytes, None).await?);
            }
        }
        Ok(Finished { run, seen, resources, fence: claim.fence, log, others })
    }

    /// Stores a result, once, together with what it does to the environment. `transition` returns
    /// `None` to drop the record. `false` if the run has ended already, or another replica has it.
    pub async fn finish_run(
        &self,
        finished: &Finished,
        transition: impl FnOnce(Environment) -> Option<Environment>,
    ) -> Result<bool> {
        let Finished { run, seen, resources, fence, log, others } = finished;
        let flush = if run.operation.writes() { Flush::Now } else { Flush::Later };
        let mut tx = self.write([&run.subject.repo], flush).await?;
        let update = "UPDATE runs SET status = 'finished', lease_until = NULL, silent = 0, data = $3
             WHERE id = $1 AND claims = $2 AND status = 'running'";
        if !sql(update, &[&run.id.0, &fence, &self.seal.close("run", run)?]).changes(&mut tx).await? {
            return Ok(false);
        }
        sql("DELETE FROM progress WHERE run = $1", &[&run.id.0]).run(&mut tx).await?;
        jobs::close(&mut tx, &run.id).await?;
        for blob in others.iter().chain([log]) {
            blob.insert(&mut tx).await?;
        }
        if let Some(before) = self.environment_in(&mut tx, &run.state_id).await? {
            let is_current = run.operation.writes() || run.as_plan().is_some_and(|plan| before.is_as_planned(plan));
            if let Some(addresses) = resources.as_ref().filter(|_| is_current) {
                self.save_resources(&mut tx, &run.state_id, addresses).await?;
            }
            match transition(before.clone()) {
                None => self.drop_record(&mut tx, &before).await?,
                Some(after) if after != before => self.save_environment(&mut tx, &after).await?,
                Some(_) => {}
            }
        }
        if run.operation.writes() {
            environments::wake_concerned(&mut tx, &run.subject.repo, &run.state_id).await?;
        }
        self.observe_root(&mut tx, run, seen).await?;
        self.queue_deliveries(&mut tx, run).await?;
        wake_subject(&mut tx, run).await?;
        self.announce(tx).await.map(|()| true)
    }

    /// Stores, once, what an abandoned run turns out to have done. `transition` gets the record if
    /// there is one, and the record as it was when the run was abandoned. `false` if the run was
    /// not abandoned, or belonged to another replica by then.
    pub async fn finish_late(
        &self,
        finished: &Finished,
        transition: impl FnOnce(Option<Environment>, Option<Environment>) -> Option<Environment>,
    ) -> Result<bool> {
        let Finished { run, log, .. } = finished;
        let mut tx = self.write([&run.subject.repo], Flush::Now).await?;
        let select = "SELECT last_record FROM runs WHERE id = $1 AND abandoned = 1 AND replica = $2";
        let Some::<Option<Vec<u8>>>(former) = sql(select, &[&run.id.0, &self.replica]).value(&mut *tx).await? else {
            return Ok(false);
        };
        let former = former.map(|data| self.open_environment((0, data))).transpose()?;
        let update = "UPDATE runs SET abandoned = 0, last_record = NULL WHERE id = $1";
        sql(update, &[&run.id.0]).run(&mut tx).await?;
        if let Some(after) = transition(self.environment_in(&mut tx, &run.state_id).await?, former) {
            self.save_environment(&mut tx, &after).await?;
            sql("DELETE FROM blobs WHERE id = $1", &[&run.id.log().0]).run(&mut tx).await?;
            log.insert(&mut tx).await?;
        }
        blobs::set_uses(&mut tx, &format!("late/{}", run.id), []).await?;
        environments::wake_concerned(&mut tx, &run.subject.repo, &run.state_id).await?;
        subjects::wake(&mut tx, &run.subject, Urgency::Prompt).await?;
        self.announce(tx).await.map(|()| true)
    }
}
