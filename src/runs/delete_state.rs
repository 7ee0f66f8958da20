//! Deletes an empty state where the engine cannot: a local one, or one on the `http` backend.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::StatusCode;

use crate::model::{DEFAULT_WORKSPACE, StateStorage};
use crate::runner::{RunSpec, Variables};

/// Deletes what `workspace delete` cannot, once a state has been seen to be empty. Returns whether
/// it did: other backends keep their default workspace.
pub async fn delete_state(data_dir: &Path, spec: &RunSpec, variables: &Variables) -> Result<bool> {
    match &spec.source.storage {
        StateStorage::Local => crate::runner::delete_local_state(data_dir, spec),
        _ if spec.source.workspace != DEFAULT_WORKSPACE => Ok(false),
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
