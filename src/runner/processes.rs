//! The processes of a run, as /proc shows them.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, wait};

use super::invocation::Stage;
use super::job::Job;

/// The environment variable that marks every process of a run with the run's id.
pub const MARKER: &str = "FURROW_RUN";
const INTERRUPTED_FILE: &str = "interrupted";
const ROUNDS: usize = 1_000;
const ROUND: Duration = Duration::from_millis(2);
const EXIT_POLL: Duration = Duration::from_millis(50);

struct Process {
    pid: Pid,
    parent: i32,
    session: i32,
}

/// Kills every descendant, including those that have left the process group. The runner adopts orphans, so each round
/// makes the next generation its children.
pub fn end_descendants() {
    for _ in 0..ROUNDS {
        while matches!(wait(WaitOptions::NOHANG), Ok(Some(_))) {}
        if wait(WaitOptions::NOHANG).is_err() {
            return;
        }
        for child in children(getpid()) {
            kill_process(child, Signal::KILL).ok();
        }
        std::thread::sleep(ROUND);
    }
}

/// Cleans up after a runner that died: interrupts the engine as a cancellation would, and then kills the rest.
pub fn end_orphans(control: &Path) {
    let mark = format!("{MARKER}={}", control.file_name().unwrap_or_default().display());
    let mut sessions = BTreeSet::new();
    let left = of_run(&mark, &mut sessions);
    let job = Job::read(control);
    let main =
        job.as_ref().and_then(|job| Some((job, job.steps.iter().find(|invocation| invocation.stage == Stage::Main)?)));
    if let Some((job, main)) = main
        && let Some(process) = left.into_iter().find(|process| has_args(*process, &main.args))
    {
        let (engine, deadline) = (interrupt(control, process, &main.args), Instant::now() + job.grace());
        while has_args(engine, &main.args) && Instant::now() < deadline {
            std::thread::sleep(EXIT_POLL);
        }
    }
    for _ in 0..ROUNDS {
        let left = of_run(&mark, &mut sessions);
        if left.is_empty() {
            return;
        }
        for process in left {
            kill_process(process, Signal::KILL).ok();
        }
        std::thread::sleep(ROUND);
    }
}

/// Interrupts the engine at or under `process`, and returns it. Only a run's first interrupt is sent, whoever
/// asks: a second makes the engine quit without saving its state.
pub fn interrupt(control: &Path, process: Pid, args: &[String]) -> Pid {
    let engine = engine_under(process, args);
    if !File::create_new(control.join(INTERRUPTED_FILE)).is_err_and(|error| error.kind() == ErrorKind::AlreadyExists) {
        kill_process(engine, Signal::INT).ok();
    }
    engine
}

/// The engine behind any wrappers: the deepest process that was given these arguments. A shell that
/// is interrupted in its place would die, and leave the engine to be killed with its state unsaved.
fn engine_under(process: Pid, args: &[String]) -> Pid {
    children(process).find(|child| has_args(*child, args)).map_or(process, |child| engine_under(child, args))
}

/// The processes with the marker, and those that dropped it but descend from one that has it or share its session. The
/// runner started its own session, so `sessions` holds no unrelated process.
fn of_run(mark: &str, sessions: &mut BTreeSet<i32>) -> Vec<Pid> {
    // Not rustix's `getsid`, which cannot return 0: the session of a service that init or a container started.
    let own = all().find(|process| process.pid == getpid()).map(|process| process.session);
    let mut others: Vec<Process> = all().filter(|process| Some(process.session) != own).collect();
    let mut found: Vec<Process> = others.extract_if(.., |process| has_all(process.pid, "environ", &[mark])).collect();
    loop {
        sessions.extend(found.iter().map(|process| process.session));
        let is_related = |other: &mut Process| {
            sessions.contains(&other.session) || found.iter().any(|own| own.pid.as_raw_pid() == other.parent)
        };
        let related: Vec<Process> = others.extract_if(.., is_related).collect();
        if related.is_empty() {
            return found.into_iter().map(|process| process.pid).collect();
        }
        found.extend(related);
    }
}

fn has_args(process: Pid, args: &[String]) -> bool {
    has_all(process, "cmdline", args)
}

fn has_all(process: Pid, file: &str, words: &[impl AsRef<str>]) -> bool {
    let list = std::fs::read(format!("/proc/{}/{file}", process.as_raw_pid())).unwrap_or_default();
    words.iter().all(|word| list.split(|byte| *byte == 0).any(|own| own == word.as_ref().as_bytes()))
}

fn children(parent: Pid) -> impl Iterator<Item = Pid> {
    all().filter(move |process| process.parent == parent.as_raw_pid()).map(|process| process.pid)
}

/// Every process but the zombies.
fn all() -> impl Iterator<Item = Process> {
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|entry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = String::from_utf8_lossy(&std::fs::read(entry.path().join("stat")).ok()?).into_owned();
        // The command's name, before these fields, may hold any character.
        let fields: Vec<&str> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        let (state, threads) = (*fields.first()?, *fields.get(17)?);
        let process = Process { pid, parent: fields.get(1)?.parse().ok()?, session: fields.get(3)?.parse().ok()? };
        (state != "Z" || threads != "1").then_some(process)
    })
}

/// Leaves a command only `PATH` and `HOME`, so that it inherits no secrets.
pub fn isolate<'a>(command: &'a mut Command, home: &Path) -> &'a mut Command {
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).env("HOME", home)
}
