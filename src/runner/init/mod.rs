//! Gets a root ready to plan, and skips `init` where that is safe.
//!
//! A root with no providers, modules or remote backend needs no `init`. A later push reuses the result of the last
//! `init` for the same pull request and state, if its inputs are the same. That result is cached before any plan runs,
//! and holds no code: only `RECORDS`, and symlinks to providers that no run can write to.

pub mod collisions;
pub mod lock_file;
pub mod needs;
pub mod providers;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::checkout::modules::MODULES_FILE;
use super::files::{age, entries_at, link, read_json, read_text, remove_file, replace, write_atomically};
use super::invocation::Invocation;
use super::job::{InitCacheSlot, Job};
use super::session::Runner;
use super::tool;
use crate::model::{DEFAULT_WORKSPACE, Digest};
use needs::Needs;
use providers::INSTALLED;

pub const CACHE_DIR: &str = "inits";
pub const CACHE_LIFE: Duration = Duration::from_secs(24 * 60 * 60);
const BACKEND_FILE: &str = ".terraform/terraform.tfstate";
const WORKSPACE_FILE: &str = ".terraform/environment";
const RECORDS: [&str; 4] = [BACKEND_FILE, WORKSPACE_FILE, MODULES_FILE, lock_file::NAME];

#[derive(Serialize, Deserialize)]
struct InitCache {
    key: Digest,
    /// The contents of `RECORDS`, by their path from the root.
    records: BTreeMap<PathBuf, String>,
    links: BTreeMap<PathBuf, PathBuf>,
}

pub async fn initialise(runner: &mut Runner<'_>, invocation: &Invocation) -> Result<bool> {
    let (job, root) = (runner.job, &runner.job.dir);
    let local_state =
        job.local_state.as_ref().filter(|local_state| job.init.allows_shortcuts && !local_state.names_a_provider());
    let slot = job.init.cache_slot.as_ref();
    let cached = slot.and_then(InitCacheSlot::read);
    let pending = runner.sandboxed(|| {
        // If committed, these files could select another state than the one that furrow has recorded.
        [BACKEND_FILE, WORKSPACE_FILE].iter().try_for_each(|file| remove_file(&root.join(file)))?;
        let needs = Needs::of(root);
        if let Some(local_state) = local_state.filter(|_| needs.is_nothing() && !root.join(lock_file::NAME).exists()) {
            return replace(&root.join(BACKEND_FILE), local_state.backend_record().as_bytes()).map(|()| None);
        }
        // A remote module's branch or version range may have moved.
        let key =
            slot.filter(|_| !needs.unsure && !needs.has_remote_modules).map(|slot| key(slot, &needs, root, invocation));
        match cached.filter(|cached| Some(&cached.key) == key.as_ref()) {
            Some(cached) => cached.restore(root).map(|()| None),
            None => Ok(Some((needs, key))),
        }
    })?;
    let Some((mut needs, key)) = pending else { return Ok(true) };
    // Only when needed, since OpenTofu before 1.8 refuses these options on most commands.
    if needs.reads_values {
        runner.options = &job.init.early_values;
    }

    if needs.has_remote_modules && !root.join(MODULES_FILE).exists() {
        // The modules must be downloaded to learn which providers they need.
        if !runner.engine(&tool::get_modules()).await? {
            return Ok(false);
        }
        needs = runner.sandboxed(|| Ok(Needs::of(root)))?;
    }
    providers::link_cached(runner, &needs).await?;
    if runner.is_stopped() || !collisions::run_with_retries(runner, invocation).await? {
        return Ok(false);
    }
    if let (Some(slot), Some(key)) = (slot, key)
        && let Some(cached) = runner.sandboxed(|| Ok(InitCache::take(key, job)))?
    {
        write_atomically(&slot.file, &serde_json::to_vec(&cached)?)?;
    }
    Ok(true)
}

/// For a local state, writing the workspace's name to `.terraform/environment` is all that selecting it takes.
pub async fn select_workspace(runner: &mut Runner<'_>, invocation: &Invocation) -> Result<bool> {
    let job = runner.job;
    if let Some(local_state) = job.local_state.as_ref().filter(|_| job.init.allows_shortcuts) {
        runner.sandboxed(|| replace(&job.dir.join(WORKSPACE_FILE), local_state.workspace.as_bytes()))?;
        return Ok(true);
    }
    collisions::run_with_retries(runner, invocation).await
}

pub fn selected_workspace(root: &Path) -> String {
    read_text(&root.join(WORKSPACE_FILE)).map_or(DEFAULT_WORKSPACE.into(), |name| name.trim().to_owned())
}

fn key(slot: &InitCacheSlot, needs: &Needs, root: &Path, init: &Invocation) -> Digest {
    let settings = init.args.iter().filter_map(|arg| arg.strip_prefix("-backend-config="));
    let files: Vec<_> = settings.chain([lock_file::NAME]).map(|file| read_text(&root.join(file)).ok()).collect();
    Digest::of(&(&slot.fingerprint, &init.args, &needs.outline, &needs.providers, files))
}

impl InitCacheSlot {
    fn read(&self) -> Option<InitCache> {
        let is_usable = |cached: &InitCache| cached.links.values().all(|target| target.exists());
        read_json(&self.file).filter(|cached| !self.ignores_entry && age(&self.file) < CACHE_LIFE && is_usable(cached))
    }
}

impl InitCache {
    /// Records what `init` left. `None` if a provider is inside the checkout, where the project's code could change it.
    fn take(key: Digest, job: &Job) -> Option<Self> {
        // The levels are host, namespace, type, version and platform.
        let packages = entries_at(&job.dir.join(INSTALLED), 5);
        let work = job.work.canonicalize().ok()?;
        let links = packages.iter().filter(|package| package.is_dir()).map(|package| {
            let target = package.canonicalize().ok().filter(|target| !target.starts_with(&work))?;
            Some((package.strip_prefix(&job.dir).ok()?.to_owned(), target))
        });
        let records = RECORDS.iter().filter_map(|file| Some((file.into(), read_text(&job.dir.join(file)).ok()?)));
        Some(Self { key, records: records.collect(), links: links.collect::<Option<_>>()? })
    }

    fn restore(&self, root: &Path) -> io::Result<()> {
        self.records.iter().try_for_each(|(file, text)| replace(&root.join(file), text.as_bytes()))?;
        self.links.iter().try_for_each(|(path, target)| link(target, &root.join(path)))
    }
}
