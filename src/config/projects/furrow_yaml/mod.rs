//! `furrow.yaml`: validates each project's keys, and fills in the defaults.

mod keys;
mod write;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};

pub use self::keys::schema;
use self::keys::{Document, FindingName, PolicyPath, Project, Steps, TOP_KEYS};
pub use self::write::write;
use super::Layout;
use super::relations;
use super::yaml::{self, List};
use crate::config::error::{ConfigError, unknown};
use crate::config::fields;
use crate::config::file::File;
use crate::model::{Entry, Hook, Moment, OutputRef, People, Rules, Unsupported};

pub struct Projects {
    /// `None` if the file has no `projects` key, so that every root module is a project.
    pub listed: Option<Vec<Entry>>,
    /// The top-level rules, which every project inherits.
    rules: Rules,
}

impl Projects {
    pub(super) fn read(file: &File) -> Result<Self, ConfigError> {
        let document = yaml::parse::<Option<Document>>(file)?.unwrap_or_default();
        if let Some(key) = document.others.keys().find(|key| !yaml::holds_anchors(key)) {
            return Err(unknown_key(file, key));
        }
        let rules =
            shared_rules(Rules::defaults(false), document.appliers, document.policies, document.ignore_findings);
        let Some(items) = document.projects else {
            return Ok(Self { listed: None, rules });
        };
        let lines: Vec<usize> = items.iter().map(yaml::line).collect();
        let entries = items.into_iter().zip(&lines);
        let entries = entries.map(|(item, line)| entry(item.value, &rules).map_err(|why| file.error(Some(*line), why)));
        let entries: Vec<Entry> = entries.collect::<Result<_, _>>()?;
        relations::check(&entries).map_err(|(index, why)| file.error(Some(lines[index]), why))?;
        Ok(Self { listed: Some(entries), rules })
    }

    pub fn list(&self, layout: &Layout) -> (Vec<Entry>, Rules) {
        let discovered = |dir: &&str| Entry { rules: self.rules.clone(), ..Entry::discovered(dir) };
        (self.listed.clone().unwrap_or_else(|| layout.roots.iter().map(discovered).collect()), self.rules.clone())
    }
}

fn unknown_key(file: &File, key: &str) -> ConfigError {
    let found = file.text.lines().zip(1..).find(|(line, _)| line.starts_with(key));
    let message = match found.is_some_and(|(line, _)| line.contains(": &")) {
        true => format!("unknown key `{key}`; if it only holds an anchor, name it `x-{key}`"),
        false => unknown("key", key, &TOP_KEYS),
    };
    file.error(found.map(|(_, number)| number), message)
}

fn entry(keys: Project, common: &Rules) -> Result<Entry> {
    let defaults = Entry::discovered(&fields::dir(&keys.dir)?);
    let backend_config = keys.backend_config.unwrap_or_default().0;
    let workspace =
        workspace(keys.workspace.as_deref(), keys.ephemeral, &backend_config)?.unwrap_or(defaults.workspace);
    let may_expire = keys.ephemeral || keys.ttl.is_none();
    ensure!(may_expire, "only an ephemeral project expires; remove `ttl`, or add `ephemeral: true`");
    let watch = trimmed(keys.watch);
    fields::check_patterns("watch", &watch)?;
    let inputs: BTreeMap<_, _> = keys.inputs.into_iter().flatten().map(input).collect::<Result<_>>()?;
    let mut depends_on = trimmed(keys.depends_on);
    depends_on.extend(inputs.values().map(|input| input.project.clone()));
    let mut named = BTreeSet::new();
    depends_on.retain(|name| named.insert(name.clone()));

    let default_rules = Rules::defaults(keys.ephemeral);
    let approve = keys.approve.unwrap_or(default_rules.approve);
    let rules = Rules {
        approve,
        approve_teardown: keys.approve_teardown.unwrap_or(approve),
        branch: keys.branch.map(|branch| branch.trim().to_owned()),
        on_delete: keys.on_delete.unwrap_or(default_rules.on_delete),
        delete_state: keys.delete_state.unwrap_or(default_rules.delete_state),
        ttl: keys.ttl,
        require: items(keys.require).collect(),
        steps: hooks(keys.steps.unwrap_or_default()),
        unsupported: keys.unconverted.into_iter().flatten().map(unconverted).collect(),
        ..common.clone()
    };
    Ok(Entry {
        name: fields::name(keys.name.as_ref().unwrap_or(&defaults.name))?,
        dir: defaults.dir,
        workspace,
        ephemeral: keys.ephemeral,
        engine: keys.engine.map(|name| name.trim().to_owned()),
        var_files: trimmed(keys.var_files),
        backend_config,
        watch,
        depends_on,
        inputs,
        destroy: keys.destroy,
        rules: shared_rules(rules, keys.appliers, keys.policies, keys.ignore_findings),
    })
}

/// `None` is the default workspace. An ephemeral project needs `{pr}` in `workspace` or `backend_config`, and a
/// standing one must not have it.
fn workspace(written: Option<&str>, ephemeral: bool, backend_config: &[String]) -> Result<Option<String>> {
    let backend_varies = backend_config.iter().any(|setting| setting.contains("{pr}"));
    let workspace = match written {
        Some(written) => Some(fields::workspace(written, true)?),
        None => (ephemeral && !backend_varies).then(|| "pr-{pr}".to_owned()),
    };
    match (ephemeral, backend_varies || workspace.as_ref().is_some_and(|name| name.contains("{pr}"))) {
        (true, false) => {
            bail!("every pull request would share one state; put `{{pr}}` in `workspace` or `backend_config`")
        }
        (false, true) => bail!("only an ephemeral project can use `{{pr}}`; add `ephemeral: true`"),
        _ => Ok(workspace),
    }
}

/// Adds the keys that are valid both in a project and at the top level. A project's `appliers` replace the top-level
/// list, so that they can narrow it. The other lists are merged.
fn shared_rules(
    mut rules: Rules,
    appliers: Option<List<String>>,
    policies: Option<List<PolicyPath>>,
    ignore_findings: Option<List<FindingName>>,
) -> Rules {
    rules.appliers = Some(People(trimmed(appliers))).filter(|own| !own.is_empty()).unwrap_or(rules.appliers);
    rules.policies.extend(items(policies).map(|path| path.0));
    rules.ignore_findings.extend(items(ignore_findings).map(|name| name.0));
    rules
}

/// Splits `project.output` at the last dot, because only a project's name can contain dots.
fn input((variable, source): (String, String)) -> Result<(String, OutputRef)> {
    let is_name = |text: &str| {
        text.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && text.chars().all(|c| c.is_alphanumeric() || "_-".contains(c))
    };
    match source.trim().rsplit_once('.') {
        Some((project, output)) if is_name(variable.trim()) && !project.is_empty() && is_name(output) => {
            Ok((variable.trim().to_owned(), OutputRef { project: project.to_owned(), output: output.to_owned() }))
        }
        _ => bail!(
            "`inputs` has `{variable}: {source}`; write `variable: project.output`, such as `vpc_id: network.vpc_id`"
        ),
    }
}

fn hooks(steps: Steps) -> Vec<Hook> {
    let moments = [
        (Moment::BeforePlan, steps.before_plan),
        (Moment::AfterPlan, steps.after_plan),
        (Moment::BeforeApply, steps.before_apply),
        (Moment::AfterApply, steps.after_apply),
    ];
    let hooks =
        moments.map(|(moment, commands)| items(commands).map(move |command| Hook { moment, command: command.0 }));
    hooks.into_iter().flatten().collect()
}

/// Ignores the explanation beside the key: it comes from the repository, so it must not reach a report as Markdown.
fn unconverted((key, _): (String, List<String>)) -> Unsupported {
    let instead =
        "`furrow init` could not convert it. Follow its note under `unconverted` in `furrow.yaml`, then remove it.";
    Unsupported { key, instead: instead.to_owned(), blocks: true }
}

fn items<T>(list: Option<List<T>>) -> std::vec::IntoIter<T> {
    list.unwrap_or_default().0.into_iter()
}

fn trimmed(list: Option<List<String>>) -> Vec<String> {
    list.unwrap_or_default().trimmed()
}

#[cfg(test)]
mod tests;
