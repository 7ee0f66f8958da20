//! The projects of the chaos run.

use super::LANES;
use crate::world::Cloud;

pub const LABEL: &str = "preview";
pub const CHECK: &str = "ci/image";

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Manual,
    Auto,
    /// It depends on its lane's `Manual`, and a pull request changes both.
    Dependant,
    /// No pull request changes it, so its rule must never apply it. Only comments plan it, and edit its state.
    Untouched,
    ManualPreview,
    AutoPreview,
    OnRequest,
    Labelled,
    Checked,
}

/// Each lane has one of every kind.
#[derive(Clone, Copy)]
pub struct Project {
    pub lane: usize,
    pub kind: Kind,
}

impl Project {
    fn all() -> impl Iterator<Item = Self> {
        use Kind::*;
        let kinds = [Manual, Auto, Dependant, Untouched, ManualPreview, AutoPreview, OnRequest, Labelled, Checked];
        (0..LANES).flat_map(move |lane| kinds.map(|kind| Self { lane, kind }))
    }

    pub fn untouched() -> impl Iterator<Item = Self> {
        Self::all().filter(|project| project.kind == Kind::Untouched)
    }

    pub fn name(self) -> String {
        let kind = match self.kind {
            Kind::Manual => "standing-manual",
            Kind::Auto => "standing-auto",
            Kind::Dependant => "standing-dependant",
            Kind::Untouched => "standing-untouched",
            Kind::ManualPreview => "preview-manual",
            Kind::AutoPreview => "preview-auto",
            Kind::OnRequest => "preview-on-request",
            Kind::Labelled => "preview-labelled",
            Kind::Checked => "preview-checked",
        };
        format!("{kind}-{}", self.lane)
    }

    pub fn is_ephemeral(self) -> bool {
        !matches!(self.kind, Kind::Manual | Kind::Auto | Kind::Dependant | Kind::Untouched)
    }

    pub fn is_auto(self) -> bool {
        !matches!(self.kind, Kind::Manual | Kind::Dependant | Kind::ManualPreview)
    }

    fn upstream(self) -> Option<Self> {
        (self.kind == Kind::Dependant).then_some(Self { kind: Kind::Manual, ..self })
    }

    /// What a pull request about this project changes, upstream first.
    pub fn changed(self) -> Vec<Self> {
        self.upstream().into_iter().chain((self.kind != Kind::Untouched).then_some(self)).collect()
    }

    pub fn environment(self, branch: &str) -> String {
        if self.is_ephemeral() { format!("{}-{branch}", self.name()) } else { self.name() }
    }

    pub fn status(self) -> String {
        format!("furrow/preview/{}", self.name())
    }

    /// The files of one push.
    pub fn push(self, cloud: &Cloud, branch: &str, version: &str) -> Vec<(String, String)> {
        let root = |project: Self| {
            let label = format!("{}/{version}", project.environment(branch));
            let resource = cloud.resource_as("it", &label, &format!("triggers_replace = \"{version}\""));
            project.root(&format!("{resource}output \"url\" {{ value = \"{}\" }}\n", url(version)))
        };
        match self.kind {
            Kind::Untouched => vec![(format!("notes/{branch}.md"), version.to_owned())],
            _ => self.changed().into_iter().map(root).collect(),
        }
    }

    /// The path and the text of its one file.
    fn root(self, blocks: &str) -> (String, String) {
        (format!("{}/main.tf", self.name()), format!("terraform {{\n  backend \"http\" {{}}\n}}\n{blocks}"))
    }

    fn entry(self, cloud: &Cloud) -> String {
        let (name, ephemeral) = (self.name(), self.is_ephemeral());
        let state = cloud.state_url(&format!("{name}{}", if ephemeral { "-{pr}" } else { "" }));
        let backend = ["address", "lock_address", "unlock_address"].map(|key| format!("{key}: '{state}'")).join(", ");
        let approval = if self.is_auto() { "auto" } else { "manual" };
        let more = match self.kind {
            Kind::OnRequest => ", on_request: true".to_owned(),
            Kind::Labelled => format!(", label: {LABEL}"),
            Kind::Checked => format!(", wait_for: {CHECK}"),
            _ => self.upstream().map(|upstream| format!(", depends_on: {}", upstream.name())).unwrap_or_default(),
        };
        format!(
            "  - {{dir: {name}, ephemeral: {ephemeral}, approve: {approval}, backend_config: {{{backend}}}{more}}}\n"
        )
    }
}

/// The output `url` of a version.
pub fn url(version: &str) -> String {
    format!("https://{version}.invalid")
}

pub fn first_commit(cloud: &Cloud) -> Vec<(String, String)> {
    let entries: String = Project::all().map(|project| project.entry(cloud)).collect();
    let root = |project: Project| {
        project.root(
            &["old", "new"].map(|name| cloud.resource_as(name, &format!("{}/{name}", project.name()), "")).concat(),
        )
    };
    let manifest = ("furrow.yaml".to_owned(), format!("automerge: true\nprojects:\n{entries}"));
    Project::untouched().map(root).chain([manifest]).collect()
}

pub fn borrowed(files: &[(String, String)]) -> Vec<(&str, &str)> {
    files.iter().map(|(path, text)| (path.as_str(), text.as_str())).collect()
}
