//! The inputs of the detectors: the plan, the engine's errors, the state, and the source before and after the change.

use super::{EngineOutput, Source, apply_commands, state};
use crate::model::{Engine, PlanOperation};
use crate::plan::{Diagnostic, Events, Plan, Secrets, State};

pub struct Evidence {
    /// A failed run may still have a plan, marked as errored.
    pub plan: Option<Plan>,
    pub diagnostics: Vec<Diagnostic>,
    /// The resources in the state. Read only after a failed plan or a destroy plan.
    pub resources: Vec<state::Resource>,
    pub secrets: Secrets,
    pub operation: PlanOperation,
    pub engine: Engine,
    pub source: Option<Source>,
    /// The source from before the change.
    pub before: Option<Source>,
}

/// A borrowed view of [`Evidence`] for the detectors. `furrow render` fills in only the plan.
pub(super) struct Inputs<'a> {
    pub plan: Option<&'a Plan>,
    pub diagnostics: &'a [Diagnostic],
    pub resources: &'a [state::Resource],
    pub operation: Option<&'a PlanOperation>,
    pub engine: Engine,
    pub source: Option<&'a Source>,
    pub before: Option<&'a Source>,
}

impl Evidence {
    /// Leaves `source` and `before` empty. The caller loads them if [`Self::needs_sources`] says so.
    pub fn read(observed: &EngineOutput, known: &Secrets, operation: PlanOperation, engine: Engine) -> Self {
        let plan = observed.plan.as_ref().and_then(|json| Plan::read(json, known).ok());
        let mut secrets = plan.as_ref().map_or(known, Plan::secrets).clone();
        if let Some(Ok(state)) = observed.state.as_ref().map(|json| State::read(json, known)) {
            secrets.merge(&state.secrets);
        }
        // Not redacted here: detectors parse addresses out of these messages, and their findings are redacted later.
        let diagnostics = Events::read(&observed.events, &Secrets::default()).diagnostics;
        let resources = observed.state.as_deref().map(state::resources).unwrap_or_default();
        Self { plan, diagnostics, resources, secrets, operation, engine, source: None, before: None }
    }

    /// Whether the source files could lead to a finding, and so are worth loading.
    pub fn needs_sources(&self) -> bool {
        let Some(plan) = &self.plan else { return !self.resources.is_empty() };
        // Instances may have shifted, or be given `create_before_destroy` ahead of a scale-down.
        let has_instances = plan.objects().iter().any(|object| object.address.contains('['));
        plan.is_destructive()
            || plan.has_module_providers()
            || has_instances
            || apply_commands::may_run_any(plan)
            || (plan.is_empty() && plan.has_existing_objects())
    }

    pub(super) fn inputs(&self) -> Inputs<'_> {
        Inputs {
            plan: self.plan.as_ref(),
            diagnostics: &self.diagnostics,
            resources: &self.resources,
            operation: Some(&self.operation),
            engine: self.engine,
            source: self.source.as_ref(),
            before: self.before.as_ref(),
        }
    }
}

impl<'a> Inputs<'a> {
    /// Plan JSON does not say which engine made it.
    pub fn of_plan(plan: &'a Plan) -> Self {
        let engine = Engine::Tofu;
        Self { plan: Some(plan), diagnostics: &[], resources: &[], operation: None, engine, source: None, before: None }
    }

    /// The plan, if it did not fail.
    pub fn successful_plan(&self) -> Option<&'a Plan> {
        self.plan.filter(|plan| !plan.errored())
    }

    /// The details of the errors with this summary.
    pub fn errors(&self, summary: &'static str) -> impl Iterator<Item = &'a str> {
        self.diagnostics.iter().filter(move |one| one.summary == summary).map(|one| one.detail.as_str())
    }
}
