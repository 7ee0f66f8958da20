//! The fake's bare repository, its fork, and the other repositories of its owner.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use tempfile::TempDir;

use super::super::site::Place;
use super::super::{Merge, git};

/// Only the bot comes through HTTP, which sets `REMOTE_USER`.
const PROTECTION_HOOK: &str = r#"#!/bin/sh
if [ -n "$REMOTE_USER" ] && git config --get-all fake.protected | grep -qxF "$1"; then
    echo "Protected branch update failed for $1." >&2
    exit 1
fi
"#;

pub struct Repository(TempDir);

impl Repository {
    pub fn new() -> Self {
        let repository = Self(TempDir::new().unwrap());
        let init = ["init", "--quiet", "--bare", "--initial-branch=main", "origin.git"];
        git::run(repository.0.path(), &init);
        repository.run(&["config", "uploadpack.allowAnySHA1InWant", "true"]);
        for read_only in ["refs/pull", "refs/merge-requests"] {
            repository.run(&["config", "--add", "receive.hideRefs", read_only]);
        }
        repository
    }

    pub fn dir(&self, place: Place) -> PathBuf {
        self.0.path().join(match place {
            Place::Origin => "origin.git",
            Place::Fork => "fork.git",
        })
    }

    pub fn sibling(&self, name: &str) -> PathBuf {
        self.0.path().join("siblings").join(name)
    }

    pub fn add_sibling(&self, name: &str) -> PathBuf {
        let dir = self.sibling(name);
        git::run(self.0.path(), &["init", "--quiet", "--bare", "--initial-branch=main", dir.to_str().unwrap()]);
        git::run(&dir, &["config", "http.receivepack", "false"]);
        dir
    }

    /// Turns the bot's pushes to `branch` away.
    pub fn protect(&self, branch: &str) {
        let hooks = self.dir(Place::Origin).join("hooks");
        fs::create_dir_all(&hooks).unwrap();
        fs::write(hooks.join("update"), PROTECTION_HOOK).unwrap();
        fs::set_permissions(hooks.join("update"), fs::Permissions::from_mode(0o755)).unwrap();
        self.run(&["config", "--add", "fake.protected", &format!("refs/heads/{branch}")]);
    }

    pub fn is_protected(&self, branch: &str) -> bool {
        self.run(&["config", "--list"]).lines().any(|line| line == format!("fake.protected=refs/heads/{branch}"))
    }

    pub fn run(&self, args: &[&str]) -> String {
        git::run(&self.dir(Place::Origin), args)
    }

    fn succeeds(&self, args: &[&str]) -> bool {
        let output = git::command(&self.dir(Place::Origin), args).output();
        output.unwrap().status.success()
    }

    pub fn has_fork(&self) -> bool {
        self.dir(Place::Fork).exists()
    }

    pub fn fork(&self) {
        git::run(self.0.path(), &["clone", "--quiet", "--bare", "origin.git", "fork.git"]);
    }

    /// Each branch's tip.
    pub fn branches(&self, place: Place) -> BTreeMap<String, String> {
        if place == Place::Fork && !self.has_fork() {
            return BTreeMap::new();
        }
        let format = "--format=%(refname:lstrip=2) %(objectname)";
        let listing = git::run(&self.dir(place), &["for-each-ref", format, "refs/heads"]);
        let pairs = listing.lines().filter_map(|line| line.split_once(' '));
        pairs.map(|(name, tip)| (name.into(), tip.into())).collect()
    }

    /// Points a ref of the origin at a branch's tip, and returns that.
    pub fn copy_tip(&self, place: Place, branch: &str, to: &str) -> String {
        let refspec = format!("+refs/heads/{branch}:{to}");
        self.run(&["fetch", "--quiet", self.dir(place).to_str().unwrap(), &refspec]);
        self.run(&["rev-parse", to])
    }

    pub fn resolves(&self, name: &str) -> bool {
        self.succeeds(&["cat-file", "-e", &format!("{name}^{{commit}}")])
    }

    pub fn conflict(&self, base: &str, head: &str) -> bool {
        !self.succeeds(&["merge-tree", "--write-tree", base, head])
    }

    /// Points the ref `to` at a merge of two commits, and returns that.
    pub fn test_merge(&self, base: &str, head: &str, to: &str) -> String {
        let tree = self.run(&["merge-tree", "--write-tree", base, head]);
        let commit = self.run(&["commit-tree", "-p", base, "-p", head, "-m", &format!("Merge for {to}"), &tree]);
        self.run(&["update-ref", to, &commit]);
        commit
    }

    /// Returns the new tip of `base`.
    pub fn merge(&self, base: &str, head: &str, how: Merge) -> String {
        let work = self.0.path().join("merging");
        let path = work.to_str().unwrap();
        self.run(&["worktree", "add", "--quiet", path, base]);
        let run = |args: &[&str]| git::run(&work, args);
        match how {
            Merge::Commit => run(&["merge", "--no-ff", "-m", "Merge", head]),
            Merge::Rebase => run(&["cherry-pick", "--ff", "--allow-empty", &format!("HEAD..{head}")]),
            Merge::Squash => {
                run(&["merge", "--squash", head]);
                run(&["commit", "--allow-empty", "-m", "Squash"])
            }
        };
        let tip = run(&["rev-parse", "HEAD"]);
        self.run(&["worktree", "remove", path]);
        tip
    }
}
