//! Atlantis's server-side `repos.yaml`: the defaults and limits that it sets for each repository, and its workflows.

use std::collections::BTreeMap;
use std::sync::Arc;

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;
use serde_saphyr::Spanned;

use super::notices::{NO_POLICIES, require};
use super::verbatim::Workflows;
use crate::config::error::{ConfigError, unknown};
use crate::config::projects::{ProjectsFile, ScanSettings, yaml};
use crate::model::{Hook, Moment, Rules};
use crate::report::markdown::code;

const TOP_KEYS: [&str; 5] = ["repos", "workflows", "policies", "metrics", "team_authz"];
const REPO_KEYS: [&str; 19] = [
    "id",
    "branch",
    "repo_config_file",
    "workflow",
    "plan_requirements",
    "apply_requirements",
    "import_requirements",
    "allowed_overrides",
    "allowed_workflows",
    "allow_custom_workflows",
    "pre_workflow_hooks",
    "post_workflow_hooks",
    "autodiscover",
    "policy_check",
    "custom_policy_check",
    "delete_source_branch_on_merge",
    "repo_locking",
    "repo_locks",
    "silence_pr_comments",
];

#[derive(Default, Deserialize)]
struct Document {
    repos: Option<Vec<Spanned<BTreeMap<String, Value>>>>,
    workflows: Option<Workflows>,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

/// The whole file.
#[derive(Debug)]
pub struct AtlantisServer {
    /// Each item's `id`, and its keys.
    repos: Vec<(Regex, BTreeMap<String, Value>)>,
    workflows: Arc<BTreeMap<String, Value>>,
    has_policies: bool,
    has_team_authz: bool,
}

/// What the file says of one repository.
#[derive(Debug, Clone, PartialEq)]
pub struct ServerSide {
    pub(super) keys: RepoKeys,
    pub(super) workflows: Arc<BTreeMap<String, Value>>,
    has_policies: bool,
    has_team_authz: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct RepoKeys {
    pub branch: Option<String>,
    repo_config_file: Option<String>,
    pub workflow: Option<String>,
    pub plan_requirements: Vec<String>,
    pub apply_requirements: Vec<String>,
    pub import_requirements: Vec<String>,
    delete_source_branch_on_merge: bool,
    allowed_overrides: Vec<String>,
    /// Empty allows all.
    pub allowed_workflows: Vec<String>,
    pub allow_custom_workflows: bool,
    pre_workflow_hooks: Vec<WorkflowHook>,
    post_workflow_hooks: Vec<WorkflowHook>,
    pub autodiscover: Option<super::Autodiscover>,
    policy_check: Option<bool>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
struct WorkflowHook {
    run: String,
    shell: Option<String>,
    #[serde(rename = "shellArgs")]
    shell_args: Option<String>,
    /// Such as `plan, apply`.
    commands: Option<String>,
}

impl AtlantisServer {
    pub fn read(file: &ProjectsFile) -> Result<Self, ConfigError> {
        let file = file.decode()?;
        let document = yaml::parse::<Option<Document>>(&file)?.unwrap_or_default();
        let is_unknown = |key: &&String| !TOP_KEYS.contains(&key.as_str()) && !yaml::holds_anchors(key);
        if let Some(key) = document.others.keys().find(is_unknown) {
            return Err(file.error(None, unknown("key", key, &TOP_KEYS)));
        }
        let workflows = document.workflows.unwrap_or_default().0;
        let read = |item: Spanned<_>| {
            let line = yaml::line(&item);
            repo(item.value, &workflows).map_err(|why| file.error(Some(line), why))
        };
        let has = |key: &str| document.others.get(key).is_some_and(|value| !value.is_null());
        Ok(Self {
            repos: document.repos.into_iter().flatten().map(read).collect::<Result<_, _>>()?,
            workflows: Arc::new(workflows),
            has_policies: has("policies"),
            has_team_authz: has("team_authz"),
        })
    }

    /// `id` is `HOST/OWNER/NAME`. Of the items that match, the last one that has a key decides it.
    pub fn for_repo(&self, id: &str) -> ServerSide {
        let matching = self.repos.iter().filter(|(pattern, _)| pattern.is_match(id));
        let merged = Value::Object(matching.flat_map(|(_, keys)| keys.clone()).collect());
        let keys = RepoKeys::deserialize(merged).expect("each item was read at the start");
        ServerSide {
            has_policies: self.has_policies && keys.policy_check.unwrap_or(true),
            has_team_authz: self.has_team_authz,
            workflows: self.workflows.clone(),
            keys,
        }
    }
}

fn repo(
    mut keys: BTreeMap<String, Value>,
    workflows: &BTreeMap<String, Value>,
) -> Result<(Regex, BTreeMap<String, Value>), String> {
    keys.retain(|_, value| !value.is_null());
    if let Some(key) = keys.keys().find(|key| !REPO_KEYS.contains(&key.as_str())) {
        return Err(unknown("key", key, &REPO_KEYS));
    }
    for (key, value) in &keys {
        let read = RepoKeys::deserialize(serde_json::json!({ key: value }));
        read.map_err(|error| format!("`{key}` is not as Atlantis takes it: {error}; correct it"))?;
    }
    let workflow = keys.get("workflow").and_then(Value::as_str);
    if let Some(name) = workflow.filter(|name| *name != "default" && !workflows.contains_key(*name)) {
        return Err(format!("the workflow `{name}` is not in `workflows`; add it there"));
    }
    let id = keys.get("id").and_then(Value::as_str).ok_or("the key `id` is missing; add it, as in `id: /.*/`")?.trim();
    let pattern = match id.strip_prefix('/').and_then(|rest| rest.strip_suffix('/')) {
        Some(pattern) => pattern.to_owned(),
        None => format!("(?i-u)^{}$", regex::escape(id)),
    };
    Ok((Regex::new(&pattern).map_err(|_| "`id` is not a regular expression; correct it")?, keys))
}

impl ServerSide {
    pub fn file_name(&self) -> Option<&str> {
        self.keys.repo_config_file.as_deref().map(|name| name.trim().trim_start_matches("./"))
    }

    pub(super) fn allows_override(&self, key: &str) -> bool {
        self.keys.allowed_overrides.iter().any(|allowed| allowed.trim() == key)
    }

    /// The rules that no file in the repository can lift, unless `allowed_overrides` lets an `atlantis.yaml` do so.
    pub fn binding_rules(&self, settings: &ScanSettings) -> Rules {
        let mut rules = Rules::defaults(false);
        self.keys.plan_requirements.iter().for_each(|word| require("plan_requirements", word, &mut rules));
        self.keys.apply_requirements.iter().for_each(|word| require("apply_requirements", word, &mut rules));
        self.keys.import_requirements.iter().for_each(|word| require("import_requirements", word, &mut rules));
        rules.deletes_merged_branch = self.keys.delete_source_branch_on_merge;
        if self.has_policies && !settings.has_policies {
            rules.block("policies", NO_POLICIES);
        }
        if self.has_team_authz && !settings.has_appliers {
            rules.block(
                "team_authz",
                "furrow does not run that command: list who may apply in the server's `appliers`.",
            );
        }
        rules
    }

    /// A workflow that the repository may not override could be a guard, so a `furrow.yaml` must not drop it.
    pub fn insist_on_workflow(&self, rules: &mut Rules) {
        let name = self.keys.workflow.as_deref().unwrap_or("default");
        if self.workflows.contains_key(name) && !self.allows_override("workflow") {
            let instead = format!(
                "The server prescribes the workflow {}, which `furrow.yaml` does not run: keep `atlantis.yaml`, or have \
                 `workflow` added to `allowed_overrides`.",
                code(name)
            );
            rules.block("workflow", instead);
        }
    }

    /// Adds `pre_workflow_hooks` to a project, as steps that run at the top of the repository.
    pub(super) fn add_hooks(&self, dir: &str, rules: &mut Rules) {
        if !self.keys.post_workflow_hooks.is_empty() {
            rules.note("post_workflow_hooks", "furrow does not run them: add them to a workflow's steps.");
        }
        let top = "../".repeat(dir.split('/').filter(|part| !part.is_empty()).count());
        for hook in &self.keys.pre_workflow_hooks {
            if hook.run.contains("atlantis.y") || hook.run.contains("atlantis-config") {
                let instead = format!(
                    "{} may write the list of projects, which furrow reads before it runs anything: remove the hook, \
                     and commit the list or give the server a `projects_file`.",
                    code(hook.run.lines().next().unwrap_or_default())
                );
                rules.block("pre_workflow_hooks", instead);
                continue;
            }
            let command = match &hook.shell {
                Some(shell) => {
                    format!("{shell} {} {}", hook.shell_args.as_deref().unwrap_or("-c"), shell_words::quote(&hook.run))
                }
                None => hook.run.clone(),
            };
            for (name, moment) in [("plan", Moment::BeforePlan), ("apply", Moment::BeforeApply)] {
                if hook.commands.as_ref().is_none_or(|commands| commands.contains(name)) {
                    let setting = format!("cd ./{top} && export DIR=\"$PWD\" COMMAND_NAME={name}");
                    rules.steps.push(Hook::new(moment, format!("{setting}\n{command}")));
                }
            }
        }
    }
}
