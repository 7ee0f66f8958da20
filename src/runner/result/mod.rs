//! Reads what a runner left on disk into a [`RunResult`].

mod apply_log;
mod credential_files;
mod diagnostics;
mod identity;
mod leftovers;
mod live;
pub(super) mod sensitive;
mod state;
mod state_edit;
pub(super) mod state_lock;
mod transfer;

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use itertools::Itertools;
use jiff::Timestamp;
use secrecy::ExposeSecret;

use super::checkout::local_state::{LocalState, Saved};
use super::files::{read, read_redacted};
use super::invocation::{Exit, Stage, Stop, UnitStage};
use super::module_proxy::refusal;
use super::run_dir::{RUNNER_LOG, RunDir, SEEN_BACKEND_FILE};
use super::spec::{Credentials, RunSpec};
use super::steps::{hooks, policy};
use super::terragrunt::Report;
use crate::decide::Access;
use crate::findings::EngineOutput;
use crate::model::{
    ALL, Analysis, ApplyResult, Changes, DEFAULT_WORKSPACE, Digest, Engine, Operation, OperationResult, Outcome,
    OutputValue, PlanResult, Refresh, Seen, StateSummary, Verdict, Version,
};
use crate::plan::{ApplyLog, Change, Diagnostic, Events, Plan, Secrets, State};
use apply_log::ApplyEvidence;
pub use leftovers::Leftovers;
pub use live::EVENTS_AT_ONCE;

const RESOURCES_NAMED: usize = 50;
/// The total bytes of the outputs that one run reads for dependants.
const VALUES_LIMIT: usize = 1 << 20;

const STATE_NOT_SAVED: [&str; 2] = ["Failed to save state", "Failed to persist state"];
/// How Terragrunt says that a dependency has no outputs, or not the one that is used.
const NO_OUTPUTS: [&str; 2] = ["detected no outputs", "Unsupported attribute"];
const PLAN_REFUSED: [&str; 4] =
    ["Saved plan is stale", "Saved plan does not match", "Error acquiring the state lock", "Failed to read plan"];

pub struct RunResult {
    /// Redacted, as is `log`. The rest holds secrets in clear.
    pub outcome: Outcome,
    pub log: String,
    /// What the engine printed: its events or an operator's output, the plan's JSON and the state.
    pub observed: EngineOutput,
    /// What a plan that succeeded wrote to its checkout.
    pub bundle: Option<Vec<u8>>,
    /// The secrets that this run revealed, to be redacted from the repository's other runs too.
    pub learnt: Secrets,
    /// Its backend, and the states that it reads.
    pub seen: Seen,
    /// The addresses in its state, redacted, if it saw them all.
    pub resources: Option<Vec<String>>,
}

/// A run whose runner has ended, with its files still on disk.
struct EndedRun<'a> {
    dir: &'a RunDir,
    spec: &'a RunSpec,
    exit: &'a Exit,
}

impl RunResult {
    /// The result of a run that left no files to read.
    pub fn bare(verdict: Verdict, diagnostic: Option<Diagnostic>) -> Self {
        let outcome = Outcome { diagnostics: Vec::from_iter(diagnostic), ..Outcome::new(verdict, Timestamp::now()) };
        Self {
            outcome,
            log: String::new(),
            observed: EngineOutput::default(),
            bundle: None,
            learnt: Secrets::default(),
            resources: None,
            seen: Seen::default(),
        }
    }
}

impl RunDir {
    /// What the last runner's programs printed.
    pub fn observed(&self) -> EngineOutput {
        let exit = self.exit().unwrap_or_default();
        let output =
            |stage: Stage| (exit.succeeded(stage) == Some(true)).then(|| read(&stage.file(&self.control, "out")));
        EngineOutput {
            events: read(&self.events_file()),
            plan: output(Stage::Show),
            graph: output(Stage::Graph),
            state: output(Stage::State),
        }
    }

    /// Reads only the control directory and a local state, so the run may have been on another machine. `server` are
    /// the server file's secrets.
    pub fn collect(
        &self,
        spec: &RunSpec,
        credentials: &Credentials,
        server: &Secrets,
        left: Leftovers,
    ) -> Result<RunResult> {
        let (interrupted, exit) = self.exit().map_or((true, Exit::default()), |exit| (false, exit));
        let run = EndedRun { dir: self, spec, exit: &exit };
        let (observed, apply) = (self.observed(), spec.operation.as_apply());
        let apply_log = apply.map(|_| ApplyLog::read(&observed.events)).unwrap_or_default();
        let engine_succeeded = exit.succeeded(Stage::Main) == Some(true);
        // Save the state before anything that can fail, since the checkout is removed either way.
        let saved = self.save_state(spec, state::unsaved(left.errored_state, &apply_log), engine_succeeded)?;

        // Transient secrets are not stored, since they change: the server's, those in credential files, and guesses.
        let (mut secrets, mut transient) = (credentials.secrets.clone(), server.clone());
        secrets.merge(&left.declared);
        transient.merge(&left.possible.without(&secrets));
        transient.merge(&left.given.without(&secrets));
        secrets.merge(&transient);
        let plan = observed.plan.as_ref().map(|json| Plan::read(json, &secrets)).transpose()?;
        let only_refreshes = spec.operation.as_plan().is_some_and(|plan| plan.refresh == Refresh::Only);
        let plan = plan.map(|plan| if only_refreshes { plan.refresh_only() } else { plan });
        plan.iter().for_each(|plan| secrets.merge(&plan.secrets));
        let state = run.state_after(observed.state.as_deref(), &saved, &secrets)?;
        state.iter().for_each(|state| secrets.merge(&state.secrets));
        let events = Events::read(&observed.events, &secrets);

        let failed_stage = run.failed_stage();
        let values = values(spec, state.as_ref());
        let is_unverified_destroy = state.is_none() && apply.is_some_and(|apply| apply.planned.destroys_all());
        let version = exit.version.or_else(|| Version::find(events.engine_version.as_ref()?));
        let refusal_by_age =
            version.and_then(|it| too_old(spec.source.engine, it)).filter(|_| !spec.operation.writes());
        let stored = observed.plan.as_ref().zip(left.bundle.as_ref()).filter(|_| credentials.subject.is_some());
        let captured_token = stored.and_then(|(json, bundle)| identity::captured_token(&spec.id, json, bundle));
        let verdict = match (failed_stage, exit.stopped) {
            _ if interrupted => Verdict::Interrupted,
            _ if refusal_by_age.is_some() || captured_token.is_some() => Verdict::Failed,
            _ if values.is_none() || (!saved.is_current() && exit.stopped.is_none()) => Verdict::Failed,
            (None, _) if is_unverified_destroy => Verdict::Failed,
            (None, _) if run.is_complete() => Verdict::Succeeded,
            (_, Some(Stop::Cancelled)) => Verdict::Cancelled,
            _ => Verdict::Failed,
        };
        let (succeeded, failed) = (verdict == Verdict::Succeeded, verdict == Verdict::Failed);
        let log = secrets.redact(&run.log());
        let mut diagnostics = Vec::from_iter(saved.diagnostic().or(refusal_by_age).or(captured_token));
        diagnostics.extend(run.diagnostics(events.diagnostics, failed_stage.filter(|_| failed), &secrets));
        diagnostics.extend(values.is_none().then(too_large));
        let of_identity = || identity::refused_token(credentials.subject.as_ref()?, &log);
        diagnostics
            .extend(refusal(&left.refusals, &log).or_else(of_identity).or_else(|| run.hint(&log)).filter(|_| failed));

        let was_cut_short = interrupted || exit.was_killed;
        let evidence = apply.filter(|apply| apply.planned.edit.is_none()).map(|apply| ApplyEvidence {
            run: &spec.id,
            apply,
            apply_log: &apply_log,
            succeeded: engine_succeeded,
            may_lack_events: apply_log.is_cut_off
                || (interrupted && self.has_rebooted())
                || (apply_log.has_begun && !apply_log.has_ended && !was_cut_short),
            was_saved: apply_log.has_ended && saved.is_current() && !has_summary(&diagnostics, &STATE_NOT_SAVED),
            was_stopped: was_cut_short || exit.stopped.is_some(),
            was_refused: has_summary(&diagnostics, &PLAN_REFUSED),
        });
        // An apply that succeeded is assumed to have saved its objects, unless its state was read and lacks them.
        let may_have_leaked = evidence.iter().filter(|_| !succeeded || state.is_some());
        let own = may_have_leaked.flat_map(|evidence| evidence.possible_leaks(&secrets));
        let leaks: Vec<_> = spec.leaks.iter().cloned().chain(own).collect();
        let unit = Report::read(&self.control);
        let seen = Seen {
            links: unit.links,
            // It is stored, so not with a token that a step has put in its settings.
            backend: serde_json::from_str(&read_redacted(&self.control.join(SEEN_BACKEND_FILE), &Secrets::default()))
                .ok(),
            reads: match &spec.operation {
                Operation::Inspect(_) => state.as_ref().map(|state| state.remote_states.clone()),
                // A plan that fails has got to some of its data sources, and a targeted one skips some.
                operation if operation.as_plan().is_some_and(|plan| plan.covers_all() && !plan.destroy) => {
                    plan.as_ref().map(|plan| plan.remote_states.clone()).filter(|reads| succeeded || !reads.is_empty())
                }
                _ => None,
            },
        };
        let plan = plan.filter(|_| succeeded);
        let whole_plan = plan.as_ref().filter(|_| spec.operation.as_plan().is_some_and(|it| it.covers_all()));
        let resources = match &state {
            Some(state) => Some(state.resources.clone()),
            None => whole_plan.map(|plan| plan.addresses_before().map(|address| secrets.redact(address)).collect()),
        };
        let result = match &spec.operation {
            Operation::Plan(operation) => Some(OperationResult::Plan(Box::new(PlanResult {
                tried_edit: (operation.edit.as_ref().zip(observed.state.as_ref()).filter(|_| succeeded))
                    .map(|(edit, pulled)| run.tried_edit(edit, pulled))
                    .transpose()?,
                object_count: resources.as_ref().map(Vec::len),
                changes: plan.as_ref().map(changes),
                found_objects: plan.as_ref().is_some_and(|plan| plan.has_existing_objects),
                holds_login: plan.as_ref().is_some_and(|plan| plan.holds_login),
                is_self_contained: plan.as_ref().is_some_and(Plan::is_self_contained),
                variables: exit.variables.clone(),
                mocked: unit.mocked,
                is_excluded: unit.is_excluded,
                analysis: Analysis::default(),
                policy: succeeded.then(|| policy::verdict(&self.control, spec, &exit, &secrets)).flatten(),
            }))),
            Operation::Cleanup { .. } => {
                Some(OperationResult::Cleanup { state_deleted: exit.succeeded(Stage::Delete) == Some(true) })
            }
            Operation::Apply(apply) if apply.planned.edit.is_some() => {
                Some(OperationResult::Apply(run.applied_edit(apply, observed.state.as_deref(), interrupted)))
            }
            Operation::ReadOutputs { .. } => values.map(OperationResult::Outputs),
            _ => evidence.map(|evidence| {
                OperationResult::Apply(ApplyResult {
                    applied: events.summary.map(|done| [done.add, done.change, done.remove]),
                    changed_nothing: evidence.changed_nothing(),
                    objects: Some(evidence.changes_made(state.as_ref().map(|state| state.objects.as_slice()))),
                    breakdown: (!succeeded).then(|| evidence.breakdown(&secrets)),
                })
            }),
        };
        let outcome = Outcome {
            verdict,
            finished_at: Timestamp::now(),
            prepared: interrupted || exit.may_have_made_workspace(),
            wrong_state: exit.wrong_state,
            lacks_outputs: matches!(failed_stage, Some(Stage::Unit(_))) && NO_OUTPUTS.iter().any(|it| log.contains(it)),
            engine_version: events.engine_version,
            hooks: run
                .late_hook(&secrets)
                .into_iter()
                .chain(hooks::results(&self.control, spec, &exit, &secrets))
                .collect(),
            state_lock: state_lock::found(&self.control, spec, &diagnostics, &secrets),
            diagnostics,
            leaks: Some(match &state {
                Some(state) => apply_log::not_in(&state.objects, leaks, spec),
                None => leaks,
            }),
            state: state.map(summary),
            result,
        };
        // A stored plan is read again after the transient secrets have changed, so those that it holds are remembered.
        let mut learnt = secrets.without(&transient).without_tokens();
        if let Some(json) = observed.plan.as_ref().filter(|_| succeeded) {
            learnt.merge(&transient.found_in_json(&String::from_utf8_lossy(json)));
        }
        let unpacked = || anyhow!(left.bundle_error.unwrap_or("the plan left no files to apply".into()));
        let bundle = plan.map(|_| left.bundle.ok_or_else(unpacked));
        Ok(RunResult { outcome, log, observed, bundle: bundle.transpose()?, learnt, seen, resources })
    }
}

impl EndedRun<'_> {
    /// The first stage whose failure fails the run.
    fn failed_stage(&self) -> Option<Stage> {
        let spec = self.spec;
        let mut failed = self.exit.steps.iter().filter(|(_, succeeded)| !succeeded).map(|(stage, _)| *stage);
        failed.find(|&stage| match &spec.operation {
            _ if stage.is_advisory() || hooks::follows_apply(spec, self.exit, stage) => false,
            _ if stage == Stage::Unit(UnitStage::Finish) => !spec.operation.writes(),
            // An apply survives a failure to read the state afterwards, but a destroy must be verified.
            Operation::Apply(apply) => stage != Stage::State || apply.planned.destroys_all(),
            operation if operation.is_state_command() => stage != Stage::State,
            // A plan's credentials may not be enough to delete an empty state, and most backends keep a default one.
            Operation::Cleanup { .. } if spec.access == Access::Read || spec.source.workspace == DEFAULT_WORKSPACE => {
                stage != Stage::Delete
            }
            _ => true,
        })
    }

    /// Whether the run did all of its work. One that was stopped between two stages has no failed stage to show it.
    fn is_complete(&self) -> bool {
        match self.spec.operation {
            Operation::Plan(_) | Operation::Cleanup { .. } | Operation::ReadOutputs { .. } | Operation::Inspect(_) => {
                self.exit.stopped.is_none()
            }
            _ => self.exit.succeeded(Stage::Main).is_some(),
        }
    }

    /// The state after the run. For an apply on a local state, `pulled` is only the run's copy, so the real file is
    /// preferred.
    fn state_after(&self, pulled: Option<&[u8]>, saved: &Saved, secrets: &Secrets) -> Result<Option<State>> {
        let read = |json: &[u8]| State::read(json, secrets);
        if self.spec.operation.as_apply().is_none() {
            return Ok(pulled.map(read).transpose()?);
        }
        // An apply is reported even if its state cannot be read. Only the engine can read an encrypted state.
        Ok(match LocalState::of(self.spec, self.dir) {
            Some(local_state) => {
                read(&local_state.read()?).ok().or_else(|| read(pulled.filter(|_| *saved == Saved::ByEngine)?).ok())
            }
            None => pulled.and_then(|json| read(json).ok()),
        })
    }

    /// Everything that the engine printed, except the plan and the state themselves.
    fn log(&self) -> String {
        use Stage::{Init, Main, Renew, Show, State, Workspace};
        let Self { dir, spec, exit } = self;
        let is_data =
            |stage| matches!(stage, Renew | Show | State) || (stage == Main && spec.operation.is_state_command());
        let mut log = Vec::new();
        // A runner that died has not recorded which stages it ran.
        let ran = exit.steps.iter().map(|(stage, _)| *stage).filter(|stage| !stage.is_advisory());
        let ran = Vec::from_iter(ran.unique_by(Stage::to_string));
        for stage in if ran.is_empty() { vec![Init, Workspace, Main] } else { ran } {
            if !is_data(stage) {
                log.extend(read(&stage.file(&dir.control, "out")));
            }
            log.extend(read(&stage.file(&dir.control, "err")));
        }
        log.extend(read(&dir.control.join(RUNNER_LOG)));
        String::from_utf8_lossy(&log).split_inclusive('\n').filter(|line| !ApplyLog::is_state_dump(line)).collect()
    }
}

fn changes(plan: &Plan) -> Changes {
    Changes {
        digest: Digest(plan.digest()),
        counts: plan.counts(),
        empty: plan.is_empty(),
        destructive: plan.is_destructive(),
        objects: plan.changes.iter().filter_map(Change::object_change).collect(),
    }
}

fn summary(state: State) -> StateSummary {
    StateSummary {
        lineage: state.lineage,
        resource_count: state.resources.len(),
        resources: state.resources.into_iter().take(RESOURCES_NAMED).collect(),
        outputs: state.outputs,
    }
}

/// Why furrow does not plan with this version, if it is too old.
fn too_old(engine: Engine, version: Version) -> Option<Diagnostic> {
    let (name, oldest) = (engine.title(), engine.oldest());
    let remedy = "Ask for a newer one in the project's `engine`, or have the operator install one.";
    (version < oldest)
        .then(|| Diagnostic::error(format!("{name} {version} is too old: furrow needs {oldest} or newer"), remedy))
}

fn too_large() -> Diagnostic {
    Diagnostic::error(
        format!("The outputs that another project takes are over the limit of {} MB", VALUES_LIMIT >> 20),
        "Pass on less, such as the name of the bucket or file that holds the data.",
    )
}

fn has_summary(diagnostics: &[Diagnostic], summaries: &[&str]) -> bool {
    diagnostics.iter().any(|one| summaries.iter().any(|summary| one.summary.contains(summary)))
}

/// What a [`Operation::ReadOutputs`] asks for. `None` if that is over the limit.
fn values(spec: &RunSpec, state: Option<&State>) -> Option<BTreeMap<String, OutputValue>> {
    let (Operation::ReadOutputs { outputs, .. }, Some(state)) = (&spec.operation, state) else {
        return Some(BTreeMap::new());
    };
    let wanted = state.values.iter().filter(|(name, _)| outputs.contains(*name) || outputs.contains(ALL));
    let values: BTreeMap<_, _> = wanted
        .map(|(name, json)| {
            let (json, kind) = (json.expose_secret().to_owned(), state.types.get(name).cloned());
            (name.clone(), OutputValue { json, sensitive: state.is_secret(name), kind })
        })
        .collect();
    (values.values().map(|value| value.json.len()).sum::<usize>() <= VALUES_LIMIT).then_some(values)
}
