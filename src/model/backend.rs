//! A backend's settings, whether they come from the source or from the engine.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Its settings may hold credentials, so `Debug` leaves them out.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, derive_more::Debug)]
pub struct Backend {
    pub kind: String,
    /// Nested blocks and objects are flattened, as in `workspaces.name`. `None` is a value that is not a literal.
    #[debug(skip)]
    pub settings: BTreeMap<String, Option<String>>,
}

/// The state that a `terraform_remote_state` data source reads.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemoteState {
    pub backend: Backend,
    pub workspace: String,
}

impl Backend {
    /// What a root without a `backend` block has.
    pub fn local() -> Self {
        Self { kind: "local".into(), settings: BTreeMap::new() }
    }

    pub fn is_local(&self) -> bool {
        self.kind == "local"
    }

    /// A null is an unset value.
    pub fn from_json(kind: &str, body: &Value) -> Self {
        let mut backend = Self { kind: kind.to_owned(), settings: BTreeMap::new() };
        backend.add_json("", body);
        backend
    }

    fn add_json(&mut self, key: &str, value: &Value) {
        match value {
            Value::Null => {}
            Value::Array(items) => items.iter().for_each(|item| self.add_json(key, item)),
            Value::Object(members) => members
                .iter()
                .for_each(|(name, member)| self.add_json(format!("{key}.{name}").trim_start_matches('.'), member)),
            Value::String(text) => drop(self.settings.insert(key.to_owned(), Some(text.clone()))),
            scalar => drop(self.settings.insert(key.to_owned(), Some(scalar.to_string()))),
        }
    }

    /// Notes that the engine had this environment variable from a step, which the service could not know.
    pub fn add_variable(&mut self, name: &str, value: String) {
        self.settings.insert(format!("${name}"), Some(value));
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        self.settings.get(&format!("${name}")).cloned().flatten()
    }

    /// Whether it is a `cloud` or `remote` backend that stands for several workspaces.
    pub fn needs_a_workspace(&self) -> bool {
        let is_selector = |key: &String| key.starts_with("workspaces.tags") || key == "workspaces.prefix";
        self.is_cloud() && self.settings.keys().any(is_selector)
    }

    pub fn is_cloud(&self) -> bool {
        matches!(self.kind.as_str(), "cloud" | "remote")
    }

    /// The settings that locate its state, that no environment variable can give, and that it lacks.
    pub fn missing_settings(&self) -> Vec<&'static str> {
        let required: &[&str] = match self.kind.as_str() {
            "s3" => &["bucket", "key"],
            "gcs" | "cos" | "oss" => &["bucket"],
            "azurerm" => &["storage_account_name", "container_name", "key"],
            "oci" => &["namespace", "bucket", "key"],
            "consul" => &["path"],
            "kubernetes" => &["secret_suffix"],
            _ => &[],
        };
        let is_missing = |key: &&str| self.settings.get(*key).is_none_or(|value| value.as_deref() == Some(""));
        required.iter().copied().filter(is_missing).collect()
    }

    /// A setting, if it is a literal and not empty.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.settings.get(key)?.as_deref().filter(|value| !value.is_empty())
    }
}
