//! Where a run's files are under `data_dir`, and what they say of how far it got.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::files::{entries, ignore_missing, read_json, remove_tree};
use super::invocation::{Exit, Stage};
use super::spec::RunSpec;
use crate::model::{Digest, RunId};

pub const JOB_FILE: &str = "job.json";
pub const STARTED_FILE: &str = "started";
pub const CANCEL_FILE: &str = "cancel";
pub const EXIT_FILE: &str = "exit.json";
pub const RUNNER_LOG: &str = "runner.err";
pub const ALIVE_FILE: &str = "alive";
pub const PLAN_FILE: &str = "plan.bin";
pub const RENEWED_PLAN_FILE: &str = "renewed.bin";
/// The backend that `init` recorded, as the runner read it.
pub const SEEN_BACKEND_FILE: &str = "backend.json";
pub const PLAN_JSON_FILE: &str = "plan.json";
/// Where the engine writes a state that it cannot save, in the root.
pub const ERRORED_FILE: &str = "errored.tfstate";
pub const INPUTS_FILE: &str = "inputs.tfvars.json";
/// The secrets among the variables that steps have set, by name.
pub const STEP_SECRETS_FILE: &str = "step-secrets.json";
/// In a checkout, the directory of a local state's copy.
pub const STATE_COPIES: &str = "state";
/// In a checkout, the files that furrow adds to a unit's module once Terragrunt has copied that.
pub const OVERLAY_DIR: &str = "overlay";
/// In the directory of a unit that another depends on, its outputs.
pub const ANSWER_FILE: &str = ".furrow-outputs.json";
pub const SOURCE_DIR: &str = "source";
/// Under `data_dir`, a directory for each checkout.
pub const IDENTITY_DIR: &str = "identity";
const HOME: &str = "home";
const TEMP: &str = "tmp";
/// Providers make their sockets there, and a socket's path has at most 107 bytes.
const TEMP_PATH_LIMIT: usize = 80;
/// The files of a checkout that are left out of a plan's bundle.
pub const SCRATCH: [&str; 7] = [HOME, TEMP, STATE_COPIES, OVERLAY_DIR, PLAN_FILE, PLAN_JSON_FILE, INPUTS_FILE];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ended {
    /// The runner is known not to have started any program.
    NeverStarted,
    /// The runner exited by itself, and all of its output can be read.
    Complete,
    /// It was allowed to start, and left no result.
    Died,
    /// The runner died, or left no files.
    Unknown,
}

pub struct RunDir {
    pub data_dir: PathBuf,
    /// The job, each stage's output, and the exit status. The project's code cannot write here.
    pub control: PathBuf,
    /// The checkout. Every run of one subject on one state shares it, since a plan applies only at its own path.
    pub work: PathBuf,
}

impl RunDir {
    pub fn new(data_dir: &Path, spec: &RunSpec) -> Self {
        Self { work: data_dir.join("work").join(spec.checkout_name()), ..Self::without_checkout(data_dir, &spec.id) }
    }

    /// For a run of which only the id is known.
    pub fn without_checkout(data_dir: &Path, id: &RunId) -> Self {
        Self { data_dir: data_dir.to_owned(), control: data_dir.join("runs").join(&id.0), work: PathBuf::new() }
    }

    /// The runs that have a control directory.
    pub fn ids(data_dir: &Path) -> Vec<RunId> {
        entries(&data_dir.join("runs")).filter_map(|dir| Some(RunId(dir.file_name()?.to_str()?.to_owned()))).collect()
    }

    /// Where the engine reports its progress, as lines of JSON.
    pub fn events_file(&self) -> PathBuf {
        Stage::Main.file(&self.control, "out")
    }

    /// Where the service keeps the secrets that the run has been given, encrypted.
    pub fn given_secrets_file(&self) -> PathBuf {
        self.control.join("given-secrets")
    }

    /// Whether the files prove that no runner started any of this run's programs.
    fn never_started(&self) -> bool {
        self.control.join(JOB_FILE).exists() && !self.control.join(STARTED_FILE).exists()
    }

    /// A failed download does not count as complete: its module proxy closed with the service that started the run.
    pub fn ended(&self) -> Ended {
        let could_fetch =
            |exit: &Exit| [Stage::Checkout, Stage::Init].iter().all(|it| exit.succeeded(*it) != Some(false));
        match self.exit() {
            Some(exit) if self.work.exists() && could_fetch(&exit) => Ended::Complete,
            _ if self.never_started() => Ended::NeverStarted,
            _ => Ended::Unknown,
        }
    }

    /// `None` unless the runner has ended by itself.
    pub fn exit(&self) -> Option<Exit> {
        read_json(&self.control.join(EXIT_FILE))
    }

    /// Whether the machine has rebooted since the runner started, which can lose the end of its output.
    pub fn has_rebooted(&self) -> bool {
        std::fs::read_to_string(self.control.join(STARTED_FILE)).map_or(!self.never_started(), |then| then != boot_id())
    }

    pub fn source(&self) -> PathBuf {
        self.work.join(SOURCE_DIR)
    }

    pub fn root(&self, spec: &RunSpec) -> PathBuf {
        self.source().join(spec.source.unit.as_ref().map_or(&spec.source.dir, |unit| &unit.dir))
    }

    /// Where to put the files that furrow adds to the root module.
    pub fn overlay(&self, spec: &RunSpec) -> PathBuf {
        if spec.source.unit.is_some() { self.work.join(OVERLAY_DIR) } else { self.root(spec) }
    }

    /// The copy of the plan that is shown and applied, which the project's code cannot change.
    pub fn protected_plan(&self) -> PathBuf {
        self.control.join(PLAN_FILE)
    }

    /// Where its identity tokens are. A saved plan may hold this path, so the apply has the same.
    pub fn identity(&self) -> PathBuf {
        self.data_dir.join(IDENTITY_DIR).join(self.work.file_name().unwrap_or_default())
    }

    pub fn home(&self) -> PathBuf {
        self.work.join(HOME)
    }

    pub fn temp(&self) -> PathBuf {
        match self.work.join(TEMP) {
            inside if inside.as_os_str().len() <= TEMP_PATH_LIMIT => inside,
            _ => std::env::temp_dir().join(format!("furrow-{}", Digest::of(&self.work.to_string_lossy()).prefix(20))),
        }
    }

    pub fn plan_file(&self) -> PathBuf {
        self.work.join(PLAN_FILE)
    }

    /// Asks the runner, if there is one yet, to interrupt the engine. It does so once.
    pub fn cancel(&self) -> Result<()> {
        Ok(ignore_missing(std::fs::write(self.control.join(CANCEL_FILE), ""))?)
    }

    /// Removes the checkout and the tokens. Call it before the run is recorded as finished, since the next run uses the
    /// same paths.
    pub fn remove_work(&self) -> Result<()> {
        Ok([&self.identity(), &self.temp(), &self.work].into_iter().try_for_each(|path| remove_tree(path))?)
    }

    pub fn remove_control(&self) -> Result<()> {
        Ok(ignore_missing(std::fs::remove_dir_all(&self.control))?)
    }

    pub fn alive(&self) -> Result<File> {
        Ok(File::options().read(true).append(true).create(true).open(self.control.join(ALIVE_FILE))?)
    }
}

pub fn boot_id() -> String {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}
