//! The other states that a plan's or a state's `terraform_remote_state` data sources read.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::model::{Backend, DEFAULT_WORKSPACE, RemoteState};

pub const TYPE: &str = "terraform_remote_state";

#[derive(Deserialize)]
struct Attributes {
    backend: String,
    #[serde(default)]
    config: Value,
    workspace: Option<String>,
}

/// `None` if its backend is not known yet.
pub fn read(attributes: &RawValue) -> Option<RemoteState> {
    let Attributes { backend, config, workspace } = serde_json::from_str(attributes.get()).ok()?;
    // A state file wraps the value together with its type.
    let config = config.get("type").and(config.get("value")).unwrap_or(&config);
    Some(RemoteState {
        backend: Backend::from_json(&backend, config),
        workspace: workspace.unwrap_or(DEFAULT_WORKSPACE.into()),
    })
}
