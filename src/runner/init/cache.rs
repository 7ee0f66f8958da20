//! The result of a pull request's last `init` on a state, which a later push reuses if its inputs are the same.
//!
//! It is taken before any plan runs, and holds no code: only `RECORDS`, and symlinks to providers that no run can write
//! to.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::backend::BACKEND_FILE;
use super::needs::Needs;
use super::providers::INSTALLED;
use super::{lock_file, workspace};
use crate::model::Digest;
use crate::runner::checkout::modules::MODULES_FILE;
use crate::runner::files::{age, entries_at, link, read_json, read_text, replace};
use crate::runner::invocation::Invocation;
use crate::runner::job::{InitCacheSlot, Job};

pub const CACHE_DIR: &str = "inits";
pub const CACHE_LIFE: Duration = Duration::from_secs(24 * 60 * 60);
const RECORDS: [&str; 4] = [BACKEND_FILE, workspace::FILE, MODULES_FILE, lock_file::NAME];

#[derive(Serialize, Deserialize)]
pub(super) struct InitCache {
    pub key: Digest,
    /// The contents of `RECORDS`, by their path from the root.
    records: BTreeMap<PathBuf, String>,
    links: BTreeMap<PathBuf, PathBuf>,
}

pub(super) fn key(slot: &InitCacheSlot, needs: &Needs, root: &Path, init: &Invocation) -> Digest {
    let settings = init.args.iter().filter_map(|arg| arg.strip_prefix("-backend-config="));
    let files: Vec<_> = settings.chain([lock_file::NAME]).map(|file| read_text(&root.join(file)).ok()).collect();
    Digest::of(&(&slot.fingerprint, &init.args, &needs.outline, &needs.providers, files))
}

impl InitCacheSlot {
    pub(super) fn read(&self) -> Option<InitCache> {
        let is_usable = |cached: &InitCache| cached.links.values().all(|target| target.exists());
        read_json(&self.file).filter(|cached| !self.ignores_entry && age(&self.file) < CACHE_LIFE && is_usable(cached))
    }
}

impl InitCache {
    /// Records what `init` left. `None` if a provider is inside the checkout, where the project's code could change it.
    pub fn take(key: Digest, job: &Job) -> Option<Self> {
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

    pub fn restore(&self, root: &Path) -> io::Result<()> {
        self.records.iter().try_for_each(|(file, text)| replace(&root.join(file), text.as_bytes()))?;
        self.links.iter().try_for_each(|(path, target)| link(target, &root.join(path)))
    }
}
