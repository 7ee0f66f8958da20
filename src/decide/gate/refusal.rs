//! Why the gate said no. `messages/refusals.rs` has the words, which the audit trail stores too.

use crate::model::{People, PlanId, Requirement, Unsupported};

/// A `String` is a project's name, unless its field says otherwise.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Refusal {
    NotAWriter,
    NotAnApplier { project: String, appliers: People },
    AppliesDisabled,
    NoPlan,
    StillPlanning,
    Superseded { typed: PlanId, current: PlanId },
    AlreadyApplied(PlanId),
    NeedsId { project: String, id: PlanId, because: IdReason },
    Stale(String),
    Busy(String),
    AppliesOnMerge(String),
    Draft(String),
    Unsupported { project: String, key: Unsupported },
    Policy { project: String, id: PlanId },
    AwaitsProof(String),
    Unmet { project: String, requirement: Requirement, because: Unmet },
    Locked { project: String, holder: String },
    Upstream { project: String, upstream: String },
    Importer { project: String, importer: String },
    Full { cap: usize },
}

/// Why a bare `furrow apply` is not enough.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IdReason {
    DestroysProtected,
    KindOfPlan,
    StateEdit,
    PostedAfterComment,
    AlwaysRequired,
    Destructive,
    ChangedSinceFirstReport,
}

/// Why a `require` entry is not met.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unmet {
    NotFromHead,
    NoApproval,
    BehindBase,
    /// With the forge client's reason, such as "it has conflicts".
    NotMergeable(&'static str),
    MergeabilityUnknown,
    IsAuthor,
}
