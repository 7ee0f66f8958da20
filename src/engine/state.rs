//! State that the engine cannot look after alone: kept under `data_dir`, or behind `http`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::StatusCode;
use serde_json::json;

use super::Variables;
use super::files::{absent, replace};
use crate::model::{Digest, Run, StateHome, Task};

/// Overrides are merged in the order of their names, and this one must come last.
const OVERRIDE_FILE: &str = "zzzzzzzz_furrow_override.tf.json";

/// One directory for each repository and project directory, and none inside another.
fn kept_dir(data_dir: &Path, run: &Run) -> PathBuf {
    let readable: String =
        run.recipe.dir.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).take(80).collect();
    let name = format!("{readable}-{}", Digest::of(&run.recipe.dir).prefix(12));
    data_dir.join("state").join(run.subject.repo.to_string()).join(name.trim_start_matches('-'))
}

/// Points a root that has no backend, or a local one, at its kept state.
pub(super) fn redirect(data_dir: &Path, run: &Run, root: &Path) -> Result<()> {
    if run.recipe.home != StateHome::Kept {
        return Ok(());
    }
    let dir = kept_dir(data_dir, run);
    std::fs::create_dir_all(&dir)?;
    // `state rm` and `state mv` put a backup there whatever `workspace_dir` says, and fail without it.
    if matches!(run.task, Task::Exec { .. }) && run.recipe.workspace != "default" {
        std::fs::create_dir_all(root.join("terraform.tfstate.d").join(&run.recipe.workspace))?;
    }
    let backend = json!({ "path": dir.join("terraform.tfstate"), "workspace_dir": dir.join("workspaces") });
    let content = json!({ "terraform": { "backend": { "local": backend } } });
    Ok(replace(&root.join(OVERRIDE_FILE), content.to_string().as_bytes())?)
}

/// Deletes what `workspace delete` cannot, once a state has been seen to be empty. Returns whether
/// the state is gone: other backends keep their default workspace.
pub async fn delete_state(data_dir: &Path, run: &Run, variables: &Variables) -> Result<bool> {
    match &run.recipe.home {
        _ if run.recipe.workspace != "default" => Ok(true),
        StateHome::Backend => Ok(false),
        StateHome::Kept => {
            for name in ["terraform.tfstate", "terraform.tfstate.backup"] {
                absent(std::fs::remove_file(kept_dir(data_dir, run).join(name)))?;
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
