//! Runs git in a run's checkout, inside the sandbox.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::process::Command;
use tokio::time::sleep;

use crate::runner::files::{read, remove_file};
use crate::runner::invocation::{Invocation, Stage};
use crate::runner::session::Runner;

/// Keeps a command line well under the system's limit.
const PATHS_AT_ONCE: usize = 200;
/// How git reports a status of 500 or above, and the seconds to wait before each new try.
const SERVER_ERROR: &str = "returned error: 5";
const PAUSES: [u64; 3] = [1, 2, 4];

/// One repository of a checkout: its top, or a submodule.
pub struct Git<'r, 'a> {
    pub runner: &'r mut Runner<'a>,
    pub dir: PathBuf,
}

impl Git<'_, '_> {
    /// For work on local files. It reads no configuration but the checkout's own, which defines no filter and no hook.
    pub async fn local(&mut self, args: &[impl AsRef<OsStr>]) -> Result<Vec<u8>> {
        let mut command = Command::new("git");
        command.envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_COUNT", "0")]);
        self.run(command, args).await
    }

    /// For a fetch. It gets what `init` gets: the module proxy, and the operator's settings for other hosts.
    pub async fn remote(&mut self, args: &[&str]) -> Result<String> {
        let mut pauses = PAUSES.into_iter();
        loop {
            let mut command = Command::new("git");
            command.envs(&self.runner.job.init.variables).env("GIT_LFS_SKIP_SMUDGE", "1");
            match (self.run(command, args).await, pauses.next()) {
                (Err(error), Some(seconds)) if error.to_string().contains(SERVER_ERROR) => {
                    self.runner.unless_stopped(sleep(Duration::from_secs(seconds))).await.ok_or(error)?;
                }
                (printed, _) => return Ok(String::from_utf8_lossy(&printed?).trim().to_owned()),
            }
        }
    }

    pub async fn line(&mut self, args: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.local(args).await?).trim().to_owned())
    }

    /// The paths that `ls-files` lists with these arguments.
    pub async fn files(&mut self, args: &[&str]) -> Result<Vec<PathBuf>> {
        let listing = self.local(&[&["ls-files", "-z"], args].concat()).await?;
        Ok(listing
            .split(|byte| *byte == 0)
            .filter(|path| !path.is_empty())
            .map(OsStr::from_bytes)
            .map(PathBuf::from)
            .collect())
    }

    pub async fn for_paths(&mut self, args: &[&str], paths: &[PathBuf]) -> Result<()> {
        for some in paths.chunks(PATHS_AT_ONCE) {
            let words = args.iter().chain(&["--"]).map(OsString::from).chain(some.iter().map(OsString::from));
            self.local(&Vec::from_iter(words)).await?;
        }
        Ok(())
    }

    /// The settings of a file such as `.gitmodules`. Empty if there is no such file.
    pub async fn settings(&mut self, file: &str) -> Result<Vec<(String, String)>> {
        if !self.dir.join(file).is_file() {
            return Ok(Vec::new());
        }
        let listing = self.line(&["config", "--no-includes", "--file", file, "--list", "-z"]).await?;
        let pairs = listing.split('\0').filter_map(|item| item.split_once('\n'));
        Ok(pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect())
    }

    pub fn has(&self, path: &Path) -> bool {
        self.dir.join(path).symlink_metadata().is_ok()
    }

    async fn run(&mut self, mut command: Command, args: &[impl AsRef<OsStr>]) -> Result<Vec<u8>> {
        let [output, errors] = ["out", "err"].map(|extension| Stage::Checkout.file(self.runner.control, extension));
        command.current_dir(&self.dir).args(args);
        let sandbox = self.runner.job.project_sandbox();
        let succeeded = self.runner.process(&Invocation::new(Stage::Checkout, &[]), command, sandbox).await?;
        let (printed, said) = (read(&output), read(&errors));
        [output, errors].iter().try_for_each(|file| remove_file(file))?;
        ensure!(succeeded, "{}", String::from_utf8_lossy(&said).trim());
        Ok(printed)
    }
}
