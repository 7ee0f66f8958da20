//! Finds where a project's state is, from its backend, before any engine runs.

use std::collections::BTreeMap;

use crate::model::{
    DEFAULT_WORKSPACE, Digest, Entry, LocateError, Location, PullNumber, RepoKey, Root, StateId, StateStorage,
};

/// The backend settings that identify a state, as opposed to those for reaching it. They make up the state id, which is
/// stored, so never change a list here.
fn location_keys(kind: &str) -> Option<&'static [&'static str]> {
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

/// Locates a project's state. `pull` matters only for an ephemeral project.
pub fn locate(repo: &RepoKey, entry: &Entry, root: &Root, pull: PullNumber) -> Result<Location, LocateError> {
    if let Some(fault) = &root.fault {
        return Err(LocateError::Source(fault.clone()));
    }
    let location = for_pull(repo, entry, root, pull)?;
    if entry.ephemeral && for_pull(repo, entry, root, PullNumber(pull.0 + 1))?.state_id == location.state_id {
        return Err(LocateError::SameForEveryPull);
    }
    Ok(location)
}

fn for_pull(repo: &RepoKey, entry: &Entry, root: &Root, pull: PullNumber) -> Result<Location, LocateError> {
    let fill = |text: &String| text.replace("{pr}", &pull.to_string());
    let workspace = fill(&entry.workspace);
    let Some(backend) = root.backend.as_ref().filter(|backend| backend.kind != "local") else {
        let state_id = state_id(&("kept", repo.to_string(), &entry.dir, &workspace));
        return Ok(Location { state_id, workspace, backend_config: Vec::new(), storage: StateStorage::Local });
    };
    let mut settings = backend.settings.clone();
    for (key, value) in &root.backend_settings {
        let is_inline = root.backend_config.contains(&format!("{key}={value}"));
        settings.insert(key.clone(), Some(if is_inline { fill(value) } else { value.clone() }));
    }
    let mut place = BTreeMap::new();
    for (key, value) in &settings {
        let unused = key == "workspace_key_prefix" && workspace == DEFAULT_WORKSPACE;
        if unused || location_keys(&backend.kind).is_some_and(|keys| !keys.contains(&key.as_str())) {
            continue;
        }
        let value = value.as_deref().ok_or_else(|| LocateError::NotALiteral(key.clone()))?;
        place.insert(key.as_str(), without_login(value));
    }
    let setting = |key: &str| settings.get(key).cloned().flatten();
    let storage = match (backend.kind.as_str(), setting("address")) {
        ("http", Some(address)) => {
            StateStorage::Http { address, username: setting("username"), password: setting("password") }
        }
        ("http", None) => return Err(LocateError::NoHttpAddress),
        _ => StateStorage::Backend,
    };
    let state_id = state_id(&(&backend.kind, &place, &workspace));
    Ok(Location { state_id, workspace, backend_config: root.backend_config.iter().map(fill).collect(), storage })
}

/// Strips the login from a URL, so that a new password does not change the state id.
fn without_login(value: &str) -> String {
    let parts = value.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.split_once('@')?)));
    match parts {
        Some((scheme, (login, rest))) if !login.contains('/') => format!("{scheme}://{rest}"),
        _ => value.to_owned(),
    }
}

fn state_id(parts: &impl serde::Serialize) -> StateId {
    StateId(Digest::of(parts).prefix(24))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Backend, BlobId, Checkout, RepoId};

    fn root(kind: &str, block: &[(&str, &str)], config: &[(&str, &str)]) -> Root {
        let literal = |value: &str| (!value.starts_with("var.")).then(|| value.to_owned());
        Root {
            files: Default::default(),
            follows_commit: false,
            engine: Default::default(),
            binary: None,
            inputs: Digest::of(&""),
            checkout: Checkout { id: BlobId(String::new()), tree: "0".repeat(40).parse().unwrap(), paths: Vec::new() },
            var_files: Vec::new(),
            backend_config: config.iter().map(|(key, value)| format!("{key}={value}")).collect(),
            backend: Some(Backend {
                kind: kind.into(),
                settings: block.iter().map(|(key, value)| ((*key).into(), literal(value))).collect(),
            }),
            backend_settings: config.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect(),
            blocks: [].into(),
            fault: None,
        }
    }

    fn find(dir: &str, ephemeral: bool, root: &Root) -> Result<StateId, LocateError> {
        let repo = RepoKey { forge: "forge".into(), id: RepoId(1) };
        locate(&repo, &Entry { ephemeral, ..Entry::discovered(dir) }, root, PullNumber(7))
            .map(|location| location.state_id)
    }

    #[test]
    fn state_ids_are_stored_so_they_never_change() {
        let remote = find("web", false, &root("s3", &[("bucket", "b"), ("key", "web")], &[])).unwrap();
        let local = find("web", false, &root("local", &[], &[])).unwrap();
        insta::assert_snapshot!(format!("{remote} {local}"), @"13013b5fa0cc55d7202a5ea7 cfe2573375e0f25d6a2b3d41");
    }

    #[test]
    fn only_the_place_of_the_state_makes_its_id() {
        let web = find("web", false, &root("s3", &[("bucket", "b"), ("key", "web")], &[]));
        assert_eq!(find("moved", false, &root("s3", &[("bucket", "b"), ("profile", "var.x")], &[("key", "web")])), web);
        assert_ne!(find("web", false, &root("s3", &[("bucket", "b"), ("key", "web")], &[("key", "db")])), web);
        let database = |url| find("web", false, &root("pg", &[("conn_str", url)], &[]));
        assert_eq!(database("postgres://u:old@db/x"), database("postgres://u:new@db/x"));
        assert_ne!(find("web", false, &root("local", &[], &[])), find("moved", false, &root("local", &[], &[])));
    }

    #[test]
    fn a_state_that_cannot_be_told_apart_is_refused() {
        assert_eq!(
            find("web", false, &root("s3", &[("key", "var.key")], &[])),
            Err(LocateError::NotALiteral("key".into()))
        );
        let shared = root("s3", &[("key", "prod")], &[("profile", "pr-{pr}")]);
        assert_eq!(find("web", true, &shared), Err(LocateError::SameForEveryPull));
        assert!(find("web", true, &root("s3", &[], &[("key", "pr-{pr}")])).is_ok());
    }
}
