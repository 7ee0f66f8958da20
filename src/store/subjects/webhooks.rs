//! Stores webhooks. Those that arrive while one commit waits for the disk share the next.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use anyhow::{Context, Error, Result};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::{Urgency, wake, wake_around};
use crate::model::{CommentId, RepoKey, Subject, Topic};
use crate::store::database::Flush;
use crate::store::{Store, now, repos};

/// Forges wait ten seconds for an answer.
const PATIENCE: Duration = Duration::from_secs(8);

#[derive(Default)]
pub struct Queue {
    waiting: Mutex<Vec<Arrival>>,
    storing: tokio::sync::Mutex<()>,
}

struct Arrival {
    repo: RepoKey,
    path: String,
    topic: Option<Topic>,
    comment: Option<CommentId>,
    answer: oneshot::Sender<Result<(), String>>,
}

impl Store {
    /// Records a webhook: its repository, the subject to look at, and a comment to look for there.
    pub async fn accept(&self, subject: &Subject, repo_path: &str, comment: Option<CommentId>) -> Result<()> {
        self.arrive(&subject.repo, repo_path, Some(subject.topic.clone()), comment).await
    }

    pub async fn know_repo(&self, key: &RepoKey, path: &str) -> Result<()> {
        self.arrive(key, path, None, None).await
    }

    async fn arrive(&self, repo: &RepoKey, path: &str, topic: Option<Topic>, comment: Option<CommentId>) -> Result<()> {
        let (answer, answered) = oneshot::channel();
        let is_first = {
            let mut waiting = self.arrivals.waiting.lock();
            waiting.push(Arrival { repo: repo.clone(), path: path.to_owned(), topic, comment, answer });
            waiting.len() == 1
        };
        // In a task of its own, so that a sender who hangs up does not take the others along.
        if is_first {
            tokio::spawn(self.clone().store_waiting());
        }
        timeout(PATIENCE, answered).await.context("the database did not answer")??.map_err(Error::msg)
    }

    async fn store_waiting(self) {
        let _one_at_a_time = self.arrivals.storing.lock().await;
        let batch = std::mem::take(&mut *self.arrivals.waiting.lock());
        let result = match timeout(PATIENCE, self.store_batch(&batch)).await {
            Ok(stored) => stored.map_err(|error| error.to_string()),
            Err(_) => Err("the database did not answer".to_owned()),
        };
        for arrival in batch {
            arrival.answer.send(result.clone()).ok();
        }
    }

    async fn store_batch(&self, batch: &[Arrival]) -> Result<()> {
        let paths: BTreeMap<&RepoKey, &String> = batch.iter().map(|arrival| (&arrival.repo, &arrival.path)).collect();
        let keys: Vec<&RepoKey> = paths.keys().copied().collect();
        let mut tx = self.write(keys, Flush::Now).await?;
        for (repo, path) in paths {
            repos::know(&mut tx, repo, path).await?;
        }
        let mut woken = HashSet::new();
        for Arrival { repo, topic, comment, .. } in batch {
            let Some(subject) = topic.clone().map(|topic| repo.subject(topic)) else { continue };
            match &subject.topic {
                _ if !woken.insert(subject.clone()) => {}
                Topic::Branch(branch) => wake_around(&mut tx, repo, branch).await?,
                _ => wake(&mut tx, &subject, Urgency::Prompt).await?,
            }
            if let Some(comment) = comment {
                sqlx::query(
                    "INSERT INTO orders (subject, comment, created_at) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
                )
                .bind(subject.to_string())
                .bind(comment.0.cast_signed())
                .bind(now())
                .execute(&mut *tx)
                .await?;
            }
        }
        if woken.is_empty() { Ok(tx.commit().await?) } else { self.announce(tx).await }
    }
}
