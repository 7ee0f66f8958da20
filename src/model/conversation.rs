//! What furrow remembers of its exchange with people on a pull request or a drift issue.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Actor, Analysis, CommentId, Deployment, Digest, FindingKind, Fix, IssueNumber, OutputValue, PlanId, RunId, Sha,
    StateId, StatusState, User,
};
use crate::plan::{Diagnostic, Output};

/// A subject's own notes, written only by the pass that holds its lease.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SubjectState {
    pub runs_made: u64,
    /// The heads seen on a pull request that needs a writer's word to be planned.
    pub untrusted_heads: Vec<Sha>,
    /// The one of them that a writer let furrow plan.
    pub granted: Option<Sha>,
    /// Runs that a writer cancelled, as against those that furrow had no more use for.
    pub halted: BTreeSet<RunId>,
    /// The head that the last pass saw.
    pub head: Option<Sha>,
    /// For each state whose plan outlived a push, the head that its basis still names.
    pub kept: BTreeMap<StateId, Sha>,
    /// For each state, the number of runs made when a writer last freed its lock.
    pub unlocked: BTreeMap<StateId, u64>,
    /// Upstream outputs that one of the first so many runs read are read again.
    pub reads_after: u64,
    /// The last `plan` command that had them read again.
    pub reread_for: Option<CommentId>,
    #[serde(rename = "offer")]
    pub plan_set: Option<PlanSet>,
    /// For each state, the last plan that was posted under an earlier id.
    pub previous: BTreeMap<StateId, RunId>,
    pub shown: Option<Shown>,
    pub view: Option<ReportView>,
    pub published: Option<Published>,
    pub issue: Option<IssueNumber>,
    /// When the present drift check was asked for.
    pub checked_at: Option<Timestamp>,
    /// A drift issue's last pass left a run under way.
    pub was_busy: bool,
    /// A branch's tip, when its projects were last compared.
    pub tip: Option<SeenTip>,
    /// Since when a branch has had commits that no merged pull request accounts for.
    pub unexplained_since: Option<Timestamp>,
    /// When git was first seen to lack the branch.
    pub branch_missing_since: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SeenTip {
    pub commit: Sha,
    pub at: Timestamp,
}

/// The set of plans that one id names.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PlanSet {
    pub id: PlanId,
    pub plans: BTreeMap<StateId, PlanRef>,
    pub posted: Option<Posted>,
    /// Who accepted each plan's policy failures.
    #[serde(default)]
    pub overridden: BTreeMap<StateId, User>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PlanRef {
    pub run: RunId,
    pub digest: Digest,
    /// Of its policy failures, if it has any.
    #[serde(default)]
    pub failures: Option<Digest>,
    /// It destroys something that was protected.
    #[serde(default)]
    pub guarded: bool,
}

/// When an id first appeared on the forge.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Posted {
    /// By the forge's clock, which may count whole seconds.
    pub at: Timestamp,
    /// The newest comment known to have come before.
    pub after: CommentId,
}

/// The changes that reports have shown for one head.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Shown {
    pub head: Sha,
    pub first: BTreeMap<StateId, Digest>,
    /// Frozen when the pull request closes.
    pub last: BTreeMap<StateId, Digest>,
    /// Those of the last that destroy something that was protected.
    #[serde(default)]
    pub guarded: BTreeSet<StateId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Published {
    pub view: Digest,
    /// Of the text as the forge stored it, so that someone else's edit is noticed.
    pub body: Digest,
}

/// A report, with its plans named rather than loaded. Notes and the footer are Markdown.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReportView {
    pub title: String,
    pub notes: Vec<String>,
    pub projects: Vec<ProjectView>,
    pub footer: String,
    /// Plans that are not shown, and whose secrets stay hidden in what is.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unshown: Vec<RunId>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProjectView {
    pub name: String,
    pub state: Option<String>,
    pub notes: Vec<String>,
    pub plan: Option<RunId>,
    pub previous: Option<RunId>,
    pub done: bool,
    pub diagnostics: Vec<Diagnostic>,
    pub outputs: Vec<Output>,
    pub logs: Vec<RunId>,
    #[serde(rename = "insight")]
    pub analysis: Analysis,
    /// Why it is planned, to follow "because".
    pub why: Option<String>,
    /// Sensitive upstream outputs, which its own plan need not mark.
    pub hidden: Vec<OutputValue>,
}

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

/// Something to post once. It is stored with the change that it reports.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Message {
    /// Unique within a subject: a second message with the same key is dropped.
    pub key: String,
    pub content: Content,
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
