//! Real git, cut off from the machine's configuration.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use tempfile::TempDir;
use tokio::sync::Mutex;

use super::{DELETE, Files, SUBMODULE};

pub fn command(dir: &Path, args: &[&str]) -> Command {
    let mut git = Command::new("git");
    git.current_dir(dir)
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .env("GIT_CONFIG_NOSYSTEM", "1")
        .env("GIT_TERMINAL_PROMPT", "0")
        .args(["-c", "user.name=dev", "-c", "user.email=dev@example.test"])
        .args(["-c", "gc.auto=0", "-c", "maintenance.auto=false"])
        .args(args);
    git
}

/// For work on local files, which is quick enough to block on.
pub fn run(dir: &Path, args: &[&str]) -> String {
    outcome(args, command(dir, args).output()).unwrap().trim().to_owned()
}

async fn try_remote(dir: &Path, args: &[&str]) -> Result<String, String> {
    let mut git = tokio::process::Command::from(command(dir, args));
    outcome(args, git.output().await)
}

fn outcome(args: &[&str], output: std::io::Result<Output>) -> Result<String, String> {
    let output = output.expect("git is on PATH");
    if !output.status.success() {
        return Err(format!("git {args:?}: {}", String::from_utf8_lossy(&output.stderr)));
    }
    Ok(String::from_utf8(output.stdout).unwrap())
}

pub fn with_login(url: &str, username: &str, password: &str) -> String {
    url.replace("//", &format!("//{username}:{password}@"))
}

/// A developer's working copy.
pub struct Checkout(Mutex<TempDir>);

impl Checkout {
    pub fn new() -> Self {
        let dir = TempDir::new().unwrap();
        run(dir.path(), &["init", "--quiet"]);
        Self(Mutex::new(dir))
    }

    /// Commits `files` on the first of the remote's branches in `parents`, and pushes the commit
    /// to `branch`, which may also be a full ref.
    pub async fn push(&self, remote: &str, branch: &str, parents: &[&str], files: Files<'_>) -> String {
        self.try_push(remote, branch, parents, files).await.unwrap()
    }

    /// The error is what git said of a push that was turned away.
    pub async fn try_push(
        &self,
        remote: &str,
        branch: &str,
        parents: &[&str],
        files: Files<'_>,
    ) -> Result<String, String> {
        let guard = self.0.lock().await;
        let dir = guard.path();
        if !parents.is_empty() {
            let all = "+refs/heads/*:refs/remotes/forge/*";
            try_remote(dir, &["fetch", "--quiet", "--prune", remote, all]).await.unwrap();
            let known = run(dir, &["branch", "--remotes", "--format=%(refname:lstrip=3)"]);
            let exists = |parent: &&&str| known.lines().any(|name| name == **parent);
            let parent = format!("forge/{}", parents.iter().find(exists).unwrap());
            run(dir, &["checkout", "--quiet", "--detach", &parent]);
        }
        for (name, content) in files {
            match content.strip_prefix(SUBMODULE) {
                Some(commit) => {
                    fs::create_dir_all(dir.join(name)).unwrap();
                    run(dir, &["update-index", "--add", "--cacheinfo", "160000", commit, name]);
                }
                None => write(&dir.join(name), content),
            }
        }
        run(dir, &["add", "--all", "--force"]);
        // The same change twice within a second must still be two commits.
        let message = format!("Change {branch} at {}", jiff::Timestamp::now());
        run(dir, &["commit", "--quiet", "--allow-empty", "-m", &message]);

        let target =
            if branch.starts_with("refs/") { format!("HEAD:{branch}") } else { format!("+HEAD:refs/heads/{branch}") };
        try_remote(dir, &["push", "--quiet", remote, &target]).await?;
        Ok(run(dir, &["rev-parse", "HEAD"]))
    }

    /// What git prints for `args`, untrimmed, once `branch` is in `FETCH_HEAD`.
    pub async fn inspect(&self, remote: &str, branch: &str, args: &[&str]) -> Option<String> {
        let dir = self.0.lock().await;
        try_remote(dir.path(), &["fetch", "--quiet", remote, &format!("refs/heads/{branch}")]).await.unwrap();
        outcome(args, command(dir.path(), args).output()).ok()
    }
}

fn write(path: &Path, content: &str) {
    let done = match content {
        DELETE if path.is_dir() => fs::remove_dir_all(path),
        DELETE => fs::remove_file(path),
        _ => fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, content)),
    };
    done.unwrap_or_else(|error| panic!("{}: {error}", path.display()));
}

/// What `git ls-remote` prints, or `None` if it is turned away.
pub async fn remote_refs(url: &str, username: &str, password: &str) -> Option<String> {
    try_remote(&std::env::temp_dir(), &["ls-remote", &with_login(url, username, password)]).await.ok()
}
