//! Takes the state that a run left out of its checkout, also when the engine could not save it.

use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;

use crate::disk::is_full;
use crate::model::{Operation, RunId, SOURCE_MTIME};
use crate::plan::{ApplyLog, Diagnostic, Severity};
use crate::runner::checkout::local_state::{LocalState, Saved, is_whole};
use crate::runner::files::{read, read_inside};
use crate::runner::job::Job;
use crate::runner::run_dir::RunDir;
use crate::runner::spec::RunSpec;

/// Where the state is that a run left.
pub enum Secured {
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
    /// Ends a run that the store does not know, and removes its own files. Its checkout may have passed to another
    /// run, and is left to the garbage collector.
    pub fn discard(data_dir: &Path, id: &RunId) -> Result<()> {
        let dir = Self::without_checkout(data_dir, id);
        dir.cancel()?;
        dir.wait()?;
        if let Some(job) = Job::read(&dir.control).filter(|job| job.writes) {
            let fallback = fallback(&job.work, &job.dir, &ApplyLog::read(&read(&dir.events_file())))?;
            let copy = job.local_state.map(|state| state.unsaved(id)).transpose()?.flatten();
            fallback.or(copy).map(|state| set_aside(data_dir, id, &state)).transpose()?;
        }
        dir.remove_control()
    }

    /// Takes the state out of the checkout, which is about to go. Safe to repeat.
    pub fn secure_state(&self, spec: &RunSpec, journal: &ApplyLog, succeeded: bool) -> Result<Secured> {
        let restores = match &spec.operation {
            Operation::Restore(_) => true,
            Operation::Apply(_) | Operation::ForceUnlock(_) | Operation::Exec { .. } => false,
            _ => return Ok(Secured::InPlace),
        };
        if self.data_dir.join(aside_name(&spec.id)).exists() {
            return Ok(Secured::Aside(aside_name(&spec.id)));
        }
        let fallback = fallback(&self.work, &self.root(spec), journal)?;
        let aside = |state: &[u8]| set_aside(&self.data_dir, &spec.id, state).map(Secured::Aside);
        let Some(local_state) = LocalState::of(spec, self) else {
            return Ok(fallback.as_deref().map_or(Ok(Secured::InPlace), aside)?);
        };
        if restores && !succeeded {
            return Ok(local_state.release(&spec.id).map(|()| Secured::InPlace)?);
        }
        match local_state.save(&spec.id, fallback.as_deref()) {
            Ok(Saved::Copy) => Ok(Secured::InPlace),
            Ok(Saved::Fallback) => Ok(Secured::Mended),
            Ok(Saved::Nothing) => Ok(Secured::Lost),
            // The caller waits for room, and tries again.
            Err(error) if is_full(&error) => Err(error.into()),
            Err(error) => {
                tracing::error!("cannot replace the kept state: {error}");
                Ok(fallback.or(local_state.unsaved(&spec.id)?).as_deref().map_or(Ok(Secured::Lost), aside)?)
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
pub fn fallback(work: &Path, root: &Path, journal: &ApplyLog) -> io::Result<Option<Vec<u8>>> {
    let left = root.join("errored.tfstate");
    let is_new = left.symlink_metadata().is_ok_and(|file| file.mtime() != SOURCE_MTIME.cast_signed());
    let written = is_new.then(|| read_inside(work, &left)).transpose()?;
    Ok(written.into_iter().chain(journal.state_dump.clone().map(String::into_bytes)).find(|state| is_whole(state)))
}

fn aside_name(run: &RunId) -> String {
    format!("errored/{run}.tfstate")
}

/// Returns the file's name under `data_dir`.
pub fn set_aside(data_dir: &Path, run: &RunId, state: &[u8]) -> io::Result<String> {
    let (dir, name) = (data_dir.join("errored"), aside_name(run));
    std::fs::create_dir_all(&dir)?;
    let mut draft = tempfile::NamedTempFile::new_in(dir)?;
    draft.write_all(state)?;
    draft.persist(data_dir.join(&name))?.sync_all()?;
    Ok(name)
}
