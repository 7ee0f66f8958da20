//! Where a fix is tried before it is offered.

use std::time::Duration;

use similar::TextDiff;

use crate::model::{FileEdit, Fix, Prose};
use crate::plan::{Plan, Secrets};

/// With a large provider a trial takes a quarter of a minute, and an automatic apply waits for all.
const MOST_TRIALS: usize = 12;
const DIFF_TIME_LIMIT: Duration = Duration::from_secs(5);

/// What the engine is asked to do in a scratch copy of the planned source.
pub enum Trial<'a> {
    /// Make the plan again, and pull the state if that fails.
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
}

/// What the engine printed, in clear. A step that failed or did not run has nothing.
#[derive(Default)]
pub struct Observed {
    pub events: Vec<u8>,
    pub plan: Option<Vec<u8>>,
    pub graph: Option<Vec<u8>>,
    pub state: Option<Vec<u8>>,
}

pub(super) struct Lab<'a> {
    bench: Option<&'a mut dyn FnMut(&Trial) -> Observed>,
    trials: usize,
    secrets: Secrets,
}

impl<'a> Lab<'a> {
    pub fn new(bench: &'a mut dyn FnMut(&Trial) -> Observed, secrets: &Secrets) -> Self {
        Self { bench: Some(bench), ..Self::without_engine(secrets) }
    }

    pub fn without_engine(secrets: &Secrets) -> Self {
        Self { bench: None, trials: 0, secrets: secrets.clone() }
    }

    /// Whether a hazard asked for a trial, and there was no engine to run it.
    pub fn was_missed(&self) -> bool {
        self.bench.is_none() && self.trials > 0
    }

    /// Those of the plan, and of every trial.
    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    pub fn run(&mut self, trial: &Trial) -> Observed {
        self.trials += 1;
        self.bench.as_mut().filter(|_| self.trials <= MOST_TRIALS).map(|bench| bench(trial)).unwrap_or_default()
    }

    /// The plan with these edits, even one that failed part of the way.
    pub fn plan(&mut self, edits: &[FileEdit], refresh: bool) -> Option<Plan> {
        let plan = Plan::read(&self.run(&Trial::Plan { edits, refresh }).plan?, &self.secrets).ok()?;
        self.secrets = plan.secrets().clone();
        Some(plan)
    }

    /// The edits as a fix, if they plan and that plan `helps`.
    pub fn prove(
        &mut self,
        now: Option<&Plan>,
        edits: Vec<FileEdit>,
        summary: Prose,
        helps: impl FnOnce(&Plan) -> bool,
    ) -> Option<Fix> {
        let fixed = self.plan(&edits, true).filter(|plan| !plan.errored() && helps(plan))?;
        Some(Fix {
            patch: edits.iter().map(|edit| self.diff(edit)).collect(),
            edits,
            summary,
            now: now.filter(|plan| !plan.errored()).map(Plan::counts),
            fixed: fixed.counts(),
        })
    }

    /// Secrets are hidden first, while a secret of several lines is still in one piece.
    fn diff(&self, edit: &FileEdit) -> String {
        let [(old_name, old), (new_name, new)] = [("a", &edit.before), ("b", &edit.after)].map(|(side, text)| {
            let name = if text.is_some() { format!("{side}/{}", edit.path) } else { "/dev/null".to_owned() };
            (name, self.secrets.redact_by_line(text.as_deref().unwrap_or_default()))
        });
        let diff = TextDiff::configure().timeout(DIFF_TIME_LIMIT).diff_lines(&old, &new);
        diff.unified_diff().context_radius(2).header(&old_name, &new_name).to_string()
    }
}
