//! Where the makers of each engine publish it, and under which names. A mirror has the same names below its own URL.

use serde_json::Value;

use crate::config::ReleaseSource;
use crate::model::{Engine, Version};

pub struct Releases<'a> {
    pub kind: Engine,
    pub source: &'a ReleaseSource,
}

/// The files of one release, by name.
pub struct Release {
    pub dir_url: String,
    pub archive: String,
    pub checksums: String,
    pub signature: String,
}

impl Releases<'_> {
    pub fn index_url(&self) -> String {
        match (self.kind, &self.source.mirror) {
            (Engine::Tofu, Some(mirror)) => format!("{mirror}/api.json"),
            (Engine::Tofu, None) => "https://get.opentofu.org/tofu/api.json".to_owned(),
            (Engine::Terraform, _) => format!("{}/index.json", self.base_url()),
        }
    }

    /// The releases in the index, without the prereleases.
    pub fn versions_in(&self, index: &Value) -> Vec<Version> {
        let names: Vec<&str> = match &index["versions"] {
            Value::Array(items) => items.iter().filter_map(|item| item["id"].as_str()).collect(),
            other => other.as_object().into_iter().flat_map(|all| all.keys()).map(String::as_str).collect(),
        };
        names.into_iter().filter_map(Version::of_release).collect()
    }

    pub fn release(&self, version: Version) -> Release {
        let (kind, base) = (self.kind, self.base_url());
        let system = if cfg!(target_os = "macos") { "darwin" } else { std::env::consts::OS };
        let machine = match std::env::consts::ARCH {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            "x86" => "386",
            other => other,
        };
        // OpenTofu's `.sig` is cosign's.
        let (prefix, extension) = if kind == Engine::Tofu { ("v", "gpgsig") } else { ("", "sig") };
        Release {
            dir_url: format!("{base}/{prefix}{version}"),
            archive: format!("{kind}_{version}_{system}_{machine}.zip"),
            checksums: format!("{kind}_{version}_SHA256SUMS"),
            signature: format!("{kind}_{version}_SHA256SUMS.{extension}"),
        }
    }

    /// The URL of the makers' public key, and the fingerprint that it must have.
    pub fn makers_key(&self) -> (&'static str, &'static str) {
        match self.kind {
            Engine::Tofu => ("https://get.opentofu.org/opentofu.asc", "e3e6e43d84cb852eadb0051d0c0af313e5fd9f80"),
            Engine::Terraform => {
                ("https://www.hashicorp.com/.well-known/pgp-key.txt", "c874011f0ab405110d02105534365d9472d7468f")
            }
        }
    }

    fn base_url(&self) -> &str {
        self.source.mirror.as_deref().unwrap_or(match self.kind {
            Engine::Tofu => "https://github.com/opentofu/opentofu/releases/download",
            Engine::Terraform => "https://releases.hashicorp.com/terraform",
        })
    }
}
