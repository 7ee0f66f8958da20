//! Identifiers. Each has its own type, so that the compiler catches a mix-up.

use std::str::FromStr;

use derive_more::Display;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

/// The forge's id of a repository. It survives a rename.
#[derive(Debug, Display, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RepoId(pub u64);

/// The number that people see on a pull request.
#[derive(Debug, Display, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PullNumber(pub u64);

/// The number that people see on an issue.
#[derive(Debug, Display, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct IssueNumber(pub u64);

/// The forge's id of a comment. A later comment has a higher one. A review, and what only a webhook tells of, get
/// ids from ranges of their own.
#[derive(Debug, Display, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CommentId(pub u64);

impl CommentId {
    const REVIEWS: u64 = 1 << 61;
    const WEBHOOKS: u64 = 1 << 62;

    pub fn of_review(id: u64) -> Self {
        Self(Self::REVIEWS | id)
    }

    /// A click or an edit has no id, so the same one again is the same command.
    pub fn of_webhook(what: &impl Serialize) -> Self {
        Self(Self::WEBHOOKS | u64::from_str_radix(&Digest::of(what).prefix(15), 16).unwrap_or_default())
    }

    pub fn is_comment(self) -> bool {
        self.0 < Self::REVIEWS
    }

    pub fn is_of_webhook(self) -> bool {
        self.0 >= Self::WEBHOOKS
    }

    /// The forge's id of the review, if it is one.
    pub fn review(self) -> Option<u64> {
        (Self::REVIEWS..Self::WEBHOOKS).contains(&self.0).then(|| self.0 - Self::REVIEWS)
    }
}

/// The forge's id of an account.
#[derive(Debug, Display, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct UserId(pub u64);

/// Identifies a state: a digest of its [`super::StateAddress`], or of the place of a local one.
#[derive(Debug, Display, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StateId(pub String);

/// Identifies one run of the engine.
#[derive(Debug, Display, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RunId(pub String);

/// The id in `furrow apply 8f773ad8`. It names all the plans of one report.
#[derive(Debug, Display, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PlanId(pub String);

/// The key of a large value in the store, such as a source archive or a log.
#[derive(Debug, Display, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BlobId(pub String);

/// A SHA-256 in hex.
#[derive(Debug, Display, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(pub String);

impl Digest {
    /// Digests the JSON form of `value`. Some digests are stored, so pass plain strings, tuples
    /// and ordered collections, whose form will not change.
    pub fn of(value: &impl Serialize) -> Self {
        let json = serde_json::to_vec(value).expect("plain data has a JSON form");
        Self(hex::encode(Sha256::digest(json)))
    }

    pub fn prefix(&self, digits: usize) -> String {
        self.0[..digits].to_owned()
    }
}

/// The full, lower-case id of a git object.
#[derive(Debug, Display, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Sha(String);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a full git object id")]
pub struct NotASha(String);

impl Sha {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn short(&self) -> &str {
        &self.0[..8]
    }
}

impl TryFrom<String> for Sha {
    type Error = NotASha;

    fn try_from(text: String) -> Result<Self, NotASha> {
        if matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            Ok(Self(text.to_ascii_lowercase()))
        } else {
            Err(NotASha(text))
        }
    }
}

impl FromStr for Sha {
    type Err = NotASha;

    fn from_str(text: &str) -> Result<Self, NotASha> {
        text.to_owned().try_into()
    }
}
