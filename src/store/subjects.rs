//! The queue of subjects: marking one due, and leasing it to one pass at a time.
//!
//! A claim clears `due_at`, so a wake that comes during a pass earns another pass.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::{Store, Tx, moment, now, repos};
use crate::model::{CommentId, IssueNumber, Memory, RepoKey, Subject, Topic};

/// How long a claim on a subject or a run holds unless it is renewed.
pub const LEASE: Duration = Duration::from_secs(45);

#[derive(Debug, Clone)]
pub struct Lease {
    pub subject: Subject,
    /// Rises with each claim, so a pass that lost its lease can write nothing.
    pub(super) fence: i64,
    /// How many passes in a row have failed.
    pub failures: u32,
}

#[derive(Debug, Clone, Copy)]
pub enum Urgency {
    /// Someone is waiting.
    Prompt = 0,
    /// Found by a new installation, or due by the clock.
    Idle = 1,
}

pub(super) fn lease_end() -> i64 {
    (Timestamp::now() + LEASE).as_millisecond()
}

pub(super) async fn wake(tx: &mut Tx, subject: &Subject, urgency: Urgency) -> Result<()> {
    sqlx::query(
        "INSERT INTO subjects (subject, repo, due_at, priority) VALUES ($1, $2, $3, $4)
         ON CONFLICT (subject) DO UPDATE SET
             due_at = CASE WHEN subjects.due_at < $3 THEN subjects.due_at ELSE $3 END,
             priority = CASE WHEN subjects.priority < $4 THEN subjects.priority ELSE $4 END",
    )
    .bind(subject.to_string())
    .bind(subject.repo.to_string())
    .bind(now())
    .bind(urgency as i64)
    .execute(&mut **tx)
    .await?;
    Ok(())
}

/// Wakes the open pull requests that come from a branch, and the branch itself if it is followed.
async fn wake_around(tx: &mut Tx, repo: &RepoKey, branch: &str) -> Result<()> {
    sqlx::query(
        "UPDATE subjects SET due_at = $1
         WHERE repo = $2 AND (subject = $3 OR (is_open = 1 AND head_branch = $4)) AND (due_at IS NULL OR due_at > $1)",
    )
    .bind(now())
    .bind(repo.to_string())
    .bind(repo.subject(Topic::Branch(branch.to_owned())).to_string())
    .bind(branch)
    .execute(&mut **tx)
    .await?;
    Ok(())
}

impl Store {
    pub async fn wake(&self, subjects: &[Subject], urgency: Urgency) -> Result<()> {
        let mut tx = self.write().await?;
        for subject in subjects {
            wake(&mut tx, subject, urgency).await?;
        }
        Ok(tx.commit().await?)
    }

    /// Records a webhook: its repository, the subject to look at, and a comment to look for there.
    pub async fn accept(&self, subject: &Subject, repo_path: &str, comment: Option<CommentId>) -> Result<()> {
        let mut tx = self.write().await?;
        repos::know(&mut tx, &subject.repo, repo_path).await?;
        match &subject.topic {
            Topic::Branch(branch) => wake_around(&mut tx, &subject.repo, branch).await?,
            _ => wake(&mut tx, subject, Urgency::Prompt).await?,
        }
        if let Some(comment) = comment {
            sqlx::query("INSERT INTO orders (subject, comment, created_at) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING")
                .bind(subject.to_string())
                .bind(comment.0.cast_signed())
                .bind(now())
                .execute(&mut *tx)
                .await?;
        }
        Ok(tx.commit().await?)
    }

    /// Starts to follow a branch, from what `memory` says of it, unless it is followed already.
    pub async fn follow(&self, branch: &Subject, memory: &Memory) -> Result<()> {
        let known = sqlx::query("SELECT fence FROM subjects WHERE subject = $1").bind(branch.to_string());
        if known.fetch_optional(&self.readers).await?.is_none() {
            sqlx::query(
                "INSERT INTO subjects (subject, repo, due_at, memory) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
            )
            .bind(branch.to_string())
            .bind(branch.repo.to_string())
            .bind(now())
            .bind(self.seal.close("memory", memory)?)
            .execute(&self.writer)
            .await?;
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

    /// The subjects that have a lock, an environment or an issue, or are blocked. The sweep always visits them.
    pub async fn involved(&self, repo: &RepoKey) -> Result<Vec<Subject>> {
        let select = sqlx::query_scalar(
            "SELECT keeper FROM environments WHERE repo = $1 AND keeper IS NOT NULL
             UNION SELECT repo || '/pull/' || pull FROM locks WHERE repo = $1
             UNION SELECT subject FROM subjects WHERE repo = $1 AND (issue IS NOT NULL OR is_blocked = 1)",
        );
        parse_all(select.bind(repo.to_string()).fetch_all(&self.readers).await?)
    }

    pub async fn subject_of_issue(&self, repo: &RepoKey, issue: IssueNumber) -> Result<Option<Subject>> {
        let select = sqlx::query_scalar("SELECT subject FROM subjects WHERE repo = $1 AND issue = $2");
        Ok(parse_all(select.bind(repo.to_string()).bind(issue.0.cast_signed()).fetch_all(&self.readers).await?)?.pop())
    }

    pub async fn claim_subject(&self) -> Result<Option<Lease>> {
        let claim = sqlx::query_as(
            "UPDATE subjects SET lease_until = $2, fence = fence + 1, due_at = NULL
             WHERE subject = (
                 SELECT subject FROM subjects WHERE (due_at <= $1 AND lease_until IS NULL) OR lease_until < $1
                 ORDER BY priority, due_at LIMIT 1)
             RETURNING subject, fence, failures",
        );
        let rows: Vec<(String, i64, i64)> = claim.bind(now()).bind(lease_end()).fetch_all(&self.writer).await?;
        let lease = |(subject, fence, failures): (String, i64, i64)| {
            Ok(Lease { subject: subject.parse()?, fence, failures: failures.try_into()? })
        };
        rows.into_iter().next().map(lease).transpose()
    }

    /// When the next subject falls due.
    pub async fn next_due(&self) -> Result<Option<Timestamp>> {
        let select = sqlx::query_scalar(
            "SELECT due_at FROM subjects WHERE due_at IS NOT NULL AND lease_until IS NULL ORDER BY due_at LIMIT 1",
        );
        Ok(select.fetch_optional(&self.readers).await?.map(moment))
    }

    pub async fn renew(&self, lease: &Lease) -> Result<()> {
        let update = sqlx::query("UPDATE subjects SET lease_until = $3 WHERE subject = $1 AND fence = $2");
        update.bind(lease.subject.to_string()).bind(lease.fence).bind(lease_end()).execute(&self.writer).await?;
        Ok(())
    }

    /// Ends a pass. The subject is due `again`, or sooner if it was woken meanwhile.
    pub async fn release(&self, lease: &Lease, again: Option<Timestamp>, failures: u32) -> Result<()> {
        sqlx::query(
            "UPDATE subjects SET lease_until = NULL, due_at = COALESCE(due_at, $3), failures = $4
             WHERE subject = $1 AND fence = $2",
        )
        .bind(lease.subject.to_string())
        .bind(lease.fence)
        .bind(again.map(Timestamp::as_millisecond))
        .bind(i64::from(failures))
        .execute(&self.writer)
        .await?;
        Ok(())
    }

    /// For a service that has the store to itself: whatever its predecessor held is free, and
    /// whatever waited for a retry is tried now.
    pub async fn take_over(&self) -> Result<()> {
        let mut tx = self.write().await?;
        sqlx::query(
            "UPDATE subjects SET lease_until = NULL, due_at = $1 WHERE lease_until IS NOT NULL OR failures > 0",
        )
        .bind(now())
        .execute(&mut *tx)
        .await?;
        sqlx::query("UPDATE runs SET lease_until = 0 WHERE status = 'running' AND by_operator = 0")
            .execute(&mut *tx)
            .await?;
        Ok(tx.commit().await?)
    }
}

fn parse_all(names: Vec<String>) -> Result<Vec<Subject>> {
    names.iter().map(|name| Ok(name.parse()?)).collect()
}
