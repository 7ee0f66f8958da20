//! The Kubernetes Jobs of runs, and what their pods have sent. Any replica can serve a pod or supervise its run.
//!
//! One row decides which pod has the work, and whether it may begin. So whatever the cluster starts twice, an apply
//! runs once.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use strum::IntoStaticStr;

use super::{Claim, ClaimRow, renew_lease};
use crate::model::{Digest, RunId};
use crate::store::database::Flush;
use crate::store::sql::sql;
use crate::store::{Conflict, Store, Tx};

pub struct Job {
    pub name: String,
    pub namespace: String,
    /// The cluster has it, and its Secret.
    pub is_made: bool,
    /// The pod that has taken the work.
    pub pod: Option<String>,
    /// That pod has been allowed to start the engine.
    pub has_begun: bool,
    pub ending: Option<JobEnding>,
    /// Since it was made, or its pod was last heard from.
    pub silence: Duration,
    /// Its run has been cancelled.
    pub is_cancelled: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JobEnding {
    /// The pod has sent its result.
    Returned,
    /// It never will.
    Lost,
}

#[derive(Clone, Copy, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum JobPart {
    /// What the pod is to do, besides what its run says.
    Task,
    /// The secrets that it was given.
    Given,
    /// The end of its output.
    Live,
    /// The engine's event stream, in pieces.
    Events,
    /// Why the pod was stopped, or never started.
    Cause,
    Result,
}

macro_rules! open_jobs {
    ($condition:literal) => {
        concat!(
            "SELECT name, namespace, is_made, pod, has_begun, ending, (SELECT now FROM clock) - heard_at, cancelled
             FROM jobs JOIN runs ON runs.id = jobs.run WHERE is_closed = 0 AND ",
            $condition
        )
    };
}

type Row = (String, String, i64, Option<String>, i64, Option<String>, i64, i64);

fn from_row((name, namespace, is_made, pod, has_begun, ending, silence, cancelled): Row) -> Job {
    Job {
        name,
        namespace,
        is_made: is_made == 1,
        pod,
        has_begun: has_begun == 1,
        ending: ending.map(|ending| if ending == "returned" { JobEnding::Returned } else { JobEnding::Lost }),
        silence: Duration::from_millis(silence.max(0).cast_unsigned()),
        is_cancelled: cancelled == 1,
    }
}

impl Store {
    /// Records a Job before it is made, in place of one that has ended. Fails with [`Conflict`] if the run is lost.
    pub async fn open_job(
        &self,
        claim: &Claim,
        (namespace, name): (&str, &str),
        token: &str,
        task: &impl Serialize,
    ) -> Result<()> {
        let mut tx = self.write([&claim.run.subject.repo], Flush::Now).await?;
        ensure!(renew_lease(&mut tx, claim).await?, Conflict);
        let live = "SELECT name FROM jobs WHERE run = $1 AND is_closed = 0 AND ending IS NULL";
        ensure!(!sql(live, &[&claim.run.id.0]).exists(&mut *tx).await?, "the run has a Job already");
        close(&mut tx, &claim.run.id).await?;
        let insert = "INSERT INTO jobs (name, namespace, run, secret, heard_at) SELECT $1, $2, $3, $4, now FROM clock";
        sql(insert, &[&name, &namespace, &claim.run.id.0, &Digest::of(&token).0]).run(&mut tx).await?;
        self.put_part(&mut tx, name, (JobPart::Task, 0), &serde_json::to_vec(task)?).await?;
        Ok(tx.commit().await?)
    }

    pub async fn mark_job_made(&self, name: &str) -> Result<()> {
        self.execute(sql("UPDATE jobs SET is_made = 1 WHERE name = $1", &[&name])).await
    }

    pub async fn job_of(&self, run: &RunId) -> Result<Option<Job>> {
        Ok(sql(open_jobs!("run = $1"), &[&run.0]).rows(&self.readers).await?.pop().map(from_row))
    }

    /// The Job whose work a pod with this key has taken, unless it has been given up.
    pub async fn job_for_pod(&self, name: &str, key: &str) -> Result<Option<Job>> {
        let select = open_jobs!("name = $1 AND secret = $2 AND pod IS NOT NULL AND COALESCE(ending, '') <> 'lost'");
        Ok(sql(select, &[&name, &Digest::of(&key).0]).rows(&self.readers).await?.pop().map(from_row))
    }

    /// Gives the work to the first pod that shows the Job's token, which is then worth nothing.
    pub async fn take_job(&self, name: &str, token: &str, (pod, key): (&str, &str)) -> Result<()> {
        let untaken = "SELECT name FROM jobs WHERE name = $1 AND secret = $2 AND pod IS NULL";
        // Anyone can ask, and must not cost a write.
        if sql(untaken, &[&name, &Digest::of(&token).0]).exists(&self.readers).await? {
            let mut tx = self.write([], Flush::Now).await?;
            let take = "UPDATE jobs SET secret = $2, pod = $3, heard_at = (SELECT now FROM clock)
                 WHERE name = $1 AND pod IS NULL AND ending IS NULL AND is_closed = 0";
            sql(take, &[&name, &Digest::of(&key).0, &crate::store::storable(pod)]).run(&mut tx).await?;
            tx.commit().await?;
        }
        Ok(())
    }

    /// A Job's run, to read. It carries no lease.
    pub async fn run_of_job(&self, name: &str) -> Result<Claim> {
        let select = "SELECT started, -claims - 1, data FROM runs JOIN jobs ON jobs.run = runs.id
             WHERE name = $1 AND is_closed = 0";
        let row: Option<ClaimRow> = sql(select, &[&name]).rows(&self.readers).await?.pop();
        self.open_claim(row.ok_or(Conflict)?)
    }

    /// Lets a Job's pod start the engine. Safe to repeat. `false` if its run has been cancelled or withdrawn, or has
    /// begun elsewhere and cannot be repeated.
    pub async fn begin_job(&self, name: &str) -> Result<bool> {
        let run = self.run_of_job(name).await?.run;
        let mut tx = self.write([&run.subject.repo], Flush::Now).await?;
        let open = "SELECT has_begun FROM jobs WHERE name = $1 AND ending IS NULL AND is_closed = 0";
        match sql(open, &[&name]).value(&mut *tx).await? {
            Some(0_i64) => {}
            other => return Ok(other.is_some()),
        }
        let start = "UPDATE runs SET started = writes WHERE id = $1 AND status <> 'finished' AND cancelled = 0
             AND abandoned = 0 AND (writes = 0 OR withdrawn = 0) AND (started = 0 OR $2 = 1)";
        let may_begin = sql(start, &[&run.id.0, &i64::from(run.operation.is_repeatable())]).changes(&mut tx).await?;
        if may_begin {
            sql("UPDATE jobs SET has_begun = 1 WHERE name = $1", &[&name]).run(&mut tx).await?;
        }
        tx.commit().await?;
        Ok(may_begin)
    }

    /// Notes that the pod is alive, and stores what it has sent. With its result, the Job ends.
    pub async fn hear_from_pod(&self, name: &str, parts: &[((JobPart, u64), Vec<u8>)]) -> Result<()> {
        let has_result = parts.iter().any(|((kind, _), _)| matches!(kind, JobPart::Result));
        let mut tx = self.write([], if has_result { Flush::Now } else { Flush::Later }).await?;
        let update = "UPDATE jobs SET heard_at = (SELECT now FROM clock), ending = CASE WHEN $2 = 1 THEN 'returned' END
             WHERE name = $1 AND ending IS NULL AND is_closed = 0";
        if sql(update, &[&name, &i64::from(has_result)]).changes(&mut tx).await? {
            for (place, bytes) in parts {
                self.put_part(&mut tx, name, *place, bytes).await?;
            }
        }
        if has_result { self.announce_job_end(tx).await } else { Ok(tx.commit().await?) }
    }

    /// Gives up on a Job, unless its pod has got further than in `seen`. From then on its pod is refused. A cause that
    /// was noted earlier stays.
    pub async fn lose_job(&self, claim: &Claim, seen: &Job, cause: &impl Serialize) -> Result<()> {
        let mut tx = self.write([&claim.run.subject.repo], Flush::Now).await?;
        ensure!(renew_lease(&mut tx, claim).await?, Conflict);
        let lose = "UPDATE jobs SET ending = 'lost'
             WHERE name = $1 AND ending IS NULL AND has_begun = $2 AND COALESCE(pod, '') = $3";
        let pod = seen.pod.as_deref().unwrap_or_default();
        if sql(lose, &[&seen.name, &i64::from(seen.has_begun), &pod]).changes(&mut tx).await? {
            self.put_part(&mut tx, &seen.name, (JobPart::Cause, 0), &serde_json::to_vec(cause)?).await?;
        }
        Ok(tx.commit().await?)
    }

    /// Only the live output is ever replaced.
    async fn put_part(&self, tx: &mut Tx, job: &str, (kind, position): (JobPart, u64), bytes: &[u8]) -> Result<()> {
        let insert = "INSERT INTO job_parts VALUES ($1, $2, $3, $4)
             ON CONFLICT (job, kind, position) DO UPDATE SET data = excluded.data WHERE excluded.kind = 'live'";
        let sealed = self.seal.close_bytes(&purpose(job, kind), bytes)?;
        sql(insert, &[&job, &<&str>::from(kind), &position.cast_signed(), &sealed]).run(tx).await
    }

    pub async fn job_bytes(&self, job: &str, kind: JobPart) -> Result<Option<Vec<u8>>> {
        let select = "SELECT data FROM job_parts WHERE job = $1 AND kind = $2";
        let sealed: Option<Vec<u8>> = sql(select, &[&job, &<&str>::from(kind)]).value(&self.readers).await?;
        sealed.map(|sealed| self.seal.open_bytes(&purpose(job, kind), &sealed)).transpose()
    }

    pub async fn job_part<T: DeserializeOwned>(&self, job: &str, kind: JobPart) -> Result<Option<T>> {
        Ok(self.job_bytes(job, kind).await?.map(|json| serde_json::from_slice(&json)).transpose()?)
    }

    /// The event stream from `offset` on, as far as `pieces` of it go.
    pub async fn job_events(&self, job: &str, offset: u64, pieces: i64) -> Result<Vec<u8>> {
        let select = "SELECT position, data FROM job_parts WHERE job = $1 AND kind = 'events' AND position >= (
                 SELECT MAX(position) FROM job_parts WHERE job = $1 AND kind = 'events' AND position <= $2)
             ORDER BY position LIMIT $3";
        let rows: Vec<(i64, Vec<u8>)> =
            sql(select, &[&job, &offset.cast_signed(), &pieces]).rows(&self.readers).await?;
        let mut events = Vec::new();
        for (position, sealed) in rows {
            let piece = self.seal.open_bytes(&purpose(job, JobPart::Events), &sealed)?;
            events.extend(piece.into_iter().skip(offset.saturating_sub(position.cast_unsigned()) as usize));
        }
        Ok(events)
    }

    /// The namespace and name of each Job that is to be deleted from the cluster: one run's, or all.
    pub async fn closed_jobs(&self, run: Option<&RunId>) -> Result<Vec<(String, String)>> {
        let select = "SELECT namespace, name FROM jobs WHERE is_closed = 1 AND $1 IN (run, '')";
        sql(select, &[&run.map_or("", |run| &run.0)]).rows(&self.readers).await
    }

    pub async fn forget_job(&self, name: &str) -> Result<()> {
        self.execute(sql("DELETE FROM jobs WHERE name = $1 AND is_closed = 1", &[&name])).await
    }

    pub async fn has_open_jobs(&self) -> Result<bool> {
        sql("SELECT name FROM jobs WHERE is_closed = 0 LIMIT 1", &[]).exists(&self.readers).await
    }
}

/// Drops what a run's pod has sent, and leaves its Job to be deleted.
pub(super) async fn close(tx: &mut Tx, run: &RunId) -> Result<()> {
    let close = "UPDATE jobs SET is_closed = 1 WHERE run = $1 AND is_closed = 0 RETURNING name";
    for name in sql(close, &[&run.0]).values::<String>(&mut **tx).await? {
        sql("DELETE FROM job_parts WHERE job = $1", &[&name]).run(tx).await?;
    }
    Ok(())
}

fn purpose(job: &str, kind: JobPart) -> String {
    format!("{} of {job}", <&str>::from(kind))
}
