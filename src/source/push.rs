//! Commits edits on top of a pull request's head, and pushes them if the head has not moved.
//!
//! The commit's id depends only on the request, so a retry after a crash sees that the commit is already pushed.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;

use super::Mirror;
use super::git::{failure, stdout};
use crate::model::{FileEdit, GitRemote, Pushed, Sha};

const PLAIN_FILE: &str = "100644";
const REASON_LIMIT: usize = 1_000;

pub struct Commit {
    pub branch: String,
    pub parent: Sha,
    pub edits: Vec<FileEdit>,
    pub message: String,
    pub author: String,
    pub at: Timestamp,
}

/// A file as the branch has it, with the edits so far.
struct File {
    mode: String,
    content: Option<Vec<u8>>,
}

impl Mirror {
    pub fn push(&self, remote: &GitRemote, commit: &Commit) -> Result<Pushed> {
        let tip = self.fetch(remote, None)?.branches.remove(&commit.branch);
        let (Some(tip), true) = (tip, self.has(&commit.parent)?) else {
            return Ok(Pushed::HeadMoved);
        };
        let scratch = tempfile::tempdir_in(&self.git.dir)?;
        let mut files: BTreeMap<&str, File> = BTreeMap::new();
        for edit in &commit.edits {
            let file = match files.remove(edit.path.as_str()) {
                Some(file) => file,
                None => self.file(&commit.parent, &edit.path)?,
            };
            match self.edited(file, edit, scratch.path())? {
                Some(file) => files.insert(&edit.path, file),
                None => return Ok(Pushed::Conflict(edit.path.clone())),
            };
        }
        let id = self.write(commit, &files, scratch.path())?;
        match tip {
            _ if self.is_ancestor(&id, &tip)? => Ok(Pushed::Done(id)),
            tip if tip != commit.parent => Ok(Pushed::HeadMoved),
            _ => self.send(remote, commit, id),
        }
    }

    fn file(&self, commit: &Sha, path: &str) -> Result<File> {
        let listing = self.git.run(&["ls-tree", "-z", commit.as_str(), "--", path])?;
        Ok(match String::from_utf8_lossy(&listing).split_whitespace().collect::<Vec<_>>()[..] {
            [mode, "blob", id, ..] => {
                File { mode: mode.to_owned(), content: Some(self.git.run(&["cat-file", "blob", id])?) }
            }
            [mode, ..] => File { mode: mode.to_owned(), content: None },
            [] => File { mode: PLAIN_FILE.to_owned(), content: None },
        })
    }

    /// The edit was made to the file as merged with the base, which may differ from the branch's, so this is a
    /// three-way merge. `None` if it conflicts.
    fn edited(&self, file: File, edit: &FileEdit, scratch: &Path) -> Result<Option<File>> {
        let [before, after] = [&edit.before, &edit.after].map(|text| text.as_deref().map(str::as_bytes));
        let content = match (file.content.as_deref(), before, after) {
            _ if !file.mode.starts_with("100") => return Ok(None),
            (own, ..) if own == before || own == after => after.map(<[u8]>::to_vec),
            (Some(own), Some(before), Some(after)) => {
                let paths = ["own", "before", "after"].map(|name| scratch.join(name));
                paths.iter().zip([own, before, after]).try_for_each(|(path, bytes)| std::fs::write(path, bytes))?;
                let merged = self.git.command(&["merge-file", "--stdout", "--quiet"]).args(paths).output()?;
                match merged.status.code() {
                    Some(0) => Some(merged.stdout),
                    // The number of conflicts, unless git failed to load.
                    Some(1..=127) if merged.stderr.is_empty() => return Ok(None),
                    // Git merges no binary file.
                    _ if [own, before, after].iter().any(|bytes| bytes.contains(&0)) => return Ok(None),
                    _ => return Err(failure("merge-file", &merged)),
                }
            }
            _ => return Ok(None),
        };
        Ok(Some(File { content, ..file }))
    }

    fn write(&self, commit: &Commit, files: &BTreeMap<&str, File>, scratch: &Path) -> Result<Sha> {
        let Commit { parent, message, author, at, .. } = commit;
        let run = |args: &[&str]| -> Result<String> {
            let mut git = self.git.command(args);
            git.env("GIT_INDEX_FILE", scratch.join("index")).env("GIT_WORK_TREE", scratch).current_dir(scratch);
            for role in ["AUTHOR", "COMMITTER"] {
                git.env(format!("GIT_{role}_NAME"), author).env(format!("GIT_{role}_EMAIL"), "furrow@noreply.invalid");
                git.env(format!("GIT_{role}_DATE"), format!("@{} +0000", at.as_second()));
            }
            Ok(String::from_utf8(stdout(args[0], &mut git)?)?.trim().to_owned())
        };
        run(&["read-tree", parent.as_str()])?;
        for (path, File { mode, content }) in files {
            match content {
                Some(bytes) => {
                    std::fs::write(scratch.join("blob"), bytes)?;
                    let blob = run(&["hash-object", "-w", "--no-filters", "blob"])?;
                    run(&["update-index", "--add", "--cacheinfo", &format!("{mode},{blob},{path}")])?
                }
                None => run(&["update-index", "--force-remove", "--", path])?,
            };
        }
        let tree = run(&["write-tree"])?;
        Ok(run(&["commit-tree", "-p", parent.as_str(), "-m", message, &tree])?.parse()?)
    }

    fn send(&self, remote: &GitRemote, commit: &Commit, id: Sha) -> Result<Pushed> {
        let name = format!("refs/heads/{}", commit.branch);
        let lease = format!("--force-with-lease={name}:{}", commit.parent);
        let args = ["push", "--porcelain", &lease, "--", &remote.url, &format!("{id}:{name}")];
        let output = self.with_credentials(remote, &args).output().context("cannot start git")?;
        let (verdicts, errors) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        let rejection = verdicts.lines().find(|line| line.starts_with('!'));
        let is_denied = ["error: 403", "error: 404", "not found"].iter().any(|sign| errors.contains(sign));
        match rejection {
            _ if output.status.success() => Ok(Pushed::Done(id)),
            Some(line) if line.contains("stale info") || errors.contains("but expected") => Ok(Pushed::HeadMoved),
            None if !is_denied => bail!("git push failed: {}", errors.trim()),
            _ => {
                let said = errors
                    .lines()
                    .filter_map(|line| line.strip_prefix("remote:"))
                    .map(str::trim)
                    .filter(|line| !line.is_empty());
                let summary = rejection.and_then(|line| line.rsplit('\t').next()).unwrap_or("access denied");
                let why = said.chain([summary]).collect::<Vec<_>>().join("\n");
                Ok(Pushed::Refused(why.chars().take(REASON_LIMIT).collect()))
            }
        }
    }
}
