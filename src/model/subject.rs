//! A subject is what one pass works on: a pull request, a base branch or a drift issue.

use std::str::FromStr;

use derive_more::Display;
use serde::{Deserialize, Serialize};

use super::{PullNumber, RepoId, StateId};

/// A repository, by the forge's name in the server file and the forge's id for it.
#[derive(Debug, Display, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[display("{forge}/{id}")]
pub struct RepoKey {
    pub forge: String,
    pub id: RepoId,
}

#[derive(Debug, Display, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    #[display("pull/{_0}")]
    Pull(PullNumber),
    /// A branch that pull requests merge into.
    #[display("branch/{_0}")]
    Branch(String),
    /// A standing environment's drift issue, whether or not one is open.
    #[display("drift/{_0}")]
    Drift(StateId),
}

#[derive(Debug, Display, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[display("{repo}/{topic}")]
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Actor, User, UserId};

    #[test]
    fn names_are_stored_so_they_never_change() {
        for (name, topic) in [
            ("forge/7/pull/12", r#"{"pull":12}"#),
            ("forge/7/branch/release/1", r#"{"branch":"release/1"}"#),
            ("forge/7/drift/0a1b", r#"{"drift":"0a1b"}"#),
        ] {
            let subject: Subject = name.parse().unwrap();
            assert_eq!(subject.to_string(), name);
            assert_eq!(serde_json::to_string(&subject.topic).unwrap(), topic);
        }
        let person = Actor::Person(User { id: UserId(1), login: "Maya".into() });
        let actors = [person, Actor::Rule, Actor::Operator].map(|actor| actor.to_string());
        assert_eq!(actors, ["user Maya", "rule", "operator"]);
    }
}
