//! What a plan's run left behind, and the sources that it is compared with.

use super::{Observed, Source, commands, state};
use crate::model::{Engine, PlanOperation};
use crate::plan::{Diagnostic, Events, Plan, Secrets, State};

pub struct Evidence {
    /// A plan that failed may still have one, which is marked as errored.
    pub plan: Option<Plan>,
    pub diagnostics: Vec<Diagnostic>,
    /// Known only after a failed plan or a destroy plan.
    pub resources: Vec<state::Resource>,
    pub secrets: Secrets,
    pub task: PlanOperation,
    pub engine: Engine,
    pub source: Option<Source>,
    /// The source from before the change.
    pub before: Option<Source>,
}

/// The evidence as a hazard sees it. `furrow render` has nothing but the plan.
pub(super) struct Scene<'a> {
    pub plan: Option<&'a Plan>,
    pub diagnostics: &'a [Diagnostic],
    pub resources: &'a [state::Resource],
    pub task: Option<&'a PlanOperation>,
    pub engine: Engine,
    pub source: Option<&'a Source>,
    pub before: Option<&'a Source>,
}

impl Evidence {
    /// It has no sources yet.
    pub fn read(observed: &Observed, known: &Secrets, task: PlanOperation, engine: Engine) -> Self {
        let plan = observed.plan.as_ref().and_then(|json| Plan::read(json, known).ok());
        let mut secrets = plan.as_ref().map_or(known, Plan::secrets).clone();
        if let Some(Ok(state)) = observed.state.as_ref().map(|json| State::read(json, known)) {
            secrets.merge(&state.secrets);
        }
        // Findings read addresses out of messages, and redact what they show of them.
        let diagnostics = Events::read(&observed.events, &Secrets::default()).diagnostics;
        let resources = observed.state.as_deref().map(state::resources).unwrap_or_default();
        Self { plan, diagnostics, resources, secrets, task, engine, source: None, before: None }
    }

    /// Whether reading the sources could add anything.
    pub fn calls_for_sources(&self) -> bool {
        let Some(plan) = &self.plan else { return !self.resources.is_empty() };
        // Instances may have shifted, or be given `create_before_destroy` ahead of a scale-down.
        let has_instances = plan.objects().iter().any(|object| object.address.contains('['));
        plan.is_destructive()
            || plan.has_module_providers()
            || has_instances
            || commands::may_run_any(plan)
            || (plan.is_empty() && plan.finds_objects())
    }

    pub(super) fn scene(&self) -> Scene<'_> {
        Scene {
            plan: self.plan.as_ref(),
            diagnostics: &self.diagnostics,
            resources: &self.resources,
            task: Some(&self.task),
            engine: self.engine,
            source: self.source.as_ref(),
            before: self.before.as_ref(),
        }
    }
}

impl<'a> Scene<'a> {
    /// Plan JSON does not say which engine made it.
    pub fn of_plan(plan: &'a Plan) -> Self {
        let engine = Engine::Tofu;
        Self { plan: Some(plan), diagnostics: &[], resources: &[], task: None, engine, source: None, before: None }
    }

    /// The plan, if it did not fail.
    pub fn sound_plan(&self) -> Option<&'a Plan> {
        self.plan.filter(|plan| !plan.errored())
    }

    /// The details of the errors with this summary.
    pub fn errors(&self, summary: &'static str) -> impl Iterator<Item = &'a str> {
        self.diagnostics.iter().filter(move |one| one.summary == summary).map(|one| one.detail.as_str())
    }
}
