//! Runs the engine on a scratch copy of a plan's source, to prove a fix or to read the graph.
//!
//! A trial only ever plans and reads. It takes no lock, and writes to no real state.

use std::path::{Component, Path};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::checkout::bundle;
use super::checkout::local_backend::LocalBackend;
use super::files;
use super::invocation::When;
use super::launch::Launch;
use super::run_dir::RunDir;
use super::spec::RunSpec;
use super::tool;
use crate::findings::Trial;
use crate::model::{FileEdit, Operation, Question, StateStorage};

/// Override files are merged in the order of their names, and this one must follow a local state's.
const OVERRIDE_FILE: &str = "zzzzzzzz_furrow_scratch_override.tf.json";
const SCRATCH_STATE: &str = "scratch-state";

/// A [`Trial`] that owns its data.
#[derive(Serialize, Deserialize)]
pub struct TrialSpec {
    goal: Goal,
    edits: Vec<FileEdit>,
    /// It stands in for the real one.
    state: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Goal {
    Again,
    Plan { refresh: bool },
    SavedGraph,
    Graph,
    State,
}

impl From<&Trial<'_>> for TrialSpec {
    fn from(trial: &Trial) -> Self {
        let (goal, edits, state): (_, &[_], Option<&[u8]>) = match *trial {
            Trial::Again => (Goal::Again, &[], None),
            Trial::Plan { edits, refresh } => (Goal::Plan { refresh }, edits, None),
            Trial::Graph => (Goal::SavedGraph, &[], None),
            Trial::GraphOnState { edits, state } => (Goal::Graph, edits, Some(state)),
            Trial::State => (Goal::State, &[], None),
            Trial::PlanFromNothing { edits } => (Goal::Plan { refresh: true }, edits, Some(&[])),
        };
        Self { goal, edits: edits.to_vec(), state: state.map(|state| String::from_utf8_lossy(state).into_owned()) }
    }
}

impl Launch<'_> {
    /// Blocks until the trial ends. The inputs hold the plan's bundle, if it has one.
    pub fn trial(self, TrialSpec { goal, edits, state: scratch_state }: &TrialSpec) -> Result<()> {
        let planned = self.spec.operation.planned().context("this run has no plan")?;
        let mut spec = self.spec.clone();
        if *goal == Goal::State {
            spec.operation = Operation::Inspect(Question::Reads);
        }
        if scratch_state.is_some() {
            // A scratch state replaces the real backend, so the backend's settings must not be passed.
            spec.source.storage = StateStorage::Backend;
            spec.source.backend_config.clear();
            spec.source.address = None;
        }
        let launch = Launch { spec: &spec, ..self };
        let mut job = launch.lay_out()?;
        let (dir, file) = (&launch.dir, launch.dir.plan_file());
        let plan = |refresh| tool::plan(planned, &spec.source, &file, refresh);
        dir.write_edits(edits)?;
        job.steps.extend(match *goal {
            Goal::Again => vec![plan(true), tool::show(&file), tool::pull_state().when(When::MainFailed)],
            Goal::Plan { refresh } => vec![plan(refresh), tool::show(&file)],
            Goal::SavedGraph => {
                // `lay_out` removed the plan file, as it does for all but an apply.
                if let Some(archive) = &launch.inputs.bundle {
                    files::replace(&file, bundle::plan_in(archive)?)?;
                }
                vec![tool::graph(&file), tool::pull_state()]
            }
            Goal::Graph => vec![plan(false), tool::graph(&file)],
            // The inspection's own steps pull it.
            Goal::State => Vec::new(),
        });
        if let Some(state) = scratch_state {
            dir.use_scratch_state(&spec, state.as_bytes())?;
            job.init.keeps_backend = false;
            job.unit.iter_mut().for_each(|unit| unit.has_scratch_state = true);
        }
        launch.spawn(&job)
    }
}

impl RunDir {
    fn write_edits(&self, edits: &[FileEdit]) -> Result<()> {
        edits.iter().try_for_each(|edit| replace(&self.source(), &edit.path, edit.after.as_deref().map(str::as_bytes)))
    }

    /// The workspace keeps its name, which the source may read.
    fn use_scratch_state(&self, spec: &RunSpec, state: &[u8]) -> Result<()> {
        let file = LocalBackend(SCRATCH_STATE.into()).state_file(&spec.source.workspace);
        replace(&self.work, &file.to_string_lossy(), Some(state))?;
        let content = LocalBackend(self.work.join(SCRATCH_STATE)).override_file();
        replace(&self.overlay(spec), OVERRIDE_FILE, Some(content.as_bytes()))
    }
}

/// Writes or removes a file under `top`. It refuses a path through a symlink or into `.terraform`.
fn replace(top: &Path, relative: &str, content: Option<&[u8]>) -> Result<()> {
    let mut path = top.to_owned();
    for part in Path::new(relative).components() {
        let is_plain = matches!(part, Component::Normal(name) if name != ".terraform");
        ensure!(is_plain && (path == top || !path.is_symlink()), "{relative} is not a file in the checkout");
        path.push(part);
    }
    Ok(match content {
        Some(content) => files::replace(&path, content),
        None => files::remove_file(&path),
    }?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_stays_in_the_checkout() {
        let (top, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let target = outside.path().join("main.tf");
        std::fs::write(&target, "unchanged").unwrap();
        std::os::unix::fs::symlink(outside.path(), top.path().join("dir")).unwrap();
        std::os::unix::fs::symlink(&target, top.path().join("link.tf")).unwrap();

        for path in ["dir/main.tf", "../main.tf", target.to_str().unwrap(), "app/.terraform/modules/a/main.tf"] {
            assert!(replace(top.path(), path, Some(b"new")).is_err(), "{path}");
        }
        for path in ["link.tf", "stubs/store/main.tf"] {
            replace(top.path(), path, Some(b"new")).unwrap();
            assert_eq!(std::fs::read(top.path().join(path)).unwrap(), b"new");
        }
        assert_eq!(std::fs::read(target).unwrap(), b"unchanged");
    }
}
