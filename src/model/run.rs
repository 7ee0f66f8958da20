//! Runs of the engine: what each is to do, and how it ended.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::operation::{ApplyOperation, Operation, PlanOperation};
use super::outcome::{ApplyResult, Changes, OperationResult, Outcome, PlanResult, StateSummary, Verdict};
use super::run_source::RunSource;
use super::{
    Analysis, ApplyCommand, BlobId, CommentId, Digest, Effect, Leak, ObjectChange, PolicyVerdict, RunId, StateId,
    StepContext, Subject, Version,
};
use crate::plan::Diagnostic;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    pub subject: Subject,
    /// Counts up within one subject.
    pub sequence: u64,
    #[serde(rename = "address")]
    pub state_id: StateId,
    pub project: String,
    pub created_at: Timestamp,
    /// The comment that asked for it.
    #[serde(rename = "order")]
    pub requested_by: Option<CommentId>,
    #[serde(rename = "task")]
    pub operation: Operation,
    #[serde(rename = "recipe")]
    pub source: RunSource,
    /// The environment's leaked objects, which the run looks for in the state.
    #[serde(default)]
    pub leaks: Vec<Leak>,
    /// Set for a pull request's run that has steps.
    #[serde(default)]
    pub context: Option<StepContext>,
    /// `None` while it is queued or running.
    pub outcome: Option<Outcome>,
}

impl Run {
    /// A plan, or the inspection that comes before one.
    pub fn is_planning(&self) -> bool {
        matches!(self.operation, Operation::Plan(_) | Operation::Inspect(_))
    }

    pub fn engine_version(&self) -> Option<Version> {
        Version::find(self.outcome.as_ref()?.engine_version.as_ref()?)
    }

    pub fn as_plan(&self) -> Option<&PlanOperation> {
        self.operation.as_plan()
    }

    pub fn as_apply(&self) -> Option<&ApplyOperation> {
        self.operation.as_apply()
    }

    /// Whether it applies a plan that leaves the state empty.
    pub fn is_full_destroy(&self) -> bool {
        self.as_apply().is_some_and(|apply| apply.planned.destroys_all())
    }

    /// Its `kind` in the API and the metrics.
    pub fn kind(&self) -> &'static str {
        if self.is_full_destroy() { "destroy" } else { self.operation.name() }
    }

    pub fn is_cleanup(&self) -> bool {
        matches!(self.operation, Operation::Cleanup { .. })
    }

    /// The plan that it makes, applies or proves.
    pub fn plan_run(&self) -> &RunId {
        match &self.operation {
            Operation::Apply(ApplyOperation { plan, .. }) | Operation::Prove { plan, .. } => plan,
            _ => &self.id,
        }
    }

    /// The blobs that the store must keep for as long as it keeps this run.
    pub fn blobs(&self) -> Vec<BlobId> {
        let planned = self.operation.planned().filter(|_| !self.operation.writes());
        let compared = planned.into_iter().flat_map(|planned| {
            planned.before.iter().chain(planned.policies.iter().flat_map(|policies| &policies.source))
        });
        let plan = self.plan_run();
        self.source.blobs().chain(compared).cloned().chain([plan.plan_json(), plan.bundle()]).collect()
    }

    /// The blobs that its page and its plan's show, which outlast the report and the environment.
    pub fn history(&self) -> Vec<BlobId> {
        let planned = self.as_apply().into_iter().flat_map(|apply| [apply.plan.plan_json(), apply.plan.log()]);
        planned.chain([self.id.log()]).collect()
    }

    /// What it changed or may have, or would change.
    pub fn touched(&self) -> &[ObjectChange] {
        let done = self.apply_result().and_then(|result| result.objects.as_deref());
        let tried = self.plan_result().and_then(|result| result.tried_edit.as_ref()).map(|edit| &edit.objects[..]);
        match self.as_apply() {
            Some(_) if self.changed_nothing() => &[],
            Some(apply) => done.unwrap_or(&apply.objects),
            None => tried.unwrap_or(self.objects()),
        }
    }

    pub fn is_active(&self) -> bool {
        self.outcome.is_none()
    }

    pub fn succeeded(&self) -> bool {
        self.outcome.as_ref().is_some_and(Outcome::succeeded)
    }

    pub fn failed(&self) -> bool {
        !self.is_active() && !self.succeeded()
    }

    pub fn verdict(&self) -> Option<Verdict> {
        Some(self.outcome.as_ref()?.verdict)
    }

    pub fn result(&self) -> Option<&OperationResult> {
        self.outcome.as_ref()?.result.as_ref()
    }

    pub fn plan_result(&self) -> Option<&PlanResult> {
        if let OperationResult::Plan(plan) = self.result()? { Some(plan) } else { None }
    }

    pub fn apply_result(&self) -> Option<&ApplyResult> {
        if let OperationResult::Apply(apply) = self.result()? { Some(apply) } else { None }
    }

    /// The findings of a plan or of a proof.
    pub fn analysis(&self) -> Option<&Analysis> {
        match self.result()? {
            OperationResult::Plan(plan) => Some(&plan.analysis),
            OperationResult::Proof(analysis) => Some(analysis),
            _ => None,
        }
    }

    pub fn changes(&self) -> Option<&Changes> {
        self.plan_result()?.changes.as_ref()
    }

    /// Equal for two plans that make the same changes and run the same commands.
    /// The dependencies whose mock outputs its plan was made with. A destroy that finds nothing has no use for them.
    pub fn mocked(&self) -> &[String] {
        let destroys_nothing = self.as_plan().is_some_and(|it| it.destroy) && self.changes().is_some_and(|it| it.empty);
        self.plan_result().filter(|_| self.succeeded() && !destroys_nothing).map_or(&[], |result| &result.mocked)
    }

    pub fn lacks_outputs(&self) -> bool {
        self.outcome.as_ref().is_some_and(|outcome| outcome.lacks_outputs)
    }

    pub fn changes_digest(&self) -> Option<Digest> {
        let (digest, commands) = (&self.changes()?.digest, self.commands());
        Some(if commands.is_empty() { digest.clone() } else { Digest::of(&(digest, commands)) })
    }

    pub fn commands(&self) -> &[ApplyCommand] {
        self.analysis().map_or(&[], |analysis| &analysis.commands)
    }

    /// The changes that a plan would make.
    pub fn objects(&self) -> &[ObjectChange] {
        self.changes().map_or(&[], |changes| &changes.objects)
    }

    /// The names of the outputs that a plan would change, or that an apply may have changed.
    pub fn changed_outputs(&self) -> BTreeSet<String> {
        let changes = self.as_apply().map_or(self.objects(), |apply| &apply.objects);
        let outputs = changes.iter().filter(|change| change.effect == Effect::Output && !self.changed_nothing());
        outputs.filter_map(|change| change.address.strip_prefix("output.")).map(str::to_owned).collect()
    }

    pub fn changed_nothing(&self) -> bool {
        self.apply_result().is_some_and(|apply| apply.changed_nothing)
    }

    pub fn state(&self) -> Option<&StateSummary> {
        self.outcome.as_ref()?.state.as_ref()
    }

    /// The result of a plan's policy check, if any policy applies to it.
    pub fn policy(&self) -> Option<&PolicyVerdict> {
        self.plan_result()?.policy.as_ref()
    }

    pub fn policy_failure(&self) -> Option<&PolicyVerdict> {
        self.policy().filter(|verdict| !verdict.allows())
    }

    pub fn diagnostics(&self) -> &[Diagnostic] {
        self.outcome.as_ref().map_or(&[], |outcome| &outcome.diagnostics)
    }
}

impl RunId {
    /// The plan file and what else `init` and `plan` wrote.
    pub fn bundle(&self) -> BlobId {
        BlobId(format!("bundle/{self}"))
    }

    pub fn plan_json(&self) -> BlobId {
        BlobId(format!("plan/{self}"))
    }

    pub fn log(&self) -> BlobId {
        BlobId(format!("log/{self}"))
    }
}

/// How far a running run has got. Its texts are redacted, but only of the secrets that its own run knows.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// The actions in progress, oldest first.
    pub under_way: Vec<Activity>,
    /// How many actions it has completed.
    pub done: usize,
    /// The end of its live log.
    pub lines: Vec<String>,
    /// What a slow plan would do, once the engine has planned and until the run ends.
    pub outline: BTreeMap<OutlineAction, Outline>,
}

/// By the engine's words, worst first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OutlineAction {
    Delete,
    Replace,
    Create,
    Update,
}

/// The objects that a plan does one thing to.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Outline {
    pub objects: usize,
    /// The first few blocks, each with how many of the objects it has. Their names are untrusted.
    pub blocks: BTreeMap<String, usize>,
}

/// One action in progress. Both texts are untrusted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Activity {
    pub address: String,
    /// The engine's word, such as `create`, `delete` or `refresh`.
    pub action: String,
}

/// The last complete lines that one of a running run's programs has written to one stream. Not redacted.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Printed {
    pub stream: Stream,
    pub text: String,
    /// Earlier lines are left out.
    pub is_cut: bool,
    /// Its program may still be writing.
    pub is_open: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stream {
    /// furrow's own words, such as why the run's pod has not started.
    Notice,
    /// The standard output of `init`.
    Init,
    /// Any other text of a program that starts before the plan or the apply, such as a step.
    Before,
    /// The JSON events of the plan or the apply.
    Events,
    /// Its standard error, and the text of the programs that follow it.
    After,
}
