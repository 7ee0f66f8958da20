//! `furrow.yaml`: its keys, their defaults and their checks.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_saphyr::Spanned;

use super::error::{ConfigError, File};
use super::projects::Manifest;
use super::relations;
use super::yaml::{self, BackendConfig, List, ShellCommand};
use crate::model::{
    Approve, Entry, FindingKind, Hook, Moment, OnDelete, OutputRef, People, Period, Requirement, Rules,
};
use crate::paths;

const NAME_LIMIT: usize = 200;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Document {
    projects: Option<Vec<Spanned<ProjectItem>>>,
    appliers: List<String>,
    policies: List<PolicyPath>,
    ignore_findings: List<FindingName>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ProjectItem {
    name: Option<String>,
    dir: String,
    workspace: Option<String>,
    #[serde(default)]
    ephemeral: bool,
    engine: Option<String>,
    #[serde(default)]
    var_files: List<String>,
    #[serde(default)]
    backend_config: BackendConfig,
    #[serde(default)]
    watch: List<String>,
    #[serde(default)]
    depends_on: List<String>,
    inputs: Option<BTreeMap<String, String>>,
    #[serde(default)]
    destroy: bool,
    approve: Option<Approve>,
    approve_teardown: Option<Approve>,
    branch: Option<String>,
    on_delete: Option<OnDelete>,
    delete_state: Option<bool>,
    ttl: Option<Period>,
    #[serde(default)]
    require: List<Requirement>,
    #[serde(default)]
    appliers: List<String>,
    steps: Option<Steps>,
    #[serde(default)]
    policies: List<PolicyPath>,
    #[serde(default)]
    ignore_findings: List<FindingName>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Steps {
    before_plan: List<ShellCommand>,
    after_plan: List<ShellCommand>,
    before_apply: List<ShellCommand>,
    after_apply: List<ShellCommand>,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct PolicyPath(String);

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct FindingName(FindingKind);

pub(super) fn read(file: &File) -> Result<Manifest, ConfigError> {
    let document = yaml::parse::<Option<Document>>(file)?.unwrap_or_default();
    let rules = Rules {
        appliers: People(trimmed(document.appliers)),
        policies: document.policies.0.into_iter().map(|path| path.0).collect(),
        ignore_findings: document.ignore_findings.0.into_iter().map(|name| name.0).collect(),
        ..Rules::defaults(false)
    };
    let Some(items) = document.projects else {
        return Ok(Manifest { listed: None, rules });
    };
    let lines: Vec<usize> = items.iter().map(|item| item.referenced.line() as usize).collect();
    let fault = |index: usize, message: String| file.error(Some(lines[index]), message);
    let entries = items.into_iter().enumerate();
    let entries = entries.map(|(index, item)| item.value.into_entry(&rules).map_err(|why| fault(index, why)));
    let entries: Vec<Entry> = entries.collect::<Result<_, _>>()?;
    relations::check(&entries).map_err(|(index, why)| fault(index, why))?;
    Ok(Manifest { listed: Some(entries), rules })
}

impl ProjectItem {
    fn into_entry(self, common: &Rules) -> Result<Entry, String> {
        let dir = from_root(&self.dir).ok_or("`dir` leaves the repository; give a path from its root")?;
        let defaults = Entry::discovered(&dir);
        let name = self.name.map_or(defaults.name, |name| name.trim().to_owned());
        if name.is_empty() || name.len() > NAME_LIMIT || name.contains(char::is_control) {
            return Err(format!("a project's name is one line of 1 to {NAME_LIMIT} characters; shorten or add it"));
        }
        let backend_config = self.backend_config.0;
        let backend_varies = backend_config.iter().any(|setting| setting.contains("{pr}"));
        let workspace = match self.workspace {
            Some(workspace) => workspace.trim().to_owned(),
            None if self.ephemeral && !backend_varies => "pr-{pr}".to_owned(),
            None => defaults.workspace,
        };
        let safe = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if workspace.is_empty()
            || workspace.starts_with(['-', '.'])
            || !workspace.replace("{pr}", "1").chars().all(safe)
        {
            return Err(
                "a workspace's name starts with a letter or digit, and holds only those, `-`, `_`, `.` and `{pr}`"
                    .into(),
            );
        }
        match (self.ephemeral, backend_varies || workspace.contains("{pr}")) {
            (true, false) => {
                return Err(
                    "every pull request would share one state; put `{pr}` in `workspace` or `backend_config`".into()
                );
            }
            (false, true) => return Err("only an ephemeral project has a `{pr}`; add `ephemeral: true`".into()),
            _ => {}
        }
        if self.ttl.is_some() && !self.ephemeral {
            return Err("only an ephemeral project expires; remove `ttl`, or add `ephemeral: true`".into());
        }
        let watch = trimmed(self.watch);
        if let Some(error) = watch.iter().find_map(|pattern| globset::Glob::new(pattern).err()) {
            return Err(format!("a `watch` pattern is not valid: {error}"));
        }
        let inputs: BTreeMap<_, _> = self.inputs.into_iter().flatten().map(input).collect::<Result<_, _>>()?;
        let mut depends_on = trimmed(self.depends_on);
        depends_on.extend(inputs.values().map(|input| input.project.clone()));
        let mut named = BTreeSet::new();
        depends_on.retain(|name| named.insert(name.clone()));

        let usual = Rules::defaults(self.ephemeral);
        let approve = self.approve.unwrap_or(usual.approve);
        let appliers = People(trimmed(self.appliers));
        Ok(Entry {
            name,
            dir,
            workspace,
            ephemeral: self.ephemeral,
            engine: self.engine,
            var_files: trimmed(self.var_files),
            backend_config,
            watch,
            depends_on,
            inputs,
            destroy: self.destroy,
            rules: Rules {
                approve,
                approve_teardown: self.approve_teardown.unwrap_or(approve),
                branch: self.branch.map(|branch| branch.trim().to_owned()),
                on_delete: self.on_delete.unwrap_or(usual.on_delete),
                delete_state: self.delete_state.unwrap_or(usual.delete_state),
                ttl: self.ttl,
                require: self.require.0.into_iter().collect(),
                appliers: if appliers.is_empty() { common.appliers.clone() } else { appliers },
                steps: self.steps.unwrap_or_default().into_hooks(),
                policies: self.policies.0.into_iter().map(|path| path.0).chain(common.policies.clone()).collect(),
                ignore_findings: (self.ignore_findings.0.into_iter().map(|name| name.0))
                    .chain(common.ignore_findings.clone())
                    .collect(),
                ..usual
            },
        })
    }
}

/// A project's name may hold dots, and an output's may not.
fn input((variable, source): (String, String)) -> Result<(String, OutputRef), String> {
    let is_name = |text: &str| {
        text.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && text.chars().all(|c| c.is_alphanumeric() || "_-".contains(c))
    };
    match source.trim().rsplit_once('.') {
        Some((project, output)) if is_name(variable.trim()) && !project.is_empty() && is_name(output) => {
            Ok((variable.trim().to_owned(), OutputRef { project: project.to_owned(), output: output.to_owned() }))
        }
        _ => Err(format!(
            "`inputs` has `{variable}: {source}`; write `variable: project.output`, such as `vpc_id: network.vpc_id`"
        )),
    }
}

impl Steps {
    fn into_hooks(self) -> Vec<Hook> {
        let moments = [
            (Moment::BeforePlan, self.before_plan),
            (Moment::AfterPlan, self.after_plan),
            (Moment::BeforeApply, self.before_apply),
            (Moment::AfterApply, self.after_apply),
        ];
        let hooks = |(moment, commands): (Moment, List<ShellCommand>)| {
            commands.0.into_iter().map(move |command| Hook { moment, command: command.0 })
        };
        moments.into_iter().flat_map(hooks).collect()
    }
}

impl TryFrom<String> for PolicyPath {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let path = from_root(&text).filter(|path| !path.is_empty());
        path.map(Self).ok_or("`policies` takes files and directories inside the repository, such as `policy`")
    }
}

impl TryFrom<String> for FindingName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let typed = text.trim().to_lowercase().replace('_', "-");
        let known = FindingKind::ALL.map(FindingKind::name).join(", ");
        let found = FindingKind::ALL.into_iter().find(|kind| kind.name() == typed);
        found.map(Self).ok_or_else(|| format!("unknown variant `{typed}`, expected one of {known}"))
    }
}

fn from_root(path: &str) -> Option<String> {
    paths::join("", path.trim().trim_start_matches('/'))
}

fn trimmed(list: List<String>) -> Vec<String> {
    list.0.iter().map(|item| item.trim().to_owned()).collect()
}

#[cfg(test)]
mod tests;
