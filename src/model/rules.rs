//! Who may apply what, and when: the server's settings for a repository, and the rules on its default branch.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Digest, Engines, FindingKind, Hook, Period, Tuning, User, keyword};

/// The rules of one `[[repo]]` table.
#[derive(Debug, Clone)]
pub struct RepoSettings {
    pub engines: Engines,
    pub apply: bool,
    pub apply_status: bool,
    /// If set, it overrides the repository's own `automerge`.
    pub automerge: Option<bool>,
    pub require: BTreeSet<Requirement>,
    pub require_ephemeral: BTreeSet<Requirement>,
    pub require_plan_id: RequirePlanId,
    pub trusted_authors: Vec<String>,
    pub max_environments: Option<usize>,
    pub drift_interval: Option<Period>,
    /// If empty, every writer may apply.
    pub appliers: People,
    pub policy_approvers: People,
    /// A digest of the server's own policy files, if it has any.
    pub server_policies: Option<Digest>,
    pub allow_steps: bool,
    /// Other words than `furrow` that start a command, such as `atlantis`.
    pub command_words: Vec<String>,
    pub status_prefix: String,
    pub plan_max_age: Period,
    /// Whether a state may live under `data_dir`, which replicas do not share.
    pub allows_local_state: bool,
}

impl RepoSettings {
    /// The names of the plan's commit status, and the apply's.
    pub fn status_names(&self) -> [String; 2] {
        ["plan", "apply"].map(|name| format!("{}/{name}", self.status_prefix))
    }

    pub fn preview_status_name(&self, project: &str) -> String {
        format!("{}/preview/{project}", self.status_prefix)
    }

    pub fn is_own_status(&self, name: &str) -> bool {
        let own = name.strip_prefix(&self.status_prefix).and_then(|rest| rest.strip_prefix('/'));
        own.is_some_and(|own| matches!(own, "plan" | "apply") || own.starts_with("preview/"))
    }
}

/// The settings of a project that count only once they are on the default branch.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rules {
    pub approve: Approve,
    pub approve_teardown: Approve,
    /// The branch that the project is applied from. `None` is the default branch.
    pub branch: Option<String>,
    pub on_delete: OnDelete,
    pub delete_state: bool,
    pub ttl: Option<Period>,
    pub require: BTreeSet<Requirement>,
    /// What a state edit needs on top of `require`: Atlantis's `import_requirements`.
    #[serde(default)]
    pub require_for_edits: BTreeSet<Requirement>,
    /// A preview is planned only once a writer asks for it, by comment or with `label`.
    #[serde(default)]
    pub on_request: bool,
    #[serde(default)]
    pub label: Option<String>,
    /// The statuses and checks that must pass on the head before it is planned.
    #[serde(default)]
    pub wait_for: BTreeSet<String>,
    /// These two hold for the whole repository.
    #[serde(default)]
    pub automerge: bool,
    #[serde(default)]
    pub deletes_merged_branch: bool,
    /// An applier must be on this list as well as the server's. An empty list adds no restriction.
    #[serde(default)]
    pub appliers: People,
    #[serde(default)]
    pub steps: Vec<Hook>,
    /// Where the steps come from, if that is an Atlantis workflow.
    #[serde(default)]
    pub workflow: Option<WorkflowOrigin>,
    /// Environment variables for the engine and the steps.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    #[serde(default)]
    pub tuning: Tuning,
    /// Files and directories, from the repository's root.
    #[serde(default)]
    pub policies: BTreeSet<String>,
    #[serde(default)]
    pub ignore_findings: BTreeSet<FindingKind>,
    #[serde(default, rename = "unhonoured")]
    pub unsupported: BTreeSet<Unsupported>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkflowOrigin {
    /// `atlantis.yaml`, on a server without `atlantis_config`.
    Repository,
    /// `atlantis.yaml`, by leave of `allow_custom_workflows`.
    Allowed,
    /// `atlantis_config`.
    Server,
}

/// A key of `atlantis.yaml` that furrow does not support.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Unsupported {
    /// Plain text, such as `workflows.custom.apply`.
    pub key: String,
    /// What furrow does instead, and what to change, in Markdown sentences.
    pub instead: String,
    /// The key would have restricted an apply or changed the plan, so nothing is applied until it is removed.
    pub blocks: bool,
}

impl Rules {
    /// [`Self::default`] is for a standing project. A preview is destroyed with its project, and leaves no state.
    pub fn defaults(ephemeral: bool) -> Self {
        let on_delete = if ephemeral { OnDelete::Destroy } else { OnDelete::Keep };
        Self { on_delete, delete_state: ephemeral, ..Self::default() }
    }

    /// Whether it has a step that may not run on a server with this `allow_steps`.
    pub fn has_forbidden_steps(&self, allow_steps: bool) -> bool {
        let is_allowed = allow_steps || matches!(self.workflow, Some(WorkflowOrigin::Allowed | WorkflowOrigin::Server));
        !is_allowed && self.steps.iter().any(Hook::runs_a_command)
    }

    /// Whether an apply has to pass all that it must under `other`.
    pub fn guards_as(&self, other: &Self) -> bool {
        self.require.is_superset(&other.require)
            && self.policies.is_superset(&other.policies)
            && (other.appliers.is_empty() || self.appliers == other.appliers)
            && (other.steps.is_empty() || self.steps == other.steps)
            && (self.approve == Approve::Manual || other.approve == Approve::Auto)
            && self.branch == other.branch
    }

    /// The rules that shape a run.
    pub fn run_setup(&self) -> (&[Hook], &BTreeMap<String, String>, &Tuning) {
        (&self.steps, &self.env, &self.tuning)
    }

    /// The keys whose values differ from the earlier ones in `other`, but for those that count at once.
    pub fn differences(&self, other: &Self) -> Vec<&'static str> {
        [
            ("approve", self.approve != other.approve),
            ("approve_teardown", self.approve_teardown != other.approve_teardown),
            ("branch", self.branch != other.branch),
            ("on_delete", self.on_delete != other.on_delete),
            ("delete_state", self.delete_state != other.delete_state),
            ("ttl", self.ttl != other.ttl),
            ("require", self.require != other.require),
            ("on_request", other.on_request && !self.on_request),
            ("label", other.label.is_some() && self.label != other.label),
            ("wait_for", !self.wait_for.is_superset(&other.wait_for)),
            ("appliers", self.appliers != other.appliers),
            ("steps", self.steps != other.steps),
            ("env", self.env != other.env),
            ("extra_args", self.tuning != other.tuning),
            ("policies", self.policies != other.policies),
            ("ignore_findings", self.ignore_findings != other.ignore_findings),
        ]
        .into_iter()
        .filter_map(|(key, differs)| differs.then_some(key))
        .collect()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self", rename_all = "snake_case")]
pub enum Approve {
    #[default]
    Manual,
    Auto,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self", rename_all = "snake_case")]
pub enum OnDelete {
    #[default]
    Keep,
    Destroy,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(remote = "Self", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Requirement {
    Approved,
    Mergeable,
    UpToDate,
    NotAuthor,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self", rename_all = "snake_case")]
pub enum RequirePlanId {
    Always,
    #[default]
    Destructive,
    Never,
}

keyword!(Approve, OnDelete, Requirement, RequirePlanId);

/// A list such as `appliers`. Each item is a login, or a team or group: `org/team`, or `group:NAME` for one without a
/// slash.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct People(pub Vec<String>);

impl People {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|item| item.trim().trim_start_matches('@'))
    }

    /// The teams and groups, in the form that `Forge::is_member` takes.
    pub fn groups(&self) -> impl Iterator<Item = &str> {
        self.names().filter_map(as_group)
    }

    pub fn include(&self, user: &User, is_member: impl Fn(&str) -> bool) -> bool {
        self.names().any(|name| as_group(name).map_or_else(|| name.eq_ignore_ascii_case(&user.login), &is_member))
    }
}

fn as_group(name: &str) -> Option<&str> {
    match name.split_once(':') {
        Some((kind, path)) if ["group", "team"].contains(&kind.to_lowercase().as_str()) => Some(path.trim()),
        _ => name.contains('/').then_some(name),
    }
}
