//! What a decision leaves to be posted or logged: messages, commit statuses and audit rows.

use serde::{Deserialize, Serialize};

use super::forge::{Deployment, StatusState};
use super::ids::{CommentId, Digest, PlanId, Sha, StateId};
use super::operation::Actor;

/// Something to post once. It is stored with the change that it reports.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Message {
    /// Unique within a subject: a second message with the same key is dropped.
    pub key: String,
    pub content: Content,
}

impl Message {
    /// Keys are stored, so pass only strings, numbers and tuples, whose JSON form will not change.
    pub fn new(key: impl Serialize, content: Content) -> Self {
        Self { key: Digest::of(&key).prefix(20), content }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Reaction(CommentId),
    Comment(String),
    Deployment(Deployment),
}

/// What one pull request wants a commit status to say.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StatusValue {
    pub state: StatusState,
    pub description: String,
}

impl StatusValue {
    pub fn new(state: StatusState, description: impl Into<String>) -> Self {
        Self { state, description: description.into() }
    }

    /// What stands where a post's answer may have been lost. It is neither trusted nor left as it is.
    pub const UNCONFIRMED: Self = Self { state: StatusState::Pending, description: String::new() };
}

/// A status with its commit and its context.
pub type CommitStatus = (Sha, String, StatusValue);

/// One decision of the gate, or one act that gives up a lock or a record.
#[derive(Debug, Clone, PartialEq)]
pub struct AuditEntry {
    /// A second entry with the same key is dropped, so a rule's refusal is kept once.
    pub key: Digest,
    pub actor: Actor,
    pub action: &'static str,
    pub project: Option<String>,
    pub state_id: Option<StateId>,
    pub plan_id: Option<PlanId>,
    pub commit: Option<Sha>,
    /// `None` if it was allowed.
    pub refusal: Option<String>,
}
