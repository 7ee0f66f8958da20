//! Reads what a runner left, into an outcome in which no secret remains.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use secrecy::ExposeSecret;

use super::account::{self, Account};
use super::files::read;
use super::job::{Exit, Job, StepName, Stop};
use super::kept::Kept;
use super::run_dir::{RUNNER_LOG, RunDir};
use super::state::Secured;
use super::{bundle, hooks, lock, policy};
use crate::config::SandboxMode;
use crate::model::{Access, Changes, Digest, Operation, Outcome, OutputValue, Run, StateSummary, Verdict};
use crate::plan::{Change, Diagnostic, Events, Journal, Plan, Secrets, Severity, State};

const RESOURCES_NAMED: usize = 50;
const MOST_DIAGNOSTICS: usize = 100;
const ERROR_TEXT_LIMIT: usize = 8_000;
/// For all the outputs that one run reads for dependants.
const VALUES_LIMIT: usize = 1 << 20;

const STATE_NOT_SAVED: [&str; 2] = ["Failed to save state", "Failed to persist state"];
const TARGET_WARNINGS: [&str; 2] = ["Resource targeting is in effect", "Applied changes may be incomplete"];
const PLAN_REFUSED: [&str; 4] =
    ["Saved plan is stale", "Saved plan does not match", "Error acquiring the state lock", "Failed to read plan"];

pub struct RunResult {
    pub outcome: Outcome,
    pub log: String,
    /// A plan's JSON. Unlike the rest, it and the bundle hold secrets in clear.
    pub plan_json: Option<Vec<u8>>,
    pub bundle: Option<Vec<u8>>,
    /// What an operator's command printed.
    pub printed: Vec<u8>,
    /// The known secrets, and those that the plan and the state mark.
    pub secrets: Secrets,
}

impl From<Outcome> for RunResult {
    fn from(outcome: Outcome) -> Self {
        Self {
            outcome,
            log: String::new(),
            plan_json: None,
            bundle: None,
            printed: Vec::new(),
            secrets: Secrets::default(),
        }
    }
}

impl RunResult {
    /// A run that furrow itself could not carry out.
    pub fn failure(verdict: Verdict, diagnostics: Vec<Diagnostic>) -> Self {
        Outcome { diagnostics, ..Outcome::new(verdict, Timestamp::now()) }.into()
    }
}

impl RunDir {
    /// `known` are the secrets of the server and, for an apply, of its plan.
    pub fn collect(&self, run: &Run, known: &Secrets) -> Result<RunResult> {
        let exit = self.exit();
        let interrupted = exit.is_none();
        let exit = exit.unwrap_or_default();
        let printed = read(&self.events_file());
        let journal = run.as_apply().map(|_| Journal::read(&printed)).unwrap_or_default();
        // Before anything that can fail: the checkout is removed either way.
        let secured = self.secure_state(run, &journal, exit.succeeded(StepName::Main) == Some(true))?;
        let output =
            |step: StepName| (exit.succeeded(step) == Some(true)).then(|| read(&step.file(&self.control, "out")));

        let mut secrets = known.clone();
        let plan_json = output(StepName::Show);
        let plan = plan_json.as_ref().map(|json| Plan::read(json, &secrets)).transpose()?;
        plan.iter().for_each(|plan| secrets.merge(plan.secrets()));
        let state = self.state_after(run, output(StepName::State), &secured, &secrets)?;
        state.iter().for_each(|state| secrets.merge(&state.secrets));

        let events = Events::read(&printed, &secrets);

        let failed_step =
            exit.steps.iter().find(|(step, succeeded)| !succeeded && matters(run, *step)).map(|(step, _)| *step);
        let values = values(run, state.as_ref());
        let verdict = match (failed_step, exit.stopped) {
            _ if interrupted => Verdict::Interrupted,
            _ if values.is_none() || (!secured.is_in_force() && exit.stopped.is_none()) => Verdict::Failed,
            _ if state.is_none()
                && failed_step.is_none()
                && run.as_apply().is_some_and(|it| it.planned.destroys_all()) =>
            {
                Verdict::Failed
            }
            (None, _) if is_complete(run, &exit) => Verdict::Succeeded,
            (_, Some(Stop::Cancelled)) => Verdict::Cancelled,
            _ => Verdict::Failed,
        };
        let mut diagnostics = events.diagnostics;
        // A take-back's targets are furrow's own, and its report says what they leave out.
        if run
            .as_plan()
            .or(run.as_apply().map(|apply| &apply.planned))
            .is_some_and(|operation| operation.rollback.is_some())
        {
            diagnostics.retain(|one| !TARGET_WARNINGS.contains(&one.summary.as_str()));
        }
        diagnostics.sort_by_key(|diagnostic| diagnostic.severity != Severity::Error);
        diagnostics.truncate(MOST_DIAGNOSTICS);
        let has_error = diagnostics.iter().any(|one| one.severity == Severity::Error);
        match failed_step.filter(|_| verdict == Verdict::Failed && !has_error) {
            Some(StepName::Hook(_)) | None => {}
            Some(StepName::Main) if exit.was_killed => diagnostics.insert(
                0,
                Diagnostic::error("The engine's process was killed", "The machine may have run out of memory."),
            ),
            Some(step) => diagnostics.insert(0, self.step_error(step, &secrets)),
        }
        diagnostics.splice(0..0, explanation(run, &exit, &diagnostics));
        diagnostics.extend(hooks::diagnostics(run, &exit, &secrets));
        diagnostics.extend(values.is_none().then(too_large));
        diagnostics.splice(0..0, secured.diagnostic());
        let log = secrets.redact(&self.log(run, &exit));
        diagnostics.extend(
            (verdict == Verdict::Failed).then(|| self.module_refusal(&log).or_else(|| self.hint(&log))).flatten(),
        );

        let succeeded = verdict == Verdict::Succeeded;
        let plan = plan.filter(|_| succeeded);
        let was_cut_short = interrupted || exit.was_killed;
        let account = run.as_apply().map(|apply| Account {
            run: &run.id,
            apply,
            journal: &journal,
            succeeded: exit.succeeded(StepName::Main) == Some(true),
            may_lack_events: journal.is_cut_off
                || (interrupted && self.has_rebooted())
                || (journal.has_begun && !journal.has_ended && !was_cut_short),
            was_saved: journal.has_ended && secured.is_in_force() && !says(&diagnostics, &STATE_NOT_SAVED),
            was_stopped: was_cut_short || exit.stopped.is_some(),
            was_refused: says(&diagnostics, &PLAN_REFUSED),
        });
        // An engine that ended well has saved what it made, unless the state is seen to lack it.
        let own = account.iter().filter(|_| !succeeded || state.is_some()).flat_map(|it| it.to_look_for(&secrets));
        let leaks: Vec<_> = run.leaks.iter().cloned().chain(own).collect();
        let outcome = Outcome {
            changed_nothing: account.as_ref().is_some_and(Account::changed_nothing),
            did: account.as_ref().map(|account| account.did(state.as_ref().map(|state| state.objects.as_slice()))),
            breakdown: account.as_ref().filter(|_| !succeeded).map(|account| account.breakdown(&secrets)),
            leaks: Some(match &state {
                Some(state) => account::not_in(&state.objects, leaks, run),
                None => leaks,
            }),
            state_deleted: exit.succeeded(StepName::Delete) == Some(true),
            prepared: interrupted || exit.may_have_made_workspace(),
            found_objects: plan.as_ref().is_some_and(Plan::finds_objects),
            variables: exit.variables.clone(),
            engine_version: events.engine_version,
            hooks: hooks::results(&self.control, run, &exit, &secrets),
            policy: succeeded.then(|| policy::verdict(&self.control, run, &exit, &secrets)).flatten(),
            values: values.unwrap_or_default(),
            state_lock: lock::found(&self.control, run, &diagnostics, &secrets),
            diagnostics,
            changes: plan.as_ref().map(|plan| Changes {
                digest: Digest(plan.digest()),
                counts: plan.counts(),
                empty: plan.is_empty(),
                destructive: plan.is_destructive(),
                objects: plan.changes().iter().filter_map(Change::of_object).collect(),
            }),
            applied: events
                .summary
                .filter(|_| run.as_apply().is_some())
                .map(|done| [done.add, done.change, done.remove]),
            state: state.map(|state| StateSummary {
                lineage: state.lineage,
                resource_count: state.resources.len(),
                resources: state.resources.into_iter().take(RESOURCES_NAMED).collect(),
                outputs: state.outputs,
            }),
            ..Outcome::new(verdict, Timestamp::now())
        };
        Ok(RunResult {
            outcome,
            log,
            plan_json: plan_json.filter(|_| succeeded),
            bundle: plan.map(|_| bundle::pack_written(&self.work, &self.sealed_plan())).transpose()?,
            printed: if matches!(run.operation, Operation::Exec { .. }) { printed } else { Vec::new() },
            secrets,
        })
    }

    /// A step without an event stream explains itself on standard error.
    fn step_error(&self, step: StepName, secrets: &Secrets) -> Diagnostic {
        let text = secrets.redact(&String::from_utf8_lossy(&read(&step.file(&self.control, "err"))));
        let text = text.find("Error: ").map_or(text.as_str(), |start| &text[start + "Error: ".len()..]).trim();
        let (summary, detail) =
            text[..text.floor_char_boundary(ERROR_TEXT_LIMIT)].split_once('\n').unwrap_or((text, ""));
        Diagnostic::error(
            if summary.is_empty() { "The engine failed and gave no reason" } else { summary },
            detail.trim(),
        )
    }

    /// Two of furrow's own refusals reach the user only in another program's words.
    fn hint(&self, log: &str) -> Option<Diagnostic> {
        let is_confined = Job::read(&self.control)?.sandbox.mode != SandboxMode::Off;
        let (summary, remedy) = if log.contains("could not read Username") {
            (
                "A module's repository asked for a login",
                "furrow has a login only for this repository's own forge. For another host, the operator can give the \
                 engine one in the server file.",
            )
        } else if is_confined && (log.contains("permission denied") || log.contains("Permission denied")) {
            (
                "The sandbox may have refused a file",
                "A run can write only to its checkout and to $TMPDIR, and read little else but the system. The \
                 operator can open more with `read_paths` and `write_paths` in the server file.",
            )
        } else {
            return None;
        };
        Some(Diagnostic { severity: Severity::Warning, ..Diagnostic::error(summary, remedy) })
    }

    /// The state that is in force. Of a kept one, an apply has pulled only its own copy.
    fn state_after(
        &self,
        run: &Run,
        pulled: Option<Vec<u8>>,
        secured: &Secured,
        secrets: &Secrets,
    ) -> Result<Option<State>> {
        let read = |json: Vec<u8>| State::read(&json, secrets);
        if run.as_apply().is_none() {
            return Ok(pulled.map(read).transpose()?);
        }
        // What an apply did must be told even if its state cannot be read. Only the engine reads an encrypted one.
        Ok(match Kept::of(run, self) {
            Some(kept) => {
                read(kept.read()?).ok().or_else(|| read(pulled.filter(|_| matches!(secured, Secured::InPlace))?).ok())
            }
            None => pulled.and_then(|json| read(json).ok()),
        })
    }

    /// Everything that the engine printed, but for the plan and the state themselves.
    fn log(&self, run: &Run, exit: &Exit) -> String {
        use StepName::{Init, Main, Show, State, Workspace};
        let is_data =
            |step| matches!(step, Show | State) || (step == Main && matches!(run.operation, Operation::Exec { .. }));
        let mut log = Vec::new();
        // A runner that died has not said which steps it ran.
        let ran: Vec<_> = exit.steps.iter().map(|(step, _)| *step).filter(|step| !step.is_advisory()).collect();
        for step in if ran.is_empty() { vec![Init, Workspace, Main] } else { ran } {
            if !is_data(step) {
                log.extend(read(&step.file(&self.control, "out")));
            }
            log.extend(read(&step.file(&self.control, "err")));
        }
        log.extend(read(&self.control.join(RUNNER_LOG)));
        String::from_utf8_lossy(&log).split_inclusive('\n').filter(|line| !Journal::is_state_dump(line)).collect()
    }
}

fn says(diagnostics: &[Diagnostic], summaries: &[&str]) -> bool {
    diagnostics.iter().any(|one| summaries.iter().any(|summary| one.summary.contains(summary)))
}

/// What furrow knows of a failure that the engine's own words leave unclear.
fn explanation(run: &Run, exit: &Exit, said: &[Diagnostic]) -> Option<Diagnostic> {
    let mut errors = said.iter().filter(|one| one.severity == Severity::Error);
    if exit.stopped == Some(Stop::TimeLimit) {
        let key = if run.operation.writes() { "apply_timeout" } else { "plan_timeout" };
        let remedy = format!("If it needs longer, the operator can raise `{key}` in the server file.");
        return Some(Diagnostic::error("The run reached its time limit and was interrupted", remedy));
    }
    errors.any(|one| one.detail.contains("plan files cannot be transferred")).then(|| {
        Diagnostic::error(
            "The engine is no longer the version that made this plan",
            "Nothing was applied. A plan runs only on the version that made it, so it must be made and approved again.",
        )
    })
}

/// What a [`Operation::Read`] asks for. `None` if that is over the limit.
fn values(run: &Run, state: Option<&State>) -> Option<BTreeMap<String, OutputValue>> {
    let (Operation::Read { outputs, .. }, Some(state)) = (&run.operation, state) else {
        return Some(BTreeMap::new());
    };
    let wanted = state.values.iter().filter(|(name, _)| outputs.contains(*name));
    let values: BTreeMap<_, _> = wanted
        .map(|(name, json)| {
            (name.clone(), OutputValue { json: json.expose_secret().to_owned(), sensitive: state.is_secret(name) })
        })
        .collect();
    (values.values().map(|value| value.json.len()).sum::<usize>() <= VALUES_LIMIT).then_some(values)
}

fn too_large() -> Diagnostic {
    Diagnostic::error(
        format!("The outputs that `inputs` names are over the limit of {} MB", VALUES_LIMIT >> 20),
        "Pass on less, such as the name of a place where the data is kept.",
    )
}

/// A failure to read the state afterwards does not undo an apply, but a destroy must be verified.
fn matters(run: &Run, step: StepName) -> bool {
    match &run.operation {
        _ if step.is_advisory() || hooks::follows_apply(run, step) => false,
        Operation::Apply(apply) => step != StepName::State || apply.planned.destroys_all(),
        Operation::Exec { .. } => step != StepName::State,
        // A plan's credentials may not be enough to delete an empty state, which then stays.
        Operation::Cleanup { access: Access::Read, .. } => !matches!(step, StepName::Leave | StepName::Delete),
        Operation::Plan(_) | Operation::Cleanup { .. } | Operation::Prove { .. } | Operation::Read { .. } => true,
    }
}

/// A run that was stopped between two steps has no failed one.
fn is_complete(run: &Run, exit: &Exit) -> bool {
    match run.operation {
        Operation::Plan(_) | Operation::Cleanup { .. } | Operation::Read { .. } => exit.stopped.is_none(),
        _ => exit.succeeded(StepName::Main).is_some(),
    }
}
