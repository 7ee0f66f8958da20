//! The processes under a runner, as /proc shows them.

use std::time::Duration;

use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, wait};

/// Ends every descendant, also one that has left the process group. The runner adopts orphans, so
/// each round brings the next generation within reach.
pub(super) fn end_descendants() {
    const ROUNDS: usize = 1_000;
    for _ in 0..ROUNDS {
        while matches!(wait(WaitOptions::NOHANG), Ok(Some(_))) {}
        if wait(WaitOptions::NOHANG).is_err() {
            return;
        }
        for child in children(getpid()) {
            kill_process(child, Signal::KILL).ok();
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// The engine behind any wrappers: the deepest process that was given these arguments. A shell that
/// is interrupted in its place would die, and leave the engine to be killed with its state unsaved.
pub(super) fn engine_under(process: Pid, args: &[String]) -> Pid {
    let was_given_them = |child: &Pid| {
        let line = std::fs::read(format!("/proc/{}/cmdline", child.as_raw_pid())).unwrap_or_default();
        args.iter().all(|arg| line.split(|byte| *byte == 0).any(|word| word == arg.as_bytes()))
    };
    children(process).find(was_given_them).map_or(process, |child| engine_under(child, args))
}

fn children(parent: Pid) -> impl Iterator<Item = Pid> {
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(move |entry| {
        let process = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        // The name before these fields may hold anything.
        let own_parent: i32 =
            String::from_utf8_lossy(&stat).rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok()?;
        (own_parent == parent.as_raw_pid()).then_some(process)
    })
}
