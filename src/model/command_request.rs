//! A comment command, as it is stored until it has been answered.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::finding::{FindingKind, Fix};
use super::forge::User;
use super::ids::{CommentId, PlanId, Sha, StateId};
use super::subject_state::PlanRef;

/// A command in a comment, from when it is read until it is answered.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CommandRequest {
    pub id: CommentId,
    pub author: User,
    pub written_at: Timestamp,
    /// The comment's lines that address furrow, without the command word.
    pub lines: Vec<String>,
    #[serde(rename = "stage")]
    pub state: CommandState,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CommandState {
    New,
    /// To be answered once the plans that it asked for are made.
    Planning,
    /// To be answered once these environments are applied, or cannot be.
    Applying {
        id: PlanId,
        #[serde(rename = "addresses")]
        state_ids: Vec<StateId>,
        /// Their plans as they were approved.
        #[serde(default)]
        approved: BTreeMap<StateId, PlanRef>,
    },
    /// To be answered once these are committed on top of `head`, or cannot be.
    Fixing {
        head: Sha,
        fixes: Vec<(FindingKind, Fix)>,
    },
    /// To be answered once its `force-unlock` has ended.
    Unlocking,
    Answered,
}

/// What became of an attempt to commit fixes to a branch.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Pushed {
    Done(Sha),
    HeadMoved,
    /// An edit does not fit this file as the branch has it.
    Conflict(String),
    /// furrow's account may get past the protection where the writer who asks would not.
    Protected,
    /// What the forge said.
    Refused(String),
}
