//! Local states: those that furrow stores under `data_dir`, for roots with no backend or the `local` one.
//!
//! Each run works on a copy in its checkout. After a run that may write, the copy replaces the state by a rename, but
//! only if it is a complete state file. The replaced version goes into a history.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::disk_space;
use super::local_backend::{LocalBackend, STATE_FILE, WORKSPACES};
use crate::model::{DEFAULT_WORKSPACE, Digest, Operation, RepoKey, RunId, RunSource, StateStorage};
use crate::plan::{Secrets, State};
use crate::runner::files::{
    create_parent, entries, entries_at, ignore_missing, read_inside, read_text, remove_file, remove_tree, replace,
};
use crate::runner::run_dir::{RunDir, STATE_COPIES};
use crate::runner::spec::RunSpec;

/// Override files are merged in the order of their names, and this one must come last.
pub const OVERRIDE_FILE: &str = "zzzzzzzz_furrow_override.tf.json";
const HISTORY: &str = "history";
/// Followed by a run's id, it names the file that reserves disk space for the run's new state.
const INCOMING: &str = "incoming-";
/// A version in the history is named after the time at which it was replaced.
const VERSION_NAME: &str = "%Y%m%dT%H%M%S%.3fZ";
const HISTORY_LIFE: Duration = Duration::from_secs(30 * 24 * 3600);
const MOST_VERSIONS: usize = 100;

#[derive(Debug, Serialize, Deserialize)]
pub struct LocalState {
    /// Holds this workspace's state and its history.
    dir: PathBuf,
    pub workspace: String,
    /// The run's checkout.
    work: PathBuf,
}

/// What became of the state that a run produced.
#[derive(Debug, PartialEq, Eq)]
pub enum Saved {
    /// The engine saved it, to its backend or to the run's copy of a local state.
    ByEngine,
    /// The engine could not write the run's copy, so furrow saved the engine's `errored.tfstate` or state dump.
    ByFurrow,
    /// It is not the current state. It is in the file of this name under `data_dir`, for the operator to push.
    Aside(String),
    /// The run left no complete state, so the local state is unchanged.
    Lost,
}

/// An earlier version of a local state.
pub struct StateVersion {
    pub name: String,
    pub replaced_at: Timestamp,
    /// `None` if it is encrypted.
    pub resources: Option<usize>,
}

impl LocalState {
    pub fn of(spec: &RunSpec, dir: &RunDir) -> Option<Self> {
        (spec.source.storage == StateStorage::Local).then(|| Self {
            dir: dir_of(&dir.data_dir, &spec.subject.repo, &spec.source),
            workspace: spec.source.workspace.clone(),
            work: dir.work.clone(),
        })
    }

    /// A saved plan names this path, so it is the same for every run in one checkout.
    fn copy(&self) -> PathBuf {
        self.backend().state_file(&self.workspace)
    }

    pub fn backend(&self) -> LocalBackend {
        LocalBackend(self.work.join(STATE_COPIES))
    }

    /// Whether objects in the state may need a provider that the configuration no longer names.
    pub fn names_a_provider(&self) -> bool {
        match read_text(&self.copy()) {
            Ok(state) => state.split(r#"provider[\""#).skip(1).any(|rest| !rest.starts_with("terraform.io/builtin/")),
            Err(error) => error.kind() != ErrorKind::NotFound,
        }
    }

    /// Copies the state into the checkout, and points the root at the copy.
    pub fn lay_out(&self, spec: &RunSpec, root: &Path) -> Result<()> {
        let is_file_name = Path::new(&self.workspace).file_name().is_some_and(|name| *name == *self.workspace);
        ensure!(is_file_name, "a workspace's name must be one plain word");
        let copy = self.copy();
        remove_tree(&self.work.join(STATE_COPIES))?;
        create_parent(&copy)?;
        match &spec.operation {
            Operation::Restore(version) => {
                std::fs::copy(self.dir.join(HISTORY).join(version), copy).context("cannot read that version")?;
            }
            _ => ignore_missing(std::fs::copy(self.dir.join(STATE_FILE), copy).map(drop))?,
        }
        // `state rm` and `state mv` put a backup there whatever `workspace_dir` says, and fail without it.
        let edits = spec.operation.is_state_command() || spec.operation.applied_edit().is_some();
        if edits && self.workspace != DEFAULT_WORKSPACE {
            let backups = root.join("terraform.tfstate.d");
            remove_tree(&backups)?;
            std::fs::create_dir_all(backups.join(&self.workspace))?;
        }
        Ok(replace(&root.join(OVERRIDE_FILE), self.backend().override_file().as_bytes())?)
    }

    /// The current state. Empty if there is none.
    pub fn read(&self) -> io::Result<Vec<u8>> {
        match std::fs::read(self.dir.join(STATE_FILE)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            read => read,
        }
    }

    fn incoming(&self, run: &RunId) -> PathBuf {
        self.dir.join(format!("{INCOMING}{run}"))
    }

    /// Reserves disk space for a run's new state. Only a run with a reservation can replace the state.
    pub fn reserve(&self, run: &RunId, bytes: u64) -> io::Result<()> {
        std::fs::create_dir_all(self.dir.join(HISTORY))?;
        disk_space::reserve(&self.incoming(run), bytes)
    }

    /// Drops the reservation, and leaves the state unchanged.
    pub fn release(&self, run: &RunId) -> io::Result<()> {
        remove_file(&self.incoming(run))
    }

    /// Replaces the state with the run's copy, or with `fallback` if the engine could not write the copy. It uses up
    /// the reservation, so a second call does nothing.
    pub fn save(&self, run: &RunId, fallback: Option<&[u8]>) -> io::Result<Saved> {
        if !self.incoming(run).exists() {
            // A run that began before an upgrade has no reservation. The caller sets its fallback aside.
            let is_saved = fallback.is_none_or(|state| self.read().is_ok_and(|current| current == state));
            return if is_saved { Ok(Saved::ByEngine) } else { Err(io::Error::other("the run reserved no space")) };
        }
        let (copy, current) = (read_inside(&self.work, &self.copy())?, self.read()?);
        let (new, saved) = match fallback {
            Some(state) => (state, Saved::ByFurrow),
            None if copy == current || is_complete_state(&copy) => (copy.as_slice(), Saved::ByEngine),
            None => (current.as_slice(), Saved::Lost),
        };
        if new != current {
            self.fill(run, new)?;
            if !current.is_empty() {
                let version = Timestamp::now().strftime(VERSION_NAME).to_string();
                std::fs::hard_link(self.dir.join(STATE_FILE), self.dir.join(HISTORY).join(version))?;
            }
            std::fs::rename(self.incoming(run), self.dir.join(STATE_FILE))?;
            File::open(&self.dir)?.sync_all()?;
        }
        self.release(run).map(|()| saved)
    }

    /// The run's copy, if [`Self::save`] has not been called and the copy is complete and differs from the state.
    pub fn unsaved(&self, run: &RunId) -> io::Result<Option<Vec<u8>>> {
        let copy = read_inside(&self.work, &self.copy())?;
        let is_new = self.incoming(run).exists() && self.read().ok().is_none_or(|current| current != copy);
        Ok((is_new && is_complete_state(&copy)).then_some(copy))
    }

    /// Writes into the reserved file without truncating it first, which would free the space.
    fn fill(&self, run: &RunId, state: &[u8]) -> io::Result<()> {
        let mut file = File::options().write(true).open(self.incoming(run))?;
        file.write_all(state)?;
        file.set_len(state.len() as u64)?;
        file.sync_all()
    }
}

/// Deletes a local state and its history, and returns whether it did. It checks again that the state is empty, since
/// the run saw only its own copy.
pub fn delete(data_dir: &Path, spec: &RunSpec) -> Result<bool> {
    let Some(state) = LocalState::of(spec, &RunDir::new(data_dir, spec)) else { return Ok(false) };
    let is_empty = resources_in(&state.read()?).is_none_or(|count| count == 0);
    if is_empty {
        remove_tree(&state.dir)?;
    }
    Ok(is_empty)
}

/// One directory for each repository, project directory and workspace, and none inside another.
fn dir_of(data_dir: &Path, repo: &RepoKey, source: &RunSource) -> PathBuf {
    let readable: String =
        source.dir.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).take(80).collect();
    let name = format!("{readable}-{}", Digest::of(&source.dir).prefix(12));
    let project = data_dir.join("state").join(repo.to_string()).join(name.trim_start_matches('-'));
    match source.workspace.as_str() {
        DEFAULT_WORKSPACE => project.join(DEFAULT_WORKSPACE),
        name => project.join(WORKSPACES).join(name),
    }
}

/// Whether these bytes are a complete state file, plain or encrypted.
pub fn is_complete_state(bytes: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Outline {
        lineage: Option<String>,
        encrypted_data: Option<serde::de::IgnoredAny>,
    }
    serde_json::from_slice(bytes)
        .is_ok_and(|Outline { lineage, encrypted_data }| lineage.is_some() || encrypted_data.is_some())
}

fn resources_in(state: &[u8]) -> Option<usize> {
    State::read(state, &Secrets::default()).ok().map(|state| state.resources.len())
}

/// The names in a history, newest first, each with when it was replaced.
fn history(dir: &Path) -> Vec<(Timestamp, String)> {
    let dated = |path: PathBuf| {
        let name = path.file_name()?.to_str()?.to_owned();
        Some((name.parse().ok()?, name))
    };
    let mut versions: Vec<(Timestamp, String)> = entries(&dir.join(HISTORY)).filter_map(dated).collect();
    versions.sort_by(|one, other| other.cmp(one));
    versions
}

/// Newest first.
pub fn versions(data_dir: &Path, repo: &RepoKey, source: &RunSource) -> Vec<StateVersion> {
    let dir = dir_of(data_dir, repo, source);
    let version = |(replaced_at, name): (Timestamp, String)| StateVersion {
        resources: std::fs::read(dir.join(HISTORY).join(&name)).ok().and_then(|state| resources_in(&state)),
        replaced_at,
        name,
    };
    history(&dir).into_iter().map(version).collect()
}

/// Removes old versions from each history, and the reservations of runs that have finished.
pub fn collect(data_dir: &Path) -> io::Result<()> {
    // The levels are forge, repository and project.
    let projects = entries_at(&data_dir.join("state"), 3);
    let workspaces = |project: &PathBuf| entries(&project.join(WORKSPACES)).chain([project.join(DEFAULT_WORKSPACE)]);
    for dir in projects.iter().flat_map(workspaces) {
        for (index, (replaced_at, name)) in history(&dir).into_iter().enumerate() {
            if index >= MOST_VERSIONS || replaced_at + HISTORY_LIFE < Timestamp::now() {
                remove_file(&dir.join(HISTORY).join(name))?;
            }
        }
        let is_unused = |path: &PathBuf| {
            let run = path.file_name().and_then(|name| name.to_str()?.strip_prefix(INCOMING));
            run.is_some_and(|run| !data_dir.join("runs").join(run).exists())
        };
        entries(&dir).filter(is_unused).try_for_each(|path| remove_file(&path))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: &str = r#"{"version": 4, "lineage": "a", "serial": 1}"#;
    const NEW: &str = r#"{"version": 4, "lineage": "a", "serial": 2}"#;

    fn local_state(data_dir: &Path) -> LocalState {
        let dir = data_dir.join("state/forge/1/prod/default");
        let local_state = LocalState { dir, workspace: DEFAULT_WORKSPACE.into(), work: data_dir.join("work") };
        std::fs::create_dir_all(local_state.work.join(STATE_COPIES)).unwrap();
        local_state.reserve(&RunId("run".into()), 4096).unwrap();
        std::fs::write(local_state.dir.join(STATE_FILE), OLD).unwrap();
        local_state
    }

    #[test]
    fn only_a_complete_state_replaces_the_old_one_which_stays_as_a_version() {
        let encrypted = r#"{"meta": {}, "encrypted_data": "AAAA", "encryption_version": "v0"}"#;
        for (copy, fallback, saved, current) in [
            (NEW, None, Saved::ByEngine, NEW),
            (encrypted, None, Saved::ByEngine, encrypted),
            (OLD, None, Saved::ByEngine, OLD),
            ("", None, Saved::Lost, OLD),
            ("{}", None, Saved::Lost, OLD),
            (&NEW[..30], None, Saved::Lost, OLD),
            (&NEW[..30], Some(NEW), Saved::ByFurrow, NEW),
        ] {
            let data_dir = tempfile::tempdir().unwrap();
            let (local_state, run) = (local_state(data_dir.path()), RunId("run".into()));
            std::fs::write(local_state.copy(), copy).unwrap();
            assert_eq!(local_state.save(&run, fallback.map(str::as_bytes)).unwrap(), saved, "{copy}");
            // The checkout may be another run's by the time that this one is collected again.
            std::fs::write(local_state.copy(), NEW.replace('2', "3")).unwrap();
            local_state.save(&run, None).unwrap();
            assert_eq!(local_state.read().unwrap(), current.as_bytes(), "{copy}");
            let read = |(_, name)| std::fs::read_to_string(local_state.dir.join(HISTORY).join::<String>(name)).unwrap();
            let versions: Vec<_> = history(&local_state.dir).into_iter().map(read).collect();
            assert_eq!(versions, Vec::from_iter((current != OLD).then_some(OLD)), "{copy}");
            assert!(!local_state.incoming(&run).exists());
        }
    }

    #[test]
    fn a_fallback_without_a_reservation_does_not_count_as_saved() {
        let data_dir = tempfile::tempdir().unwrap();
        let (state, run) = (local_state(data_dir.path()), RunId("unreserved".into()));
        assert!(state.save(&run, Some(NEW.as_bytes())).is_err());
        assert_eq!(state.save(&run, Some(OLD.as_bytes())).unwrap(), Saved::ByEngine);
    }

    #[test]
    fn a_symlink_instead_of_the_copy_brings_in_no_other_state() {
        let data_dir = tempfile::tempdir().unwrap();
        let local_state = local_state(data_dir.path());
        std::fs::write(data_dir.path().join("other"), NEW).unwrap();
        std::os::unix::fs::symlink(data_dir.path().join("other"), local_state.copy()).unwrap();
        assert_eq!(local_state.save(&RunId("run".into()), None).unwrap(), Saved::Lost);
    }

    #[test]
    fn old_versions_and_unused_reservations_are_collected() {
        let data_dir = tempfile::tempdir().unwrap();
        let local_state = local_state(data_dir.path());
        let names = [31, 29]
            .map(|days| (Timestamp::now() - Duration::from_secs(days * 86_400)).strftime(VERSION_NAME).to_string());
        names.iter().for_each(|name| std::fs::write(local_state.dir.join(HISTORY).join(name), OLD).unwrap());
        collect(data_dir.path()).unwrap();
        assert_eq!(Vec::from_iter(history(&local_state.dir).into_iter().map(|(_, name)| name)), names[1..]);
        assert!(!local_state.incoming(&RunId("run".into())).exists() && local_state.dir.join(STATE_FILE).exists());
    }
}
