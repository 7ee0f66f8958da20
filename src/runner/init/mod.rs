//! Gets a root ready to plan, and checks that it has ended up with the run's state.
//!
//! `init` is skipped for a root with no providers, modules or remote backend, and when the last one is in the cache.

mod backend;
mod cache;
pub mod collisions;
pub mod lock_file;
pub mod needs;
pub mod providers;
pub mod workspace;

use anyhow::{Result, ensure};

pub use backend::{BACKEND_FILE, check as check_backend};
pub use cache::{CACHE_DIR, CACHE_LIFE};

use super::checkout::local_state::OVERRIDE_FILE;
use super::checkout::modules::MODULES_FILE;
use super::checkout::{clone, lfs};
use super::files::{remove_file, replace, write_atomically};
use super::invocation::{Invocation, Stage};
use super::job::{Expected, InitCacheSlot};
use super::session::Runner;
use super::{tool, var_files};
use crate::model::Backend;
use cache::InitCache;
use needs::Needs;

const OVERRIDE_ASIDE: &str = ".furrow-override";

pub async fn initialise(runner: &mut Runner<'_>, invocation: &Invocation) -> Result<bool> {
    let (job, root) = (runner.job, &runner.job.dir);
    workspace::check_steps(runner)?;
    let needs = runner.sandboxed(|| workspace::select(root, &job.init.workspace).map(|()| Needs::of(root)))?;
    if !job.init.variable_options.is_empty() || !runner.additions.variable_options.is_empty() {
        let version = runner.version().await?;
        if job.applies && needs.reads_values && var_files::must_be_copied(job.engine, version) {
            let options = [&runner.additions.variable_options[..], &job.init.variable_options].concat();
            let values = runner.sandboxed(|| var_files::copy_into(root, &options))?;
            runner.additions.variables.extend(values.into_iter().map(|(name, value)| (name, Some(value))));
        }
    }
    let is_local = job.local_state.is_some();
    if is_local && needs.may_have_backend && job.init.expected != Expected::Unchecked {
        if !confirm_local(runner, invocation).await? {
            return Ok(false);
        }
        runner.sandboxed(|| workspace::select(root, &job.init.workspace))?;
    }
    if !job.init.keeps_backend {
        runner.sandboxed(|| remove_file(&root.join(BACKEND_FILE)))?;
    }

    let succeeded = install(runner, invocation, needs).await?;
    let recorded = runner.sandboxed(|| Ok(backend::recorded(root)))?;
    let Some(backend) = recorded.or(succeeded.then(Backend::local)).filter(|_| !runner.is_stopped()) else {
        return Ok(false);
    };
    backend::check(runner, &backend)?;
    runner.lacks_workspace |= workspace::has_moved(runner)?;
    runner.is_init_unfinished = !succeeded;
    let may_go_on = runner.lacks_workspace || job.init.expected == Expected::Any || job.init.needs_no_providers;
    if !succeeded && may_go_on {
        remove_file(&Stage::Init.file(runner.control, "err"))?;
    }
    Ok(succeeded || may_go_on)
}

/// An `init` that may fail, and then leaves no trace.
pub async fn try_early(runner: &mut Runner<'_>, invocation: &Invocation) -> Result<bool> {
    let succeeded = initialise(runner, &Invocation { stage: Stage::Init, ..invocation.clone() }).await;
    (runner.exit.wrong_state, runner.lacks_workspace, runner.is_init_unfinished) = (false, false, false);
    ["out", "err"].iter().try_for_each(|extension| remove_file(&Stage::Init.file(runner.control, extension)))?;
    succeeded
}

/// The backend that `init` has recorded, and the selected workspace.
pub fn current(runner: &Runner<'_>) -> Result<(Option<Backend>, String)> {
    let root = &runner.job.dir;
    runner.sandboxed(|| Ok((backend::recorded(root), workspace::selected(root))))
}

/// Fails if the steps since `init` have led the engine to another state, by a command or by a variable.
pub fn recheck(runner: &mut Runner<'_>) -> Result<()> {
    let Some(before) = runner.initialised.take() else { return Ok(()) };
    ensure!(
        current(runner)? == before,
        "A step after `init` changed the backend or the workspace\nSet the project's `workspace`, and give the backend \
         its settings before or in `init`."
    );
    before.0.map_or(Ok(()), |backend| backend::check(runner, &backend))
}

/// Runs `init` without furrow's own backend, which would hide one that the root has got since it was located. Returns
/// whether the root has none, or the `local` one.
async fn confirm_local(runner: &mut Runner<'_>, init: &Invocation) -> Result<bool> {
    let (root, settings) = (&runner.job.dir, &runner.job.init.backend_options);
    let (own, aside) = (root.join(OVERRIDE_FILE), root.join(OVERRIDE_ASIDE));
    runner.sandboxed(|| std::fs::rename(&own, &aside))?;
    let succeeded = workspace::init(runner, &Invocation { args: [&init.args[..], settings].concat(), ..*init }).await?;
    let backend = runner.sandboxed(|| {
        let backend = backend::recorded(root);
        remove_file(&root.join(BACKEND_FILE)).and_then(|()| std::fs::rename(&aside, &own)).map(|()| backend)
    })?;
    match backend.or(succeeded.then(Backend::local)) {
        Some(backend) => backend::check(runner, &backend).map(|()| true),
        None => Ok(false),
    }
}

/// Runs `init`, unless its result can be had without it.
async fn install(runner: &mut Runner<'_>, invocation: &Invocation, mut needs: Needs) -> Result<bool> {
    let (job, root) = (runner.job, &runner.job.dir);
    let local_state =
        job.local_state.as_ref().filter(|local_state| job.init.allows_shortcuts && !local_state.names_a_provider());
    let slot = job.init.cache_slot.as_ref();
    let cached = slot.and_then(InitCacheSlot::read);
    let pending = runner.sandboxed(|| {
        if let Some(local_state) = local_state.filter(|_| needs.is_nothing() && !root.join(lock_file::NAME).exists()) {
            return replace(&root.join(BACKEND_FILE), local_state.backend().record().as_bytes()).map(|()| None);
        }
        // A remote module's branch or version range may have moved.
        let slot = slot.filter(|_| !needs.unsure && !needs.has_remote_modules);
        let key = slot.map(|slot| cache::key(slot, &needs, root, invocation));
        match cached.filter(|cached| Some(&cached.key) == key.as_ref()) {
            Some(cached) => cached.restore(root).map(|()| None),
            None => Ok(Some(key)),
        }
    })?;
    let Some(key) = pending else { return Ok(true) };

    if needs.has_remote_modules && !root.join(MODULES_FILE).exists() {
        // The modules must be downloaded to learn which providers and files they need.
        if !runner.engine(&tool::get_modules()).await? {
            return Ok(false);
        }
        needs = runner.sandboxed(|| Ok(Needs::of(root)))?;
    }
    if needs.has_remote_modules {
        lfs::fetch_for_modules(runner).await?;
    }
    if needs.may_use_any_file && job.origin.as_ref().is_some_and(|origin| !origin.is_whole) {
        clone::complete(runner, true).await?;
    }
    providers::link_cached(runner, &needs).await?;
    if runner.is_stopped() || !workspace::init(runner, invocation).await? {
        return Ok(false);
    }
    if let (Some(slot), Some(key)) = (slot, key)
        && let Some(cached) = runner.sandboxed(|| Ok(InitCache::take(key, job)))?
    {
        write_atomically(&slot.file, &serde_json::to_vec(&cached)?)?;
    }
    Ok(true)
}
