//! Gets a root ready to plan, with as little of `init` as it takes.
//!
//! A root that needs nothing gets none. A later push gets what the last `init` for the same pull
//! request and state left, if all that it read is the same. That is recorded before any plan has run,
//! and holds no code: only three records, and links to what no run can write.

pub mod collisions;
pub mod lock_file;
pub mod needs;
pub mod providers;

use crate::runner::files::link;
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::files::{absent, age, entries, read_text, replace, write_whole};
use super::invocation::Invocation;
use super::job::{InitCacheSlot, Job};
use super::session::Runner;
use super::tool;
use crate::model::{DEFAULT_WORKSPACE, Digest};
use needs::{MODULES_FILE, Needs};
use providers::INSTALLED;

pub const MEMOS: &str = "inits";
pub const MEMO_LIFE: Duration = Duration::from_secs(24 * 60 * 60);
const BACKEND_FILE: &str = ".terraform/terraform.tfstate";
const WORKSPACE_FILE: &str = ".terraform/environment";
const RECORDS: [&str; 4] = [BACKEND_FILE, WORKSPACE_FILE, MODULES_FILE, lock_file::NAME];

#[derive(Serialize, Deserialize)]
struct InitCache {
    key: Digest,
    /// By path from the root.
    records: BTreeMap<PathBuf, String>,
    links: BTreeMap<PathBuf, PathBuf>,
}

pub async fn initialise(runner: &mut Runner<'_>, step: &Invocation) -> Result<bool> {
    let (job, root) = (runner.job, &runner.job.dir);
    let local_state =
        job.local_state.as_ref().filter(|local_state| job.init.is_as_laid_out && !local_state.names_a_provider());
    let memo = job.init.memo.as_ref();
    let earlier = memo.and_then(InitCacheSlot::read);
    let surveyed = runner.within(|| {
        // A committed one would choose another state than the one on record.
        [BACKEND_FILE, WORKSPACE_FILE].iter().try_for_each(|file| absent(std::fs::remove_file(root.join(file))))?;
        let needs = Needs::of(root);
        if let Some(local_state) = local_state.filter(|_| needs.is_nothing() && !root.join(lock_file::NAME).exists()) {
            return put(&root.join(BACKEND_FILE), &local_state.backend_record()).map(|()| None);
        }
        // A remote module's branch or version range may have moved.
        let key = memo.filter(|_| !needs.unsure && !needs.has_remote_modules).map(|memo| key(memo, &needs, root, step));
        match earlier.filter(|earlier| Some(&earlier.key) == key.as_ref()) {
            Some(earlier) => earlier.restore(root).map(|()| None),
            None => Ok(Some((needs, key))),
        }
    })?;
    let Some((mut needs, key)) = surveyed else { return Ok(true) };
    // Only then, since OpenTofu before 1.8 refuses these options on most commands.
    if needs.reads_values {
        runner.options = &job.init.early_values;
    }

    if needs.has_remote_modules && !root.join(MODULES_FILE).exists() {
        // Only then is it known which providers they need.
        if !runner.engine(&tool::get_modules(), job.init.variables.clone()).await? {
            return Ok(false);
        }
        needs = runner.within(|| Ok(Needs::of(root)))?;
    }
    providers::supply(runner, &needs).await?;
    if runner.is_stopped() || !collisions::outlast(runner, step, &job.init.variables).await? {
        return Ok(false);
    }
    if let (Some(place), Some(key)) = (memo, key)
        && let Some(memo) = runner.within(|| Ok(InitCache::take(key, job)))?
    {
        write_whole(&place.file, &serde_json::to_vec(&memo)?)?;
    }
    Ok(true)
}

/// A plan may have failed for something that a new `init` mends.
pub fn forget(job: &Job) {
    job.init.memo.iter().for_each(|memo| drop(std::fs::remove_file(&memo.file)));
}

/// The local backend's workspace is a directory, and to select it is to write its name down.
pub async fn select_workspace(runner: &mut Runner<'_>, step: &Invocation) -> Result<bool> {
    let job = runner.job;
    if let Some(local_state) = job.local_state.as_ref().filter(|_| job.init.is_as_laid_out) {
        return runner.within(|| put(&job.dir.join(WORKSPACE_FILE), &local_state.workspace)).map(|()| true);
    }
    collisions::outlast(runner, step, &BTreeMap::new()).await
}

pub fn selected_workspace(root: &Path) -> String {
    read_text(&root.join(WORKSPACE_FILE)).map_or(DEFAULT_WORKSPACE.into(), |name| name.trim().to_owned())
}

fn key(memo: &InitCacheSlot, needs: &Needs, root: &Path, init: &Invocation) -> Digest {
    let settings = init.args.iter().filter_map(|arg| arg.strip_prefix("-backend-config="));
    let files: Vec<_> = settings.chain([lock_file::NAME]).map(|file| read_text(&root.join(file)).ok()).collect();
    Digest::of(&(&memo.basis, &init.args, &needs.outline, &needs.providers, files))
}

fn put(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map(std::fs::create_dir_all).transpose()?;
    replace(path, text.as_bytes())
}

impl InitCacheSlot {
    fn read(&self) -> Option<InitCache> {
        let memo: InitCache = serde_json::from_slice(&std::fs::read(&self.file).ok()?).ok()?;
        (!self.afresh && age(&self.file) < MEMO_LIFE && memo.links.values().all(|target| target.exists()))
            .then_some(memo)
    }
}

impl InitCache {
    /// `None` if a provider lies in the checkout itself.
    fn take(key: Digest, job: &Job) -> Option<Self> {
        // Host, namespace, type, version and platform.
        let packages =
            (0..5).fold(vec![job.dir.join(INSTALLED)], |dirs, _| dirs.iter().flat_map(|dir| entries(dir)).collect());
        let work = job.work.canonicalize().ok()?;
        let links = packages.iter().filter(|package| package.is_dir()).map(|package| {
            let target = package.canonicalize().ok().filter(|target| !target.starts_with(&work))?;
            Some((package.strip_prefix(&job.dir).ok()?.to_owned(), target))
        });
        let records = RECORDS.iter().filter_map(|file| Some((file.into(), read_text(&job.dir.join(file)).ok()?)));
        Some(Self { key, records: records.collect(), links: links.collect::<Option<_>>()? })
    }

    fn restore(&self, root: &Path) -> io::Result<()> {
        self.records.iter().try_for_each(|(file, text)| put(&root.join(file), text))?;
        self.links.iter().try_for_each(|(place, target)| link(target, &root.join(place)))
    }
}
