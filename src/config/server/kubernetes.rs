//! `[kubernetes]`: where runs become Jobs, and what their pods look like.

use std::io::Read;
use std::path::{Path, PathBuf};

use reqwest::Url;
use serde::Deserialize;
use serde_json::{Map, Value};
use toml::Spanned;

use super::fault::{Fault, Result, require};
use super::forge::web_url;
use crate::config::error::ConfigError;
use crate::config::file::File;
use crate::config::projects::yaml;
use crate::model::Period;

#[derive(Debug, Clone)]
pub struct Kubernetes {
    pub namespace: String,
    pub image: String,
    /// How pods reach furrow, without a trailing slash.
    pub url: String,
    /// A pod's `metadata` and `spec`.
    pub pod_template: Map<String, Value>,
    /// How long a pod may take to start.
    pub start_timeout: Period,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct KubernetesTable {
    namespace: Spanned<String>,
    image: Spanned<String>,
    url: Option<Spanned<String>>,
    pod_template: Option<Spanned<PathBuf>>,
    start_timeout: Option<Period>,
}

impl Kubernetes {
    /// The name of furrow's own container in a run's pod.
    pub const CONTAINER: &str = "run";
}

impl KubernetesTable {
    /// `earlier` was made from the same table, and has its template.
    pub fn resolve(&self, dir: &Path, public_url: Option<&Url>, earlier: Option<&Kubernetes>) -> Result<Kubernetes> {
        let url = self.url.as_ref().map(web_url).transpose()?.or(public_url.cloned()).ok_or_else(|| {
            Fault::at(&self.namespace, "pods must reach furrow; add `url`, such as \"http://furrow.furrow.svc\"")
        })?;
        let image = self.image.get_ref().trim();
        let remedy = "expected an image with furrow in it, such as \"registry.example.com/furrow:0.1.0\"";
        require(!image.is_empty() && !image.contains(char::is_whitespace), &self.image, remedy)?;
        let pod_template = match (earlier, &self.pod_template) {
            (Some(earlier), _) => earlier.pod_template.clone(),
            (None, Some(path)) => {
                read_template(&dir.join(path.get_ref())).map_err(|message| Fault::at(path, message))?
            }
            (None, None) => Map::new(),
        };
        Ok(Kubernetes {
            namespace: object_name(&self.namespace)?,
            image: image.to_owned(),
            url: url.as_str().trim_end_matches('/').to_owned(),
            pod_template,
            start_timeout: self.start_timeout.unwrap_or(Period::seconds(15 * 60)),
        })
    }
}

pub(super) fn object_name(written: &Spanned<String>) -> Result<String> {
    let name = written.get_ref().trim();
    let is_plain = name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c));
    let remedy = "expected a Kubernetes name, of lower-case letters, digits and `-`";
    require(is_plain && (1..=253).contains(&name.len()), written, remedy).map(|()| name.to_owned())
}

fn read_template(path: &Path) -> Result<Map<String, Value>, String> {
    let (name, mut bytes) = (path.display().to_string(), Vec::new());
    let read =
        std::fs::File::open(path).and_then(|file| file.take(super::FILE_LIMIT as u64 + 1).read_to_end(&mut bytes));
    read.map_err(|error| format!("cannot read {name}: {error}; check the path"))?;
    pod_template(&name, &bytes).map_err(|error| error.to_string())
}

/// Also takes a whole Pod or PodTemplate. Only the parts that furrow edits are checked: the API server checks the rest.
pub fn pod_template(name: &str, bytes: &[u8]) -> Result<Map<String, Value>, ConfigError> {
    let file = File::decode(name, bytes, super::FILE_LIMIT)?;
    let mut whole = yaml::parse::<Option<Map<String, Value>>>(&file)?.unwrap_or_default();
    if let Some(Value::Object(template)) = whole.remove("template") {
        whole = template;
    }
    whole.retain(|key, value| !["apiVersion", "kind"].contains(&key.as_str()) && !value.is_null());
    if let Some((key, _)) =
        whole.iter().find(|(key, it)| !["metadata", "spec"].contains(&key.as_str()) || !it.is_object())
    {
        return Err(
            file.error(None, format!("cannot use `{key}`; a pod template has the tables `metadata` and `spec`"))
        );
    }
    let spec = whole.get("spec").unwrap_or(&Value::Null);
    let containers = spec["containers"].as_array().into_iter().flatten();
    let lists = containers.clone().flat_map(|container| ["env", "volumeMounts"].map(|key| (key, &container[key])));
    for (key, list) in ["containers", "volumes"].map(|key| (key, &spec[key])).into_iter().chain(lists) {
        if !list.is_null() && !list.as_array().is_some_and(|items| items.iter().all(|item| item["name"].is_string())) {
            return Err(file.error(None, format!("`{key}` must be a list; start each item with `- name:`")));
        }
    }
    if let Some(other) = containers.into_iter().find(|it| it["name"] != Kubernetes::CONTAINER && it["image"].is_null())
    {
        let remedy = format!("the container {} has no image; if it is furrow's own, name it `run`", other["name"]);
        return Err(file.error(None, remedy));
    }
    Ok(whole)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_is_read_however_it_is_wrapped_or_its_fault_is_named() {
        let read = |text: &str| match pod_template("pod.yaml", text.as_bytes()) {
            Ok(template) => Value::Object(template).to_string(),
            Err(error) => error.to_string(),
        };
        let plain = r#"{"spec":{"hostname":"no"}}"#;
        for (text, expected) in [
            ("spec: {hostname: 'no'}", plain),
            ("\u{feff}apiVersion: v1\r\nkind: Pod\r\nmetadata:\r\nspec:\r\n  hostname: \"no\"\r\n", plain),
            ("kind: PodTemplate\nmetadata: {name: a}\ntemplate: {spec: {hostname: 'no'}}", plain),
            ("# nothing yet\n", "{}"),
            (
                "containers: []",
                "pod.yaml: cannot use `containers`; a pod template has the tables `metadata` and `spec`",
            ),
            (
                "spec: {containers: [{name: run, env: {A: b}}]}",
                "pod.yaml: `env` must be a list; start each item with `- name:`",
            ),
            (
                "spec: {containers: [{name: furrow}]}",
                "pod.yaml: the container \"furrow\" has no image; if it is furrow's own, name it `run`",
            ),
        ] {
            assert_eq!(read(text), expected);
        }
    }
}
