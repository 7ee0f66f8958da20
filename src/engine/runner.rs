//! The `furrow runner` process: runs one job's steps and records how they ended.
//!
//! It leads its own process group. Its standard input is the run's locked file, which it hands on
//! to the engine, so the lock is held for as long as either lives.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_current_process_group, kill_process};
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::job::{Exit, Job, Step, StepName, Stop};
use super::run_dir::{CANCEL_FILE, EXIT_FILE, JOB_FILE, STARTED_FILE};

/// How long an interrupted engine gets to save its state, and a reading step to finish.
const GRACE: Duration = Duration::from_secs(10 * 60);
const CANCEL_POLL: Duration = Duration::from_millis(100);

pub fn run(run_dir: &Path) -> Result<()> {
    rustix::process::setsid().context("the runner is started by `furrow serve`, not by hand")?;
    let job: Job = serde_json::from_slice(&std::fs::read(run_dir.join(JOB_FILE))?)?;
    File::create_new(run_dir.join(STARTED_FILE)).context("this job has been started before")?.sync_all()?;
    File::open(run_dir)?.sync_all()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let exit = runtime.block_on(run_steps(&job, run_dir))?;
    let draft = run_dir.join("exit.draft");
    std::fs::write(&draft, serde_json::to_vec(&exit)?)?;
    std::fs::rename(draft, run_dir.join(EXIT_FILE))?;
    // Whatever a provider or a provisioner left running ends with the run, and so does this process.
    Ok(kill_current_process_group(Signal::KILL)?)
}

async fn run_steps(job: &Job, run_dir: &Path) -> Result<Exit> {
    let deadline = Instant::now() + job.time_limit;
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let mut exit = Exit { variables: names.filter(|name| name.starts_with("TF_VAR_")).collect(), ..Exit::default() };
    for step in &job.steps {
        if !exit.allows(step.when) {
            continue;
        }
        let mut engine = start(job, step, run_dir)?;
        // What an interrupted apply left must still be read.
        let stop =
            if step.name == StepName::State { None } else { until_stopped(&mut engine, run_dir, deadline).await };
        if let (Some(_), Some(pid)) = (stop, engine.id().and_then(|id| Pid::from_raw(id.cast_signed()))) {
            // Once only: a second interrupt makes the engine quit without saving its state.
            kill_process(pid, Signal::INT)?;
        }
        exit.stopped = exit.stopped.or(stop);
        let status = timeout(GRACE, engine.wait()).await;
        exit.steps.push((step.name, matches!(status, Ok(Ok(status)) if status.success())));
    }
    Ok(exit)
}

fn start(job: &Job, step: &Step, run_dir: &Path) -> Result<Child> {
    Command::new(&job.program)
        .args(&step.args)
        .current_dir(&job.dir)
        .stdout(File::create(step.name.file(run_dir, "out"))?)
        .stderr(File::create(step.name.file(run_dir, "err"))?)
        .kill_on_drop(true)
        .spawn()
        .with_context(|| format!("cannot start {}", job.program.display()))
}

/// `None` once the engine has ended by itself.
async fn until_stopped(engine: &mut Child, run_dir: &Path, deadline: Instant) -> Option<Stop> {
    let cancelled = async {
        while !run_dir.join(CANCEL_FILE).exists() {
            sleep(CANCEL_POLL).await;
        }
    };
    tokio::select! {
        biased;
        _ = engine.wait() => None,
        () = cancelled => Some(Stop::Cancelled),
        () = sleep_until(deadline) => Some(Stop::TimeLimit),
    }
}
