//! What the reconciler looks at, one at a time.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{PullNumber, RepoId, StateId};

/// A repository, by the forge's name in the server file and the forge's id for it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RepoKey {
    pub forge: String,
    pub id: RepoId,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Pull(PullNumber),
    /// A branch that pull requests merge into.
    Branch(String),
    /// A standing environment's drift issue, whether or not one is open.
    Drift(StateId),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Subject {
    pub repo: RepoKey,
    pub topic: Topic,
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} does not have the form FORGE/REPOSITORY-ID/pull/NUMBER")]
pub struct NotASubject(String);

impl Topic {
    pub fn pull(&self) -> Option<PullNumber> {
        match self {
            Self::Pull(number) => Some(*number),
            Self::Branch(_) | Self::Drift(_) => None,
        }
    }
}

impl RepoKey {
    pub fn subject(&self, topic: Topic) -> Subject {
        Subject { repo: self.clone(), topic }
    }
}

impl fmt::Display for RepoKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.forge, self.id)
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.topic {
            Topic::Pull(number) => write!(f, "{}/pull/{number}", self.repo),
            Topic::Branch(name) => write!(f, "{}/branch/{name}", self.repo),
            Topic::Drift(state_id) => write!(f, "{}/drift/{state_id}", self.repo),
        }
    }
}

impl FromStr for Subject {
    type Err = NotASubject;

    fn from_str(text: &str) -> Result<Self, NotASubject> {
        let read = || {
            let [forge, id, kind, name] = text.splitn(4, '/').collect::<Vec<_>>().try_into().ok()?;
            let topic = match kind {
                "pull" => Topic::Pull(PullNumber(name.parse().ok()?)),
                "branch" => Topic::Branch(name.to_owned()),
                "drift" => Topic::Drift(StateId(name.to_owned())),
                _ => return None,
            };
            let repo = RepoKey { forge: forge.to_owned(), id: RepoId(id.parse().ok()?) };
            Some(Subject { repo, topic })
        };
        read().ok_or_else(|| NotASubject(text.to_owned()))
    }
}
