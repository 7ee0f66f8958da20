//! Runs the engine on a scratch copy of a plan's source, to prove a fix or to read the graph.
//!
//! A trial only ever plans and reads. It takes no lock, and writes to no real state.

use std::path::{Component, Path};

use anyhow::{Result, ensure};

use super::checkout::bundle;
use super::checkout::local_backend::LocalBackend;
use super::files;
use super::invocation::When;
use super::launch::Launch;
use super::run_dir::RunDir;
use super::spec::RunSpec;
use super::tool;
use crate::findings::{EngineOutput, Trial};
use crate::model::{FileEdit, Operation, PlanOperation, Question, StateStorage};

/// Override files are merged in the order of their names, and this one must follow a local state's.
const OVERRIDE_FILE: &str = "zzzzzzzz_furrow_scratch_override.tf.json";
const SCRATCH_STATE: &str = "scratch-state";

impl Launch<'_> {
    /// Blocks until the trial ends. The inputs hold the plan's bundle, if it has one.
    pub fn trial(self, planned: &PlanOperation, trial: &Trial) -> Result<EngineOutput> {
        let mut spec = self.spec.clone();
        if let Trial::State = trial {
            spec.operation = Operation::Inspect(Question::Reads);
        }
        let scratch_state = match *trial {
            Trial::GraphOnState { state, .. } => Some(state),
            Trial::PlanFromNothing { .. } => Some(&[][..]),
            _ => None,
        };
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
        job.steps.extend(match *trial {
            Trial::Again => vec![plan(true), tool::show(&file), tool::pull_state().when(When::MainFailed)],
            Trial::Plan { edits, refresh } => {
                dir.write_edits(edits)?;
                vec![plan(refresh), tool::show(&file)]
            }
            Trial::Graph => {
                // `lay_out` removed the plan file, as it does for all but an apply.
                launch.inputs.bundle.iter().try_for_each(|archive| bundle::unpack_plan(archive, &file))?;
                vec![tool::graph(&file), tool::pull_state()]
            }
            Trial::GraphOnState { edits, .. } => {
                dir.write_edits(edits)?;
                vec![plan(false), tool::graph(&file)]
            }
            // The inspection's own steps pull it.
            Trial::State => Vec::new(),
            Trial::PlanFromNothing { edits } => {
                dir.write_edits(edits)?;
                vec![plan(true), tool::show(&file)]
            }
        });
        if let Some(state) = scratch_state {
            dir.use_scratch_state(&spec, state)?;
            job.init.keeps_backend = false;
            job.unit.iter_mut().for_each(|unit| unit.has_scratch_state = true);
        }
        launch.spawn(&job)?;
        Ok(dir.observed())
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
