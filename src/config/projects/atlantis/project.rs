//! One item of `projects`.

use std::collections::BTreeMap;

use globset::GlobMatcher;
use serde::Deserialize;
use serde_json::Value;

use super::notices::{Notices, PROJECT_KEYS};
use super::{matcher, workflow};
use crate::config::projects::yaml::List;
use crate::config::{fields, find_engine};
use crate::model::{Engine, Engines, Entry, Requirement};
use crate::report::markdown::code;

#[derive(Deserialize)]
pub(super) struct Keys {
    dir: String,
    name: Option<String>,
    workspace: Option<String>,
    branch: Option<String>,
    autoplan: Option<Autoplan>,
    terraform_distribution: Option<Engine>,
    terraform_version: Option<String>,
    pub workflow: Option<String>,
    #[serde(default)]
    plan_requirements: List<String>,
    #[serde(default)]
    apply_requirements: List<String>,
    execution_order_group: Option<i64>,
    #[serde(default)]
    depends_on: List<String>,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

#[derive(Default, Deserialize)]
struct Autoplan {
    enabled: Option<bool>,
    #[serde(default)]
    when_modified: List<String>,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

/// A parsed item, before its wildcard is expanded and its engine version is looked up on the server.
pub(super) struct Item {
    pub entry: Entry,
    /// Its `dir`, if that has a wildcard.
    pub pattern: Option<GlobMatcher>,
    pub is_named: bool,
    pub group: i64,
    distribution: Option<Engine>,
}

impl Item {
    pub fn new(keys: Keys, workflows: &BTreeMap<String, Value>) -> Result<Self, String> {
        let mut entry = Entry::discovered(&fields::dir(&keys.dir)?);
        let mut notices = Notices::default();
        notices.check_keys(&PROJECT_KEYS, &keys.others);
        let pattern = entry.dir.contains(['*', '?', '[']).then(|| matcher(&entry.dir)).transpose()?;
        if let Some(name) = &keys.name {
            if pattern.is_some() {
                return Err("a `dir` with a wildcard can match many projects; remove `name`".into());
            }
            entry.name = fields::name(name)?;
        }
        if let Some(workspace) = keys.workspace.filter(|workspace| !workspace.trim().is_empty()) {
            entry.workspace = fields::workspace(&workspace, false)?;
        }
        let version = keys.terraform_version.as_ref().map(|version| version.trim().trim_start_matches(['v', 'V']));
        entry.engine = match (keys.terraform_distribution, version) {
            (Some(engine), Some(version)) => Some(format!("{engine}-{version}")),
            (engine, version) => engine.map(|engine| engine.to_string()).or(version.map(str::to_owned)),
        };
        entry.depends_on = keys.depends_on.trimmed();
        entry.rules.branch = keys.branch.and_then(|pattern| branch(&pattern, &mut notices));

        let autoplan = keys.autoplan.unwrap_or_default();
        notices.unknown("autoplan.", autoplan.others.keys(), &["enabled", "when_modified"]);
        if autoplan.enabled == Some(false) {
            notices.note("autoplan.enabled", "furrow plans every project whose inputs change. A plan changes nothing.");
        }
        entry.watch = autoplan.when_modified.trimmed().iter().filter_map(|pattern| watch(pattern)).collect();
        fields::check_patterns("when_modified", &entry.watch)?;

        if !keys.plan_requirements.0.is_empty() {
            notices.note("plan_requirements", "furrow checks these before an apply, not before a plan.");
        }
        for (key, words) in
            [("plan_requirements", keys.plan_requirements), ("apply_requirements", keys.apply_requirements)]
        {
            entry.rules.require.extend(words.trimmed().iter().filter_map(|word| requirement(key, word, &mut notices)));
        }
        match keys.workflow.as_deref().map(|name| (name, workflows.get(name))) {
            Some((name, Some(stages))) => workflow::convert(name, stages, &mut entry, &mut notices),
            None | Some(("default", None)) => {}
            Some((name, None)) => notices.block(
                "workflow",
                format!(
                    "{} is defined on the Atlantis server, so furrow cannot read it, and runs a default \
                     plan. Copy it into this file's `workflows`, or remove the key.",
                    code(name)
                ),
            ),
        }
        entry.rules.unsupported = notices.0;
        let group = keys.execution_order_group.unwrap_or(0);
        Ok(Self { entry, pattern, is_named: keys.name.is_some(), group, distribution: keys.terraform_distribution })
    }

    /// The project in `dir`, on a server with these engines.
    pub fn at(&self, dir: &str, engines: &Engines) -> Entry {
        let mut entry = Entry { dir: dir.to_owned(), ..self.entry.clone() };
        if let Some(wanted) = entry.engine.take_if(|name| find_engine(engines, Some(name)).is_none()) {
            entry.engine = self.distribution.map(|engine| engine.to_string());
            let mut notices = Notices::default();
            notices.block(
                "terraform_version",
                format!(
                    "The server has no engine named {}, so the plan is made with {}, which could upgrade the state. \
                     Add that name to `engines` in the server file, or remove the key.",
                    code(&wanted),
                    code(entry.engine.as_ref().unwrap_or(&engines.default))
                ),
            );
            entry.rules.unsupported.extend(notices.0);
        }
        entry
    }
}

/// The branch's name, if the `/regex/` matches exactly one, such as `/^main$/`.
fn branch(pattern: &str, notices: &mut Notices) -> Option<String> {
    let pattern = pattern.trim();
    let regex = pattern.strip_prefix('/').and_then(|rest| rest.strip_suffix('/')).unwrap_or(pattern);
    let inner = regex.trim_start_matches('^').trim_end_matches('$');
    let inner = inner.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or(inner);
    let name = inner.replace("\\.", ".").replace("\\/", "/").replace("\\-", "-");
    if matches!(inner, "" | ".*" | ".+") {
        notices.note("branch", "furrow applies a project from one branch only, here the default branch.");
    } else if name.contains(|c| "\\^$*+?()[]{}|".contains(c)) {
        let instead = "furrow applies a project from one branch only, but this pattern can match several. Name one, \
             as in `/^main$/`.";
        notices.block("branch", instead);
    } else {
        return Some(name);
    }
    None
}

fn requirement(key: &str, word: &str, notices: &mut Notices) -> Option<Requirement> {
    match word.to_lowercase().as_str() {
        "approved" => Some(Requirement::Approved),
        "mergeable" => Some(Requirement::Mergeable),
        "undiverged" => Some(Requirement::UpToDate),
        _ => {
            let instead = format!("furrow cannot check {}. Use `approved`, `mergeable` or `undiverged`.", code(word));
            notices.block(key, instead);
            None
        }
    }
}

/// Converts a `when_modified` pattern, which is relative to the project's directory, to a `watch` pattern.
/// For example, `modules/**.tf` becomes `./modules/**/*.tf`.
fn watch(pattern: &str) -> Option<String> {
    let (negation, pattern) = pattern.strip_prefix('!').map_or(("", pattern), |rest| ("!", rest.trim()));
    let spell_out = |part: &str| match part.strip_prefix("**") {
        Some(rest) if !rest.is_empty() => format!("**/*{}", rest.trim_start_matches('*')),
        _ => part.to_owned(),
    };
    let parts: Vec<String> = pattern.split('/').filter(|part| !matches!(*part, "" | ".")).map(spell_out).collect();
    let start = if parts.first().is_some_and(|part| part == "..") && parts.len() > 1 { "" } else { "./" };
    (!pattern.is_empty()).then(|| format!("{negation}{start}{}", parts.join("/")))
}
