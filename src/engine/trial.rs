//! Runs the engine on a scratch copy of a plan's source, to prove a fix or to read the graph.
//!
//! A trial only ever plans and reads. It takes no lock, and writes to no real state.

use std::path::{Component, Path};

use anyhow::{Result, ensure};
use serde_json::json;

use super::files::{self, absent, read};
use super::job::{Step, StepName, When, plan_args, step};
use super::run_dir::{CANCEL_FILE, RunDir};
use super::{Materials, bundle};
use crate::findings::{Observed, Trial};
use crate::model::{DEFAULT_WORKSPACE, FileEdit, PlanOperation, Run, StateStorage};

/// Overrides are merged in the order of their names, and this one must follow that of a kept state.
const OVERRIDE_FILE: &str = "zzzzzzzz_furrow_scratch_override.tf.json";

impl RunDir {
    /// Blocks until the trial ends. `materials` holds the plan's bundle, if it has one.
    pub fn run_trial(
        &self,
        run: &Run,
        planned: &PlanOperation,
        materials: &Materials,
        trial: &Trial,
    ) -> Result<Observed> {
        let mut run = run.clone();
        if let Trial::GraphOnState { .. } = trial {
            // The real backend is out of the picture, and so are its settings.
            run.source.storage = StateStorage::Backend;
            run.source.backend_config.clear();
        }
        self.lay_out(&run, materials)?;
        let file = self.plan_file().display().to_string();
        let plan = |refresh: bool| {
            let mut args = plan_args(planned, &run.source, &file);
            args.extend((!refresh).then(|| "-refresh=false".to_owned()));
            Step { args, ..step(StepName::Main, When::NothingFailed, &[]) }
        };
        let show = step(StepName::Show, When::MainRan, &["show", "-json", &file]);
        let graph = step(StepName::Graph, When::NothingFailed, &["graph", &format!("-plan={file}")]);
        let pull = |when| step(StepName::State, when, &["state", "pull"]);
        let steps = match *trial {
            Trial::Again => vec![plan(true), show, pull(When::MainFailed)],
            Trial::Plan { edits, refresh } => {
                self.write_edits(edits)?;
                vec![plan(refresh), show]
            }
            Trial::Graph => {
                // A layout drops the plan file, but for an apply.
                materials.bundle.iter().try_for_each(|archive| bundle::unpack(archive, &self.work))?;
                vec![graph, pull(When::NothingFailed)]
            }
            Trial::GraphOnState { edits, state } => {
                self.write_edits(edits)?;
                self.use_scratch_state(&run, state)?;
                vec![plan(false), graph]
            }
        };
        self.launch(&run, materials, steps)?;
        Ok(self.observed())
    }

    /// What the steps of the last launch printed, be it a plan's or a trial's.
    pub fn observed(&self) -> Observed {
        let exit = self.exit().unwrap_or_default();
        let printed = |step: StepName| read(&step.file(&self.control, "out"));
        let output = |step| (exit.succeeded(step) == Some(true)).then(|| printed(step));
        Observed {
            events: printed(StepName::Main),
            plan: output(StepName::Show),
            graph: output(StepName::Graph),
            state: output(StepName::State),
        }
    }

    pub fn is_cancelled(&self) -> bool {
        self.control.join(CANCEL_FILE).exists()
    }

    fn write_edits(&self, edits: &[FileEdit]) -> Result<()> {
        let checkout = self.work.join("source");
        edits.iter().try_for_each(|edit| replace(&checkout, &edit.path, edit.after.as_deref().map(str::as_bytes)))
    }

    /// The workspace keeps its name, which the source may read.
    fn use_scratch_state(&self, run: &Run, state: &[u8]) -> Result<()> {
        let dir = self.work.join("scratch-state");
        let file = match run.source.workspace.as_str() {
            DEFAULT_WORKSPACE => "scratch-state/terraform.tfstate".to_owned(),
            name => format!("scratch-state/{name}/terraform.tfstate"),
        };
        replace(&self.work, &file, Some(state))?;
        let local = json!({ "path": dir.join("terraform.tfstate"), "workspace_dir": dir });
        let content = json!({ "terraform": { "backend": { "local": local } } }).to_string();
        replace(&self.root(run), OVERRIDE_FILE, Some(content.as_bytes()))
    }
}

/// Writes or removes a file under `top`, through no symlink and in no downloaded module.
fn replace(top: &Path, relative: &str, content: Option<&[u8]>) -> Result<()> {
    let mut path = top.to_owned();
    for part in Path::new(relative).components() {
        let is_plain = matches!(part, Component::Normal(name) if name != ".terraform");
        ensure!(is_plain && (path == top || !path.is_symlink()), "{relative} is no file of the checkout");
        std::fs::create_dir_all(&path)?;
        path.push(part);
    }
    Ok(match content {
        Some(content) => files::replace(&path, content),
        None => absent(std::fs::remove_file(path)),
    }?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_stays_in_the_checkout() {
        let (top, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let kept = outside.path().join("main.tf");
        std::fs::write(&kept, "kept").unwrap();
        std::os::unix::fs::symlink(outside.path(), top.path().join("dir")).unwrap();
        std::os::unix::fs::symlink(&kept, top.path().join("link.tf")).unwrap();

        for path in ["dir/main.tf", "../main.tf", kept.to_str().unwrap(), "app/.terraform/modules/a/main.tf"] {
            assert!(replace(top.path(), path, Some(b"new")).is_err(), "{path}");
        }
        for path in ["link.tf", "stubs/store/main.tf"] {
            replace(top.path(), path, Some(b"new")).unwrap();
            assert_eq!(std::fs::read(top.path().join(path)).unwrap(), b"new");
        }
        assert_eq!(std::fs::read(kept).unwrap(), b"kept");
    }
}
