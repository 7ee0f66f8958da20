//! Which repositories someone may see on the dashboard and in the API.
//!
//! A person's rights are those that the forge gives them, as furrow's own account reads them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::Service;
use crate::config::ApiToken;
use crate::forge::{self, ForgeError};
use crate::model::{RepoKey, User, UserId};
use crate::store::{KnownRepo, Scope};

/// An answer of this age is asked for again, in the background.
const FRESH: Duration = Duration::from_secs(120);
/// An answer of this age no longer counts.
const USABLE: Duration = Duration::from_secs(240);
const QUESTIONS_AT_ONCE: usize = 8;

#[derive(Clone)]
pub enum Viewer {
    Admin,
    Token(ApiToken),
    Person { forge: String, user: User },
}

/// The forge gave no answer about a person's rights, so nothing is shown.
#[derive(Debug, thiserror::Error)]
#[error("cannot ask the forge about a person's rights: {0}")]
pub struct Unanswered(ForgeError);

/// The forge's recent answers to who may read what.
pub struct Readers {
    answers: Mutex<HashMap<UserId, HashMap<RepoKey, Answer>>>,
    turns: Semaphore,
}

struct Answer {
    may_read: bool,
    asked_at: Instant,
    is_being_renewed: bool,
}

#[derive(Clone, Copy)]
enum Right {
    Read,
    Write,
}

impl Default for Readers {
    fn default() -> Self {
        Self { answers: Mutex::default(), turns: Semaphore::new(QUESTIONS_AT_ONCE) }
    }
}

impl Readers {
    /// An answer that still counts, and whether it falls to the caller to renew it.
    fn recall(&self, user: UserId, repo: &RepoKey, now: Instant) -> Option<(bool, bool)> {
        let mut answers = self.answers.lock();
        let answer = answers.get_mut(&user)?.get_mut(repo).filter(|answer| now - answer.asked_at < USABLE)?;
        let must_renew = now - answer.asked_at >= FRESH && !std::mem::replace(&mut answer.is_being_renewed, true);
        Some((answer.may_read, must_renew))
    }

    fn remember(&self, user: UserId, repo: RepoKey, may_read: bool, asked_at: Instant) {
        let answer = Answer { may_read, asked_at, is_being_renewed: false };
        self.answers.lock().entry(user).or_default().insert(repo, answer);
    }
}

impl Service {
    /// Call when a person signs in, so that their rights are read afresh. It also drops those of people who have left.
    pub fn forget_rights(&self, user: UserId) {
        let is_recent = |answers: &HashMap<RepoKey, Answer>| answers.values().any(|it| it.asked_at.elapsed() < USABLE);
        self.readers.answers.lock().retain(|other, answers| *other != user && is_recent(answers));
    }

    pub async fn scope_of(self: &Arc<Self>, viewer: &Viewer) -> Result<Scope> {
        if let Viewer::Admin = viewer {
            return Ok(Scope::All);
        }
        let repos = self.store.repos().await?;
        let answers = try_join_all(repos.iter().map(|repo| self.may_read(viewer, repo))).await?;
        Ok(Scope::Only(repos.into_iter().zip(answers).filter(|(_, may)| *may).map(|(repo, _)| repo.key).collect()))
    }

    /// The repository with this key, if there is one and `viewer` may read it.
    pub async fn readable(self: &Arc<Self>, viewer: &Viewer, key: &RepoKey) -> Result<Option<KnownRepo>> {
        let Some(repo) = self.store.known_repo(key).await? else { return Ok(None) };
        Ok(self.may_read(viewer, &repo).await?.then_some(repo))
    }

    /// A person's right is read from the forge each time.
    pub async fn may_cancel(&self, viewer: &Viewer, repo: &KnownRepo) -> Result<bool> {
        match viewer {
            Viewer::Admin => Ok(true),
            Viewer::Person { forge, user } if *forge == repo.key.forge => self.ask(user, repo, Right::Write).await,
            Viewer::Person { .. } | Viewer::Token(_) => Ok(false),
        }
    }

    async fn may_read(self: &Arc<Self>, viewer: &Viewer, repo: &KnownRepo) -> Result<bool> {
        let user = match viewer {
            Viewer::Admin => return Ok(true),
            Viewer::Token(token) => return Ok(token.reads(&repo.key.forge, &repo.path)),
            Viewer::Person { forge, .. } if *forge != repo.key.forge => return Ok(false),
            Viewer::Person { user, .. } => user,
        };
        let Some((may_read, must_renew)) = self.readers.recall(user.id, &repo.key, Instant::now()) else {
            return self.renew(user, repo).await;
        };
        if must_renew {
            let (service, user, repo) = (self.clone(), user.clone(), repo.clone());
            tokio::spawn(async move { service.renew(&user, &repo).await.map_err(|error| tracing::warn!("{error:#}")) });
        }
        Ok(may_read)
    }

    async fn renew(&self, user: &User, repo: &KnownRepo) -> Result<bool> {
        let asked_at = Instant::now();
        let may_read = self.ask(user, repo, Right::Read).await?;
        self.readers.remember(user.id, repo.key.clone(), may_read, asked_at);
        Ok(may_read)
    }

    async fn ask(&self, user: &User, known: &KnownRepo, right: Right) -> Result<bool> {
        let is_served = |path: &str| self.config.repo(&known.key.forge, path).is_some();
        let Some(connection) = self.forges.get(&known.key.forge).filter(|_| is_served(&known.path)) else {
            return Ok(false);
        };
        let _turn = self.readers.turns.acquire().await?;
        let answer = async {
            // By its id, since another repository may have taken its last name.
            let repo = connection.forge.repo(known.key.id, &known.path).await?;
            match right {
                _ if !is_served(&repo.path) => Ok(false),
                Right::Read => connection.forge.can_read(&repo.path, user).await,
                Right::Write => connection.forge.can_write(&repo, user).await,
            }
        };
        match forge::optional(answer).await {
            Ok(answer) => Ok(answer),
            Err(ForgeError::NotFound(_)) => Ok(false),
            Err(error @ (ForgeError::Refused(_) | ForgeError::OverLimit(_))) => {
                tracing::warn!(
                    "cannot read the rights of {} in {}, which counts as none: {error}",
                    user.login,
                    known.path
                );
                Ok(false)
            }
            Err(error) => Err(Unanswered(error).into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::RepoId;

    #[test]
    fn an_answer_is_renewed_once_after_two_minutes_and_void_after_four() {
        let (readers, start) = (Readers::default(), Instant::now());
        let repo = RepoKey { forge: "forge".into(), id: RepoId(1) };
        readers.remember(UserId(1), repo.clone(), true, start);
        let after = |seconds| readers.recall(UserId(1), &repo, start + Duration::from_secs(seconds));
        let expected = [Some((true, false)), Some((true, true)), Some((true, false)), None];
        assert_eq!([119, 120, 239, 240].map(after), expected);
        assert_eq!(readers.recall(UserId(2), &repo, start), None);
    }
}
