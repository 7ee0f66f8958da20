//! The `furrow runner` process: runs one job's steps and records how they ended.
//!
//! It leads its own process group. Its standard input is the run's locked file, which it hands on
//! to the engine, so the lock is held for as long as either lives.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_current_process_group, kill_process};
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::files::{open_plain, replace};
use super::job::{Exit, Job, Step, StepName, Stop};
use super::policy;
use super::run_dir::{CANCEL_FILE, EXIT_FILE, JOB_FILE, PLAN_FILE, PLAN_JSON_FILE, STARTED_FILE};

/// How long an interrupted engine gets to save its state, and a reading step to finish.
const GRACE: Duration = Duration::from_secs(10 * 60);
/// For what has nothing to save.
const SHORT_GRACE: Duration = Duration::from_secs(10);
const CANCEL_POLL: Duration = Duration::from_millis(100);

pub fn run(run_dir: &Path) -> Result<()> {
    rustix::process::setsid().context("the runner is started by `furrow serve`, not by hand")?;
    let job: Job = serde_json::from_slice(&std::fs::read(run_dir.join(JOB_FILE))?)?;
    ensure!(job.start_by.is_none_or(|time| SystemTime::now() <= time), "it is too late to start this job");
    let started = File::create_new(run_dir.join(STARTED_FILE)).context("this job has been started before")?;
    if job.writes {
        started.sync_all()?;
        File::open(run_dir)?.sync_all()?;
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let exit = runtime.block_on(run_steps(&job, run_dir))?;
    record(&exit, run_dir)?;
    // Whatever a provider or a provisioner left running ends with the run, and so does this process.
    Ok(kill_current_process_group(Signal::KILL)?)
}

/// Waits for room on a full disk: without this file, a finished apply would read as interrupted.
fn record(exit: &Exit, run_dir: &Path) -> Result<()> {
    let (draft, json) = (run_dir.join("exit.draft"), serde_json::to_vec(exit)?);
    loop {
        match std::fs::write(&draft, &json).and_then(|()| std::fs::rename(&draft, run_dir.join(EXIT_FILE))) {
            Err(error) if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
                std::thread::sleep(Duration::from_secs(1));
            }
            result => return Ok(result?),
        }
    }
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
        // What an interrupted apply left must still be read, and a probe must give its lock back.
        let must_finish = matches!(step.name, StepName::State | StepName::Probe);
        let stop = if must_finish { None } else { until_stopped(&mut engine, run_dir, deadline).await };
        if let (Some(_), Some(pid)) = (stop, engine.id().and_then(|id| Pid::from_raw(id.cast_signed()))) {
            // Once only: a second interrupt makes the engine quit without saving its state.
            kill_process(pid, Signal::INT)?;
        }
        exit.stopped = exit.stopped.or(stop);
        let status = timeout(if job.writes || must_finish { GRACE } else { SHORT_GRACE }, engine.wait()).await;
        exit.steps.push((step.name, matches!(status, Ok(Ok(status)) if status.success())));
        match step.name {
            StepName::Main if job.seals => {
                if let Ok(plan) = open_plain(&job.work.join(PLAN_FILE)) {
                    replace(&run_dir.join(PLAN_FILE), plan)?;
                }
            }
            StepName::Show if job.seals => {
                replace(&job.work.join(PLAN_JSON_FILE), File::open(step.name.file(run_dir, "out"))?)?;
            }
            _ => {}
        }
    }
    Ok(exit)
}

fn start(job: &Job, step: &Step, run_dir: &Path) -> Result<Child> {
    let out = File::create(step.name.file(run_dir, "out"))?;
    let mut command = Command::new(match (step.name, &job.conftest) {
        (StepName::Hook(_), _) => Path::new("/bin/sh"),
        (StepName::Policy(_), Some(conftest)) => conftest,
        _ => &job.program,
    });
    command.current_dir(&job.dir).stderr(File::create(step.name.file(run_dir, "err"))?);
    match step.name {
        StepName::Hook(_) => command.envs(&job.hook_variables).stdin(Stdio::null()).stderr(out.try_clone()?),
        StepName::Policy(_) => command.env_clear().env("HOME", run_dir).current_dir(policy::dir(run_dir)),
        _ => &mut command,
    };
    command.args(&step.args).stdout(out).kill_on_drop(true).spawn().context("cannot start a step")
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
