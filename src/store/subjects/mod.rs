//! The queue of subjects: marking one due, and leasing it to one pass at a time.
//!
//! A claim clears `due_at`, so a subject that is woken during a pass gets another pass.

mod sweeps;
pub mod webhooks;

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::database::{Flush, skipping_locked};
use super::sql::sql;
use super::{LEASE_MS, Store, Tx, now, timestamp};
use crate::model::{IssueNumber, RepoKey, Sha, Subject, SubjectState, Topic};

/// The least time between a pass and one that only shows progress.
const PROGRESS_GAP_MS: i64 = 10_000;
/// A pass that is due again within this time goes on with the same work.
const SOON_MS: i64 = 60_000;
/// Added to the priority of a plan or a proof that nobody waits for. The lowest number goes first.
pub(super) const IDLE: i64 = 2;

#[derive(Debug, Clone)]
pub struct Lease {
    pub subject: Subject,
    /// Fencing token: rises by one with each claim, so a pass that lost its lease can write nothing.
    pub fence: i64,
    /// How many passes in a row have failed.
    pub failures: u32,
    pub cause: Cause,
    pub urgency: Urgency,
}

/// What has woken a subject since its last pass. Each may include those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// The end or the progress of its own runs.
    Runs = 0,
    /// A move of its base branch, or a change to a state or a lock.
    Surroundings = 2,
    /// A webhook, a sweep, a timer or a failure: anything may be new on the forge.
    Anything = 1,
}

/// A subject's passes and plans stay prompt until it has nothing more to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Urgency {
    /// Someone is waiting.
    Prompt = 0,
    /// Found by a sweep, due by the clock, or made stale by someone else.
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

/// The start of a statement that makes subjects due. Append a `WHERE` clause. `has_news` holds a [`Cause`], as bits.
macro_rules! wake_where {
    () => {
        wake_where!("1")
    };
    (surroundings) => {
        wake_where!("has_news | 2")
    };
    ($news:literal) => {
        concat!(
            "UPDATE subjects SET has_news = ",
            $news,
            ", due_at = CASE WHEN due_at < (SELECT now FROM clock) THEN due_at ELSE (SELECT now FROM clock) END "
        )
    };
}
pub(super) use wake_where;

pub(super) async fn wake(tx: &mut Tx, subject: &Subject, urgency: Urgency) -> Result<()> {
    if urgency == Urgency::Prompt {
        hurry(tx, subject).await?;
    }
    make_due(tx, subject, urgency, Cause::Anything).await
}

/// Someone now waits for the subject's runs.
async fn hurry(tx: &mut Tx, subject: &Subject) -> Result<()> {
    let update = "UPDATE runs SET priority = priority - $2
         WHERE subject = $1 AND status IN ('queued', 'running') AND priority > $2 AND priority <= 2 * $2";
    sql(update, &[subject, &IDLE]).run(tx).await
}

pub(super) async fn make_due(tx: &mut Tx, subject: &Subject, urgency: Urgency, cause: Cause) -> Result<()> {
    let insert = "INSERT INTO subjects (subject, repo, due_at, priority) VALUES ($1, $2, (SELECT now FROM clock), $3)
         ON CONFLICT (subject) DO UPDATE SET has_news = subjects.has_news | $4,
             due_at = CASE WHEN subjects.due_at < excluded.due_at THEN subjects.due_at ELSE excluded.due_at END,
             priority = CASE WHEN subjects.priority < $3 THEN subjects.priority ELSE $3 END";
    sql(insert, &[subject, &subject.repo, &(urgency as i64), &(cause as i64)]).run(tx).await
}

/// Makes a subject due some seconds after its last pass. Runs that end before then cause no extra pass.
pub(super) async fn wake_for_progress(tx: &mut Tx, subject: &Subject) -> Result<()> {
    let update = "UPDATE subjects
         SET due_at = $2 + CASE WHEN lease_until IS NULL THEN passed_at ELSE (SELECT now FROM clock) END
         WHERE subject = $1 AND failures = 0 AND (passed_at IS NOT NULL OR lease_until IS NOT NULL)
             AND (due_at IS NULL OR due_at > (SELECT now FROM clock) + $2)";
    sql(update, &[subject, &PROGRESS_GAP_MS]).run(tx).await
}

/// Wakes the open pull requests that come from a branch, and the branch itself if it is followed.
pub(super) async fn wake_branch(tx: &mut Tx, repo: &RepoKey, branch: &str) -> Result<()> {
    let wake =
        concat!(wake_where!(), ", priority = 0 WHERE subject = $2 OR (repo = $1 AND is_open = 1 AND head_branch = $3)");
    sql(wake, &[repo, &repo.subject(Topic::Branch(branch.to_owned())), &branch]).run(tx).await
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

    /// The open pull requests that come from a branch.
    pub async fn pulls_from(&self, repo: &RepoKey, branch: &str) -> Result<Vec<Subject>> {
        let select = "SELECT subject FROM subjects WHERE repo = $1 AND is_open = 1 AND head_branch = $2";
        parse_all(sql(select, &[repo, &branch]).values(&self.readers).await?)
    }

    /// The blocked pull requests that have a status on a commit, and so may be waiting for one of its checks.
    pub async fn blocked_at(&self, repo: &RepoKey, commit: &Sha) -> Result<Vec<Subject>> {
        let select = "SELECT subject FROM subjects WHERE repo = $1 AND is_open = 1 AND is_blocked = 1
             AND subject IN (SELECT subject FROM wanted_statuses WHERE repo = $1 AND commit_id = $2)";
        parse_all(sql(select, &[repo, &commit.as_str()]).values(&self.readers).await?)
    }

    /// Adds a branch as a subject with this first state, unless it is one already.
    pub async fn follow(&self, branch: &Subject, subject_state: &SubjectState) -> Result<()> {
        let known = "SELECT fence FROM subjects WHERE subject = $1";
        if !sql(known, &[branch]).exists(&self.readers).await? {
            let insert =
                "INSERT INTO subjects (subject, repo, due_at, memory) VALUES ($1, $2, (SELECT now FROM clock), $3)
                 ON CONFLICT DO NOTHING";
            self.execute(sql(insert, &[branch, &branch.repo, &self.seal.close("memory", subject_state)?])).await?;
        }
        Ok(())
    }

    /// The branches of a repository that are followed.
    pub async fn branches(&self, repo: &RepoKey) -> Result<Vec<Subject>> {
        let select = "SELECT subject FROM subjects WHERE repo = $1 AND substr(subject, 1, length($2)) = $2";
        parse_all(sql(select, &[repo, &format!("{repo}/branch/")]).values(&self.readers).await?)
    }

    /// The open pull requests into a branch.
    pub async fn pulls_into(&self, repo: &RepoKey, branch: &str) -> Result<Vec<Subject>> {
        let select = "SELECT subject FROM subjects WHERE repo = $1 AND is_open = 1 AND base_branch = $2";
        parse_all(sql(select, &[repo, &branch]).values(&self.readers).await?)
    }

    pub async fn subject_of_issue(&self, repo: &RepoKey, issue: IssueNumber) -> Result<Option<Subject>> {
        let select = "SELECT subject FROM subjects WHERE repo = $1 AND issue = $2";
        Ok(parse_all(sql(select, &[repo, &issue.0.cast_signed()]).values(&self.readers).await?)?.pop())
    }

    pub async fn claim_subject(&self) -> Result<Option<Lease>> {
        let claim = skipping_locked!(
            self,
            concat!(
                "UPDATE subjects SET replica = $1, lease_until = (SELECT now FROM clock) + $2, fence = fence + 1,
                     due_at = NULL, posting_on = NULL, has_news = 0,
                     only_runs = CASE WHEN has_news IN (0, 2) AND failures = 0 AND lease_until IS NULL
                         AND (timer_at IS NULL OR timer_at > (SELECT now FROM clock)) THEN 1 + has_news ELSE 0 END
                 WHERE subject = (
                     SELECT subject FROM subjects AS candidate
                     WHERE ((due_at <= (SELECT now FROM clock) AND lease_until IS NULL)
                         OR lease_until < (SELECT now FROM clock)) AND repo NOT IN ",
                busy_repos!(),
                " ORDER BY priority, COALESCE(due_at, 0) LIMIT 1"
            ),
            ") RETURNING subject, fence, failures, only_runs, priority",
        );
        let lease = |(subject, fence, failures, only_runs, priority): (String, i64, i64, i64, i64)| {
            let cause = match only_runs {
                0 => Cause::Anything,
                1 => Cause::Runs,
                _ => Cause::Surroundings,
            };
            let urgency = if priority == 0 { Urgency::Prompt } else { Urgency::Idle };
            Ok(Lease { subject: subject.parse()?, fence, failures: failures.try_into()?, cause, urgency })
        };
        self.claim(sql(claim, &[&self.replica, &LEASE_MS])).await?.map(lease).transpose()
    }

    /// When, by this machine's clock, the next subject that it may claim falls due.
    pub async fn next_due(&self) -> Result<Option<Timestamp>> {
        let select = concat!(
            "SELECT due_at - (SELECT now FROM clock) FROM subjects
             WHERE due_at IS NOT NULL AND lease_until IS NULL AND repo NOT IN ",
            busy_repos!(),
            " ORDER BY due_at LIMIT 1"
        );
        let wait: Option<i64> = sql(select, &[&self.replica]).value(&self.readers).await?;
        Ok(wait.map(|wait| timestamp(now().saturating_add(wait))))
    }

    /// Clears the wakes since the claim. Call it just before the pass reads everything, which answers them too.
    pub async fn clear_wakes(&self, lease: &Lease) -> Result<()> {
        let update = "UPDATE subjects SET due_at = NULL, has_news = 0
             WHERE subject = $1 AND fence = $2 AND lease_until IS NOT NULL AND has_news <> 0";
        self.execute(sql(update, &[&lease.subject, &lease.fence])).await
    }

    /// Fails with [`crate::store::Conflict`] if the lease has gone to another pass.
    pub async fn renew(&self, lease: &Lease) -> Result<()> {
        let update = "UPDATE subjects SET lease_until = (SELECT now FROM clock) + $3
             WHERE subject = $1 AND fence = $2 AND lease_until IS NOT NULL";
        sql(update, &[&lease.subject, &lease.fence, &LEASE_MS]).must_change(&mut *self.autocommit().await?).await
    }

    /// To be called before each write to the forge. Fails with [`crate::store::Conflict`] if the lease has gone
    /// to another pass; otherwise it holds for half of [`super::LEASE`] at least.
    pub async fn check(&self, lease: &Lease) -> Result<()> {
        let select = "SELECT fence FROM subjects
             WHERE subject = $1 AND fence = $2 AND lease_until > (SELECT now FROM clock) + $3";
        let holds = sql(select, &[&lease.subject, &lease.fence, &(LEASE_MS / 2)]).exists(&self.readers).await?;
        if holds { Ok(()) } else { self.renew(lease).await }
    }

    /// Ends a pass. The subject is due `again`, or sooner if it was woken meanwhile.
    pub async fn release(&self, lease: &Lease, again: Option<Timestamp>, failures: u32) -> Result<()> {
        // Rounded up, so that the pass does not come a moment before what it waits for.
        let wait = again.map(|at| (at + Duration::from_millis(1)).as_millisecond() - now());
        let update = "UPDATE subjects SET lease_until = NULL, posting_on = NULL, failures = $4,
                 passed_at = (SELECT now FROM clock), timer_at = (SELECT now FROM clock) + $3,
                 priority = CASE WHEN due_at IS NULL AND COALESCE($3, $5) >= $5 THEN 1 ELSE priority END,
                 due_at = CASE WHEN due_at IS NULL OR due_at > (SELECT now FROM clock) + $3
                     THEN (SELECT now FROM clock) + $3 ELSE due_at END
             WHERE subject = $1 AND fence = $2";
        let update = sql(update, &[&lease.subject, &lease.fence, &wait, &i64::from(failures), &SOON_MS]);
        let released = update.changes(&mut *self.autocommit().await?).await?;
        // The lease was lost. A status that this pass posted may have overwritten a newer pass's, so post them again.
        if !released {
            self.repost_statuses(&lease.subject, None, Timestamp::now()).await?;
            self.wake(std::slice::from_ref(&lease.subject), Urgency::Prompt).await?;
        }
        Ok(())
    }
}

pub(super) fn parse_all(names: Vec<String>) -> Result<Vec<Subject>> {
    names.iter().map(|name| Ok(name.parse()?)).collect()
}
