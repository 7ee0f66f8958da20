//! The repositories that a default branch uses as modules, directly or through other modules.
//!
//! Each module is read at the ref and in the directory that its call names, and no pull request's
//! files are read at all.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;

use super::address::GitSource;
use super::{Connection, Proxy};
use crate::forge::or_default;
use crate::model::{GitRemote, Repo, Sha};
use crate::runtime::blocking;
use crate::source::{Mirror, mirror_dir};

/// Lets the plans of one push share a search. It is short, since a module's branch may move.
const CACHED_FOR: Duration = Duration::from_secs(60);
const MOST_FETCHES: usize = 200;

/// A breadth-first search of module calls. It stops at the wanted repository, and resumes for the next question.
struct Search {
    tip: Sha,
    began: Instant,
    found: BTreeSet<String>,
    /// Modules whose own calls have not been read yet.
    pending: VecDeque<GitSource>,
    seen: BTreeSet<String>,
    fetches: usize,
    /// Each repository, by the path that a call names. It may have been renamed since.
    paths: BTreeMap<String, Option<Repo>>,
}

type Slot = Arc<tokio::sync::Mutex<Option<Search>>>;

/// Keyed by the repository's mirror. It is a static because an operator's command runs without a service.
static SEARCHES: LazyLock<Mutex<HashMap<PathBuf, Slot>>> = LazyLock::new(Mutex::default);

pub async fn by_default_branch(proxy: &Proxy, connection: &Connection, wanted: &str) -> Result<bool> {
    let Connection { forge, own, .. } = connection;
    let mirror = mirror_dir(&proxy.runs.config.data_dir, &proxy.own.key);
    let (remote, branch, dir) = (forge.git_remote(own).await?, own.default_branch.clone(), mirror.clone());
    let tip = blocking(move || Mirror::new(dir).remote_head(&remote, &branch)).await?;
    let slot = SEARCHES.lock().entry(mirror.clone()).or_default().clone();
    let mut slot = slot.lock().await;
    // The search is cached again only if nothing fails, so that an outage is not remembered as a refusal.
    let mut search = match slot.take().filter(|search| search.tip == tip && search.began.elapsed() < CACHED_FOR) {
        Some(search) => search,
        None => Search::begin(proxy, forge.git_remote(own).await?, mirror, tip).await?,
    };
    let mut failure = None;
    while !search.found.contains(wanted)
        && search.fetches < MOST_FETCHES
        && let Some(module) = search.pending.pop_front()
    {
        if let Err(error) = search.follow(proxy, connection, module).await {
            failure = Some(error);
        }
    }
    let is_used = search.found.contains(wanted);
    match failure {
        Some(error) => tracing::warn!("cannot read a module that the default branch calls: {error:#}"),
        None => *slot = Some(search),
    }
    Ok(is_used)
}

impl Search {
    async fn begin(proxy: &Proxy, remote: GitRemote, mirror: PathBuf, tip: Sha) -> Result<Self> {
        let (commit, data_dir) = (tip.clone(), proxy.runs.config.data_dir.clone());
        let calls = blocking(move || match Mirror::new(mirror) {
            mirror if mirror.has(&commit).unwrap_or(false) => mirror.remote_calls(&commit, None, &remote.url),
            // The pass ran on another replica, so this mirror lacks the commit.
            _ => fetch_calls(&data_dir, &remote, commit.as_str(), None),
        });
        let calls = calls.await?;
        let (found, pending, seen, paths) = Default::default();
        let mut search = Self { tip, began: Instant::now(), found, pending, seen, fetches: 0, paths };
        search.add(proxy, calls);
        Ok(search)
    }

    fn add(&mut self, proxy: &Proxy, calls: BTreeSet<String>) {
        let new = calls.into_iter().filter(|source| self.seen.insert(source.clone()));
        for module in new.filter_map(|source| GitSource::on_forge(&proxy.forge.url, &source)) {
            if proxy.rules.may_fetch_modules_from(&proxy.own.path, &module.repo) {
                self.found.insert(module.repo.clone());
                self.pending.push_back(module);
            }
        }
    }

    /// Reads this module, and the other pending ones at the same ref of its repository.
    async fn follow(&mut self, proxy: &Proxy, connection: &Connection, module: GitSource) -> Result<()> {
        let GitSource { repo, reference, dir } = module;
        let (alike, others): (VecDeque<_>, _) =
            self.pending.drain(..).partition(|other| other.repo == repo && other.reference == reference);
        self.pending = others;
        self.fetches += 1;
        if !self.paths.contains_key(&repo) {
            self.paths.insert(repo.clone(), or_default(connection.forge.repo_by_path(&repo).await.map(Some))?);
        }
        let Some(present) = &self.paths[&repo] else { return Ok(()) };
        self.found.insert(present.path.to_lowercase());
        let (remote, data_dir) = (connection.forge.git_remote(present).await?, proxy.runs.config.data_dir.clone());
        let dirs = alike.into_iter().map(|other| other.dir).chain([dir]).collect();
        let calls = blocking(move || fetch_calls(&data_dir, &remote, &reference, Some(dirs))).await?;
        self.add(proxy, calls);
        Ok(())
    }
}

/// Fetches into a temporary directory under `data_dir`, which no run can read.
fn fetch_calls(
    data_dir: &Path,
    remote: &GitRemote,
    reference: &str,
    dirs: Option<Vec<String>>,
) -> Result<BTreeSet<String>> {
    std::fs::create_dir_all(data_dir.join("work"))?;
    let scratch = tempfile::Builder::new().prefix("module-").tempdir_in(data_dir.join("work"))?;
    let mirror = Mirror::new(scratch.path().to_owned());
    mirror.remote_calls(&mirror.fetch_one(remote, reference)?, dirs, &remote.url)
}
