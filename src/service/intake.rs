//! Receives a webhook: verifies it, and marks its subject as due for a pass.

use http::HeaderMap;

use super::Service;
use crate::command::addressed_lines;
use crate::forge::{About, Event, Forge, WebhookError};
use crate::model::{RepoKey, Subject, Thread, Topic};
use crate::store::Urgency;

#[derive(Debug, thiserror::Error)]
pub enum Rejection {
    #[error("no forge has this name: the webhook's URL ends in /webhooks/ and the `name` of a [[forge]]")]
    UnknownForge,
    #[error(transparent)]
    Webhook(#[from] WebhookError),
    #[error("the webhook could not be stored; the next sweep picks the change up")]
    NotStored(#[from] anyhow::Error),
}

impl Service {
    /// Returns whether the event concerns a subject. If so, it has been stored durably.
    pub async fn receive(&self, forge: &str, headers: &HeaderMap, body: &[u8]) -> Result<bool, Rejection> {
        let connection = self.forges.get(forge).ok_or(Rejection::UnknownForge)?;
        let Some(Event { repo_id, repo_path, about }) = connection.forge.read_webhook(headers, body)? else {
            return Ok(false);
        };
        let Some(config) = self.config.repo(forge, &repo_path) else {
            tracing::info!(forge, repo = ?repo_path, "a webhook is from a repository off the allowlist");
            return Ok(false);
        };
        let repo = RepoKey { forge: forge.to_owned(), id: repo_id };
        let (subject, comment) = match about {
            About::Pull(number) => (Some(repo.subject(Topic::Pull(number))), None),
            About::Branch(name) => (Some(repo.subject(Topic::Branch(name))), None),
            About::Ping => (None, None),
            About::Comment { thread, id, author, body } => {
                let may_be_a_command = connection.bot.get().is_none_or(|bot| {
                    bot.id != author && !addressed_lines(&body, &bot.login, &config.settings.command_words).is_empty()
                });
                match thread {
                    _ if !may_be_a_command => (None, None),
                    Thread::Pull(number) => (Some(repo.subject(Topic::Pull(number))), Some(id)),
                    Thread::Issue(number) => (self.store.subject_of_issue(&repo, number).await?, Some(id)),
                }
            }
        };
        match &subject {
            // A branch gets passes only once a pull request targets it, but a merge queue needs them at once.
            Some(subject) if is_queue(connection.forge.as_ref(), subject) => {
                self.store.add_repo(&repo, &repo_path).await?;
                self.store.wake(std::slice::from_ref(subject), Urgency::Prompt).await?;
            }
            Some(subject) => self.store.accept(subject, &repo_path, comment).await?,
            None => self.store.add_repo(&repo, &repo_path).await?,
        }
        self.subjects_due.notify_one();
        Ok(subject.is_some())
    }
}

fn is_queue(forge: &dyn Forge, subject: &Subject) -> bool {
    let Topic::Branch(name) = &subject.topic else { return false };
    forge.merge_queues().is_some_and(|queues| queues.queue_of(name).is_some())
}
