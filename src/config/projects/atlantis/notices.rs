//! Records in the rules the Atlantis keys that furrow does not support, each with what furrow does instead.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::config::projects::yaml::holds_anchors;
use crate::model::{Requirement, Rules, Unsupported};
use crate::report::markdown::code;
use crate::suggest::nearest;

pub(super) const NO_POLICIES: &str = "furrow runs Conftest itself, and not Atlantis's policy checks: name the \
     policies in the server's `policies`.";

pub(super) const TOP_KEYS: [&str; 14] = [
    "version",
    "projects",
    "workflows",
    "autodiscover",
    "automerge",
    "delete_source_branch_on_merge",
    "parallel_plan",
    "parallel_apply",
    "abort_on_execution_order_fail",
    "repo_locks",
    "silence_pr_comments",
    "allowed_regexp_prefixes",
    "emoji_reaction",
    "policies",
];

pub(super) const PROJECT_KEYS: [&str; 19] = [
    "dir",
    "name",
    "workspace",
    "branch",
    "autoplan",
    "terraform_distribution",
    "terraform_version",
    "workflow",
    "plan_requirements",
    "apply_requirements",
    "import_requirements",
    "execution_order_group",
    "depends_on",
    "repo_locks",
    "repo_locking",
    "silence_pr_comments",
    "policy_check",
    "custom_policy_check",
    "delete_source_branch_on_merge",
];

impl Rules {
    /// Reports a key that furrow can safely ignore.
    pub(super) fn note(&mut self, key: impl Into<String>, instead: impl Into<String>) {
        self.unsupported.insert(Unsupported { key: key.into(), instead: instead.into(), blocks: false });
    }

    /// Reports a key that blocks applies until it is dealt with.
    pub(in crate::config) fn block(&mut self, key: impl Into<String>, instead: impl Into<String>) {
        self.unsupported.insert(Unsupported { key: key.into(), instead: instead.into(), blocks: true });
    }

    /// Call if the server has policies of its own: they are what Atlantis's policy checks have become.
    pub(super) fn drop_policy_notices(&mut self) {
        self.unsupported.retain(|it| !(it.blocks && (it.key == "policies" || it.key.ends_with("policy_check"))));
    }

    /// An unknown key blocks applies, because it may be a mistyped restriction, or one from a newer Atlantis.
    pub(super) fn block_unknown<'a>(
        &mut self,
        prefix: &str,
        keys: impl IntoIterator<Item = &'a String>,
        known: &[&str],
    ) {
        for key in keys {
            let remedy = match nearest(key, known.iter().copied()) {
                Some(meant) => format!("did you mean {}?", code(meant)),
                None => "remove it.".to_owned(),
            };
            self.block(
                format!("{prefix}{key}"),
                format!("furrow does not know this Atlantis key, and it may be meant to stop an apply: {remedy}"),
            );
        }
    }

    /// Checks the keys that furrow has no setting for. A value that asks for what furrow does anyway needs no notice.
    pub(super) fn check_keys(&mut self, known: &[&str], keys: &BTreeMap<String, Value>) {
        for (key, value) in keys.iter().filter(|(key, value)| !holds_anchors(key) && !value.is_null()) {
            let instead = match (key.as_str(), is_set(value)) {
                _ if !known.contains(&key.as_str()) => {
                    self.block_unknown("", [key], known);
                    continue;
                }
                ("policies" | "policy_check" | "custom_policy_check", true) => {
                    self.block(key, NO_POLICIES);
                    continue;
                }
                ("automerge", true) => {
                    self.automerge = true;
                    continue;
                }
                ("parallel_plan", false) => "Projects are planned in parallel, up to the server's `workers`.",
                ("abort_on_execution_order_fail", false) => {
                    "A failed apply always stops the projects that come after it."
                }
                ("repo_locks", _) if value["mode"] == "on_apply" => continue,
                ("repo_locks" | "repo_locking", _) => {
                    "A pull request locks each project when it applies it. A plan takes no lock, and is made again \
                     when another pull request applies."
                }
                ("silence_pr_comments", true) => "furrow keeps one report up to date, and answers each command.",
                ("allowed_regexp_prefixes", true) => "`-p` takes a project's name, not a regular expression.",
                ("emoji_reaction", true) => "furrow uses its own reaction.",
                ("policy_check", false) => "If the furrow server has policies, they apply to this project too.",
                _ => continue,
            };
            self.note(key, instead);
        }
    }
}

pub(super) fn require(key: &str, word: &str, rules: &mut Rules) {
    if key == "plan_requirements" {
        rules.note(key, "furrow checks these before an apply, not before a plan.");
    }
    let requirement = match word.trim().to_lowercase().as_str() {
        "approved" => Requirement::Approved,
        "mergeable" => Requirement::Mergeable,
        "undiverged" => Requirement::UpToDate,
        // No plan is applied that fails its policies.
        "policies_passed" => return,
        _ => {
            let instead = format!("furrow cannot check {}: use `approved`, `mergeable` or `undiverged`.", code(word));
            return rules.block(key, instead);
        }
    };
    let set = if key == "import_requirements" { &mut rules.require_for_edits } else { &mut rules.require };
    set.insert(requirement);
}

fn is_set(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(_) => true,
        Value::String(text) => !matches!(text.trim().to_lowercase().as_str(), "" | "false"),
        Value::Array(items) => !items.is_empty(),
        Value::Object(members) => !members.is_empty(),
    }
}
