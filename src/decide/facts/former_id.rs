//! The id that a store of format 5 or older gave a state: a digest of some backend settings, as they were spelled.
//!
//! Only the source can say which address such a record has, so this last part of its migration waits until a pass
//! reads the project. The record then keeps its id for good.

use std::collections::BTreeMap;

use crate::model::{Backend, DEFAULT_WORKSPACE, Digest, StateId};

fn counted_keys(kind: &str) -> Option<&'static [&'static str]> {
    Some(match kind {
        "s3" => &["bucket", "key", "workspace_key_prefix"],
        "gcs" => &["bucket", "prefix"],
        "azurerm" => &["storage_account_name", "container_name", "key"],
        "http" => &["address"],
        "pg" => &["conn_str", "schema_name", "table_name"],
        "consul" => &["address", "path"],
        "kubernetes" => &["host", "config_context", "namespace", "secret_suffix"],
        "cos" | "oss" => &["bucket", "prefix", "key"],
        "oci" => &["namespace", "bucket", "key", "workspace_key_prefix"],
        "remote" | "cloud" => {
            &["hostname", "organization", "workspaces.name", "workspaces.prefix", "workspaces.project"]
        }
        _ => return None,
    })
}

/// `backend` is what the source and the project's `backend_config` say.
pub fn former_id(backend: &Backend, workspace: &str) -> Option<StateId> {
    let mut place = BTreeMap::new();
    for (key, value) in &backend.settings {
        let is_unused = key == "workspace_key_prefix" && workspace == DEFAULT_WORKSPACE;
        if !is_unused && counted_keys(&backend.kind).is_none_or(|keys| keys.contains(&key.as_str())) {
            place.insert(key.as_str(), without_login(value.as_deref()?));
        }
    }
    Some(StateId(Digest::of(&(&backend.kind, &place, workspace)).prefix(24)))
}

fn without_login(value: &str) -> String {
    let parts = value.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.split_once('@')?)));
    match parts {
        Some((scheme, (login, rest))) if !login.contains('/') => format!("{scheme}://{rest}"),
        _ => value.to_owned(),
    }
}
