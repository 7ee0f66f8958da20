//! Where a run's files are under `data_dir`, and what they say of how far it got.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::files::{absent, entries, remove_tree};
use super::invocation::{Exit, Stage};
use super::spec::RunSpec;
use crate::model::{Digest, RunId};

pub const JOB_FILE: &str = "job.json";
pub const STARTED_FILE: &str = "started";
pub const CANCEL_FILE: &str = "cancel";
pub const EXIT_FILE: &str = "exit.json";
pub const RUNNER_LOG: &str = "runner.err";
const ALIVE_FILE: &str = "alive";
pub const PLAN_FILE: &str = "plan.bin";
pub const PLAN_JSON_FILE: &str = "plan.json";
pub const INPUTS_FILE: &str = "inputs.tfvars.json";
/// In a checkout, the directory of a local state's copy.
pub const STATE_COPIES: &str = "state";
const HOME: &str = "home";
const TEMP: &str = "tmp";
/// Providers make their sockets there, and a socket's path has at most 107 bytes.
const TEMP_PATH_LIMIT: usize = 80;
/// What a bundle does not take from the checkout.
pub const SCRATCH: [&str; 6] = [HOME, TEMP, STATE_COPIES, PLAN_FILE, PLAN_JSON_FILE, INPUTS_FILE];

#[derive(Clone)]
pub struct RunDir {
    pub data_dir: PathBuf,
    /// The job, each step's output, and the exit status.
    pub control: PathBuf,
    /// The same for every run of one subject on one state, since a plan applies only at its own path.
    pub work: PathBuf,
}

impl RunDir {
    pub fn new(data_dir: &Path, spec: &RunSpec) -> Self {
        let place = Digest::of(&(spec.subject.to_string(), &spec.state_id)).prefix(20);
        Self { work: data_dir.join("work").join(place), ..Self::without_checkout(data_dir, &spec.id) }
    }

    /// For a run of which only the id is known.
    pub fn without_checkout(data_dir: &Path, id: &RunId) -> Self {
        Self { data_dir: data_dir.to_owned(), control: data_dir.join("runs").join(&id.0), work: PathBuf::new() }
    }

    /// The runs that have files here.
    pub fn ids(data_dir: &Path) -> Vec<RunId> {
        entries(&data_dir.join("runs")).filter_map(|spec| Some(RunId(spec.file_name()?.to_str()?.to_owned()))).collect()
    }

    /// Where the engine reports its progress, as lines of JSON.
    pub fn events_file(&self) -> PathBuf {
        Stage::Main.file(&self.control, "out")
    }

    /// Whether the files show that no runner ever began this run's steps.
    pub fn never_started(&self) -> bool {
        self.control.join(JOB_FILE).exists() && !self.control.join(STARTED_FILE).exists()
    }

    /// Whether the runner has ended, and all that it wrote is still here. An `init` that failed does
    /// not count: its way to private modules closed with the process that started it.
    pub fn is_whole(&self) -> bool {
        self.work.exists() && self.exit().is_some_and(|exit| exit.succeeded(Stage::Init) != Some(false))
    }

    /// `None` unless the runner has ended by itself.
    pub fn exit(&self) -> Option<Exit> {
        serde_json::from_slice(&std::fs::read(self.control.join(EXIT_FILE)).ok()?).ok()
    }

    /// Whether the machine has started again since the runner did, which can lose the last of what it wrote.
    pub fn has_rebooted(&self) -> bool {
        std::fs::read_to_string(self.control.join(STARTED_FILE)).map_or(!self.never_started(), |then| then != boot_id())
    }

    pub fn has_exited(&self) -> bool {
        self.control.join(EXIT_FILE).exists()
    }

    pub fn root(&self, spec: &RunSpec) -> PathBuf {
        self.work.join("source").join(&spec.source.dir)
    }

    /// The copy of the plan that is shown and applied, which the project's code cannot change.
    pub fn sealed_plan(&self) -> PathBuf {
        self.control.join(PLAN_FILE)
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
        Ok(absent(std::fs::write(self.control.join(CANCEL_FILE), ""))?)
    }

    /// Removes the checkout. Call it before the run is recorded as over: the next one shares it.
    pub fn remove_work(&self) -> Result<()> {
        Ok(remove_tree(&self.temp()).and_then(|()| remove_tree(&self.work))?)
    }

    pub fn remove_control(&self) -> Result<()> {
        Ok(absent(std::fs::remove_dir_all(&self.control))?)
    }

    pub fn alive(&self) -> Result<File> {
        Ok(File::options().read(true).append(true).create(true).open(self.control.join(ALIVE_FILE))?)
    }
}

pub fn boot_id() -> String {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}
