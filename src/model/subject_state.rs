//! What furrow remembers of its exchange with people on a pull request or a drift issue.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::report_view::ReportView;
use super::{CommentId, Digest, IssueNumber, PlanId, RunId, Sha, StateId, User};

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

impl SubjectState {
    /// Marks every upstream output that has been read so far as stale.
    pub fn read_outputs_again(&mut self) {
        self.reads_after = self.runs_made;
    }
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
