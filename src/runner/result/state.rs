//! Rescues a run's state from its checkout, including when the engine could not save it.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::disk::is_full;
use crate::model::{Operation, RunId};
use crate::plan::{ApplyLog, Diagnostic};
use crate::runner::checkout::local_state::{LocalState, Saved, is_complete_state};
use crate::runner::files::{read, read_inside, write_atomically};
use crate::runner::job::Job;
use crate::runner::run_dir::{ERRORED_FILE, JOB_FILE, RunDir};
use crate::runner::spec::RunSpec;
use crate::runner::terragrunt::Report;

impl RunDir {
    /// Stops a run that the store does not know, and removes its control directory. Another run may be using its
    /// checkout by now, so that is left to the garbage collector.
    pub fn discard(data_dir: &Path, id: &RunId) -> Result<()> {
        let dir = Self::without_checkout(data_dir, id);
        dir.cancel()?;
        dir.wait()?;
        if let Some(job) = Job::read(&dir.control).filter(|job| job.writes) {
            let errored = dir.errored_state(&job.work, &Report::read(&dir.control).engine_dir.unwrap_or(job.dir))?;
            let fallback = unsaved(errored, &ApplyLog::read(&read(&dir.events_file())));
            let copy = job.local_state.map(|state| state.unsaved(id)).transpose()?.flatten();
            fallback.or(copy).map(|state| set_aside(data_dir, id, &state)).transpose()?;
        }
        dir.remove_control()
    }

    /// Saves the state before the checkout is removed. Safe to repeat.
    pub fn save_state(&self, spec: &RunSpec, fallback: Option<Vec<u8>>, succeeded: bool) -> Result<Saved> {
        let restores = match &spec.operation {
            Operation::Restore(_) => true,
            Operation::Apply(_) | Operation::ForceUnlock(_) | Operation::Exec { .. } => false,
            _ => return Ok(Saved::ByEngine),
        };
        if self.data_dir.join(aside_name(&spec.id)).exists() {
            return Ok(Saved::Aside(aside_name(&spec.id)));
        }
        let aside = |state: &[u8]| set_aside(&self.data_dir, &spec.id, state);
        let Some(local_state) = LocalState::of(spec, self) else {
            return Ok(fallback.as_deref().map_or(Ok(Saved::ByEngine), aside)?);
        };
        if restores && !succeeded {
            return Ok(local_state.release(&spec.id).map(|()| Saved::ByEngine)?);
        }
        match local_state.save(&spec.id, fallback.as_deref()) {
            Ok(saved) => Ok(saved),
            // The caller waits for disk space, and tries again.
            Err(error) if is_full(&error) => Err(error.into()),
            Err(error) => {
                tracing::error!("cannot replace the local state: {error}");
                Ok(fallback.or(local_state.unsaved(&spec.id)?).as_deref().map_or(Ok(Saved::Lost), aside)?)
            }
        }
    }

    /// Where the run's engine has worked.
    pub(super) fn engine_dir(&self, spec: &RunSpec) -> PathBuf {
        Report::read(&self.control).engine_dir.unwrap_or_else(|| self.root(spec))
    }

    /// The `errored.tfstate` that this run's engine has written in `root`.
    pub(super) fn errored_state(&self, work: &Path, root: &Path) -> io::Result<Option<String>> {
        let left = root.join(ERRORED_FILE);
        let modified = |path: &Path| path.symlink_metadata().and_then(|file| file.modified()).ok();
        let is_new = modified(&left) >= modified(&self.control.join(JOB_FILE));
        let written = is_new.then(|| read_inside(work, &left)).transpose()?;
        Ok(written.filter(|state| is_complete_state(state)).and_then(|state| String::from_utf8(state).ok()))
    }
}

/// The state that an engine could not save. It writes that to a file, or failing that prints it.
pub(super) fn unsaved(written: Option<String>, apply_log: &ApplyLog) -> Option<Vec<u8>> {
    written.or_else(|| apply_log.state_dump.clone()).map(String::into_bytes).filter(|state| is_complete_state(state))
}

impl Saved {
    pub fn is_current(&self) -> bool {
        matches!(self, Self::ByEngine | Self::ByFurrow)
    }

    pub fn diagnostic(&self) -> Option<Diagnostic> {
        Some(match self {
            Self::ByEngine => return None,
            Self::ByFurrow => Diagnostic::warning(
                "The engine could not write the state, and furrow has saved it",
                "Nothing needs to be pushed. The disk under data_dir may be full.",
            ),
            Self::Aside(name) => Diagnostic::error(
                "The engine could not save the state, so furrow set a copy aside",
                format!(
                    "It is {name} in data_dir. The operator must restore it with `state push` before the next apply."
                ),
            ),
            Self::Lost => Diagnostic::error(
                "The run left no complete state, so the state is unchanged",
                "The engine was killed, or the disk under data_dir is full.",
            ),
        })
    }
}

fn aside_name(run: &RunId) -> String {
    format!("errored/{run}.tfstate")
}

fn set_aside(data_dir: &Path, run: &RunId, state: &[u8]) -> io::Result<Saved> {
    write_atomically(&data_dir.join(aside_name(run)), state)?.sync_all()?;
    Ok(Saved::Aside(aside_name(run)))
}
