//! A run's files under `data_dir`, and the life of its runner as the service sees it.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};

use super::files::{absent, entries, read, remove_tree, replace};
use super::job::{Exit, Job, Step, StepName};
use super::kept::{COPIES, Kept};
use super::{Materials, bundle, policy, processes, state, undo};
use crate::model::{Digest, OutputValue, Run, RunId, RunSource};
use crate::plan::Journal;

pub(super) const JOB_FILE: &str = "job.json";
pub(super) const STARTED_FILE: &str = "started";
pub(super) const CANCEL_FILE: &str = "cancel";
pub(super) const EXIT_FILE: &str = "exit.json";
pub(super) const RUNNER_LOG: &str = "runner.err";
const ALIVE_FILE: &str = "alive";
pub(super) const PLAN_FILE: &str = "plan.bin";
pub(super) const PLAN_JSON_FILE: &str = "plan.json";
pub(super) const INPUTS_FILE: &str = "inputs.tfvars.json";
const HOME: &str = "home";
const TEMP: &str = "tmp";
/// Providers make their sockets there, and a socket's path has at most 107 bytes.
const TEMP_PATH_LIMIT: usize = 80;
/// What a bundle does not take from the checkout.
pub(super) const SCRATCH: [&str; 6] = [HOME, TEMP, COPIES, PLAN_FILE, PLAN_JSON_FILE, INPUTS_FILE];

#[derive(Clone)]
pub struct RunDir {
    pub(super) data_dir: PathBuf,
    /// The job, each step's output, and the exit status.
    pub(super) control: PathBuf,
    /// The same for every run of one subject on one state, since a plan applies only at its own path.
    pub(super) work: PathBuf,
}

impl RunDir {
    pub fn new(data_dir: &Path, run: &Run) -> Self {
        Self {
            data_dir: data_dir.to_owned(),
            control: data_dir.join("runs").join(&run.id.0),
            work: data_dir.join("work").join(Digest::of(&(run.subject.to_string(), &run.state_id)).prefix(20)),
        }
    }

    /// The runs that have files here.
    pub fn ids(data_dir: &Path) -> Vec<RunId> {
        entries(&data_dir.join("runs")).filter_map(|run| Some(RunId(run.file_name()?.to_str()?.to_owned()))).collect()
    }

    /// Ends a run that the store does not know, and removes its own files. Its checkout may have
    /// passed to another run, and is left to the collector.
    pub fn discard(data_dir: &Path, id: &RunId) -> Result<()> {
        let dir =
            Self { data_dir: data_dir.to_owned(), control: data_dir.join("runs").join(&id.0), work: PathBuf::new() };
        dir.cancel()?;
        dir.wait()?;
        if let Some(job) = Job::read(&dir.control).filter(|job| job.writes) {
            let fallback = state::fallback(&job.work, &job.dir, &Journal::read(&read(&dir.events_file())))?;
            let copy = job.kept.map(|kept| kept.unsaved(id)).transpose()?.flatten();
            fallback.or(copy).map(|state| state::set_aside(data_dir, id, &state)).transpose()?;
        }
        dir.remove_control()
    }

    /// Where the engine reports its progress, as lines of JSON.
    pub fn events_file(&self) -> PathBuf {
        StepName::Main.file(&self.control, "out")
    }

    /// Whether the files show that no runner ever began this run's steps.
    pub fn never_started(&self) -> bool {
        self.control.join(JOB_FILE).exists() && !self.control.join(STARTED_FILE).exists()
    }

    /// Whether the runner has ended, and all that it wrote is still here. An `init` that failed does
    /// not count: its way to private modules closed with the process that started it.
    pub fn is_whole(&self) -> bool {
        self.work.exists() && self.exit().is_some_and(|exit| exit.succeeded(StepName::Init) != Some(false))
    }

    /// `None` unless the runner has ended by itself.
    pub(super) fn exit(&self) -> Option<Exit> {
        serde_json::from_slice(&std::fs::read(self.control.join(EXIT_FILE)).ok()?).ok()
    }

    /// Whether the machine has started again since the runner did, which can lose the last of what it wrote.
    pub(super) fn has_rebooted(&self) -> bool {
        std::fs::read_to_string(self.control.join(STARTED_FILE)).map_or(!self.never_started(), |then| then != boot_id())
    }

    fn has_exited(&self) -> bool {
        self.control.join(EXIT_FILE).exists()
    }

    pub(super) fn root(&self, run: &Run) -> PathBuf {
        self.work.join("source").join(&run.source.dir)
    }

    /// Lays the run out, starts its runner, and blocks until that ends.
    /// `may_start` is asked at the last moment, and says by when the runner must have begun.
    pub fn execute(
        &self,
        run: &Run,
        materials: &Materials,
        may_start: impl FnOnce() -> Result<SystemTime>,
    ) -> Result<()> {
        self.lay_out(run, materials)?;
        self.reserve(run)?;
        self.carry_out(&Job { start_by: Some(may_start()?), ..Job::new(run, materials, self) }, materials)
    }

    /// The copy of the plan that is shown and applied, which the project's code cannot change.
    pub(super) fn sealed_plan(&self) -> PathBuf {
        self.control.join(PLAN_FILE)
    }

    pub(super) fn home(&self) -> PathBuf {
        self.work.join(HOME)
    }

    pub(super) fn temp(&self) -> PathBuf {
        match self.work.join(TEMP) {
            inside if inside.as_os_str().len() <= TEMP_PATH_LIMIT => inside,
            _ => std::env::temp_dir().join(format!("furrow-{}", Digest::of(&self.work.to_string_lossy()).prefix(20))),
        }
    }

    pub(super) fn plan_file(&self) -> PathBuf {
        self.work.join(PLAN_FILE)
    }

    /// Runs the task's steps and then `further` ones on what is laid out, and blocks until they end.
    pub(super) fn launch(&self, run: &Run, materials: &Materials, further: Vec<Step>) -> Result<()> {
        let mut job = Job::new(run, materials, self);
        job.steps.extend(further);
        self.carry_out(&job, materials)
    }

    fn carry_out(&self, job: &Job, materials: &Materials) -> Result<()> {
        std::fs::write(self.control.join(JOB_FILE), serde_json::to_vec(job)?)?;
        let alive = self.alive()?;
        alive.lock()?;
        let mut runner = Command::new(own_program()?)
            .arg0("furrow")
            .arg("runner")
            .arg(&self.control)
            .env_clear()
            .env("HOME", self.home())
            .envs(materials.variables.iter())
            .env("TMPDIR", self.temp())
            .stdin(alive)
            .stdout(Stdio::null())
            .stderr(File::create(self.control.join(RUNNER_LOG))?)
            .spawn()
            .context("cannot start the runner")?;
        runner.wait()?;
        self.wait()
    }

    /// Starts afresh from the source and the bundle. One layout serves one launch.
    pub(super) fn lay_out(&self, run: &Run, materials: &Materials) -> Result<()> {
        self.remove_work()?;
        self.remove_control()?;
        std::fs::create_dir_all(&self.control)?;
        std::fs::create_dir_all(self.home())?;
        DirBuilder::new().mode(0o700).create(self.temp())?;
        bundle::unpack(&materials.source, &self.work.join("source"))?;
        if let Some(bundle) = &materials.bundle {
            bundle::unpack(bundle, &self.work)?;
        }
        // A bundle holds what the project's code wrote, links included.
        let is_inside = |root: PathBuf| self.work.canonicalize().is_ok_and(|work| root.starts_with(work));
        ensure!(self.root(run).canonicalize().is_ok_and(is_inside), "the project's directory is not in its checkout");
        if run.as_apply().is_some() {
            std::fs::copy(self.plan_file(), self.sealed_plan()).context("the plan's bundle has no plan file")?;
        } else {
            absent(std::fs::remove_file(self.plan_file()))?;
        }
        if let Some(json) = &materials.plan_json {
            replace(&self.work.join(PLAN_JSON_FILE), json.as_slice())?;
        }
        if !run.source.inputs.is_empty() {
            replace(&self.work.join(INPUTS_FILE), inputs_json(&run.source).as_bytes())?;
        }
        policy::lay_out(&self.control, run, materials)?;
        undo::lay_out(run, &self.root(run))?;
        Kept::of(run, self).map_or(Ok(()), |kept| kept.lay_out(run, &self.root(run)))
    }

    /// Blocks until no process of this run is alive, whoever started it. If its runner dies, the rest are ended.
    pub fn wait(&self) -> Result<()> {
        if self.control.exists() && !self.has_exited() {
            self.alive()?.lock()?;
            if !self.has_exited() && self.control.join(STARTED_FILE).exists() {
                processes::end_orphans(&self.control);
            }
        }
        Ok(())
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

    fn alive(&self) -> Result<File> {
        Ok(File::options().read(true).append(true).create(true).open(self.control.join(ALIVE_FILE))?)
    }
}

/// The values stay the text that the state had: its numbers are wider than any machine type.
fn inputs_json(source: &RunSource) -> String {
    let member = |(name, value): (&String, &OutputValue)| format!("{}:{}", serde_json::json!(name), value.json);
    format!("{{{}}}", source.inputs.iter().map(member).collect::<Vec<_>>().join(","))
}

pub(super) fn boot_id() -> String {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

/// On Linux this stays valid when an upgrade replaces the file.
fn own_program() -> Result<PathBuf> {
    let link = Path::new("/proc/self/exe");
    if link.exists() { Ok(link.to_owned()) } else { Ok(std::env::current_exe()?) }
}
