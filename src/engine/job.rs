//! The engine commands that make up a run, as the service hands them to the runner.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::init::Init;
use super::kept::Kept;
use super::run_dir::{INPUTS_FILE, JOB_FILE};
use super::sandbox::Sandbox;
use super::{Materials, RunDir, hooks, lock, policy};
use crate::model::{DEFAULT_WORKSPACE, Moment, Operation, PlanOperation, Run, RunSource, StateStorage};

/// For an engine that has a state to save, and for a step that reads one afterwards.
pub(super) const GRACE: Duration = Duration::from_secs(10 * 60);
const SHORT_GRACE: Duration = Duration::from_secs(10);
const LOCK_TIMEOUT: &str = "-lock-timeout=60s";

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Job {
    pub program: PathBuf,
    pub work: PathBuf,
    /// The project's directory, inside `work`.
    pub dir: PathBuf,
    pub time_limit: Duration,
    /// After this, the run may have been given up on.
    pub start_by: Option<SystemTime>,
    /// Whether it may change a state, and so needs time to save it when it is interrupted.
    pub writes: bool,
    /// Whether the plan that it makes is to be shown and applied.
    pub seals: bool,
    pub conftest: Option<PathBuf>,
    /// What a project's own steps get beyond the engine's variables.
    pub hook_variables: BTreeMap<String, String>,
    pub temp: PathBuf,
    pub kept: Option<Kept>,
    /// What every process of the run may reach.
    pub sandbox: Sandbox,
    pub init: Init,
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
    /// The download of a provider into the cache, which is part of `Init`.
    Fetch,
    Workspace,
    /// `plan`, `apply`, or the operator's command.
    Main,
    Show,
    Graph,
    State,
    Leave,
    Delete,
    /// One of the recipe's `steps`, by its position.
    Hook(usize),
    /// conftest, on one set of policies.
    Policy(usize),
    /// Looks whether the state is locked.
    Probe,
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
    /// A signal ended the main step.
    #[serde(default)]
    pub was_killed: bool,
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
            StepName::Init | StepName::Hook(_) => false,
            StepName::Workspace => *succeeded || self.stopped.is_some(),
            _ => true,
        })
    }

    pub fn allows(&self, when: When) -> bool {
        match when {
            When::NothingFailed => {
                self.stopped.is_none() && self.steps.iter().all(|(step, succeeded)| *succeeded || step.is_advisory())
            }
            When::MainRan => self.succeeded(StepName::Main).is_some(),
            When::MainFailed => self.succeeded(StepName::Main) == Some(false),
        }
    }
}

impl Step {
    /// The options that it lacks go after the command's words, and before its operands.
    pub fn with_options(&self, options: &[String]) -> Self {
        let has_two_words = self.args.first().is_some_and(|word| matches!(word.as_str(), "state" | "workspace"));
        let (command, rest) = self.args.split_at(self.args.len().min(1 + usize::from(has_two_words)));
        let lacking = options.iter().filter(|option| !rest.contains(option));
        Self { args: command.iter().chain(lacking).chain(rest).cloned().collect(), ..*self }
    }
}

impl StepName {
    /// Its failure is a result like any other, and does not fail the run.
    pub fn is_advisory(self) -> bool {
        matches!(self, Self::Policy(_) | Self::Probe)
    }

    pub fn file(self, run_dir: &Path, extension: &str) -> PathBuf {
        run_dir.join(format!("{self:?}.{extension}").to_lowercase())
    }
}

impl Job {
    pub fn new(run: &Run, materials: &Materials, dir: &RunDir) -> Self {
        let setup = &materials.setup;
        Self {
            program: setup.program.clone(),
            work: dir.work.clone(),
            dir: dir.root(run),
            time_limit: setup.time_limit,
            start_by: None,
            writes: run.operation.writes(),
            seals: run.as_plan().is_some(),
            conftest: setup.conftest.clone(),
            hook_variables: hooks::variables(run, dir, &setup.program),
            temp: dir.temp(),
            kept: Kept::of(run, dir),
            sandbox: setup.sandbox.clone(),
            init: materials.init(run, dir),
            steps: Self::steps(run, materials, dir),
        }
    }

    pub fn read(control: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(control.join(JOB_FILE)).ok()?).ok()
    }

    /// How long an interrupted engine gets to end by itself.
    pub fn grace(&self) -> Duration {
        if self.writes { GRACE } else { SHORT_GRACE }
    }

    pub fn has_hooks(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.name, StepName::Hook(_)))
    }

    /// For whatever works on the checkout.
    pub fn project_sandbox(&self) -> Sandbox {
        let own = [self.work.clone(), self.temp.clone()];
        self.sandbox.clone().writing(own).reading([self.init.cache.shelf.clone()])
    }

    fn steps(run: &Run, materials: &Materials, dir: &RunDir) -> Vec<Step> {
        let (plan_file, sealed) = (dir.plan_file().display().to_string(), dir.sealed_plan().display().to_string());
        let hooks = |moment| hooks::steps(run, moment).filter(|_| materials.setup.allow_steps);
        let mut steps: Vec<Step> = hooks(Moment::BeforePlan).chain(preparation(&run.source)).collect();
        let read_state = |when| step(StepName::State, when, &["state", "pull"]);
        match &run.operation {
            Operation::Plan(operation) => {
                let args = plan_args(operation, &run.source, &plan_file);
                steps.push(Step { name: StepName::Main, when: When::NothingFailed, args });
                steps.push(step(StepName::Show, When::MainRan, &["show", "-json", &sealed]));
                // A destroy is held against what was recorded, and leaks are looked for. After a failure
                // there may be no plan to tell which values are secret, and the state tells instead.
                let needs_state = operation.destroy || !run.leaks.is_empty();
                steps.push(read_state(if needs_state { When::MainRan } else { When::MainFailed }));
                steps.extend(lock::probe(operation, &run.source));
                steps.extend(hooks(Moment::AfterPlan));
                steps.extend(policy::steps(&dir.control));
            }
            Operation::Apply(_) => {
                let args = ["apply", "-input=false", "-json", LOCK_TIMEOUT, &sealed];
                steps.extend(hooks(Moment::BeforeApply));
                steps.push(step(StepName::Main, When::NothingFailed, &args));
                steps.extend(hooks(Moment::AfterApply));
                steps.push(read_state(When::MainRan));
            }
            Operation::Prove { .. } => {}
            Operation::Read { .. } => steps.push(read_state(When::NothingFailed)),
            Operation::Exec { args, .. } => {
                steps.extend([
                    Step { name: StepName::Main, when: When::NothingFailed, args: args.clone() },
                    read_state(When::MainRan),
                ]);
            }
            Operation::Cleanup { delete_state, .. } => {
                steps.push(read_state(When::NothingFailed));
                // The engine itself refuses to delete a workspace that holds resources.
                if *delete_state
                    && run.source.workspace != DEFAULT_WORKSPACE
                    && run.source.storage != StateStorage::Local
                {
                    steps.push(step(
                        StepName::Leave,
                        When::NothingFailed,
                        &["workspace", "select", "-no-color", DEFAULT_WORKSPACE],
                    ));
                    steps.push(step(
                        StepName::Delete,
                        When::NothingFailed,
                        &["workspace", "delete", "-no-color", LOCK_TIMEOUT, &run.source.workspace],
                    ));
                }
            }
        }
        steps
    }
}

pub(super) fn step(name: StepName, when: When, args: &[&str]) -> Step {
    Step { name, when, args: args.iter().map(|arg| (*arg).to_owned()).collect() }
}

fn preparation(source: &RunSource) -> Vec<Step> {
    let mut init = step(StepName::Init, When::NothingFailed, &["init", "-input=false", "-no-color"]);
    if source.storage != StateStorage::Local {
        init.args.extend(source.backend_config.iter().map(|item| format!("-backend-config={item}")));
    }
    let select = step(
        StepName::Workspace,
        When::NothingFailed,
        &["workspace", "select", "-no-color", "-or-create", &source.workspace],
    );
    [init].into_iter().chain((source.workspace != DEFAULT_WORKSPACE).then_some(select)).collect()
}

pub(super) fn plan_args(operation: &PlanOperation, source: &RunSource, plan_file: &str) -> Vec<String> {
    let mut args = ["plan", "-input=false", "-json", "-lock=false"].map(str::to_owned).to_vec();
    args.push(format!("-out={plan_file}"));
    args.extend(operation.destroy.then(|| "-destroy".to_owned()));
    args.extend(operation.all_targets().map(|address| format!("-target={address}")));
    args.extend(operation.replaces.iter().map(|address| format!("-replace={address}")));
    args.extend(value_options(source, Path::new(plan_file)));
    args
}

/// Of two values for one variable, the engine takes the later.
pub(super) fn value_options(source: &RunSource, plan_file: &Path) -> Vec<String> {
    let inputs = (!source.inputs.is_empty()).then(|| plan_file.with_file_name(INPUTS_FILE).display().to_string());
    source.var_files.iter().chain(&inputs).map(|file| format!("-var-file={file}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_option_is_given_once_and_before_the_operands() {
        let options = ["-var-file=a".to_owned(), "-var-file=b".to_owned()];
        for (line, expected) in [
            ("show -json plan", "show -var-file=a -var-file=b -json plan"),
            ("workspace select pr-1", "workspace select -var-file=a -var-file=b pr-1"),
            ("plan -json -var-file=a -var-file=b", "plan -json -var-file=a -var-file=b"),
        ] {
            let bare = step(StepName::Main, When::NothingFailed, &line.split(' ').collect::<Vec<_>>());
            assert_eq!(bare.with_options(&options).args.join(" "), expected);
        }
    }
}
