//! The processes of a service's runs, for a test to kill.

use std::path::Path;

use rustix::process::{Pid, Signal, kill_process};

use super::Service;

impl Service {
    /// A runner has its run's directory on its command line. It may have outlived the process that started it.
    pub fn runners(&self) -> Vec<Pid> {
        let runs = self.data_dir().join("runs").display().to_string();
        let is_own = |pid: &Pid| {
            let line = std::fs::read_to_string(format!("/proc/{}/cmdline", pid.as_raw_pid())).unwrap_or_default();
            line.split('\0').nth(1) == Some("runner") && line.contains(&runs)
        };
        let names = Path::new("/proc").read_dir().unwrap().flatten().map(|entry| entry.file_name());
        names.filter_map(|name| Pid::from_raw(name.to_str()?.parse().ok()?)).filter(is_own).collect()
    }

    /// As a power cut would, but for what is not yet on the disk.
    pub fn kill_with_its_runs(&self) {
        self.kill();
        self.runners().into_iter().for_each(|runner| kill(&family(runner)));
    }
}

/// A process and its descendants, each before its children.
pub fn family(pid: Pid) -> Vec<Pid> {
    let threads = std::fs::read_dir(format!("/proc/{}/task", pid.as_raw_pid())).into_iter().flatten().flatten();
    let lists: String = threads.filter_map(|it| std::fs::read_to_string(it.path().join("children")).ok()).collect();
    let children = lists.split_whitespace().filter_map(|child| Pid::from_raw(child.parse().ok()?));
    [pid].into_iter().chain(children.flat_map(family)).collect()
}

pub fn kill(processes: &[Pid]) {
    for pid in processes {
        kill_process(*pid, Signal::KILL).ok();
    }
}

pub fn is_running(pid: Pid) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_pid()));
    stat.is_ok_and(|stat| !stat.rsplit_once(") ").unwrap().1.starts_with('Z'))
}
