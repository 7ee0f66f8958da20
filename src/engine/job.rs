//! The engine commands that make up a run, as the service hands them to the runner.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{PlanTask, Recipe, Run, StateHome, Task};

const PLAN_TIME_LIMIT: Duration = Duration::from_secs(60 * 60);
const APPLY_TIME_LIMIT: Duration = Duration::from_secs(12 * 60 * 60);
const LOCK_TIMEOUT: &str = "-lock-timeout=60s";

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Job {
    pub program: PathBuf,
    pub dir: PathBuf,
    pub time_limit: Duration,
    pub steps: Vec<Step>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Step {
    pub name: StepName,
    pub when: When,
    pub args: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum StepName {
    Init,
    Workspace,
    /// `plan`, `apply`, or the operator's command.
    Main,
    Show,
    Graph,
    State,
    Leave,
    Delete,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum When {
    NothingFailed,
    MainRan,
    MainFailed,
}

/// What the runner leaves when it ends.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Exit {
    /// The steps that ran, and whether each succeeded.
    pub steps: Vec<(StepName, bool)>,
    pub stopped: Option<Stop>,
    /// The names of the `TF_VAR_` variables that the steps had.
    pub variables: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Stop {
    Cancelled,
    TimeLimit,
}

impl Exit {
    /// `None` if the step did not run.
    pub fn succeeded(&self, step: StepName) -> Option<bool> {
        self.steps.iter().find(|(name, _)| *name == step).map(|(_, succeeded)| *succeeded)
    }

    pub fn may_have_made_workspace(&self) -> bool {
        self.steps.iter().any(|(step, succeeded)| match step {
            StepName::Init => false,
            StepName::Workspace => *succeeded || self.stopped.is_some(),
            _ => true,
        })
    }

    pub fn allows(&self, when: When) -> bool {
        match when {
            When::NothingFailed => self.stopped.is_none() && self.steps.iter().all(|(_, succeeded)| *succeeded),
            When::MainRan => self.succeeded(StepName::Main).is_some(),
            When::MainFailed => self.succeeded(StepName::Main) == Some(false),
        }
    }
}

impl StepName {
    pub fn file(self, run_dir: &Path, extension: &str) -> PathBuf {
        run_dir.join(format!("{self:?}.{extension}").to_lowercase())
    }
}

impl Job {
    pub fn new(run: &Run, program: PathBuf, dir: PathBuf, plan_file: &Path) -> Self {
        let plan_file = plan_file.display().to_string();
        let mut steps = preparation(&run.recipe);
        let read_state = |when| step(StepName::State, when, &["state", "pull"]);
        match &run.task {
            Task::Plan(task) => steps.extend([
                Step {
                    name: StepName::Main,
                    when: When::NothingFailed,
                    args: plan_args(task, &run.recipe, &plan_file),
                },
                step(StepName::Show, When::MainRan, &["show", "-json", &plan_file]),
                // A destroy is held against what was recorded. After a failure there may be no
                // plan to tell which values are secret, and the state tells instead.
                read_state(if task.destroy { When::MainRan } else { When::MainFailed }),
            ]),
            Task::Apply(_) => steps.extend([
                step(
                    StepName::Main,
                    When::NothingFailed,
                    &["apply", "-input=false", "-json", LOCK_TIMEOUT, &plan_file],
                ),
                read_state(When::MainRan),
            ]),
            Task::Prove { .. } => {}
            Task::Read { .. } => steps.push(read_state(When::NothingFailed)),
            Task::Exec { args } => {
                steps.extend([
                    Step { name: StepName::Main, when: When::NothingFailed, args: args.clone() },
                    read_state(When::MainRan),
                ]);
            }
            Task::Cleanup { delete_state } => {
                steps.push(read_state(When::NothingFailed));
                // The engine itself refuses to delete a workspace that holds resources.
                if *delete_state && run.recipe.workspace != "default" {
                    steps.push(step(
                        StepName::Leave,
                        When::NothingFailed,
                        &["workspace", "select", "-no-color", "default"],
                    ));
                    steps.push(step(
                        StepName::Delete,
                        When::NothingFailed,
                        &["workspace", "delete", "-no-color", LOCK_TIMEOUT, &run.recipe.workspace],
                    ));
                }
            }
        }
        let time_limit = if run.task.writes() { APPLY_TIME_LIMIT } else { PLAN_TIME_LIMIT };
        Self { program, dir, time_limit, steps }
    }
}

pub(super) fn step(name: StepName, when: When, args: &[&str]) -> Step {
    Step { name, when, args: args.iter().map(|arg| (*arg).to_owned()).collect() }
}

fn preparation(recipe: &Recipe) -> Vec<Step> {
    let mut init = step(StepName::Init, When::NothingFailed, &["init", "-input=false", "-no-color"]);
    if recipe.home != StateHome::Kept {
        init.args.extend(recipe.backend_config.iter().map(|item| format!("-backend-config={item}")));
    }
    let select = step(
        StepName::Workspace,
        When::NothingFailed,
        &["workspace", "select", "-no-color", "-or-create", &recipe.workspace],
    );
    [init].into_iter().chain((recipe.workspace != "default").then_some(select)).collect()
}

pub(super) fn plan_args(task: &PlanTask, recipe: &Recipe, plan_file: &str) -> Vec<String> {
    let mut args = ["plan", "-input=false", "-json", "-lock=false"].map(str::to_owned).to_vec();
    args.push(format!("-out={plan_file}"));
    args.extend(task.destroy.then(|| "-destroy".to_owned()));
    for (flag, values) in [("var-file", &recipe.var_files), ("target", &task.targets), ("replace", &task.replaces)] {
        args.extend(values.iter().map(|value| format!("-{flag}={value}")));
    }
    args
}
