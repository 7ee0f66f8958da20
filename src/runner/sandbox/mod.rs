//! Confines a run's programs with Landlock: to the files that they are given, and to their own processes.
//!
//! A Landlock rule allows a whole directory tree. So a directory that holds something hidden gets a rule for each of
//! its other entries instead.

pub mod kernel;

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU8, Ordering};

use anyhow::{Result, anyhow, ensure};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::process::Command;

use crate::config::SandboxMode;
use kernel::Right;

/// What a run can still do on a kernel whose Landlock is older than each version.
const ABILITIES: [(u8, &str); 4] = [
    (1, "read and change every file of furrow's user, furrow's secrets included"),
    (FILES_ARE_SAFE, "empty any file that furrow's user may write, the store and local states included"),
    (6, "signal furrow and other runs (Linux 6.12)"),
    (9, "connect to the machine's Unix sockets (Linux 7.1)"),
];
/// Below this version a run could truncate the store and every local state, so furrow refuses to run.
const FILES_ARE_SAFE: u8 = 3;

/// The device and inode of each path in a sandbox's lists.
type Files = [Vec<Option<(u64, u64)>>; 5];

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Sandbox {
    pub mode: SandboxMode,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Writable, but not listable, since other runs have files there too.
    #[serde(default)]
    pub shared: Vec<PathBuf>,
    /// Denied even if listed in `read` or `write`. Only a path further inside can be allowed.
    pub hidden: Vec<PathBuf>,
    /// Denied unless this exact path is listed in `read` or `write`.
    #[serde(rename = "veiled")]
    pub hidden_unless_listed: Vec<PathBuf>,
}

impl Sandbox {
    pub fn reading(mut self, paths: impl IntoIterator<Item = PathBuf>) -> Self {
        self.read.extend(paths);
        self
    }

    pub fn writing(mut self, paths: impl IntoIterator<Item = PathBuf>) -> Self {
        self.write.extend(paths);
        self
    }

    /// Each command gets its own Landlock domain, so none can trace or signal another, or the runner.
    pub fn confine(&self, command: &mut Command) -> Result<()> {
        let mut ruleset = self.ruleset()?;
        // SAFETY: the runner has one thread whenever it starts a process, and entering makes only system calls.
        unsafe { command.pre_exec(move || ruleset.take().map_or(Ok(()), kernel::Ruleset::enter)) };
        Ok(())
    }

    /// Runs `work` on a sandboxed thread, so that a symlink planted by the project's code cannot lead the runner
    /// outside the sandbox.
    pub fn within<T: Send>(&self, work: impl FnOnce() -> io::Result<T> + Send) -> Result<T> {
        /// HCL is parsed by recursion. Only the pages that are used cost memory.
        const STACK: usize = 256 << 20;
        let ruleset = self.last_ruleset()?;
        let confined = || ruleset.map_or(Ok(()), kernel::Ruleset::enter).and_then(|()| work());
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(STACK).spawn_scoped(scope, confined)?;
            Ok(thread.join().map_err(|_| anyhow!("the runner's own work panicked"))??)
        })
    }

    fn ruleset(&self) -> Result<Option<kernel::Ruleset>> {
        (self.mode != SandboxMode::Off).then(|| kernel::Ruleset::new(self.rules())).transpose()
    }

    /// A run does its own work in one sandbox many times, and a ruleset takes a thousand system calls to make. So the
    /// last one serves again while each path still leads to the same file.
    fn last_ruleset(&self) -> Result<Option<kernel::Ruleset>> {
        static LAST: Mutex<Option<(Files, kernel::Ruleset)>> = Mutex::new(None);
        if self.mode == SandboxMode::Off {
            return Ok(None);
        }
        let file = |path: &PathBuf| path.metadata().ok().map(|it| (it.dev(), it.ino()));
        let lists = [&self.read, &self.write, &self.shared, &self.hidden, &self.hidden_unless_listed];
        let (files, mut last) = (lists.map(|paths| paths.iter().map(file).collect()), LAST.lock());
        let ruleset = match last.take() {
            Some((known, ruleset)) if known == files => ruleset,
            _ => kernel::Ruleset::new(self.rules())?,
        };
        Ok(Some(last.insert((files, ruleset)).1.try_clone()?))
    }

    fn rules(&self) -> Vec<(PathBuf, Right)> {
        let (hidden, unless_listed) = (real(&self.hidden), real(&self.hidden_unless_listed));
        let mut rules = Vec::new();
        for (paths, right) in [(&self.read, Right::Read), (&self.write, Right::Write), (&self.shared, Right::Share)] {
            for path in real(paths) {
                let closed: Vec<_> =
                    hidden.iter().chain(unless_listed.iter().filter(|other| **other != path)).collect();
                open_around(&path, right, &closed, &mut rules);
            }
        }
        rules
    }
}

/// Resolves symlinks, and drops the paths that do not exist.
fn real(paths: &[PathBuf]) -> Vec<PathBuf> {
    paths.iter().filter_map(|path| path.canonicalize().ok()).collect()
}

fn open_around(path: &Path, right: Right, closed: &[&PathBuf], rules: &mut Vec<(PathBuf, Right)>) {
    let inside: Vec<_> = closed.iter().copied().filter(|closed| closed.starts_with(path)).collect();
    if inside.is_empty() {
        rules.push((path.to_owned(), right));
    } else if inside.iter().all(|closed| *closed != path) {
        if inside.iter().all(|closed| !closed.is_dir()) {
            rules.push((path.to_owned(), Right::List));
        }
        // A symlink needs no rule: its target either has its own or must stay denied.
        let entries = path.read_dir().into_iter().flatten().flatten();
        for entry in entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink())) {
            open_around(&entry.path(), right, &inside, rules);
        }
    }
}

/// A warning about what the sandbox cannot prevent on this machine. An error means that furrow must not run.
pub fn shortfall(mode: SandboxMode) -> Result<Option<String>> {
    // The check needs a file descriptor. Its result is cached, so that a later shortage does not read as "no Landlock".
    static VERSION: AtomicU8 = AtomicU8::new(0);
    if VERSION.load(Ordering::Relaxed) == 0 {
        VERSION.fetch_max(kernel::version(), Ordering::Relaxed);
    }
    shortfall_of(mode, VERSION.load(Ordering::Relaxed))
}

fn shortfall_of(mode: SandboxMode, version: u8) -> Result<Option<String>> {
    if mode == SandboxMode::Off {
        return Ok(Some("the sandbox is off: a pull request's code can read furrow's secrets and every state".into()));
    }
    let cause = match version {
        0 => "this kernel has no Landlock, or a container hides it".to_owned(),
        _ => format!("this kernel has only version {version} of Landlock"),
    };
    let lacking: Vec<_> = ABILITIES.iter().filter(|(since, _)| version < *since).map(|(_, what)| *what).collect();
    let Some(worst) = lacking.first() else { return Ok(None) };
    ensure!(
        version >= FILES_ARE_SAFE,
        "runs cannot be confined, since {cause}. A pull request's code could {worst}. Use Linux 6.2 or newer with \
         `landlock` in its `lsm=` list, and a seccomp profile that allows the `landlock_*` calls; or, to run \
         unconfined, set `sandbox = \"off\"` (FURROW_SANDBOX=off if there is no server file)"
    );
    Ok(Some(format!("the sandbox is incomplete, since {cause}. A pull request's code can: {}", lacking.join("; "))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_kernel_lacks_is_said_or_refused() {
        for mode in [SandboxMode::default(), SandboxMode::Required] {
            for (version, risk) in [(0, "furrow's secrets"), (1, "empty any file"), (2, "empty any file")] {
                let refusal = shortfall_of(mode, version).unwrap_err().to_string();
                assert!(refusal.contains(risk) && refusal.contains("sandbox = \"off\""), "{refusal}");
            }
            let partial = shortfall_of(mode, 3).unwrap().unwrap();
            assert!(partial.contains("signal furrow") && !partial.contains("any file"), "{partial}");
            assert_eq!(shortfall_of(mode, 9).unwrap(), None);
        }
        assert!(shortfall_of(SandboxMode::Off, 0).unwrap().unwrap().contains("the sandbox is off"));
    }

    #[test]
    fn a_directory_is_opened_around_what_is_closed_in_it() {
        let top = tempfile::tempdir().unwrap();
        let at = |path: &str| top.path().join(path);
        let files = ["hosts", "token", "furrow/env", "furrow/cloud", "lib/data/db", "lib/data/work/own", "lib/other"];
        for file in files {
            std::fs::create_dir_all(at(file).parent().unwrap()).unwrap();
            std::fs::write(at(file), "").unwrap();
        }
        std::os::unix::fs::symlink("token", at("link")).unwrap();
        let sandbox = Sandbox {
            read: ["", "token", "link", "furrow/cloud", "lib/data", "lib/data/work"].map(at).into(),
            hidden: ["link", "lib/data"].map(at).into(),
            hidden_unless_listed: ["furrow", "furrow/cloud"].map(at).into(),
            ..Sandbox::default()
        };
        let readable =
            sandbox.within(|| Ok(files.into_iter().filter(|file| std::fs::read(at(file)).is_ok()).collect::<Vec<_>>()));
        assert_eq!(readable.unwrap(), ["hosts", "furrow/cloud", "lib/data/work/own", "lib/other"]);
    }

    #[test]
    fn a_path_that_appears_or_is_replaced_is_followed() {
        let top = tempfile::tempdir().unwrap();
        let (open, secret) = (top.path().join("open"), top.path().join("open/secret"));
        let sandbox = Sandbox { read: vec![open.clone()], hidden: vec![secret.clone()], ..Sandbox::default() };
        let reads = |name| sandbox.within(|| Ok(std::fs::read(open.join(name)).is_ok())).unwrap();
        assert!(!reads("file"));
        for _ in 0..2 {
            std::fs::create_dir(&open).unwrap();
            std::fs::write(open.join("file"), "").unwrap();
            assert!(reads("file") && reads("file"));
            std::fs::write(&secret, "").unwrap();
            assert!(reads("file") && !reads("secret"));
            std::fs::remove_dir_all(&open).unwrap();
        }
    }
}
