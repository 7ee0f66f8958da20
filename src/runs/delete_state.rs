//! Deletes an empty state where the engine cannot: a local one, or one on the `http` backend.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::StatusCode;

use crate::model::{DEFAULT_WORKSPACE, StateStorage};
use crate::runner::{RunSpec, Variables, delete_local_state};

/// Call it once the state is known to be empty. Returns whether it was deleted: on any other backend that is up
/// to the runner.
pub async fn delete_state(data_dir: &Path, spec: &RunSpec, variables: &Variables) -> Result<bool> {
    match &spec.source.storage {
        StateStorage::Local => delete_local_state(data_dir, spec),
        StateStorage::Http { address, username, password } if spec.source.workspace == DEFAULT_WORKSPACE => {
            let client =
                reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(Duration::from_secs(60));
            let mut request = client.build()?.delete(address);
            if let Some(username) = username.as_deref().or(variables.get("TF_HTTP_USERNAME")) {
                request = request.basic_auth(username, password.as_deref().or(variables.get("TF_HTTP_PASSWORD")));
            }
            let response = request.send().await.map_err(reqwest::Error::without_url);
            let status = response.context("the state server did not answer")?.status();
            ensure!(
                !status.is_server_error() || status == StatusCode::NOT_IMPLEMENTED,
                "the state server answered {status}"
            );
            Ok(status.is_success() || status == StatusCode::NOT_FOUND)
        }
        _ => Ok(false),
    }
}
