//! The queue of subjects: marking one due, and leasing it to one pass at a time.
//!
//! A claim clears `due_at`, so a subject that is woken during a pass gets another pass.

mod sweeps;
pub mod webhooks;

use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::database::{Flush, skipping_locked};
use super::{Conflict, LEASE_MS, Store, Tx, now, timestamp};
use crate::model::{IssueNumber, RepoKey, Subject, SubjectState, Topic};

/// The least time between a pass and one that only shows progress.
const PROGRESS_GAP_MS: i64 = 10_000;

#[derive(Debug, Clone)]
pub struct Lease {
    pub subject: Subject,
    /// Fencing token: rises by one with each claim, so a pass that lost its lease can write nothing.
    pub fence: i64,
    /// How many passes in a row have failed.
    pub failures: u32,
    /// Since its last pass, nothing has woken it but the end or the progress of its own runs.
    pub only_runs: bool,
}

#[derive(Debug, Clone, Copy)]
pub enum Urgency {
    /// Someone is waiting.
    Prompt = 0,
    /// Found by a new installation, or due by the clock.
    Idle = 1,
}

/// The repositories with six passes running on replica `$1`. They get no more, so that one repository cannot take all
/// eight slots (`PASSES_AT_ONCE`).
macro_rules! busy_repos {
    () => {
        "(SELECT repo FROM subjects WHERE lease_until >= (SELECT now FROM clock) AND replica = $1
          GROUP BY repo HAVING COUNT(*) >= 6)"
    };
}

/// The start of a statement that makes subjects due. Append a `WHERE` clause.
macro_rules! wake_where {
    () => {
        "UPDATE subjects SET has_news = 1,
             due_at = CASE WHEN due_at < (SELECT now FROM clock) THEN due_at ELSE (SELECT now FROM clock) END "
    };
}
pub(super) use wake_where;

pub(super) async fn wake(tx: &mut Tx, subject: &Subject, urgency: Urgency) -> Result<()> {
    make_due(tx, subject, urgency, true).await
}

pub(super) async fn wake_for_run(tx: &mut Tx, subject: &Subject) -> Result<()> {
    make_due(tx, subject, Urgency::Idle, false).await
}

async fn make_due(tx: &mut Tx, subject: &Subject, urgency: Urgency, is_news: bool) -> Result<()> {
    sqlx::query(
        "INSERT INTO subjects (subject, repo, due_at, priority) VALUES ($1, $2, (SELECT now FROM clock), $3)
         ON CONFLICT (subject) DO UPDATE SET has_news = subjects.has_news | $4,
             due_at = CASE WHEN subjects.due_at < excluded.due_at THEN subjects.due_at ELSE excluded.due_at END,
             priority = CASE WHEN subjects.priority < $3 THEN subjects.priority ELSE $3 END",
    )
    .bind(subject.to_string())
    .bind(subject.repo.to_string())
    .bind(urgency as i64)
    .bind(i64::from(is_news))
    .execute(&mut **tx)
    .await?;
    Ok(())
}

/// Makes a subject due some seconds after its last pass. Runs that end before then cause no extra pass.
pub(super) async fn wake_for_progress(tx: &mut Tx, subject: &Subject) -> Result<()> {
    sqlx::query(
        "UPDATE subjects SET due_at = $2 + CASE WHEN lease_until IS NULL THEN passed_at ELSE (SELECT now FROM clock) END
         WHERE subject = $1 AND failures = 0 AND (passed_at IS NOT NULL OR lease_until IS NOT NULL)
             AND (due_at IS NULL OR due_at > (SELECT now FROM clock) + $2)",
    )
    .bind(subject.to_string())
    .bind(PROGRESS_GAP_MS)
    .execute(&mut **tx)
    .await?;
    Ok(())
}

/// Wakes the open pull requests that come from a branch, and the branch itself if it is followed.
pub(super) async fn wake_branch(tx: &mut Tx, repo: &RepoKey, branch: &str) -> Result<()> {
    sqlx::query(concat!(wake_where!(), "WHERE subject = $2 OR (repo = $1 AND is_open = 1 AND head_branch = $3)"))
        .bind(repo.to_string())
        .bind(repo.subject(Topic::Branch(branch.to_owned())).to_string())
        .bind(branch)
        .execute(&mut **tx)
        .await?;
    Ok(())
}

impl Store {
    pub async fn wake(&self, subjects: &[Subject], urgency: Urgency) -> Result<()> {
        let repos: Vec<&RepoKey> = subjects.iter().map(|subject| &subject.repo).collect();
        let mut tx = self.write(repos, Flush::Now).await?;
        for subject in subjects {
            wake(&mut tx, subject, urgency).await?;
        }
        self.announce(tx).await
    }

    /// Adds a branch as a subject with this first state, unless it is one already.
    pub async fn follow(&self, branch: &Subject, subject_state: &SubjectState) -> Result<()> {
        let known = sqlx::query("SELECT fence FROM subjects WHERE subject = $1").bind(branch.to_string());
        if known.fetch_optional(&self.readers).await?.is_none() {
            let insert = sqlx::query(
                "INSERT INTO subjects (subject, repo, due_at, memory) VALUES ($1, $2, (SELECT now FROM clock), $3)
                 ON CONFLICT DO NOTHING",
            );
            let insert = insert.bind(branch.to_string()).bind(branch.repo.to_string());
            self.execute(insert.bind(self.seal.close("memory", subject_state)?)).await?;
        }
        Ok(())
    }

    /// The branches of a repository that are followed.
    pub async fn branches(&self, repo: &RepoKey) -> Result<Vec<Subject>> {
        let select =
            sqlx::query_scalar("SELECT subject FROM subjects WHERE repo = $1 AND substr(subject, 1, length($2)) = $2");
        parse_all(select.bind(repo.to_string()).bind(format!("{repo}/branch/")).fetch_all(&self.readers).await?)
    }

    /// The open pull requests into a branch.
    pub async fn pulls_into(&self, repo: &RepoKey, branch: &str) -> Result<Vec<Subject>> {
        let select =
            sqlx::query_scalar("SELECT subject FROM subjects WHERE repo = $1 AND is_open = 1 AND base_branch = $2");
        parse_all(select.bind(repo.to_string()).bind(branch).fetch_all(&self.readers).await?)
    }

    pub async fn subject_of_issue(&self, repo: &RepoKey, issue: IssueNumber) -> Result<Option<Subject>> {
        let select = sqlx::query_scalar("SELECT subject FROM subjects WHERE repo = $1 AND issue = $2");
        Ok(parse_all(select.bind(repo.to_string()).bind(issue.0.cast_signed()).fetch_all(&self.readers).await?)?.pop())
    }

    pub async fn claim_subject(&self) -> Result<Option<Lease>> {
        let claim = sqlx::query_as(skipping_locked!(
            self,
            concat!(
                "UPDATE subjects SET replica = $1, lease_until = (SELECT now FROM clock) + $2, fence = fence + 1,
                     due_at = NULL, posting_on = NULL, has_news = 0,
                     only_runs = CASE WHEN has_news = 0 AND failures = 0 AND lease_until IS NULL
                         AND (timer_at IS NULL OR timer_at > (SELECT now FROM clock)) THEN 1 ELSE 0 END
                 WHERE subject = (
                     SELECT subject FROM subjects AS candidate
                     WHERE ((due_at <= (SELECT now FROM clock) AND lease_until IS NULL)
                         OR lease_until < (SELECT now FROM clock)) AND repo NOT IN ",
                busy_repos!(),
                " ORDER BY priority, COALESCE(due_at, 0) LIMIT 1"
            ),
            ") RETURNING subject, fence, failures, only_runs",
        ));
        let rows: Vec<(String, i64, i64, i64)> =
            claim.bind(&self.replica).bind(LEASE_MS).fetch_all(&mut *self.autocommit().await?).await?;
        let lease = |(subject, fence, failures, only_runs): (String, i64, i64, i64)| {
            Ok(Lease { subject: subject.parse()?, fence, failures: failures.try_into()?, only_runs: only_runs == 1 })
        };
        rows.into_iter().next().map(lease).transpose()
    }

    /// When, by this machine's clock, the next subject that it may claim falls due.
    pub async fn next_due(&self) -> Result<Option<Timestamp>> {
        let select = sqlx::query_scalar(concat!(
            "SELECT due_at - (SELECT now FROM clock) FROM subjects
             WHERE due_at IS NOT NULL AND lease_until IS NULL AND repo NOT IN ",
            busy_repos!(),
            " ORDER BY due_at LIMIT 1"
        ));
        let wait: Option<i64> = select.bind(&self.replica).fetch_optional(&self.readers).await?;
        Ok(wait.map(|wait| timestamp(now().saturating_add(wait))))
    }

    /// Clears the wakes since the claim. Call it just before the pass reads everything, which answers them too.
    pub async fn clear_wakes(&self, lease: &Lease) -> Result<()> {
        let update = sqlx::query(
            "UPDATE subjects SET due_at = NULL, has_news = 0
             WHERE subject = $1 AND fence = $2 AND lease_until IS NOT NULL AND has_news = 1",
        );
        self.execute(update.bind(lease.subject.to_string()).bind(lease.fence)).await
    }

    /// Fails with [`Conflict`] if the lease has gone to another pass.
    pub async fn renew(&self, lease: &Lease) -> Result<()> {
        let update = sqlx::query(
            "UPDATE subjects SET lease_until = (SELECT now FROM clock) + $3
             WHERE subject = $1 AND fence = $2 AND lease_until IS NOT NULL",
        );
        let update = update.bind(lease.subject.to_string()).bind(lease.fence).bind(LEASE_MS);
        ensure!(update.execute(&mut *self.autocommit().await?).await?.rows_affected() == 1, Conflict);
        Ok(())
    }

    /// To be called before each write to the forge. Fails with [`Conflict`] if the lease has gone
    /// to another pass; otherwise it holds for half of [`super::LEASE`] at least.
    pub async fn check(&self, lease: &Lease) -> Result<()> {
        let select = sqlx::query(
            "SELECT fence FROM subjects
             WHERE subject = $1 AND fence = $2 AND lease_until > (SELECT now FROM clock) + $3",
        );
        let select = select.bind(lease.subject.to_string()).bind(lease.fence).bind(LEASE_MS / 2);
        match select.fetch_optional(&self.readers).await? {
            Some(_) => Ok(()),
            None => self.renew(lease).await,
        }
    }

    /// Ends a pass. The subject is due `again`, or sooner if it was woken meanwhile.
    pub async fn release(&self, lease: &Lease, again: Option<Timestamp>, failures: u32) -> Result<()> {
        // Rounded up, so that the pass does not come a moment before what it waits for.
        let wait = again.map(|at| (at + Duration::from_millis(1)).as_millisecond() - now());
        let released = sqlx::query(
            "UPDATE subjects SET lease_until = NULL, posting_on = NULL, failures = $4,
                 passed_at = (SELECT now FROM clock), timer_at = (SELECT now FROM clock) + $3,
                 due_at = CASE WHEN due_at IS NULL OR due_at > (SELECT now FROM clock) + $3
                     THEN (SELECT now FROM clock) + $3 ELSE due_at END
             WHERE subject = $1 AND fence = $2",
        )
        .bind(lease.subject.to_string())
        .bind(lease.fence)
        .bind(wait)
        .bind(i64::from(failures))
        .execute(&mut *self.autocommit().await?)
        .await?;
        // The lease was lost. A status that this pass posted may have overwritten a newer pass's, so post them again.
        if released.rows_affected() == 0 {
            self.unconfirm_statuses(&lease.subject).await?;
            self.wake(std::slice::from_ref(&lease.subject), Urgency::Prompt).await?;
        }
        Ok(())
    }
}

pub(super) fn parse_all(names: Vec<String>) -> Result<Vec<Subject>> {
    names.iter().map(|name| Ok(name.parse()?)).collect()
}
