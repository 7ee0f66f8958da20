//! `import`, `state mv` and `state rm`: tried on a copy of the state for the plan, and made on the state itself only if
//! that has not changed since.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::checkout::local_backend::LocalBackend;
use super::files::{create_parent, read, read_text, remove_file, replace};
use super::init::{BACKEND_FILE, workspace};
use super::invocation::{Invocation, Stage};
use super::run_dir::STATE_COPIES;
use super::session::Runner;
use super::tool;
use crate::model::Digest;

/// Override files are merged in the order of their names, and this one must come last.
const OVERRIDE_FILE: &str = "zzzzzzzz_furrow_trial_override.tf.json";
/// In the run's control directory, the record of the real backend while the root uses the copy.
const SET_ASIDE_FILE: &str = "real-backend.json";

/// Equal for two reads of one version of a state. A backend that has no state yet makes up a lineage for each read.
pub fn digest(pulled: &[u8]) -> Digest {
    #[derive(Deserialize, serde::Serialize)]
    struct Version<'a> {
        lineage: &'a str,
        serial: u64,
        #[serde(borrow)]
        resources: Vec<&'a RawValue>,
    }
    match serde_json::from_slice::<Version>(pulled) {
        Ok(version) if !version.resources.is_empty() => Digest::of(&version),
        Err(_) if !pulled.trim_ascii().is_empty() => Digest::of(&pulled),
        _ => Digest::of(&()),
    }
}

/// Points the root at a copy of the state that [`Stage::State`] has read, and runs `edit` on that. The root stays so
/// for the plan, until [`drop_copy`].
pub async fn try_on_copy(runner: &mut Runner<'_>, edit: &Invocation) -> Result<bool> {
    let (job, state) = (runner.job, read(&Stage::State.file(runner.control, "out")));
    // Which commands take the project's variables depends on it.
    runner.version().await?;
    // A local state is a copy in any case.
    if job.local_state.is_none() {
        let record = runner.sandboxed(|| read_text(&job.dir.join(BACKEND_FILE)))?;
        std::fs::write(runner.control.join(SET_ASIDE_FILE), record)?;
        let (copies, pulled) = (LocalBackend(job.work.join(STATE_COPIES)), job.temp.join("pulled.tfstate"));
        runner.sandboxed(|| use_local_backend(&job.dir, &copies).and_then(|()| replace(&pulled, state.as_slice())))?;
        // The engine writes the copy, since the root may have it encrypted.
        let push = Invocation::new(edit.stage, &["state", "push", "-force", &pulled.to_string_lossy()]);
        if digest(&state) != digest(&[]) && !runner.engine(&push).await? {
            return Ok(false);
        }
    }
    let backup = format!("-backup={}", job.temp.join("backup.tfstate").display());
    if !runner.engine(&tool::with_options(edit, &[backup])).await? {
        return Ok(false);
    }
    pull(runner).await.map(|()| true)
}

/// The engine refuses to work unless the root and the record name the same backend, so nothing in the root can lead it
/// back to the real one.
fn use_local_backend(root: &Path, copies: &LocalBackend) -> std::io::Result<()> {
    create_parent(&copies.state_file(&workspace::selected(root)))?;
    replace(&root.join(BACKEND_FILE), copies.record().as_bytes())?;
    replace(&root.join(OVERRIDE_FILE), copies.override_file().as_bytes())
}

/// Gives the root its own backend again, since the apply gets the checkout as the plan leaves it.
pub fn drop_copy(runner: &Runner<'_>) -> Result<()> {
    let (root, record) = (&runner.job.dir, read(&runner.control.join(SET_ASIDE_FILE)));
    if record.is_empty() {
        return Ok(());
    }
    runner.sandboxed(|| {
        remove_file(&root.join(OVERRIDE_FILE))?;
        replace(&root.join(BACKEND_FILE), record.as_slice())
    })
}

pub async fn check_unchanged(runner: &mut Runner<'_>, tried_on: &str) -> Result<()> {
    runner.version().await?;
    pull(runner).await?;
    ensure!(
        digest(&read(&Stage::Copy.file(runner.control, "out"))).0 == tried_on,
        "The state has changed since this was tried\nTo try it on the state as it is now, comment the command again."
    );
    Ok(())
}

async fn pull(runner: &mut Runner<'_>) -> Result<()> {
    if !runner.engine(&Invocation { stage: Stage::Copy, ..tool::pull_state() }).await? {
        bail!("The state cannot be read\n{}", String::from_utf8_lossy(&read(&Stage::Copy.file(runner.control, "err"))));
    }
    Ok(())
}
