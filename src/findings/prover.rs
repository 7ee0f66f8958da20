//! Tests a fix by planning it, before the report offers it.

use std::time::Duration;

use similar::TextDiff;

use super::{EngineOutput, Evidence};
use crate::model::{FileEdit, Fix, Prose, Rekey};
use crate::plan::{Counts, Diagnostic, Events, Plan, Secrets, Severity};

/// With a large provider a trial takes a quarter of a minute, and an automatic apply waits for all.
const MOST_TRIALS: usize = 12;
const LONGEST_ERROR: usize = 200;
const DIFF_TIME_LIMIT: Duration = Duration::from_secs(5);

/// What the engine is asked to do in a scratch copy of the planned source.
pub enum Trial<'a> {
    /// Repeat the original plan, and pull the state if it fails.
    Again,
    Plan {
        edits: &'a [FileEdit],
        refresh: bool,
    },
    /// Print the saved plan's graph, and pull the state.
    Graph,
    /// Plan against this state in place of the real one, and print the graph.
    GraphOnState {
        edits: &'a [FileEdit],
        state: &'a [u8],
    },
    /// Pull the state, and create no workspace. One that does not exist has an empty state.
    State,
    /// Plan against an empty state in place of the real one.
    PlanFromNothing {
        edits: &'a [FileEdit],
    },
}

pub(super) struct Prover<'a> {
    run_trial: Option<&'a mut dyn FnMut(&Trial) -> EngineOutput>,
    trials: usize,
    /// What the plan does without any fix. `None` if it failed.
    unfixed: Option<Counts>,
    /// The secrets of the original plan and of every trial.
    pub secrets: Secrets,
    /// Whether a plan has said which values are sensitive.
    knows_secrets: bool,
    /// The errors of the last trial plan. Not redacted.
    pub errors: Vec<Diagnostic>,
    /// What the proven `index-shift` fix converts.
    pub rekeys: Vec<Rekey>,
}

impl<'a> Prover<'a> {
    pub fn new(run_trial: Option<&'a mut dyn FnMut(&Trial) -> EngineOutput>, evidence: &Evidence) -> Self {
        let unfixed = evidence.successful_plan().map(Plan::counts);
        let (secrets, knows_secrets) = (evidence.secrets.clone(), evidence.plan.is_some());
        Self { run_trial, trials: 0, unfixed, secrets, knows_secrets, errors: Vec::new(), rekeys: Vec::new() }
    }

    /// For when no proof will follow, so that a detector need not prepare one.
    pub fn without_trials(evidence: &Evidence) -> Self {
        Self { trials: MOST_TRIALS, ..Self::new(None, evidence) }
    }

    /// Whether a detector asked for a trial while there was no engine to run it.
    pub fn needs_engine(&self) -> bool {
        self.run_trial.is_none() && self.trials > 0
    }

    pub fn has_trials_left(&self) -> bool {
        self.trials < MOST_TRIALS
    }

    pub fn run(&mut self, trial: &Trial) -> EngineOutput {
        self.trials += 1;
        self.run_trial
            .as_mut()
            .filter(|_| self.trials <= MOST_TRIALS)
            .map(|run_trial| run_trial(trial))
            .unwrap_or_default()
    }

    /// Plans with these edits. The result may be an errored plan.
    pub fn plan(&mut self, edits: &[FileEdit], refresh: bool) -> Option<Plan> {
        let output = self.run(&Trial::Plan { edits, refresh });
        self.errors = Events::read(&output.events, &Secrets::default()).diagnostics;
        self.errors.retain(|one| one.severity == Severity::Error);
        let plan = Plan::read(&output.plan?, &self.secrets).ok()?;
        self.secrets = plan.secrets.clone();
        Some(plan)
    }

    /// Returns the edits as a fix if they plan without error and `helps` accepts that plan.
    pub fn prove(&mut self, edits: Vec<FileEdit>, summary: Prose, helps: impl FnOnce(&Plan) -> bool) -> Option<Fix> {
        let fixed = self.plan(&edits, true).filter(|plan| !plan.errored && helps(plan))?;
        Some(self.fix(edits, summary, &fixed))
    }

    /// The edits as a fix, once `fixed` has shown that they work.
    pub fn fix(&self, edits: Vec<FileEdit>, summary: Prose, fixed: &Plan) -> Fix {
        let patch = edits.iter().map(|edit| self.diff(edit)).collect();
        Fix { patch, edits, summary, now: self.unfixed, fixed: fixed.counts() }
    }

    /// The first error's summary, fit to show. If no plan has said what is secret, only plain words are.
    pub fn summary_of(&self, diagnostics: &[Diagnostic]) -> Option<String> {
        let error = diagnostics.iter().find(|one| one.severity == Severity::Error)?;
        let summary = self.secrets.redact(&error.summary);
        let is_plain = summary.chars().all(|c| c.is_ascii_alphabetic() || c == ' ');
        (self.knows_secrets || is_plain).then(|| summary.chars().take(LONGEST_ERROR).collect())
    }

    pub fn last_error(&self) -> Option<String> {
        self.summary_of(&self.errors)
    }

    /// Redacts before diffing, because a diff would split a multi-line secret so that it is not recognised.
    fn diff(&self, edit: &FileEdit) -> String {
        let [(old_name, old), (new_name, new)] = [("a", &edit.before), ("b", &edit.after)].map(|(side, text)| {
            let name = if text.is_some() { format!("{side}/{}", edit.path) } else { "/dev/null".to_owned() };
            (name, self.secrets.redact_by_line(text.as_deref().unwrap_or_default()))
        });
        let diff = TextDiff::configure().timeout(DIFF_TIME_LIMIT).diff_lines(&old, &new);
        diff.unified_diff().context_radius(2).header(&old_name, &new_name).to_string()
    }
}
