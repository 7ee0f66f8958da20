//! One repository's bare mirror: fetching, merging and asking about history.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use parking_lot::Mutex;
use secrecy::ExposeSecret;

use super::changes::changed_files;
use super::damage::{remove_lock_files, shows_damage};
use super::git::{Git, failure, stdout};
use super::scan::{Scan, ScanCache};
use crate::config::ScanSettings;
use crate::config::{PROJECTS_FILES, ProjectsFile};
use crate::model::{ChangedFile, GitRemote, Sha};

const CACHED_MERGES: usize = 64;
/// No ref leads to a merged tree, so git prunes it in time.
const MERGE_TTL: Duration = Duration::from_secs(3600);

/// Documents, and the engine's own files. Where a project reads one of those, it is among its inputs.
const NEVER_RUN: [&str; 8] = [".md", ".txt", ".rst", ".tf", ".tofu", ".tf.json", ".tfvars", ".terraform.lock.hcl"];

/// A base and a head, and their merge.
type CachedMerge = ((Sha, Sha), Instant, Merge);

pub struct Mirror {
    pub(super) git: Git,
    /// Locked for the whole of a scan, since passes that arrive together would each do the same work.
    pub(super) scans: Mutex<ScanCache>,
    fetching: Mutex<()>,
    /// Git has reported damage, so the next fetch starts from nothing.
    is_damaged: AtomicBool,
    /// The latest merges. Each pass over a pull request asks for the same one.
    merges: Mutex<VecDeque<CachedMerge>>,
}

/// What the remote had at the moment of a fetch.
pub struct Refs {
    pub branches: BTreeMap<String, Sha>,
    pub pull: Option<Sha>,
}

#[derive(Clone)]
pub enum Merge {
    Clean { tree: Sha, changed: Arc<[ChangedFile]> },
    Conflict { files: Vec<String> },
}

impl Mirror {
    pub fn new(dir: PathBuf) -> Self {
        Self {
            git: Git { dir },
            scans: Mutex::default(),
            fetching: Mutex::default(),
            is_damaged: false.into(),
            merges: Mutex::default(),
        }
    }

    /// Brings every branch and tag, and one pull request's ref, up to date. A missing or damaged mirror is cloned again.
    pub fn fetch(&self, remote: &GitRemote, pull_ref: Option<&str>) -> Result<Refs> {
        let _one_at_a_time = self.fetching.lock();
        // `furrow envs exec` may fetch too, in a process of its own.
        let _across_processes = File::open(&self.git.dir).and_then(|dir| dir.lock().map(|()| dir)).ok();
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
        self.refs(pull_ref)
    }

    /// As they were last fetched.
    pub fn refs(&self, pull_ref: Option<&str>) -> Result<Refs> {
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
        // The merged trees are deleted with the mirror.
        self.merges.lock().clear();
        if self.git.dir.try_exists()? {
            std::fs::remove_dir_all(&self.git.dir)?;
        }
        self.is_damaged.store(false, Ordering::Relaxed);
        std::fs::create_dir_all(&self.git.dir).with_context(|| format!("cannot make {}", self.git.dir.display()))?;
        self.git.init()
    }

    /// Reads the commit of every ref. `false` if the check itself cannot run.
    fn finds_damage(&self) -> bool {
        let check = ["-c", "core.commitGraph=false", "rev-list", "--quiet", "--max-count=1", "--all"];
        self.git.output(&check).is_ok_and(|output| self.note_damage(&output))
    }

    fn note_damage(&self, output: &Output) -> bool {
        let said = String::from_utf8_lossy(&output.stderr);
        let is_damaged = shows_damage(output.status.code(), &said);
        if is_damaged {
            tracing::warn!(error = said.trim(), "the mirror is damaged, and will be cloned again");
            self.is_damaged.store(true, Ordering::Relaxed);
        }
        is_damaged
    }

    fn transfer(&self, remote: &GitRemote, pull_ref: Option<&str>) -> Result<()> {
        let mut fetch =
            self.with_credentials(remote, &["fetch", "--quiet", "--prune", "--no-tags", "--no-write-fetch-head"]);
        // Someone may be waiting for a pull request's fetch, so git tidies up after a branch's or a sweep's.
        fetch.args(pull_ref.map(|_| "--no-auto-maintenance")).arg("--");
        // As a pattern, a pull ref that the forge has not written yet, or has dropped, is no error.
        fetch.args([&remote.url, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]);
        fetch.args(pull_ref.map(|name| format!("+{name}*:{name}*")));
        stdout("fetch", &mut fetch).map(drop)
    }

    /// The credentials are passed in the environment, where no other user's process can read them.
    pub(super) fn with_credentials(&self, remote: &GitRemote, args: &[&str]) -> Command {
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

    /// Fetches one branch, tag or commit, without its history if the remote allows, into a mirror
    /// that nothing else uses.
    pub fn fetch_one(&self, remote: &GitRemote, reference: &str) -> Result<Sha> {
        self.git.init()?;
        let fetch = |args: &[&str]| stdout("fetch", &mut self.with_credentials(remote, args));
        let name = match fetch(&["fetch", "--quiet", "--no-tags", "--depth=1", "--", &remote.url, reference]) {
            Ok(_) => "FETCH_HEAD",
            // A shortened id cannot be asked for.
            Err(_) if reference.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
                fetch(&["fetch", "--quiet", "--tags", "--", &remote.url, "+refs/heads/*:refs/heads/*"])?;
                reference
            }
            Err(error) => return Err(error),
        };
        let id = self.git.run(&["rev-parse", "--verify", &format!("{name}^{{commit}}")])?;
        Ok(String::from_utf8_lossy(&id).trim().parse()?)
    }

    /// A branch's latest commit on the remote. Fetches nothing.
    pub fn remote_head(&self, remote: &GitRemote, branch: &str) -> Result<Sha> {
        let name = format!("refs/heads/{branch}");
        let listing =
            stdout("ls-remote", &mut self.with_credentials(remote, &["ls-remote", "--", &remote.url, &name]))?;
        // The pattern also matches a branch whose name merely ends like this.
        let listing = String::from_utf8_lossy(&listing);
        let head = listing.lines().filter_map(|line| line.split_once('\t')).find(|(_, found)| *found == name);
        Ok(head.context("the branch has no commit")?.0.parse()?)
    }

    /// Finds the projects of a commit or a tree. `instead` replaces its own projects file.
    pub fn scan(&self, id: &Sha, settings: &Arc<ScanSettings>, instead: Option<&ProjectsFile>) -> Result<Arc<Scan>> {
        self.scans.lock().scan(&self.git, (id.clone(), settings.clone(), instead.cloned()))
    }

    /// Its branches and tags as a clone names them, in the format of `packed-refs`.
    pub fn refs_of_a_clone(&self) -> Result<String> {
        let listing =
            self.git.run(&["for-each-ref", "--format=%(objectname) %(refname)", "refs/heads/", "refs/tags/"])?;
        Ok(String::from_utf8_lossy(&listing).replace(" refs/heads/", " refs/remotes/origin/"))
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

    /// Runs a yes-or-no command. Exit code 1 with nothing on stderr is no; any other failure is an error.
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

    /// Whether any changed file could be run by a command. Also `true` if git no longer has `from`.
    pub fn may_differ_in_a_script(&self, from: &Sha, to: &Sha) -> Result<bool> {
        let output =
            self.git.output(&["diff-tree", "-r", "-z", "--name-only", "--no-renames", from.as_str(), to.as_str()])?;
        let paths = String::from_utf8_lossy(&output.stdout);
        let is_inert = |path: &str| {
            let is_package_list = path.rsplit('/').next().is_some_and(|name| name.starts_with("requirements"));
            PROJECTS_FILES.contains(&path)
                || (NEVER_RUN.iter().any(|ending| path.ends_with(ending)) && !is_package_list)
        };
        Ok(!output.status.success() || !paths.split_terminator('\0').all(is_inert))
    }

    pub fn merge(&self, base: &Sha, head: &Sha) -> Result<Merge> {
        let pair = (base.clone(), head.clone());
        if let Some((.., merge)) =
            self.merges.lock().iter().find(|(known, at, _)| *known == pair && at.elapsed() < MERGE_TTL)
        {
            return Ok(merge.clone());
        }
        let merge = self.merge_uncached(base, head)?;
        let mut merges = self.merges.lock();
        merges.push_front((pair, Instant::now(), merge.clone()));
        merges.truncate(CACHED_MERGES);
        Ok(merge)
    }

    fn merge_uncached(&self, base: &Sha, head: &Sha) -> Result<Merge> {
        let options =
            ["merge-tree", "--write-tree", "--allow-unrelated-histories", "--name-only", "--no-messages", "-z"];
        let output = self.git.output(&[&options[..], &[base.as_str(), head.as_str()]].concat())?;
        let text = String::from_utf8_lossy(&output.stdout);
        let mut fields = text.split('\0').filter(|field| !field.is_empty());
        match (output.status.code(), fields.next()) {
            (Some(0), Some(tree)) => {
                let tree = tree.parse()?;
                Ok(Merge::Clean { changed: changed_files(&self.git, base, &tree)?.into(), tree })
            }
            (Some(1), Some(_)) => Ok(Merge::Conflict { files: fields.map(str::to_owned).collect() }),
            _ => Err(failure("merge-tree", &output)),
        }
    }
}
