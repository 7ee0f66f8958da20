//! The queue of engine runs, and the lease that a replica holds on each run that it executes.

mod cancel;
pub mod deliveries;
pub mod jobs;
mod module_grants;
mod progress;
pub mod results;
mod secrets;

use anyhow::Result;

use super::database::{Flush, skipping_locked};
use super::sql::sql;
use super::subjects::{self, Cause, IDLE, Urgency};
use super::{LEASE_MS, Store, Tx, blobs, now};
use crate::decide::{Access, QueuedRun};
use crate::model::{Operation, Purpose, Run, Subject};

#[derive(Clone)]
pub struct Claim {
    pub run: Run,
    pub access: Access,
    /// The run may change a state, and its runner may have been started.
    pub started: bool,
    /// Fencing token: rises with each claim, so a replica that lost the run can neither start it nor finish it.
    pub(super) fence: i64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum ClaimStatus {
    Held,
    Cancelled,
    /// It has gone to another replica, or been abandoned.
    Lost,
}

/// `started, claims, data`.
type ClaimRow = (i64, i64, Vec<u8>);

impl Claim {
    /// An operator's run is never queued: it is claimed from the moment that it is committed.
    pub fn of_operator(QueuedRun { run, access }: QueuedRun) -> Self {
        Self { run, access, started: false, fence: 0 }
    }

    /// Names the directory that a run shares with all others of its subject on its state.
    pub fn place(run: &Run) -> String {
        format!("<{} {}>", run.subject, run.state_id)
    }
}

impl Store {
    /// Round robin between subjects: a subject's turns continue from its last queued run, or start at the queue's head.
    pub(super) async fn add_runs(
        &self,
        tx: &mut Tx,
        subject: &Subject,
        runs: &[QueuedRun],
        by_operator: bool,
    ) -> Result<()> {
        if runs.is_empty() {
            return Ok(());
        }
        let first = "SELECT COALESCE((SELECT MAX(turn) + 1 FROM runs WHERE status = 'queued' AND subject = $1),
                 (SELECT MIN(turn) FROM runs WHERE status = 'queued'), 0)";
        let first: i64 = sql(first, &[subject]).value(&mut **tx).await?.unwrap_or(0);
        for (turn, run) in (first..).zip(runs) {
            self.add_run(tx, run, turn, by_operator).await?;
        }
        Ok(())
    }

    async fn add_run(&self, tx: &mut Tx, queued: &QueuedRun, turn: i64, by_operator: bool) -> Result<()> {
        let run = &queued.run;
        // Applies first: the gate's facts age while one waits.
        let (priority, if_idle): (i64, i64) = match &run.operation {
            operation if operation.writes() => (0, 0),
            _ if run.requested_by.is_some() => (1, 0),
            Operation::Plan(operation) if operation.purpose == Purpose::Drift => (2 * IDLE + 1, 0),
            Operation::Prove { .. } => (2, IDLE),
            _ => (1, IDLE),
        };
        let insert = "INSERT INTO runs (id, subject, sequence, address, is_plan, plan, status,
                 priority, created_at, lease_until, by_operator, data, writes, turn, replica, repo, is_lasting)
             VALUES ($1, $2, $3, $4, $5, $6, $7,
                 $8 + $18 * COALESCE((SELECT priority FROM subjects WHERE subject = $2), 0), $9,
                 (SELECT now FROM clock) + $10, $11, $12, $13, $14, $15, $16, $17)
             ON CONFLICT DO NOTHING";
        sql(
            insert,
            &[
                &run.id.0,
                &run.subject,
                &run.sequence.cast_signed(),
                &run.state_id.0,
                &i64::from(run.is_planning()),
                &run.as_apply().map(|apply| apply.plan.0.clone()),
                &if by_operator { "running" } else { "queued" },
                &priority,
                &now(),
                &by_operator.then_some(LEASE_MS),
                &i64::from(by_operator),
                &self.seal.close("run", queued)?,
                &i64::from(run.operation.writes()),
                &turn,
                &self.replica,
                &run.subject.repo,
                &i64::from(run.operation.writes() && !run.source.ephemeral),
                &if_idle,
            ],
        )
        .must_change(tx)
        .await?;
        if run.operation.writes() {
            blobs::set_uses(tx, &format!("history/{}", run.id), run.history()).await?;
        }
        blobs::set_uses(tx, &run.id.0, run.blobs()).await
    }

    /// Claims a run whose lease has expired, if `take_expired`, or else the next in the queue. Skips runs whose
    /// [`Claim::place`] is `occupied`. A run that has had permission to write stays with its replica, since only that
    /// replica's files show what it did. One that has a Job goes to any replica that `takes_jobs`, and to no other. At
    /// equal priority, the subject with the fewest running runs goes first.
    pub async fn claim_run(&self, occupied: &[String], take_expired: bool, takes_jobs: bool) -> Result<Option<Claim>> {
        let claim = skipping_locked!(
            self,
            "UPDATE runs SET status = 'running', replica = $1, lease_until = (SELECT now FROM clock) + $2,
                 claims = claims + 1, began_at = COALESCE(began_at, (SELECT now FROM clock))
             WHERE id = (
                 SELECT id FROM runs AS candidate
                 WHERE status IN ('queued', 'running') AND replace($3, '<' || subject || ' ' || address || '>', '') = $3
                     AND ($5 = 1 OR id NOT IN (SELECT run FROM jobs WHERE is_closed = 0))
                     AND CASE status
                         WHEN 'running' THEN $4 = 1 AND lease_until < (SELECT now FROM clock) AND abandoned = 0
                             AND (writes = 0 OR replica = $1 OR (started = 0 AND by_operator = 0)
                                 OR id IN (SELECT run FROM jobs WHERE is_closed = 0))
                         ELSE NOT EXISTS (
                             SELECT 1 FROM runs
                             WHERE status = 'running' AND subject = candidate.subject AND address = candidate.address)
                     END
                 ORDER BY status DESC, cancelled DESC, priority,
                     (SELECT COUNT(*) FROM runs WHERE status = 'running' AND subject = candidate.subject),
                     turn, created_at, sequence
                 LIMIT 1",
            ") RETURNING started, claims, data",
        );
        let claim = sql(
            claim,
            &[&self.replica, &LEASE_MS, &occupied.concat(), &i64::from(take_expired), &i64::from(takes_jobs)],
        );
        match self.claim(claim).await {
            // Another replica has just claimed a run of the same subject and state.
            Err(error) if is_duplicate(&error) => Ok(None),
            row => row?.map(|row| self.open_claim(row)).transpose(),
        }
    }

    pub(super) fn open_claim(&self, (started, fence, data): ClaimRow) -> Result<Claim> {
        let QueuedRun { run, access } = self.seal.open("run", &data)?;
        Ok(Claim { run, access, started: started == 1, fence })
    }

    pub async fn claim_status(&self, claim: &Claim) -> Result<ClaimStatus> {
        let select =
            "SELECT cancelled FROM runs WHERE id = $1 AND claims = $2 AND status = 'running' AND abandoned = 0";
        Ok(match sql(select, &[&claim.run.id.0, &claim.fence]).value(&self.readers).await? {
            None => ClaimStatus::Lost,
            Some(0_i64) => ClaimStatus::Held,
            Some(_) => ClaimStatus::Cancelled,
        })
    }

    /// Also marks the run's replica as reachable again, unless the run has been abandoned.
    pub async fn renew_run(&self, claim: &Claim) -> Result<()> {
        let mut tx = self.write([&claim.run.subject.repo], Flush::Later).await?;
        renew_lease(&mut tx, claim).await?;
        Ok(tx.commit().await?)
    }

    /// Gives permission to start a run that may change a state, and renews its lease.
    /// `false` if the run is lost, cancelled or withdrawn.
    pub async fn begin_run(&self, claim: &Claim) -> Result<bool> {
        let mut tx = self.write([&claim.run.subject.repo], Flush::Now).await?;
        let start = "UPDATE runs SET started = 1 WHERE id = $1 AND cancelled = 0 AND withdrawn = 0";
        let may_start = renew_lease(&mut tx, claim).await? && sql(start, &[&claim.run.id.0]).changes(&mut tx).await?;
        tx.commit().await?;
        Ok(may_start)
    }
}

/// Makes a run's subject due. A report waits for all its plans, so only the last of those causes a pass at once.
async fn wake_subject(tx: &mut Tx, run: &Run) -> Result<()> {
    let others = "SELECT id FROM runs
         WHERE subject = $1 AND id <> $2 AND is_plan = 1 AND status IN ('queued', 'running') LIMIT 1";
    if run.as_plan().is_some() && sql(others, &[&run.subject, &run.id.0]).exists(&mut **tx).await? {
        return subjects::wake_for_progress(tx, &run.subject).await;
    }
    let priority: Option<i64> = sql("SELECT priority FROM runs WHERE id = $1", &[&run.id.0]).value(&mut **tx).await?;
    let urgency = if priority > Some(IDLE) { Urgency::Idle } else { Urgency::Prompt };
    subjects::make_due(tx, &run.subject, urgency, Cause::Runs).await
}

fn is_duplicate(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(sqlx::Error::Database(refusal)) if refusal.is_unique_violation())
}

/// Renews the lease. `false` if the run is lost.
async fn renew_lease(tx: &mut Tx, claim: &Claim) -> Result<bool> {
    let renew = "UPDATE runs SET lease_until = (SELECT now FROM clock) + $3
         WHERE id = $1 AND claims = $2 AND status = 'running' AND abandoned = 0 RETURNING silent";
    let unreachable: Vec<i64> = sql(renew, &[&claim.run.id.0, &claim.fence, &LEASE_MS]).values(&mut **tx).await?;
    if unreachable == [1] {
        sql("UPDATE runs SET silent = 0 WHERE id = $1", &[&claim.run.id.0]).run(tx).await?;
        subjects::wake(tx, &claim.run.subject, Urgency::Prompt).await?;
    }
    Ok(!unreachable.is_empty())
}
