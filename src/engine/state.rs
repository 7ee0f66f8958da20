//! State that the engine cannot look after alone: kept under `data_dir`, or behind `http`.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::files::{absent, read_text, remove_tree, replace};
use super::{RunDir, Variables};
use crate::model::{DEFAULT_WORKSPACE, Digest, Run, RunId, SOURCE_MTIME, StateHome, Task};

/// Overrides are merged in the order of their names, and this one must come last.
pub(super) const OVERRIDE_FILE: &str = "zzzzzzzz_furrow_override.tf.json";
const STATE_FILE: &str = "terraform.tfstate";
const STATE_FILES: [&str; 2] = [STATE_FILE, "terraform.tfstate.backup"];

/// One directory for each repository and project directory, and none inside another.
fn kept_dir(data_dir: &Path, run: &Run) -> PathBuf {
    let readable: String =
        run.recipe.dir.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).take(80).collect();
    let name = format!("{readable}-{}", Digest::of(&run.recipe.dir).prefix(12));
    data_dir.join("state").join(run.subject.repo.to_string()).join(name.trim_start_matches('-'))
}

/// A state under `data_dir`, for a root that has no backend or a local one.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Kept {
    /// Holds this workspace's state and no other, so that the sandbox can open it alone.
    pub dir: PathBuf,
    pub workspace: String,
    /// Stands in for the workspaces that the run must not see.
    scratch: PathBuf,
}

impl Kept {
    pub fn of(run: &Run, dir: &RunDir) -> Option<Self> {
        let (all, workspace) = (kept_dir(&dir.data_dir, run), run.recipe.workspace.clone());
        let own = if workspace == DEFAULT_WORKSPACE {
            all.join(DEFAULT_WORKSPACE)
        } else {
            all.join("workspaces").join(&workspace)
        };
        (run.recipe.home == StateHome::Kept).then(|| Self { dir: own, workspace, scratch: dir.home() })
    }

    /// The directory of a named workspace and its siblings.
    pub fn siblings(&self) -> Option<PathBuf> {
        self.dir.parent().filter(|_| self.workspace != DEFAULT_WORKSPACE).map(Path::to_owned)
    }

    fn backend(&self) -> Value {
        match self.siblings() {
            Some(siblings) => json!({ "path": self.scratch.join(STATE_FILE), "workspace_dir": siblings }),
            None => json!({ "path": self.dir.join(STATE_FILE), "workspace_dir": self.scratch.join("workspaces") }),
        }
    }

    /// What `init` would write for this backend. The engine corrects the hash when the settings agree.
    pub fn backend_record(&self) -> String {
        json!({ "version": 3, "backend": { "type": "local", "config": self.backend(), "hash": 0 } }).to_string()
    }

    /// Whether objects in the state may need a provider that the configuration no longer names.
    pub fn names_a_provider(&self) -> bool {
        match read_text(&self.dir.join(STATE_FILE)) {
            Ok(state) => state.split(r#"provider[\""#).skip(1).any(|rest| !rest.starts_with("terraform.io/builtin/")),
            Err(error) => error.kind() != ErrorKind::NotFound,
        }
    }

    /// Points the root at this state.
    pub fn redirect(&self, run: &Run, root: &Path) -> Result<()> {
        ensure!(
            Path::new(&self.workspace).file_name().is_some_and(|name| name == self.workspace.as_str()),
            "a workspace's name must be one plain word"
        );
        match self.siblings() {
            Some(siblings) => std::fs::create_dir_all(siblings)?,
            None => self.settle_default()?,
        }
        // `state rm` and `state mv` put a backup there whatever `workspace_dir` says, and fail without it.
        if matches!(run.task, Task::Exec { .. }) && self.workspace != DEFAULT_WORKSPACE {
            let backups = root.join("terraform.tfstate.d");
            remove_tree(&backups)?;
            std::fs::create_dir_all(backups.join(&self.workspace))?;
        }
        let content = json!({ "terraform": { "backend": { "local": self.backend() } } });
        Ok(replace(&root.join(OVERRIDE_FILE), content.to_string().as_bytes())?)
    }

    /// The first layout had the default workspace's files one level up, above all the others.
    fn settle_default(&self) -> std::io::Result<()> {
        std::fs::create_dir_all(&self.dir)?;
        let unmoved = STATE_FILES.iter().filter(|name| !self.dir.join(name).exists());
        unmoved
            .into_iter()
            .try_for_each(|name| absent(std::fs::rename(self.dir.with_file_name(name), self.dir.join(name))))
    }
}

/// An engine that cannot write to its backend leaves the only copy of the state in the checkout.
/// Returns where, under `data_dir`, that copy now is.
pub(super) fn rescue(data_dir: &Path, run: &RunId, root: &Path) -> Result<Option<String>> {
    let (left, name) = (root.join("errored.tfstate"), format!("errored/{run}.tfstate"));
    if left.symlink_metadata().is_ok_and(|file| file.is_file() && file.mtime() != SOURCE_MTIME.cast_signed()) {
        std::fs::create_dir_all(data_dir.join("errored"))?;
        // Unlike a copy, this needs no room on a disk that may be full.
        std::fs::rename(&left, data_dir.join(&name))
            .or_else(|_| std::fs::copy(&left, data_dir.join(&name)).map(drop))?;
        File::open(data_dir.join(&name))?.sync_all()?;
    }
    Ok(data_dir.join(&name).exists().then_some(name))
}

/// Deletes what `workspace delete` cannot, once a state has been seen to be empty. Returns whether
/// the state is gone: other backends keep their default workspace.
pub async fn delete_state(data_dir: &Path, run: &Run, variables: &Variables) -> Result<bool> {
    match &run.recipe.home {
        _ if run.recipe.workspace != DEFAULT_WORKSPACE => Ok(true),
        StateHome::Backend => Ok(false),
        StateHome::Kept => {
            for name in STATE_FILES {
                absent(std::fs::remove_file(kept_dir(data_dir, run).join(DEFAULT_WORKSPACE).join(name)))?;
            }
            Ok(true)
        }
        StateHome::Http { address, username, password } => {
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
