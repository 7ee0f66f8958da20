//! The one reply that each command gets. `messages/replies/` has the words.

use std::collections::BTreeSet;
use std::rc::Rc;

use jiff::Timestamp;

use crate::command::{Origin, Selector};
use crate::decide::facts::PlanBlocker;
use crate::decide::gate::Refusal;
use crate::decide::lifecycle::Environment;
use crate::model::{CommandRequest, FindingKind, Fix, PlanId, PullNumber, Run, Sha, StateEdit, StateLock};

/// A `Vec<String>` holds projects' names.
pub enum Reply {
    Help,
    /// The parser's error message.
    Invalid(String),
    NotAWriter,
    UnknownProject {
        typed: String,
        known: Vec<String>,
        /// `known` are all of the repository's, and not only the report's.
        is_of_repo: bool,
    },
    /// The command works on a project in the report, and this one is not there.
    NotInReport(String),
    Why(CommandRequest, Selector),

    /// The plans of `plan`, `destroy` or `up` are made.
    Planned(Selector),
    NotTheHead {
        typed: String,
        head: Sha,
    },
    Untrusted(Sha),
    TargetNeedsOneProject(Vec<String>),
    /// These projects each have a state edit, and the apply names none of them.
    SeveralEdits(Vec<String>),
    /// `-refresh=false` or `-refresh-only`, for this project's kind of plan.
    OptionDoesNotFit(String),
    EditTried(StateEdit, Selector),
    EditFailed(Rc<Run>),

    Refused(Refusal),
    /// The selected projects are being applied, have failed, or wait for something.
    NoPlanToApply(Selector),
    Applied(ApplySummary),
    Overridden {
        id: PlanId,
        projects: Vec<String>,
    },
    NotOverridden(OverrideRefusal),

    NothingToDestroy,
    HeadUnreadable(Option<PlanBlocker>),
    NotInSource {
        origin: Origin,
        project: String,
    },
    /// Holds the previews on request, if a name is needed to pick among them.
    NothingToStart(Vec<String>),
    /// Each project with its new expiry. Empty if there was none to extend.
    Extended(Vec<(String, Timestamp)>),

    NothingToForget,
    ForgetNeedsOneProject(Vec<String>),
    BusyToForget,
    /// Holds the records as they were before.
    Forgotten(Vec<Environment>),
    LeaksForgotten(Vec<Environment>),

    /// The reply to an earlier command that `furrow cancel` stopped before it started.
    Withdrawn {
        was_apply: bool,
    },
    NothingRunning {
        withdrew: bool,
    },
    Cancelling(Vec<String>),
    MergeCalledOff,

    NoLock {
        holder: Option<PullNumber>,
    },
    BusyToUnlock,
    Unlocked {
        unlocked: Vec<String>,
        abandoned: Vec<String>,
    },
    NotOurStateLock {
        typed: String,
        ours: Option<StateLock>,
    },
    ForceUnlockRefused(Refusal),
    ForceUnlockEnded(Option<Rc<Run>>),

    NothingToFix(Option<FindingKind>),
    /// Holds the fixes, whose patch the reply shows instead.
    NotFixed(FixRefusal, Vec<Fix>),
    Fixed {
        commit: Sha,
        kinds: BTreeSet<FindingKind>,
    },
}

pub struct ApplySummary {
    pub id: PlanId,
    pub applies: Vec<Rc<Run>>,
    /// The projects that were approved and not started.
    pub skipped: Vec<String>,
    /// Why they were not. `None` if it is because an apply failed.
    pub stopped_by: Option<Refusal>,
}

pub enum OverrideRefusal {
    NoApprovers,
    NotAnApprover,
    NoPlan,
    Superseded { typed: PlanId, current: PlanId },
    NothingToOverride,
}

pub enum FixRefusal {
    NoOpenPull,
    HeadMoved,
    Replanning,
    Unproven(FindingKind),
    Fork,
    /// Projects are applied from the pull request's own branch.
    DeployBranch,
    ProtectedBranch,
    /// The patch does not apply to this file.
    Conflict(String),
    /// The forge's error message.
    PushRefused(String),
}
