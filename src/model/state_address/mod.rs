//! Where a state is, in one spelling: equal for two ways to reach one state, and different for two states.
//!
//! The same function serves the guess from a root's source, the backend that `init` recorded, and what a
//! `terraform_remote_state` reads. Its digest is stored as a state id, so an address must never be spelled anew.

mod connection;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;

use super::{Backend, DEFAULT_WORKSPACE, Digest, StateId};

/// Looks up one of the engine's environment variables.
pub type Variable<'a> = &'a dyn Fn(&str) -> Option<String>;

/// It holds no credential, and no setting that is at its default.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StateAddress {
    kind: String,
    parts: BTreeMap<String, String>,
}

/// A backend's settings, as the engine completes them from its environment.
struct Settings<'a> {
    backend: &'a Backend,
    variable: Variable<'a>,
    /// `None` for the default one.
    workspace: Option<&'a str>,
}

type Parts = Vec<(&'static str, String)>;

impl StateAddress {
    /// `None` if a setting that locates the state is missing, or is not a literal.
    pub fn of(backend: &Backend, workspace: &str, variable: Variable) -> Option<Self> {
        let workspace = Some(workspace).filter(|name| *name != DEFAULT_WORKSPACE);
        let variable = &|name: &str| backend.variable(name).or_else(|| variable(name));
        let settings = Settings { backend, variable, workspace };
        let (kind, parts) = match backend.kind.as_str() {
            "s3" => ("s3", settings.s3()?),
            "gcs" => ("gcs", settings.gcs()?),
            "azurerm" => ("azurerm", settings.azurerm()?),
            "http" => ("http", settings.http()?),
            "pg" => ("pg", settings.pg()?),
            "consul" => ("consul", settings.consul()?),
            "kubernetes" => ("kubernetes", settings.kubernetes()?),
            "cos" => ("cos", settings.object_store("")?),
            "oss" => ("oss", settings.object_store("env:")?),
            "oci" => ("oci", settings.oci()?),
            "remote" | "cloud" => ("cloud", settings.cloud()?),
            kind => return Some(Self { kind: kind.to_owned(), parts: settings.unknown()? }),
        };
        let parts = parts.into_iter().filter(|(_, value)| !value.is_empty());
        Some(Self { kind: kind.to_owned(), parts: parts.map(|(key, value)| (key.to_owned(), value)).collect() })
    }

    pub fn id(&self) -> StateId {
        StateId(Digest::of(&(&self.kind, &self.parts)).prefix(24))
    }
}

impl fmt::Display for StateAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.kind, self.parts.iter().map(|(key, value)| format!("{key} {value}")).join(", "))
    }
}

impl Settings<'_> {
    /// The first of `keys` that is set, else the first such variable, else `""`. `None` if it is not a literal.
    fn optional(&self, keys: &[&str], variables: &[&str]) -> Option<String> {
        let is_computed = |key: &str| self.backend.settings.get(key).is_some_and(Option::is_none);
        for key in keys {
            if is_computed(key) || key.split_once('.').is_some_and(|(block, _)| is_computed(block)) {
                return None;
            }
            if let Some(value) = self.backend.get(key) {
                return Some(value.to_owned());
            }
        }
        Some(
            variables
                .iter()
                .filter_map(|name| (self.variable)(name))
                .find(|value| !value.is_empty())
                .unwrap_or_default(),
        )
    }

    fn required(&self, key: &str, variables: &[&str]) -> Option<String> {
        self.optional(&[key], variables).filter(|value| !value.is_empty())
    }

    fn or(&self, key: &str, variables: &[&str], default: &str) -> Option<String> {
        self.optional(&[key], variables).map(|value| if value.is_empty() { default.to_owned() } else { value })
    }

    fn workspace(&self) -> String {
        self.workspace.unwrap_or_default().to_owned()
    }

    /// The object's name. A workspace's is `PREFIX/WORKSPACE/KEY`, which another root can also spell out as its `key`.
    fn key_in_workspace(&self, default_prefix: &str) -> Option<String> {
        let key = self.required("key", &[])?;
        let Some(workspace) = self.workspace else { return Some(key) };
        // Unlike other settings, an empty prefix is not the default one.
        let prefix =
            self.backend.settings.get("workspace_key_prefix").map_or(Some(default_prefix), Option::as_deref)?;
        Some(join(&[prefix, workspace, &key]))
    }

    fn s3(&self) -> Option<Parts> {
        let variables = ["AWS_ENDPOINT_URL_S3", "AWS_S3_ENDPOINT", "AWS_ENDPOINT_URL"];
        let endpoint = connection::endpoint(&self.optional(&["endpoints.s3", "endpoint"], &variables)?);
        let host = endpoint.split(['/', ':']).next().unwrap_or_default();
        // A bucket's name is unique among all the endpoints of one AWS partition.
        let service = match host.is_empty() || host.ends_with(".amazonaws.com") || host.ends_with(".amazonaws.com.cn") {
            true => {
                let region = self.optional(&["region"], &["AWS_REGION", "AWS_DEFAULT_REGION"])?;
                let partition = ["cn", "us-gov", "us-iso", "eusc"].into_iter().find(|name| region.starts_with(name));
                ("partition", partition.unwrap_or_default().to_owned())
            }
            false => ("endpoint", endpoint),
        };
        Some(vec![service, ("bucket", self.required("bucket", &[])?), ("key", self.key_in_workspace("env:")?)])
    }

    fn oci(&self) -> Option<Parts> {
        Some(vec![
            ("namespace", self.required("namespace", &[])?),
            ("bucket", self.required("bucket", &[])?),
            ("key", self.key_in_workspace("tf-state-env")?),
        ])
    }

    fn gcs(&self) -> Option<Parts> {
        let variables = ["GOOGLE_BACKEND_STORAGE_CUSTOM_ENDPOINT", "GOOGLE_STORAGE_CUSTOM_ENDPOINT"];
        let endpoint = connection::endpoint(&self.optional(&["storage_custom_endpoint"], &variables)?);
        let is_googles = endpoint.split('/').next().is_some_and(|host| host.ends_with(".googleapis.com"));
        Some(vec![
            ("endpoint", if is_googles { String::new() } else { endpoint }),
            ("bucket", self.required("bucket", &[])?),
            ("prefix", join(&[&self.optional(&["prefix"], &[])?])),
            ("workspace", self.workspace()),
        ])
    }

    fn azurerm(&self) -> Option<Parts> {
        let cloud = self.optional(&["environment"], &["ARM_ENVIRONMENT"])?.to_lowercase();
        let suffix = self.workspace.map(|name| format!("env:{name}")).unwrap_or_default();
        Some(vec![
            ("environment", unless(cloud, "public")),
            ("account", self.required("storage_account_name", &[])?.to_lowercase()),
            ("container", self.required("container_name", &[])?),
            ("key", self.required("key", &[])? + &suffix),
        ])
    }

    /// It has no workspaces, and the engine says so. Two projects that ask for them must get that far.
    fn http(&self) -> Option<Parts> {
        let address = connection::endpoint(&self.required("address", &["TF_HTTP_ADDRESS"])?);
        Some(vec![("address", address), ("workspace", self.workspace())])
    }

    fn pg(&self) -> Option<Parts> {
        Some(vec![
            ("database", connection::database(&self.optional(&["conn_str"], &["PG_CONN_STR"])?, self.variable)?),
            ("schema", unless(self.optional(&["schema_name"], &["PG_SCHEMA_NAME"])?, "terraform_remote_state")),
            ("table", unless(self.optional(&["table_name"], &["PG_TABLE_NAME"])?, "states")),
            ("workspace", self.workspace()),
        ])
    }

    fn consul(&self) -> Option<Parts> {
        let address = connection::endpoint(&self.optional(&["address"], &["CONSUL_HTTP_ADDR"])?);
        let suffix = self.workspace.map(|name| format!("-env:{name}")).unwrap_or_default();
        Some(vec![
            ("address", unless(address, "localhost:8500")),
            ("datacenter", self.optional(&["datacenter"], &[])?),
            ("path", self.required("path", &[])?.trim_start_matches('/').to_owned() + &suffix),
        ])
    }

    /// A cluster is known by its host, or else by the file and the context that lead to it.
    fn kubernetes(&self) -> Option<Parts> {
        let mut parts = match connection::endpoint(&self.optional(&["host"], &["KUBE_HOST"])?) {
            host if !host.is_empty() => vec![("host", host)],
            _ => {
                let (keys, variables) = (["config_path", "config_paths"], ["KUBE_CONFIG_PATH", "KUBE_CONFIG_PATHS"]);
                let cluster = ["config_context_cluster", "config_context"];
                match self.optional(&cluster, &["KUBE_CTX_CLUSTER", "KUBE_CTX"])? {
                    context if !context.is_empty() => vec![("context", context)],
                    _ => vec![("config", self.optional(&keys, &variables)?)],
                }
            }
        };
        parts.extend([
            ("namespace", unless(self.optional(&["namespace"], &["KUBE_NAMESPACE"])?, "default")),
            ("secret", self.required("secret_suffix", &[])?),
            ("workspace", self.workspace()),
        ]);
        Some(parts)
    }

    /// Tencent's `cos` and Alibaba's `oss`.
    fn object_store(&self, default_prefix: &str) -> Option<Parts> {
        let (prefix, key) = (self.or("prefix", &[], default_prefix)?, self.or("key", &[], "terraform.tfstate")?);
        Some(vec![("bucket", self.required("bucket", &[])?), ("key", join(&[&prefix, &self.workspace(), &key]))])
    }

    /// `remote` and `cloud` are two ways to name a workspace of the same service.
    fn cloud(&self) -> Option<Parts> {
        let name = match self.optional(&["workspaces.name"], &[])? {
            name if name.is_empty() => self.optional(&["workspaces.prefix"], &[])? + self.workspace?,
            name => name,
        };
        let host = connection::endpoint(&self.optional(&["hostname"], &["TF_CLOUD_HOSTNAME"])?);
        Some(vec![
            ("host", unless(host, "app.terraform.io")),
            ("organization", self.required("organization", &["TF_CLOUD_ORGANIZATION"])?.to_lowercase()),
            ("workspace", name.to_lowercase()),
        ])
    }

    /// Of a backend that furrow does not know, every setting counts that is not named like a credential.
    fn unknown(&self) -> Option<BTreeMap<String, String>> {
        let settings = self.backend.settings.iter().filter(|(key, _)| !crate::plan::is_credential(key));
        let settings = settings.map(|(key, value)| Some((key.clone(), value.clone()?)));
        settings.chain([Some(("workspace".to_owned(), self.workspace()))]).collect()
    }
}

fn unless(value: String, default: &str) -> String {
    if value == default { String::new() } else { value }
}

/// Joins the parts of an object's name as the engine does, without doubled slashes or any at the ends.
fn join(parts: &[&str]) -> String {
    parts.iter().flat_map(|part| part.split('/')).filter(|part| !matches!(*part, "" | ".")).join("/")
}
