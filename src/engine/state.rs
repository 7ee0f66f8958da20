//! What the engine cannot do for a state: keep one that it could not save, and delete some.

use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::StatusCode;

use super::files::read_inside;
use super::kept::{Kept, Saved, is_whole};
use super::{RunDir, Variables};
use crate::disk::is_full;
use crate::model::{DEFAULT_WORKSPACE, Operation, Run, RunId, SOURCE_MTIME, StateStorage};
use crate::plan::{Diagnostic, Journal, Severity};

/// Where the state is that a run left.
pub(super) enum Secured {
    /// Where the engine put it.
    InPlace,
    /// The engine could not write it, and furrow has.
    Mended,
    /// Under this name in `data_dir`, and not in force.
    Aside(String),
    /// The run's copy is not whole, so the kept state is as before.
    Lost,
}

impl RunDir {
    /// Takes the state out of the checkout, which is about to go. Safe to repeat.
    pub(super) fn secure_state(&self, run: &Run, journal: &Journal, succeeded: bool) -> Result<Secured> {
        let restores = match &run.operation {
            Operation::Apply(_) => false,
            Operation::Exec { restores, .. } => restores.is_some(),
            _ => return Ok(Secured::InPlace),
        };
        if self.data_dir.join(aside_name(&run.id)).exists() {
            return Ok(Secured::Aside(aside_name(&run.id)));
        }
        let fallback = fallback(&self.work, &self.root(run), journal)?;
        let aside = |state: &[u8]| set_aside(&self.data_dir, &run.id, state).map(Secured::Aside);
        let Some(kept) = Kept::of(run, self) else {
            return Ok(fallback.as_deref().map_or(Ok(Secured::InPlace), aside)?);
        };
        if restores && !succeeded {
            return Ok(kept.release(&run.id).map(|()| Secured::InPlace)?);
        }
        match kept.save(&run.id, fallback.as_deref()) {
            Ok(Saved::Copy) => Ok(Secured::InPlace),
            Ok(Saved::Fallback) => Ok(Secured::Mended),
            Ok(Saved::Nothing) => Ok(Secured::Lost),
            // The caller waits for room, and tries again.
            Err(error) if is_full(&error) => Err(error.into()),
            Err(error) => {
                tracing::error!("cannot replace the kept state: {error}");
                Ok(fallback.or(kept.unsaved(&run.id)?).as_deref().map_or(Ok(Secured::Lost), aside)?)
            }
        }
    }
}

impl Secured {
    pub fn is_in_force(&self) -> bool {
        matches!(self, Self::InPlace | Self::Mended)
    }

    pub fn diagnostic(&self) -> Option<Diagnostic> {
        Some(match self {
            Self::InPlace => return None,
            Self::Mended => Diagnostic {
                severity: Severity::Warning,
                ..Diagnostic::error(
                    "The engine could not write the state, and furrow has saved it",
                    "Nothing needs to be pushed. The disk under data_dir may be full.",
                )
            },
            Self::Aside(name) => Diagnostic::error(
                "The engine could not save the state, and furrow kept the copy",
                format!(
                    "The operator finds it in data_dir, as {name}. Restore it with `state push` before the next apply."
                ),
            ),
            Self::Lost => Diagnostic::error(
                "The run left no whole state, so the state is as it was before",
                "The engine was killed, or the disk under data_dir is full.",
            ),
        })
    }
}

/// An engine that cannot save a state writes it beside the root, or failing that prints it.
pub(super) fn fallback(work: &Path, root: &Path, journal: &Journal) -> io::Result<Option<Vec<u8>>> {
    let left = root.join("errored.tfstate");
    let is_new = left.symlink_metadata().is_ok_and(|file| file.mtime() != SOURCE_MTIME.cast_signed());
    let written = is_new.then(|| read_inside(work, &left)).transpose()?;
    Ok(written.into_iter().chain(journal.state_dump.clone().map(String::into_bytes)).find(|state| is_whole(state)))
}

fn aside_name(run: &RunId) -> String {
    format!("errored/{run}.tfstate")
}

/// Returns the file's name under `data_dir`.
pub(super) fn set_aside(data_dir: &Path, run: &RunId, state: &[u8]) -> io::Result<String> {
    let (dir, name) = (data_dir.join("errored"), aside_name(run));
    std::fs::create_dir_all(&dir)?;
    let mut draft = tempfile::NamedTempFile::new_in(dir)?;
    draft.write_all(state)?;
    draft.persist(data_dir.join(&name))?.sync_all()?;
    Ok(name)
}

/// Deletes what `workspace delete` cannot, once a state has been seen to be empty. Returns whether
/// it did: other backends keep their default workspace.
pub async fn delete_state(dir: &RunDir, run: &Run, variables: &Variables) -> Result<bool> {
    match &run.source.storage {
        StateStorage::Local => Kept::of(run, dir).map_or(Ok(false), |kept| kept.delete()),
        _ if run.source.workspace != DEFAULT_WORKSPACE => Ok(false),
        StateStorage::Backend => Ok(false),
        StateStorage::Http { address, username, password } => {
            let client =
                reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(Duration::from_secs(60));
            let mut request = client.build()?.delete(address);
            if let Some(username) = username.as_deref().or(variables.get("TF_HTTP_USERNAME")) {
                request = request.basic_auth(username, password.as_deref().or(variables.get("TF_HTTP_PASSWORD")));
            }
            let status = request
                .send()
                .await
                .map_err(reqwest::Error::without_url)
                .context("the state server did not answer")?
                .status();
            ensure!(
                !status.is_server_error() || status == StatusCode::NOT_IMPLEMENTED,
                "the state server answered {status}"
            );
            Ok(status.is_success() || status == StatusCode::NOT_FOUND)
        }
    }
}
