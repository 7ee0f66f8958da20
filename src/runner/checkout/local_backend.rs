//! The files that point a root at copies of its states, whatever backend it names.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::model::DEFAULT_WORKSPACE;

pub const STATE_FILE: &str = "terraform.tfstate";
pub const WORKSPACES: &str = "workspaces";

/// The engine's `local` backend, with its states in this directory.
pub struct LocalBackend(pub PathBuf);

impl LocalBackend {
    pub fn state_file(&self, workspace: &str) -> PathBuf {
        match workspace {
            DEFAULT_WORKSPACE => self.0.join(STATE_FILE),
            name => self.0.join(WORKSPACES).join(name).join(STATE_FILE),
        }
    }

    /// The text of a `*_override.tf.json` file.
    pub fn override_file(&self) -> String {
        json!({ "terraform": { "backend": { "local": self.settings() } } }).to_string()
    }

    /// What `init` would write for this backend. The engine corrects the hash when the settings agree.
    pub fn record(&self) -> String {
        json!({ "version": 3, "backend": { "type": "local", "config": self.settings(), "hash": 0 } }).to_string()
    }

    fn settings(&self) -> Value {
        json!({ "path": self.0.join(STATE_FILE), "workspace_dir": self.0.join(WORKSPACES) })
    }
}
