//! One repository's bare mirror: fetching, merging and asking about history.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use parking_lot::Mutex;
use secrecy::ExposeSecret;

use super::git::{Git, stdout};
use super::scan::Caches;
use crate::model::{GitRemote, Sha};

const MERGES_KEPT: usize = 64;
/// No ref leads to a merged tree, so git prunes it in time.
const MERGE_LIFE: Duration = Duration::from_secs(3600);

/// A base and a head, and their merge.
type Remembered = ((Sha, Sha), Instant, Merge);

pub struct Mirror {
    pub(super) git: Git,
    pub(super) caches: Mutex<Caches>,
    fetching: Mutex<()>,
    /// The latest. Each pass over a pull request asks for the same one.
    merges: Mutex<VecDeque<Remembered>>,
}

/// What the remote had at the moment of a fetch.
pub struct Refs {
    pub branches: BTreeMap<String, Sha>,
    pub pull: Option<Sha>,
}

#[derive(Clone)]
pub enum Merge {
    Clean { tree: Sha },
    Conflict { files: Vec<String> },
}

impl Mirror {
    pub fn new(dir: PathBuf) -> Self {
        Self { git: Git { dir }, caches: Mutex::default(), fetching: Mutex::default(), merges: Mutex::default() }
    }

    /// Brings every branch, and one pull request's ref, up to date. A missing mirror is made anew.
    pub fn fetch(&self, remote: &GitRemote, pull_ref: Option<&str>) -> Result<Refs> {
        let _one_at_a_time = self.fetching.lock();
        if !self.git.dir.join("HEAD").exists() {
            self.create()?;
        }
        if let Err(error) = self.transfer(remote, pull_ref) {
            if self.is_sound() {
                return Err(error);
            }
            tracing::warn!(error = format!("{error:#}"), "the mirror is damaged, and is fetched anew");
            self.create()?;
            self.transfer(remote, pull_ref)?;
        }
        let listing = self.git.run(
            &[&["for-each-ref", "--format=%(objectname) %(refname)", "refs/heads/"], pull_ref.as_slice()].concat(),
        )?;
        let mut refs = Refs { branches: BTreeMap::new(), pull: None };
        for (id, name) in String::from_utf8_lossy(&listing).lines().filter_map(|line| line.split_once(' ')) {
            match name.strip_prefix("refs/heads/") {
                Some(branch) => drop(refs.branches.insert(branch.to_owned(), id.parse()?)),
                None => refs.pull = Some(id.parse()?),
            }
        }
        Ok(refs)
    }

    fn create(&self) -> Result<()> {
        // Their trees were only ever here.
        self.merges.lock().clear();
        if self.git.dir.exists() {
            std::fs::remove_dir_all(&self.git.dir)?;
        }
        std::fs::create_dir_all(&self.git.dir).with_context(|| format!("cannot make {}", self.git.dir.display()))?;
        self.git.run(&["init", "--quiet", "--bare", "--template="]).map(drop)
    }

    fn is_sound(&self) -> bool {
        self.git.run(&["rev-list", "--quiet", "--max-count=1", "--all"]).is_ok() && !has_lock_file(&self.git.dir)
    }

    fn transfer(&self, remote: &GitRemote, pull_ref: Option<&str>) -> Result<()> {
        let mut fetch =
            self.with_login(remote, &["fetch", "--quiet", "--prune", "--no-tags", "--no-write-fetch-head", "--"]);
        // As a pattern, a pull ref that the forge has not written yet, or has dropped, is no error.
        fetch.args([&remote.url, "+refs/heads/*:refs/heads/*"]).args(pull_ref.map(|name| format!("+{name}*:{name}*")));
        stdout("fetch", fetch.output().context("cannot start git")?).map(drop)
    }

    /// The credentials go by the environment, where no other user's process can read them.
    pub(super) fn with_login(&self, remote: &GitRemote, args: &[&str]) -> Command {
        let login = BASE64_STANDARD.encode(format!("{}:{}", remote.username, remote.password.expose_secret()));
        let settings = [
            ("http.extraHeader", format!("Authorization: Basic {login}")),
            // A redirect would carry that header to wherever it points.
            ("http.followRedirects", "false".to_owned()),
            ("gc.autoDetach", "false".to_owned()),
            ("maintenance.autoDetach", "false".to_owned()),
        ];
        let mut command = self.git.command(args);
        command.env("GIT_CONFIG_COUNT", settings.len().to_string());
        for (index, (key, value)) in settings.iter().enumerate() {
            command.env(format!("GIT_CONFIG_KEY_{index}"), key).env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        command
    }

    pub fn has(&self, commit: &Sha) -> bool {
        self.git.run(&["cat-file", "-e", commit.as_str()]).is_ok()
    }

    pub fn is_ancestor(&self, ancestor: &Sha, of: &Sha) -> bool {
        self.git.run(&["merge-base", "--is-ancestor", ancestor.as_str(), of.as_str()]).is_ok()
    }

    /// The commits by which a branch went from `from` to `to`, oldest first.
    pub fn steps(&self, from: &Sha, to: &Sha) -> Result<Vec<Sha>> {
        let listing = self.git.run(&["rev-list", "--first-parent", "--reverse", &format!("{from}..{to}")])?;
        String::from_utf8_lossy(&listing).lines().map(|line| Ok(line.parse()?)).collect()
    }

    pub fn merge(&self, base: &Sha, head: &Sha) -> Result<Merge> {
        let pair = (base.clone(), head.clone());
        if let Some((.., merge)) =
            self.merges.lock().iter().find(|(known, at, _)| *known == pair && at.elapsed() < MERGE_LIFE)
        {
            return Ok(merge.clone());
        }
        let merge = self.merge_afresh(base, head)?;
        let mut merges = self.merges.lock();
        merges.push_front((pair, Instant::now(), merge.clone()));
        merges.truncate(MERGES_KEPT);
        Ok(merge)
    }

    fn merge_afresh(&self, base: &Sha, head: &Sha) -> Result<Merge> {
        let options =
            ["merge-tree", "--write-tree", "--allow-unrelated-histories", "--name-only", "--no-messages", "-z"];
        let output = self.git.output(&[&options[..], &[base.as_str(), head.as_str()]].concat())?;
        let text = String::from_utf8_lossy(&output.stdout);
        let mut fields = text.split('\0').filter(|field| !field.is_empty());
        match (output.status.code(), fields.next()) {
            (Some(0), Some(tree)) => Ok(Merge::Clean { tree: tree.parse()? }),
            (Some(1), Some(_)) => Ok(Merge::Conflict { files: fields.map(str::to_owned).collect() }),
            _ => bail!("git merge-tree failed: {}", String::from_utf8_lossy(&output.stderr).trim()),
        }
    }
}

/// A git that was killed leaves its lock files behind, and they fail every later fetch.
fn has_lock_file(dir: &std::path::Path) -> bool {
    std::fs::read_dir(dir).into_iter().flatten().flatten().any(|entry| {
        let path = entry.path();
        path.extension().is_some_and(|extension| extension == "lock")
            || (entry.file_name() != "objects" && has_lock_file(&path))
    })
}
