//! What the detectors look at: the plan, the engine's errors, the state, and the source before and after the change.

use super::{Source, apply_commands};
use crate::model::{Engine, PlanOperation};
use crate::plan::{Diagnostic, Events, Plan, Secrets, State, StoredResource};

/// The engine's output, not redacted. A field is empty if its command failed or did not run.
#[derive(Default)]
pub struct EngineOutput {
    pub events: Vec<u8>,
    pub plan: Option<Vec<u8>>,
    pub graph: Option<Vec<u8>>,
    pub state: Option<Vec<u8>>,
}

pub struct Evidence {
    /// A failed run may still have a plan, marked as errored.
    pub plan: Option<Plan>,
    pub diagnostics: Vec<Diagnostic>,
    /// The resources in the state. Empty unless the run read it, as after a failed plan or a destroy plan.
    pub resources: Vec<StoredResource>,
    pub secrets: Secrets,
    pub operation: PlanOperation,
    pub engine: Engine,
    /// The name of the directory that the run worked in.
    pub checkout: Option<String>,
    pub source: Option<Source>,
    /// The source from before the change.
    pub before: Option<Source>,
}

impl Evidence {
    /// Leaves `checkout`, `source` and `before` empty. The caller loads the last two if [`Self::needs_sources`] says so.
    pub fn read(observed: &EngineOutput, known: &Secrets, operation: PlanOperation, engine: Engine) -> Self {
        let plan = observed.plan.as_ref().and_then(|json| Plan::read(json, known).ok());
        let mut secrets = plan.as_ref().map_or(known, |plan| &plan.secrets).clone();
        let state = observed.state.as_ref().and_then(|json| State::read(json, known).ok()).unwrap_or_default();
        secrets.merge(&state.secrets);
        // Not redacted here: detectors parse addresses out of these messages, and their findings are redacted later.
        let diagnostics = Events::read(&observed.events, &Secrets::default()).diagnostics;
        Self {
            plan,
            diagnostics,
            resources: state.managed,
            secrets,
            operation,
            engine,
            checkout: None,
            source: None,
            before: None,
        }
    }

    /// Whether the source files could lead to a finding, and so are worth loading.
    pub fn needs_sources(&self) -> bool {
        let Some(plan) = &self.plan else { return !self.resources.is_empty() };
        // Instances may have shifted, or be given `create_before_destroy` ahead of a scale-down.
        let has_instances = plan.objects.iter().any(|object| object.address.contains('['));
        plan.is_destructive()
            || plan.has_module_providers
            || has_instances
            || self.checkout.as_ref().is_some_and(|path| plan.changes.iter().any(|change| change.may_set(path)))
            || apply_commands::may_run_any(plan)
            || (plan.is_empty() && plan.has_existing_objects)
    }

    /// The plan, if it did not fail.
    pub(super) fn successful_plan(&self) -> Option<&Plan> {
        self.plan.as_ref().filter(|plan| !plan.errored)
    }

    /// The details of the errors with this summary.
    pub(super) fn errors(&self, summary: &'static str) -> impl Iterator<Item = &str> {
        self.diagnostics.iter().filter(move |one| one.summary == summary).map(|one| one.detail.as_str())
    }
}
