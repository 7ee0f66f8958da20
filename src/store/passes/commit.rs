//! Writes a decision, all or nothing.
//!
//! One transaction checks the lease, consumes the commands, takes the locks, creates the runs and
//! queues what is to be posted. If anything that the decision rested on has changed, it fails with
//! [`Conflict`] and the pass is made again.

use anyhow::{Result, ensure};

use crate::decide::Writes;
use crate::model::{AwaitedApproval, CommandState, Subject, SubjectState};
use crate::store::database::Flush;
use crate::store::sql::sql;
use crate::store::subjects::{self, Cause, Lease, Urgency};
use crate::store::{Conflict, Store, Tx, audit, blobs, environments, now, replicas};

/// The columns by which webhooks and other passes look a subject up.
#[derive(Debug, Default)]
pub struct Index {
    pub open: bool,
    pub blocked: bool,
    pub base_branch: Option<String>,
    pub head_branch: Option<String>,
    pub approval: Option<AwaitedApproval>,
}

impl Store {
    pub async fn commit(&self, lease: &Lease, index: &Index, writes: &Writes) -> Result<()> {
        let flush = if is_safe_to_lose(writes) { Flush::Later } else { Flush::Now };
        let mut tx = self.write([&lease.subject.repo], flush).await?;
        // A subject that becomes blocked gets one more pass, since the blocker may have gone in the meantime.
        let update = "UPDATE subjects SET is_open = $3, base_branch = $4, head_branch = $5, is_blocked = $6,
                 due_at = CASE WHEN is_blocked < $6 THEN (SELECT now FROM clock) ELSE due_at END
             WHERE subject = $1 AND fence = $2";
        let (open, blocked) = (i64::from(index.open), i64::from(index.blocked));
        let update =
            sql(update, &[&lease.subject, &lease.fence, &open, &index.base_branch, &index.head_branch, &blocked]);
        update.must_change(&mut tx).await?;
        save_approval(&mut tx, &lease.subject, index.approval.as_ref()).await?;
        if let Some(subject_state) = &writes.subject_state {
            self.save_subject_state(&mut tx, lease, subject_state).await?;
        }
        self.save(&mut tx, &lease.subject, writes, false).await?;
        self.commit_and_notify(tx, writes).await
    }

    /// Commits a decision that has no report, so the subject's [`Index`] stays as it was, except that it waits for no
    /// approval.
    pub async fn commit_without_report(&self, lease: &Lease, writes: &Writes) -> Result<()> {
        let mut tx = self.write([&lease.subject.repo], Flush::Now).await?;
        let subject_state = match &writes.subject_state {
            Some(subject_state) => subject_state.clone(),
            None => self.subject_state_in(&mut tx, &lease.subject).await?,
        };
        self.save_subject_state(&mut tx, lease, &subject_state).await?;
        save_approval(&mut tx, &lease.subject, None).await?;
        self.save(&mut tx, &lease.subject, writes, false).await?;
        self.commit_and_notify(tx, writes).await
    }

    /// Commits an operator's decision. Its runs are not queued: the caller runs them.
    pub async fn commit_for_operator(&self, subject: &Subject, writes: &Writes) -> Result<()> {
        let mut tx = self.write([&subject.repo], Flush::Now).await?;
        self.save(&mut tx, subject, writes, true).await?;
        self.commit_and_notify(tx, writes).await
    }

    async fn commit_and_notify(&self, tx: Tx, writes: &Writes) -> Result<()> {
        if !writes.cancelled.is_empty() || !writes.abandoned.is_empty() {
            self.announce_cancel(tx).await
        } else if is_safe_to_lose(writes) {
            Ok(tx.commit().await?)
        } else {
            self.announce(tx).await
        }
    }

    pub async fn remember(&self, lease: &Lease, subject_state: &SubjectState) -> Result<()> {
        let mut tx = self.write([&lease.subject.repo], Flush::Later).await?;
        self.save_subject_state(&mut tx, lease, subject_state).await?;
        Ok(tx.commit().await?)
    }

    async fn save_subject_state(&self, tx: &mut Tx, lease: &Lease, subject_state: &SubjectState) -> Result<()> {
        let update = "UPDATE subjects SET memory = $3, issue = $4 WHERE subject = $1 AND fence = $2";
        let data = self.seal.close("memory", subject_state)?;
        let issue = subject_state.issue.map(|issue| issue.0.cast_signed());
        sql(update, &[&lease.subject, &lease.fence, &data, &issue]).must_change(tx).await
    }

    async fn save(&self, tx: &mut Tx, subject: &Subject, writes: &Writes, by_operator: bool) -> Result<()> {
        for environment in &writes.environments {
            self.save_environment(tx, environment).await?;
        }
        for environment in &writes.dropped {
            self.drop_record(tx, environment).await?;
        }
        if let Some(cap) = writes.cap {
            let count = "SELECT COUNT(*) FROM environments WHERE repo = $1 AND counted = 1";
            let live: i64 = sql(count, &[&subject.repo]).value(&mut **tx).await?.unwrap_or(0);
            ensure!(usize::try_from(live)? <= cap, Conflict);
        }
        save_locks(tx, subject, writes).await?;
        self.add_runs(tx, subject, &writes.runs, by_operator).await?;
        for id in &writes.abandoned {
            replicas::abandon(tx, id).await?;
        }
        for id in &writes.cancelled {
            sql("UPDATE runs SET cancelled = 1 WHERE id = $1", &[&id.0]).run(tx).await?;
        }
        for id in &writes.withdrawn {
            let update = "UPDATE runs SET withdrawn = 1, cancelled = CASE WHEN started = 0 THEN 1 ELSE cancelled END
                 WHERE id = $1 AND status <> 'finished'";
            sql(update, &[&id.0]).run(tx).await?;
        }
        for id in &writes.retired {
            sql("UPDATE runs SET retired = 1 WHERE id = $1", &[&id.0]).run(tx).await?;
            blobs::set_uses(tx, &id.0, []).await?;
        }
        for request in &writes.commands {
            let insert = "INSERT INTO orders (subject, comment, created_at, answered, data) VALUES ($1, $2, $3, $4, $5)
                 ON CONFLICT (subject, comment) DO UPDATE SET answered = excluded.answered, data = excluded.data";
            let answered = i64::from(request.state == CommandState::Answered);
            let data = self.seal.close("order", request)?;
            sql(insert, &[subject, &request.id.0.cast_signed(), &now(), &answered, &data]).run(tx).await?;
        }
        self.queue_messages(tx, subject, &writes.messages).await?;
        let at = now();
        for (position, entry) in (0..).zip(writes.audit_with_runs()) {
            audit::add(tx, subject, &entry, at, position).await?;
        }
        for topic in &writes.wake {
            subjects::wake(tx, &subject.repo.subject(topic.clone()), Urgency::Prompt).await?;
        }
        for subject in &writes.outdated {
            subjects::make_due(tx, subject, Urgency::Idle, Cause::Surroundings).await?;
        }
        Ok(())
    }
}

/// Whether the writes affect only the report. If a crash loses them, the next pass makes them again.
fn is_safe_to_lose(writes: &Writes) -> bool {
    let counts = [
        writes.environments.len() + writes.dropped.len(),
        writes.runs.len() + writes.cancelled.len() + writes.withdrawn.len() + writes.abandoned.len(),
        writes.locks_taken.len() + writes.locks_freed.len() + writes.outdated.len(),
        writes.commands.len() + writes.messages.len() + writes.audit.len() + writes.wake.len(),
    ];
    counts == [0; 4]
}

async fn save_approval(tx: &mut Tx, subject: &Subject, approval: Option<&AwaitedApproval>) -> Result<()> {
    let update = "UPDATE subjects SET approval = NULLIF($2, ''), approval_since = $3
         WHERE subject = $1 AND COALESCE(approval, '') <> $2";
    let json = approval.map(serde_json::to_string).transpose()?.unwrap_or_default();
    sql(update, &[subject, &json, &now()]).run(tx).await
}

async fn save_locks(tx: &mut Tx, subject: &Subject, writes: &Writes) -> Result<()> {
    for state_id in &writes.locks_freed {
        sql("DELETE FROM locks WHERE address = $1", &[&state_id.0]).run(tx).await?;
        environments::wake_concerned(tx, &subject.repo, state_id).await?;
    }
    for (state_id, pull) in &writes.locks_taken {
        let insert = "INSERT INTO locks (address, repo, pull, since) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
        sql(insert, &[&state_id.0, &subject.repo, &pull.0.cast_signed(), &now()]).must_change(tx).await?;
    }
    Ok(())
}
