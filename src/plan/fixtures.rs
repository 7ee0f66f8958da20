//! Plans for tests: the engines' own from `tests/plans`, and made-up ones.

use std::path::{Path, PathBuf};

use serde_json::{Value as Json, json};

use super::{Plan, Secrets};

pub fn directory() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/plans")
}

pub fn bytes(file: &str) -> Vec<u8> {
    std::fs::read(directory().join(file)).unwrap()
}

/// The plan in `tests/plans/<name>.json`.
pub fn recorded(name: &str) -> Plan {
    Plan::read(&bytes(&format!("{name}.json")), &Secrets::default()).unwrap()
}

/// A plan with these top-level fields.
pub fn plan(mut fields: Json) -> Plan {
    fields["format_version"] = "1.2".into();
    fields["planned_values"] = json!({});
    Plan::read(fields.to_string().as_bytes(), &Secrets::default()).unwrap()
}

pub fn plan_of(resources: impl IntoIterator<Item = Json>) -> Plan {
    plan(json!({ "resource_changes": Json::from_iter(resources) }))
}

/// An entry of `resource_changes`. `actions` is a list such as `delete,create`.
pub fn resource(address: &str, actions: &str, mut change: Json) -> Json {
    let (type_name, name) = address.split('[').next().unwrap().split_once('.').unwrap();
    change["actions"] = actions.split(',').collect();
    json!({ "address": address, "mode": "managed", "type": type_name, "name": name, "change": change })
}
