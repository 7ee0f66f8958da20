//! One repository's bare mirror: fetching, merging and asking about history.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::process::{Command, Output};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use parking_lot::Mutex;
use secrecy::ExposeSecret;

use super::damage::{remove_lock_files, shows_damage};
use super::git::{Git, failure, stdout};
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
    /// Git has reported damage, so the next fetch starts from nothing.
    is_damaged: AtomicBool,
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
        Self {
            git: Git { dir },
            caches: Mutex::default(),
            fetching: Mutex::default(),
            is_damaged: false.into(),
            merges: Mutex::default(),
        }
    }

    /// Brings every branch, and one pull request's ref, up to date. A missing or damaged mirror is made anew.
    pub fn fetch(&self, remote: &GitRemote, pull_ref: Option<&str>) -> Result<Refs> {
        let _one_at_a_time = self.fetching.lock();
        if self.is_damaged.load(Ordering::Relaxed) || !self.git.dir.join("HEAD").try_exists()? {
            self.create()?;
        }
        if let Err(error) = self.transfer(remote, pull_ref) {
            if self.finds_damage() {
                self.create()?;
            } else if !remove_lock_files(&self.git.dir) {
                return Err(error);
            }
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
        if self.git.dir.try_exists()? {
            std::fs::remove_dir_all(&self.git.dir)?;
        }
        self.is_damaged.store(false, Ordering::Relaxed);
        std::fs::create_dir_all(&self.git.dir).with_context(|| format!("cannot make {}", self.git.dir.display()))?;
        self.git.run(&["init", "--quiet", "--bare", "--template="]).map(drop)
    }

    /// Reads the commit of every ref. A check that cannot run finds nothing.
    fn finds_damage(&self) -> bool {
        let check = ["-c", "core.commitGraph=false", "rev-list", "--quiet", "--max-count=1", "--all"];
        self.git.output(&check).is_ok_and(|output| self.note_damage(&output))
    }

    fn note_damage(&self, output: &Output) -> bool {
        let said = String::from_utf8_lossy(&output.stderr);
        let is_damaged = shows_damage(output.status.code(), &said);
        if is_damaged {
            tracing::warn!(error = said.trim(), "the mirror is damaged, and is fetched anew");
            self.is_damaged.store(true, Ordering::Relaxed);
        }
        is_damaged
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

    pub fn has(&self, commit: &Sha) -> Result<bool> {
        self.ask(&["cat-file", "-e", commit.as_str()])
    }

    /// A commit that the mirror lacks, as after a force push, is no ancestor and has none.
    pub fn is_ancestor(&self, ancestor: &Sha, of: &Sha) -> Result<bool> {
        match self.ask(&["merge-base", "--is-ancestor", ancestor.as_str(), of.as_str()]) {
            Err(_) if !self.has(ancestor)? || !self.has(of)? => Ok(false),
            answer => answer,
        }
    }

    /// Git says no by exiting with 1 in silence. Any other failure is no answer.
    fn ask(&self, args: &[&str]) -> Result<bool> {
        let output = self.git.output(args)?;
        match output.status.code() {
            Some(0) => Ok(true),
            Some(1) if output.stderr.is_empty() => Ok(false),
            _ => {
                self.note_damage(&output);
                Err(failure(args[0], &output))
            }
        }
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
            _ => Err(failure("merge-tree", &output)),
        }
    }
}
