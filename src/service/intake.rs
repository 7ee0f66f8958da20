//! Receives a webhook: verifies it, and marks its subject as due for a pass.

use http::HeaderMap;
use jiff::Timestamp;

use super::Service;
use crate::command::addressed_lines;
use crate::forge::{About, Event, Forge, WebhookError};
use crate::model::{CommandRequest, CommandState, CommentId, RepoKey, Subject, Thread, Topic};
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
        let event = connection.forge.read_webhook(headers, body);
        self.metrics.count_webhook(forge, event.as_ref().err());
        let Some(Event { repo_id, repo_path, about }) = event? else { return Ok(false) };
        let Some(config) = self.config.repo(forge, &repo_path) else {
            tracing::info!(forge, repo = ?repo_path, "a webhook is from a repository off the allowlist");
            return Ok(false);
        };
        let repo = RepoKey { forge: forge.to_owned(), id: repo_id };
        let may_be_a_command = |author, body: &str| {
            connection.bot.get().is_none_or(|bot| {
                bot.id != author && !addressed_lines(body, &bot.login, &config.settings.command_words).is_empty()
            })
        };
        let (subject, comment) = match about {
            About::Pull(number) => (Some(repo.subject(Topic::Pull(number))), None),
            About::Branch(name) => (Some(repo.subject(Topic::Branch(name))), None),
            About::Check { name, .. } if config.settings.is_own_status(&name) => return Ok(false),
            About::Check { commit, .. } => {
                let waiting = self.store.blocked_at(&repo, &commit).await?;
                if !waiting.is_empty() {
                    self.store.wake(&waiting, Urgency::Prompt).await?;
                    self.store.subjects_due.notify_one();
                }
                return Ok(!waiting.is_empty());
            }
            About::Ping => (None, None),
            About::Click { pull, id, user: author, line } => {
                let (subject, state) = (repo.subject(Topic::Pull(pull)), CommandState::New);
                let request = CommandRequest { id, author, written_at: Timestamp::now(), lines: vec![line], state };
                self.store.add_command(&subject, &repo_path, &request).await?;
                (Some(subject), None)
            }
            About::Comment { thread, id, author, body } => {
                (self.subject_of(thread, &repo, may_be_a_command(author, &body)).await?, Some(id))
            }
            About::Edit { thread, id, author, body } => {
                let subject = self.subject_of(thread, &repo, may_be_a_command(author, &body)).await?;
                // A pass never reads a command twice, so it would not notice this edit.
                if let Some(subject) = &subject
                    && let Some(first) = self.store.command(subject, id).await?
                {
                    let (id, state) = (CommentId::of_webhook(&(id, body)), CommandState::Edited);
                    let request = CommandRequest { id, written_at: Timestamp::now(), state, ..first };
                    self.store.add_command(subject, &repo_path, &request).await?;
                }
                (subject, None)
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
        self.store.subjects_due.notify_one();
        Ok(subject.is_some())
    }

    async fn subject_of(&self, thread: Thread, repo: &RepoKey, matters: bool) -> anyhow::Result<Option<Subject>> {
        match thread {
            _ if !matters => Ok(None),
            Thread::Pull(number) => Ok(Some(repo.subject(Topic::Pull(number)))),
            Thread::Issue(number) => self.store.subject_of_issue(repo, number).await,
        }
    }
}

fn is_queue(forge: &dyn Forge, subject: &Subject) -> bool {
    let Topic::Branch(name) = &subject.topic else { return false };
    forge.merge_queues().is_some_and(|queues| queues.queue_of(name).is_some())
}
