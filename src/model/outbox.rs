//! What furrow posts or logs: messages, commit statuses, audit entries and webhook events.

use serde::{Deserialize, Serialize};

use super::forge::{Deployment, StatusState};
use super::ids::{CommentId, Digest, PlanId, RunId, Sha, StateId};
use super::keyword;
use super::operation::{Actor, Operation, Purpose};
use super::outcome::Verdict;
use super::run::Run;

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

/// The state and description of a commit status.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StatusValue {
    pub state: StatusState,
    pub description: String,
    #[serde(default, skip_serializing_if = "StatusLink::is_report")]
    pub link: StatusLink,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StatusLink {
    #[default]
    Report,
    /// A live preview's URL. Without one there is no link, since a pipeline would test whatever it leads to.
    Preview(Option<String>),
}

impl StatusLink {
    fn is_report(&self) -> bool {
        *self == Self::Report
    }
}

impl StatusValue {
    pub fn new(state: StatusState, description: impl Into<String>) -> Self {
        Self { state, description: description.into(), link: StatusLink::Report }
    }

    /// Recorded when furrow cannot tell whether a post reached the forge, so that the status is posted again.
    pub const UNCONFIRMED: Self =
        Self { state: StatusState::Pending, description: String::new(), link: StatusLink::Report };
}

/// A status with its commit and its context.
pub type CommitStatus = (Sha, String, StatusValue);

/// One decision of the gate, or one action such as `unlock` or `forget`.
#[derive(Debug, Clone, PartialEq)]
pub struct AuditEntry {
    /// A second entry with the same key is dropped, so a refusal that every pass repeats is logged once.
    pub key: Digest,
    pub actor: Actor,
    pub action: &'static str,
    pub project: Option<String>,
    pub state_id: Option<StateId>,
    pub plan_id: Option<PlanId>,
    pub commit: Option<Sha>,
    /// `None` if it was allowed.
    pub refusal: Option<String>,
    /// The gate allowed a run with it.
    pub starts_a_run: bool,
    /// The run that it starts or cancels.
    pub run: Option<RunId>,
    /// The run that made the plan.
    pub plan_run: Option<RunId>,
}

/// The plans of a subject that wait for a person's approval.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AwaitedApproval {
    pub id: PlanId,
    pub projects: Vec<String>,
    pub is_destructive: bool,
}

/// The kinds of finished run that an outgoing webhook can subscribe to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(remote = "Self", rename_all = "lowercase")]
pub enum Event {
    Plan,
    Apply,
    Teardown,
    Drift,
}

keyword!(Event);

impl Event {
    pub const ALL: [Self; 4] = [Self::Plan, Self::Apply, Self::Teardown, Self::Drift];

    /// The event for a finished run. A drift check that finds nothing has none.
    pub fn of(run: &Run) -> Option<Self> {
        match &run.operation {
            Operation::Plan(operation) if operation.purpose == Purpose::Drift => {
                let is_quiet = run.changes().is_some_and(|changes| changes.empty);
                (!is_quiet && run.outcome.as_ref()?.verdict != Verdict::Cancelled).then_some(Self::Drift)
            }
            Operation::Plan(_) => Some(Self::Plan),
            Operation::Apply(apply) if apply.planned.destroys_all() => Some(Self::Teardown),
            Operation::Apply(_) => Some(Self::Apply),
            Operation::Cleanup { .. } => Some(Self::Teardown),
            _ => None,
        }
    }
}
