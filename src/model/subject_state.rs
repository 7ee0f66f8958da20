//! What furrow remembers about a pull request, a drift issue or a branch from one pass to the next.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::report_view::ReportView;
use super::{CommentId, Digest, IssueNumber, Merge, MergeMethod, PlanId, RunId, Sha, StateId, User};

/// Only the pass that holds the subject's lease writes this.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SubjectState {
    pub runs_made: u64,
    /// Every head seen on an untrusted pull request, which is planned only when a writer asks.
    pub untrusted_heads: Vec<Sha>,
    /// The head that a writer allowed with `furrow plan <commit>`.
    #[serde(rename = "granted")]
    pub trusted_head: Option<Sha>,
    /// For each project with `autoplan: false` that a writer has had planned, by name, the inputs that it had then.
    pub asked_plans: BTreeMap<String, Digest>,
    /// The projects that the pull request does not change, and that a writer has had planned all the same.
    pub joined: BTreeSet<String>,
    /// The `on_request` previews that `furrow up` has started.
    pub requested: BTreeSet<String>,
    /// The labels that start previews, and that a writer has put on. In lower case.
    pub labels: BTreeSet<String>,
    /// The `wait_for` checks that have passed on `head`. Running one again withdraws no plan.
    pub passed_checks: BTreeSet<String>,
    pub automerge: Option<Automerge>,
    /// Who cancelled each run, by comment or on the dashboard.
    pub cancellers: BTreeMap<RunId, User>,
    /// Runs that `furrow cancel` stopped. Unlike those that furrow itself cancelled, they are not started again.
    #[serde(rename = "halted")]
    pub cancelled_by_writer: BTreeSet<RunId>,
    /// The head that the last pass saw.
    pub head: Option<Sha>,
    /// For each state whose plan was reused after a push, the earlier head that is still in its fingerprint.
    #[serde(rename = "kept")]
    pub reused_heads: BTreeMap<StateId, Sha>,
    /// For each state, the value of `runs_made` when a writer last unlocked it.
    pub unlocked: BTreeMap<StateId, u64>,
    /// Cached upstream outputs are stale if the run that read them has this sequence number or a lower one.
    #[serde(rename = "reads_after")]
    pub last_stale_read: u64,
    /// The last `furrow plan` that made the cached outputs stale, so that each command does so only once.
    #[serde(rename = "reread_for")]
    pub outputs_reread_for: Option<CommentId>,
    /// For each state, the outputs that this subject's applies have changed. Their readers must be planned again.
    pub changed_outputs: BTreeMap<StateId, BTreeSet<String>>,
    #[serde(rename = "offer")]
    pub plan_set: Option<PlanSet>,
    /// For each state, the last plan that was posted under an earlier id.
    pub previous: BTreeMap<StateId, RunId>,
    pub shown: Option<Shown>,
    pub view: Option<ReportView>,
    pub published: Option<Published>,
    /// A digest of each project's last check run, by its name.
    pub check_runs: BTreeMap<String, Digest>,
    /// The GitLab pipeline that has the statuses.
    pub pipeline: Option<u64>,
    pub issue: Option<IssueNumber>,
    /// When the current drift check began.
    pub checked_at: Option<Timestamp>,
    /// A run was still active at the end of the drift issue's last pass.
    pub was_busy: bool,
    /// A branch's latest commit when its projects were last compared.
    pub tip: Option<SeenTip>,
    /// When a branch was first seen to have commits that belong to no merged pull request.
    pub unexplained_since: Option<Timestamp>,
    /// When the branch was first found to be missing.
    pub branch_missing_since: Option<Timestamp>,
}

impl SubjectState {
    /// Marks every upstream output that has been read so far as stale.
    pub fn read_outputs_again(&mut self) {
        self.last_stale_read = self.runs_made;
    }
}

/// A merge that an apply has set in motion, under `automerge`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Automerge {
    /// The head and the base that the pull request had when the apply was allowed.
    pub head: Sha,
    pub base_branch: String,
    pub method: Option<MergeMethod>,
    /// Who commented `furrow apply`.
    pub by: User,
    /// The forge's last answer, and since when it has given that one.
    pub answer: Option<(Merge, Timestamp)>,
    /// The forge was asked to merge, and no answer has come. It may have merged all the same.
    #[serde(default)]
    pub is_unanswered: bool,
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
    /// A digest of its policy failures, if it has any.
    #[serde(default)]
    pub failures: Option<Digest>,
    /// It destroys something that had `prevent_destroy`.
    #[serde(default, rename = "guarded")]
    pub destroys_protected: bool,
}

/// When an id first appeared on the forge.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Posted {
    /// By the forge's clock, which may count whole seconds.
    pub at: Timestamp,
    /// The newest comment that is known to be older than the id.
    pub after: CommentId,
}

/// The digests of the changes that the first and the last report showed for one head.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Shown {
    pub head: Sha,
    pub first: BTreeMap<StateId, Digest>,
    /// Frozen when the pull request closes.
    pub last: BTreeMap<StateId, Digest>,
    /// The states whose plan in `last` destroys something that had `prevent_destroy`.
    #[serde(default, rename = "guarded")]
    pub destroys_protected: BTreeSet<StateId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Published {
    pub view: Digest,
    /// A digest of the comment as the forge stored it, so that someone else's edit is noticed.
    pub body: Digest,
}
