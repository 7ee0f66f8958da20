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
    /// Its text was edited, perhaps by someone else, so it is only told so.
    Edited,
    /// It is answered once the plans that it asked for are made.
    Planning,
    /// It is answered once these environments are applied, or cannot be.
    Applying {
        id: PlanId,
        #[serde(rename = "addresses")]
        state_ids: Vec<StateId>,
        /// The plans that were approved, by state.
        #[serde(default)]
        approved: BTreeMap<StateId, PlanRef>,
    },
    /// It is answered once these fixes are committed on top of `head`, or cannot be.
    Fixing {
        head: Sha,
        fixes: Vec<(FindingKind, Fix)>,
    },
    /// It is answered once its `force-unlock` has ended.
    Unlocking,
    Answered,
}

/// The result of committing fixes to a branch.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Pushed {
    Done(Sha),
    HeadMoved,
    /// The patch does not apply to this file on the branch.
    Conflict(String),
    /// The branch is protected. furrow refuses, since its account may be able to push where the commenter cannot.
    Protected,
    /// The forge's error message.
    Refused(String),
}
