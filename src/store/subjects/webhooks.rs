//! Stores incoming webhooks in batches: those that arrive during one transaction share the next.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use anyhow::{Context, Error, Result};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::{Urgency, wake, wake_branch};
use crate::model::{CommandRequest, CommentId, RepoKey, Subject, Topic};
use crate::store::database::Flush;
use crate::store::sql::sql;
use crate::store::{Store, now, repos};

/// Forges wait ten seconds for an answer.
const TIMEOUT: Duration = Duration::from_secs(8);

#[derive(Default)]
pub struct Queue {
    waiting: Mutex<Vec<Incoming>>,
    storing: tokio::sync::Mutex<()>,
}

struct Incoming {
    repo: RepoKey,
    path: String,
    topic: Option<Topic>,
    comment: Option<CommentId>,
    answer: oneshot::Sender<Result<(), String>>,
}

impl Store {
    /// Stores a webhook: records its repository, makes the subject due, and notes a comment for the next pass to read.
    pub async fn accept(&self, subject: &Subject, repo_path: &str, comment: Option<CommentId>) -> Result<()> {
        self.submit(&subject.repo, repo_path, Some(subject.topic.clone()), comment).await
    }

    /// The command that was read from a comment, if one was.
    pub async fn command(&self, subject: &Subject, id: CommentId) -> Result<Option<CommandRequest>> {
        let select = "SELECT data FROM orders WHERE subject = $1 AND comment = $2 AND data IS NOT NULL";
        let sealed: Option<Vec<u8>> = sql(select, &[subject, &id.0.cast_signed()]).value(&self.readers).await?;
        sealed.map(|sealed| self.seal.open("order", &sealed)).transpose()
    }

    /// Stores a command that only its webhook tells of, unless it is known already.
    pub async fn add_command(&self, subject: &Subject, repo_path: &str, request: &CommandRequest) -> Result<()> {
        let mut tx = self.write([&subject.repo], Flush::Now).await?;
        repos::upsert(&mut tx, &subject.repo, repo_path).await?;
        wake(&mut tx, subject, Urgency::Prompt).await?;
        let insert =
            "INSERT INTO orders (subject, comment, created_at, data) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
        let data = self.seal.close("order", request)?;
        sql(insert, &[subject, &request.id.0.cast_signed(), &now(), &data]).run(&mut tx).await?;
        self.announce(tx).await
    }

    pub async fn add_repo(&self, key: &RepoKey, path: &str) -> Result<()> {
        self.submit(key, path, None, None).await
    }

    async fn submit(&self, repo: &RepoKey, path: &str, topic: Option<Topic>, comment: Option<CommentId>) -> Result<()> {
        let (answer, answered) = oneshot::channel();
        let is_first = {
            let mut waiting = self.webhooks.waiting.lock();
            waiting.push(Incoming { repo: repo.clone(), path: path.to_owned(), topic, comment, answer });
            waiting.len() == 1
        };
        // In a task of its own, so that one client's disconnect does not cancel the whole batch.
        if is_first {
            tokio::spawn(self.clone().store_waiting());
        }
        timeout(TIMEOUT, answered).await.context("the database did not answer")??.map_err(Error::msg)
    }

    async fn store_waiting(self) {
        let _one_at_a_time = self.webhooks.storing.lock().await;
        let batch = std::mem::take(&mut *self.webhooks.waiting.lock());
        let result = match timeout(TIMEOUT, self.store_batch(&batch)).await {
            Ok(stored) => stored.map_err(|error| error.to_string()),
            Err(_) => Err("the database did not answer".to_owned()),
        };
        for incoming in batch {
            incoming.answer.send(result.clone()).ok();
        }
    }

    async fn store_batch(&self, batch: &[Incoming]) -> Result<()> {
        let paths: BTreeMap<&RepoKey, &String> =
            batch.iter().map(|incoming| (&incoming.repo, &incoming.path)).collect();
        let keys: Vec<&RepoKey> = paths.keys().copied().collect();
        let mut tx = self.write(keys, Flush::Now).await?;
        for (repo, path) in paths {
            repos::upsert(&mut tx, repo, path).await?;
        }
        let mut woken = HashSet::new();
        for Incoming { repo, topic, comment, .. } in batch {
            let Some(subject) = topic.clone().map(|topic| repo.subject(topic)) else { continue };
            match &subject.topic {
                _ if !woken.insert(subject.clone()) => {}
                Topic::Branch(branch) => wake_branch(&mut tx, repo, branch).await?,
                _ => wake(&mut tx, &subject, Urgency::Prompt).await?,
            }
            if let Some(comment) = comment {
                let insert =
                    "INSERT INTO orders (subject, comment, created_at) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
                sql(insert, &[&subject, &comment.0.cast_signed(), &now()]).run(&mut tx).await?;
            }
        }
        if woken.is_empty() { Ok(tx.commit().await?) } else { self.announce(tx).await }
    }
}
