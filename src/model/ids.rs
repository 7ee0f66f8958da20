//! Identifiers, each with a type of its own so that one cannot stand in for another.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

macro_rules! numeric_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub u64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

numeric_id!(
    /// The forge's id of a repository. It survives a rename.
    RepoId
);
numeric_id!(
    /// The number that people see on a pull request.
    PullNumber
);
numeric_id!(
    /// The number that people see on an issue.
    IssueNumber
);
numeric_id!(
    /// The forge's id of a comment. A later comment has a higher one.
    CommentId
);
numeric_id!(
    /// The forge's id of an account.
    UserId
);

macro_rules! text_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub String);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

text_id!(
    /// Where a state is: a digest of its backend type, location settings and workspace.
    StateId
);
text_id!(
    /// One use of the engine.
    RunId
);
text_id!(
    /// What people type to approve a report's set of plans.
    PlanId
);
text_id!(
    /// Something large in the store.
    BlobId
);
text_id!(
    /// A SHA-256 in hex.
    Digest
);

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
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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

impl fmt::Display for Sha {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
