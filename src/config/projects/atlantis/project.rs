//! One item of `projects`.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use globset::GlobMatcher;
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::notices::{PROJECT_KEYS, require};
use super::server::ServerSide;
use super::{matcher, workflow};
use crate::config::projects::yaml::List;
use crate::config::{Layout, fields};
use crate::model::{Engine, Engines, Entry, Rules, UNIT_FILES, WorkflowOrigin};
use crate::paths;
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
    workflow: Option<String>,
    plan_requirements: Option<List<String>>,
    apply_requirements: Option<List<String>>,
    import_requirements: Option<List<String>>,
    delete_source_branch_on_merge: Option<bool>,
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

/// A project before it gets its final name and dependencies, and before the server has had its say.
#[derive(Clone, Default)]
pub(super) struct Item {
    pub entry: Entry,
    /// `None` if the project was discovered.
    pub line: Option<usize>,
    /// Its `dir`, if that has a wildcard.
    pub pattern: Option<GlobMatcher>,
    pub is_named: bool,
    pub group: i64,
    pub workflow: Option<String>,
    branch: Option<String>,
    distribution: Option<Engine>,
    version: Option<String>,
    /// `plan_requirements`, `apply_requirements` and `import_requirements`, where it has them.
    requirements: [Option<Vec<String>>; 3],
    pub deletes_merged_branch: Option<bool>,
}

/// What a project is read against: the workflows of its own file, and the server.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub workflows: &'a BTreeMap<String, Value>,
    pub layout: &'a Layout<'a>,
}

impl Item {
    pub fn new(keys: Keys, line: Option<usize>) -> Result<Self> {
        let mut entry = Entry::discovered(&fields::dir(&keys.dir)?);
        entry.rules.check_keys(&PROJECT_KEYS, &keys.others);
        let pattern = entry.dir.contains(['*', '?', '[']).then(|| matcher(&entry.dir)).transpose()?;
        if let Some(name) = &keys.name {
            ensure!(pattern.is_none(), "a `dir` with a wildcard can match many projects; remove `name`");
            entry.name = fields::name(name)?;
        }
        if let Some(workspace) = keys.workspace.filter(|workspace| !workspace.trim().is_empty()) {
            entry.workspace = fields::workspace(&workspace, false)?;
        }
        entry.is_from_pattern = pattern.is_some();
        entry.depends_on = keys.depends_on.trimmed();

        let autoplan = keys.autoplan.unwrap_or_default();
        entry.rules.block_unknown("autoplan.", autoplan.others.keys(), &["enabled", "when_modified"]);
        entry.plans_by_comment = autoplan.enabled == Some(false);
        entry.watch = autoplan.when_modified.trimmed().iter().filter_map(|pattern| watch(pattern)).collect();
        fields::check_patterns("when_modified", &entry.watch)?;
        Ok(Self {
            entry,
            line,
            pattern,
            is_named: keys.name.is_some(),
            group: keys.execution_order_group.unwrap_or(0),
            workflow: keys.workflow,
            branch: keys.branch,
            distribution: keys.terraform_distribution,
            version: keys.terraform_version.map(|version| version.trim().trim_start_matches(['v', 'V']).to_owned()),
            requirements: [keys.plan_requirements, keys.apply_requirements, keys.import_requirements]
                .map(|list| list.map(List::trimmed)),
            deletes_merged_branch: keys.delete_source_branch_on_merge,
        })
    }

    pub fn discovered() -> Self {
        Self { entry: Entry::discovered(""), ..Self::default() }
    }

    /// The project in `dir`, with its workflow and the server's defaults.
    pub fn at(&self, dir: &str, context: Context) -> Self {
        let (mut item, server) = (self.clone(), context.layout.settings.atlantis.as_ref());
        let entry = &mut item.entry;
        entry.dir = dir.to_owned();
        entry.engine = self.engine(&context.layout.settings.engines);
        if let Some(pattern) = self.branch.as_ref().or(server.and_then(|server| server.keys.branch.as_ref())) {
            entry.rules.branch = branch(pattern, &context.layout.settings.default_branch, &mut entry.rules);
        }
        self.add_requirements(server, &mut entry.rules);
        server.iter().for_each(|server| server.add_hooks(dir, &mut entry.rules));
        // A directory that is yet to come gets the rules that it would have as a unit, if its workflow is for one.
        let is_unit = context.layout.units.contains_key(dir)
            || (context.layout.has_file)(&(paths::prefix(dir) + UNIT_FILES[0]))
            || context.layout.modules.binary_search(&dir).is_err();
        let (origin, workflow) = self.pick_workflow(context, is_unit, &mut entry.rules);
        workflow.iter().for_each(|(name, stages)| workflow::convert(name, stages, entry, is_unit));
        // Atlantis's built-in plan loads `env/<workspace>.tfvars`, after the other var files.
        let own = format!("env/{}.tfvars", entry.workspace);
        if workflow.is_none_or(|(_, stages)| workflow::has_built_in_plan(stages))
            && !is_unit
            && (context.layout.has_file)(&(paths::prefix(dir) + &own))
        {
            entry.var_files.push(own);
        }
        entry.rules.workflow = Some(origin).filter(|_| !entry.rules.steps.is_empty() || !entry.rules.tuning.is_empty());
        item
    }

    /// Atlantis runs Terraform unless it is told otherwise. So a version that the server lacks is Terraform's, unless
    /// the project or the `[[repo]]` names the kind.
    fn engine(&self, engines: &Engines) -> Option<String> {
        let Some(version) = &self.version else { return self.distribution.map(|kind| kind.to_string()) };
        let is_installed = engines.find(version).is_some_and(|found| found.binary.is_some() || found.version.is_none());
        let usual = (!is_installed && engines.default.is_none()).then_some(Engine::Terraform);
        Some(self.distribution.or(usual).map_or(version.clone(), |kind| format!("{kind}-{version}")))
    }

    fn add_requirements(&self, server: Option<&ServerSide>, rules: &mut Rules) {
        let servers =
            server.map(|it| [&it.keys.plan_requirements, &it.keys.apply_requirements, &it.keys.import_requirements]);
        for (index, key) in ["plan_requirements", "apply_requirements", "import_requirements"].into_iter().enumerate() {
            let own = self.requirements[index].as_ref().filter(|_| may_override(server, key, rules));
            let words = own.or(servers.map(|servers| servers[index]));
            words.into_iter().flatten().for_each(|word| require(key, word, rules));
        }
    }

    /// Where its workflow comes from, and its name and stages unless it is the built-in one.
    fn pick_workflow<'a>(
        &'a self,
        Context { workflows, layout }: Context<'a>,
        is_unit: bool,
        rules: &mut Rules,
    ) -> (WorkflowOrigin, Option<(&'a str, &'a Value)>) {
        let server = layout.settings.atlantis.as_ref();
        let own_name = self.workflow.as_deref().filter(|_| may_override(server, "workflow", rules));
        let name = own_name.or(server.and_then(|server| server.keys.workflow.as_deref())).unwrap_or("default");
        let own = own_name.and_then(|name| workflows.get(name));
        let servers = server.and_then(|server| server.workflows.get(name));
        let is_offered = |server: &ServerSide| {
            let offered = &server.keys.allowed_workflows;
            own_name.is_none() || offered.is_empty() || offered.iter().any(|offered| offered == name)
        };
        let shown = code(name);
        let refusal = match (own, server) {
            (Some(stages), _) if server.is_none_or(|server| server.keys.allow_custom_workflows) => {
                return (server.map_or(WorkflowOrigin::Repository, |_| WorkflowOrigin::Allowed), Some((name, stages)));
            }
            (Some(_), _) => format!(
                "The repository defines the workflow {shown} itself: the operator can move it to `atlantis_config`, or \
                 set `allow_custom_workflows` there."
            ),
            (None, None) if is_unit && name.to_lowercase().contains("terragrunt") => {
                let instead =
                    format!("No file defines the workflow {shown}, so the unit is run as furrow runs any other.");
                rules.note("workflow", instead);
                return (WorkflowOrigin::Server, None);
            }
            (None, _) if servers.is_none() && name != "default" => {
                format!(
                    "This server does not define the workflow {shown}: the operator can add it to `atlantis_config`."
                )
            }
            (None, Some(server)) if !is_offered(server) => format!(
                "This repository may not pick the workflow {shown}: the operator can add it to `allowed_workflows`."
            ),
            (None, _) => return (WorkflowOrigin::Server, servers.map(|stages| (name, stages))),
        };
        rules.block("workflow", refusal);
        (WorkflowOrigin::Server, None)
    }
}

/// Whether the project may set this key. If not, that blocks its applies, as it does in Atlantis.
fn may_override(server: Option<&ServerSide>, key: &str, rules: &mut Rules) -> bool {
    let is_allowed = server.is_none_or(|server| server.allows_override(key));
    if !is_allowed {
        rules.block(key, "The repository may not set this key: remove it, or have it added to `allowed_overrides`.");
    }
    is_allowed
}

/// The branch's name, if the `/regex/` matches exactly one, such as `/^main$/`. `None` is the default branch.
fn branch(pattern: &str, default_branch: &str, rules: &mut Rules) -> Option<String> {
    let pattern = pattern.trim();
    let regex = pattern.strip_prefix('/').and_then(|rest| rest.strip_suffix('/')).unwrap_or(pattern);
    let inner = regex.trim_start_matches('^').trim_end_matches('$');
    let inner = inner.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or(inner);
    let name = inner.replace("\\.", ".").replace("\\/", "/").replace("\\-", "-");
    if !name.is_empty() && !name.contains(|c| "\\^$*+?()[]{}|".contains(c)) {
        return Some(name);
    }
    if !Regex::new(regex).is_ok_and(|regex| regex.is_match(default_branch)) {
        let instead = "furrow applies a project from one branch, and this pattern can match several: name one, as in \
             `/^main$/`.";
        rules.block("branch", instead);
    } else if !matches!(inner, "" | ".*" | ".+") {
        rules.note("branch", "furrow applies a project from one branch only, here the default branch.");
    }
    None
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
