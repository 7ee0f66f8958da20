//! One program that the runner starts, and the record of how they all ended.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::model::Version;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Invocation {
    #[serde(rename = "name")]
    pub stage: Stage,
    pub when: When,
    pub args: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum Stage {
    /// git, for the history, the attributes and the submodules.
    Checkout,
    /// `version`, which is run only where it matters.
    Version,
    /// An `init` for the benefit of the steps that follow it, which may yet have to give `Init` its credentials.
    EarlyInit,
    Init,
    /// The download of a provider into the cache, which is part of `Init`.
    Fetch,
    Workspace,
    /// Checks that the steps after `init` have left the backend and the workspace as they were.
    Recheck,
    /// Makes an approved plan again, for a fresh login.
    Renew,
    /// Makes a state edit on a copy of the state, which the root then uses until `DropCopy`.
    TryEdit,
    DropCopy,
    /// Checks that the state is the one that an edit was tried on. Its argument is that state's digest.
    CheckState,
    /// A read of the state for one of those three. Its output is the state itself.
    Copy,
    /// `plan`, `apply`, a state edit, or the operator's command.
    Main,
    Show,
    Graph,
    State,
    /// `workspace delete`.
    #[serde(alias = "leave")]
    Delete,
    /// One of the project's `steps`, by its index.
    #[strum(to_string = "hook({0})")]
    Hook(usize),
    /// conftest, on one set of policies.
    #[strum(to_string = "policy({0})")]
    Policy(usize),
    /// Checks whether the state is locked.
    Probe,
    #[strum(to_string = "{0}")]
    Unit(UnitStage),
}

/// The stages of a Terragrunt unit, in order. The last three are one process, and share its files.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum UnitStage {
    /// Stands in for the units that it depends on.
    Stubs,
    /// `stack generate`.
    Generate,
    Render,
    /// Until Terragrunt calls `init`.
    #[strum(to_string = "terragrunt")]
    Start,
    /// Until it calls its command.
    #[strum(to_string = "terragrunt")]
    Continue,
    /// Its hooks after that.
    #[strum(to_string = "terragrunt")]
    Finish,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum When {
    NothingFailed,
    MainRan,
    MainFailed,
}

/// The contents of `exit.json`, which the runner writes when it ends.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Exit {
    /// The stages that ran, and whether each succeeded.
    pub steps: Vec<(Stage, bool)>,
    pub stopped: Option<Stop>,
    /// A signal ended [`Stage::Main`].
    #[serde(default)]
    pub was_killed: bool,
    /// `init` chose another state than the run's.
    #[serde(default)]
    pub wrong_state: bool,
    /// The engine's, if it was asked.
    #[serde(default)]
    pub version: Option<Version>,
    /// The names of the run's `TF_VAR_` variables.
    pub variables: Vec<String>,
    /// The steps that ended after [`Stage::Main`], although they are listed before it.
    #[serde(default)]
    pub late_steps: Vec<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    Cancelled,
    TimeLimit,
}

impl Exit {
    /// `None` if the stage did not run.
    pub fn succeeded(&self, stage: Stage) -> Option<bool> {
        self.steps.iter().rfind(|(other, _)| *other == stage).map(|(_, succeeded)| *succeeded)
    }

    pub fn may_have_made_workspace(&self) -> bool {
        self.steps.iter().any(|(stage, succeeded)| match stage {
            Stage::Checkout | Stage::EarlyInit | Stage::Init | Stage::Hook(_) | Stage::Unit(_) => false,
            Stage::Workspace => *succeeded || self.stopped.is_some(),
            _ => true,
        })
    }

    pub fn allows(&self, when: When) -> bool {
        match when {
            When::NothingFailed => {
                self.stopped.is_none() && self.steps.iter().all(|(stage, succeeded)| *succeeded || stage.is_advisory())
            }
            When::MainRan => self.succeeded(Stage::Main).is_some(),
            When::MainFailed => self.succeeded(Stage::Main) == Some(false),
        }
    }
}

impl Invocation {
    /// It runs only if nothing before it has failed.
    pub fn new(stage: Stage, args: &[&str]) -> Self {
        Self { stage, when: When::NothingFailed, args: args.iter().map(|arg| (*arg).to_owned()).collect() }
    }

    pub fn when(self, when: When) -> Self {
        Self { when, ..self }
    }
}

impl Stage {
    /// Whether the run can succeed although this stage fails.
    pub fn is_advisory(self) -> bool {
        matches!(self, Self::Policy(_) | Self::Probe | Self::EarlyInit)
    }

    /// The stage's `out` or `err` file. The names must not change, since a run may outlive an upgrade.
    pub fn file(self, control: &Path, extension: &str) -> PathBuf {
        control.join(format!("{self}.{extension}"))
    }
}
