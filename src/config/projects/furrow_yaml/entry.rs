//! Validates one project's keys, and fills in the defaults.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};

use super::keys::{FindingName, PolicyPath, Project, Steps};
use super::placeholders::Values;
use crate::config::fields;
use crate::config::projects::yaml::{List, ShellCommand};
use crate::model::{
    EngineOption, Entry, Hook, OutputRef, People, Rules, Unsupported, Var, is_furrows_variable, option_name,
};

/// The sandbox and the provider cache follow these, so only the server sets them.
const SERVERS_VARIABLES: [&str; 5] =
    ["PATH", "HOME", "TF_CLI_CONFIG_FILE", "TERRAFORM_CONFIG", "TF_REATTACH_PROVIDERS"];

/// The project in `dir`. Its `keys.dir` is not read.
pub(super) fn entry(mut keys: Project, dir: &str, values: &Values, common: &Rules) -> Result<Entry> {
    for (key, text) in keys.texts() {
        *text = values.fill(key, text)?;
    }
    for path in keys.policies.iter_mut().flat_map(|list| &mut list.0) {
        *path = PolicyPath::try_from(path.0.clone()).map_err(anyhow::Error::msg)?;
    }
    let defaults = Entry::discovered(dir);
    let backend_config = keys.backend_config.unwrap_or_default().0;
    let varies =
        backend_config.iter().chain(keys.env.iter().flatten().map(|(_, value)| value)).any(|it| it.contains("{pr}"));
    let workspace = workspace(keys.workspace.as_deref(), keys.ephemeral, varies)?.unwrap_or(defaults.workspace);
    let may_expire = keys.ephemeral || keys.ttl.is_none();
    ensure!(may_expire, "only an ephemeral project expires; remove `ttl`, or add `ephemeral: true`");
    let (on_request, label) = on_request(keys.on_request, keys.label, keys.ephemeral)?;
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
        on_request,
        label,
        wait_for: trimmed(keys.wait_for).into_iter().map(awaited_check).collect::<Result<_>>()?,
        steps: hooks(keys.steps.unwrap_or_default()),
        env: keys.env.into_iter().flatten().map(env_variable).collect::<Result<_>>()?,
        unsupported: keys.unconverted.into_iter().flatten().map(unconverted).collect(),
        ..common.clone()
    };
    let var_files = trimmed(keys.var_files);
    let var = |(name, value): (String, String)| {
        ensure!(is_name(name.trim()), "`vars` has `{name}`, which cannot be a variable's name; correct it");
        Ok(Var { name: name.trim().to_owned(), value, after_files: var_files.len() })
    };
    Ok(Entry {
        name: fields::name(keys.name.as_ref().unwrap_or(&defaults.name))?,
        dir: defaults.dir,
        workspace,
        ephemeral: keys.ephemeral,
        engine: keys.engine.map(|name| name.trim().to_owned()),
        vars: keys.vars.into_iter().flatten().map(var).collect::<Result<_>>()?,
        var_files,
        backend_config,
        watch,
        depends_on,
        inputs,
        destroy: keys.destroy,
        plans_by_comment: keys.autoplan == Some(false),
        turn: None,
        is_from_pattern: values.is_of_pattern,
        fault: None,
        rules: shared_rules(rules, keys.appliers, keys.policies, keys.ignore_findings),
    })
}

/// `None` is the default workspace. An ephemeral project needs `{pr}` in `workspace`, `backend_config` or `env`,
/// and a standing one must not have it.
fn workspace(written: Option<&str>, ephemeral: bool, backend_varies: bool) -> Result<Option<String>> {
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
pub(super) fn shared_rules(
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

/// A label implies `on_request`.
fn on_request(written: Option<bool>, label: Option<String>, ephemeral: bool) -> Result<(bool, Option<String>)> {
    let label = label.map(|label| label.trim().to_owned());
    ensure!(label.as_deref() != Some(""), "`label` is empty; name a label, or remove it");
    ensure!(label.is_none() || written != Some(false), "a `label` implies `on_request`; remove one of the two");
    let on_request = written == Some(true) || label.is_some();
    ensure!(
        ephemeral || !on_request,
        "`on_request` and `label` are for previews; add `ephemeral: true`, or use `autoplan: false`"
    );
    Ok((on_request, label))
}

fn awaited_check(name: String) -> Result<String> {
    let is_own = ["furrow/plan", "furrow/apply"].contains(&name.as_str()) || name.starts_with("furrow/preview/");
    ensure!(!is_own, "`wait_for` has `{name}`, which follows the plan; remove it, or use `depends_on`");
    Ok(name)
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_alphanumeric() || "_-".contains(c))
}

fn env_variable((name, value): (String, String)) -> Result<(String, String)> {
    let name = name.trim();
    ensure!(is_name(name) && !value.contains('\0'), "`env` has `{name}`, which cannot be a variable; correct it");
    let is_servers = SERVERS_VARIABLES.contains(&name) || name.starts_with("LD_");
    ensure!(!is_servers, "`env` cannot set `{name}`, which only the server file can; remove it");
    ensure!(name != "TF_WORKSPACE", "`env` cannot set `{name}`; use the key `workspace`");
    ensure!(!is_furrows_variable(name), "`env` cannot set `{name}`, which furrow sets itself; remove it");
    for option in EngineOption::in_variable(name, &value) {
        let remedy = match option {
            EngineOption::Tuning(_) | EngineOption::WithoutEffect => continue,
            EngineOption::Var(_) => "`-var`; use the key `vars`".to_owned(),
            EngineOption::VarFile(_) => "`-var-file`; use the key `var_files`".to_owned(),
            EngineOption::BackendConfig(_) => "`-backend-config`; use the key `backend_config`".to_owned(),
            EngineOption::Other(word) => format!("`{}`; remove it", option_name(&word)),
            _ => "that argument; remove it".to_owned(),
        };
        bail!("`{name}` in `env` cannot pass {remedy}");
    }
    Ok((name.to_owned(), value))
}

/// Splits `project.output` at the last dot, because only a project's name can contain dots.
fn input((variable, source): (String, String)) -> Result<(String, OutputRef)> {
    match source.trim().rsplit_once('.') {
        Some((project, output)) if is_name(variable.trim()) && !project.is_empty() && is_name(output) => {
            Ok((variable.trim().to_owned(), OutputRef { project: project.to_owned(), output: output.to_owned() }))
        }
        _ => bail!(
            "`inputs` has `{variable}: {source}`; write `variable: project.output`, such as `vpc_id: network.vpc_id`"
        ),
    }
}

fn hooks(mut steps: Steps) -> Vec<Hook> {
    let of_moment = |(moment, list): (_, &mut Option<List<ShellCommand>>)| {
        items(list.take()).map(move |command| Hook::new(moment, command.0))
    };
    steps.by_moment().into_iter().flat_map(of_moment).collect()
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

pub(super) fn trimmed(list: Option<List<String>>) -> Vec<String> {
    list.unwrap_or_default().trimmed()
}
