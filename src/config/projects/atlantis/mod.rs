//! Reads an existing `atlantis.yaml`, so that a repository can switch to furrow without changing it.
//!
//! Each key is either supported or reported to the user as unsupported. An unsupported key blocks applies if
//! Atlantis would have used it to restrict an apply, or to change what the apply does.

mod notices;
mod project;
mod server;
mod step;
mod terragrunt;
mod verbatim;
mod workflow;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::{Result, anyhow, ensure};
use globset::GlobMatcher;
use serde::Deserialize;
use serde_json::Value;
use serde_saphyr::Spanned;

use self::notices::TOP_KEYS;
use self::project::{Context, Item};
pub use self::server::{AtlantisServer, ServerSide};
use super::{Layout, Listing, MOST_PROJECTS, relations, yaml};
use crate::config::error::ConfigError;
use crate::config::fields;
use crate::config::file::File;
use crate::model::{DEFAULT_WORKSPACE, Entry, Rules, keyword};
use crate::paths;
use crate::report::markdown::code;
use crate::suggest::nearest;

/// Each project depends on every project in a lower `execution_order_group`, so the total can grow quadratically.
const MOST_LINKS: usize = 500_000;
const DELETES_BRANCH: &str = "delete_source_branch_on_merge";

#[derive(Default, Deserialize)]
struct Document {
    version: Option<Spanned<String>>,
    projects: Option<Vec<Spanned<project::Keys>>>,
    workflows: Option<verbatim::Workflows>,
    autodiscover: Option<Spanned<Autodiscover>>,
    parallel_apply: Option<bool>,
    delete_source_branch_on_merge: Option<bool>,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
struct Autodiscover {
    mode: Option<Mode>,
    ignore_paths: Option<Vec<String>>,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, serde::Serialize)]
#[serde(remote = "Self", rename_all = "snake_case")]
enum Mode {
    Auto,
    Enabled,
    Disabled,
}

keyword!(Mode);

pub struct Projects {
    file: String,
    /// The items of `projects`, with their wildcards.
    items: Vec<Item>,
    workflows: BTreeMap<String, Value>,
    autodiscover: Autodiscover,
    /// Projects are applied one at a time, which is Atlantis's default.
    is_serial: bool,
    deletes_merged_branch: Option<bool>,
    /// The default rules, with the unsupported top-level keys.
    rules: Rules,
}

impl Projects {
    pub(super) fn read(file: &File) -> Result<Self, ConfigError> {
        let document = yaml::parse::<Option<Document>>(file)?.unwrap_or_default();
        if let Some(version) = document.version.filter(|version| !matches!(version.value.trim(), "2" | "3")) {
            return Err(file.error(Some(yaml::line(&version)), "furrow reads versions 2 and 3; write `version: 3`"));
        }
        let workflows = document.workflows.unwrap_or_default().0;
        let keys = document.projects.unwrap_or_default();
        let mut rules = Rules::defaults(false);
        rules.check_keys(&TOP_KEYS, &document.others);
        let mut items = Vec::new();
        for keys in keys {
            let line = Some(yaml::line(&keys));
            items.push(Item::new(keys.value, line).map_err(|why| file.error(line, why))?);
        }
        let used: HashSet<&str> = items.iter().filter_map(|item| item.workflow.as_deref()).collect();
        for name in workflows.keys().filter(|name| !used.contains(name.as_str())) {
            rules.note(format!("workflows.{name}"), "No project names it in `workflow`, so it is not used.");
        }
        let line = document.autodiscover.as_ref().map(yaml::line);
        let autodiscover = document.autodiscover.map(|keys| keys.value).unwrap_or_default();
        rules.block_unknown("autodiscover.", autodiscover.others.keys(), &["mode", "ignore_paths"]);
        autodiscover.ignored().map_err(|why| file.error(line, why))?;
        let is_serial = document.parallel_apply.map_or(!items.is_empty(), |is_parallel| !is_parallel);
        let deletes_merged_branch = document.delete_source_branch_on_merge;
        Ok(Self { file: file.name.clone(), items, workflows, autodiscover, is_serial, deletes_merged_branch, rules })
    }

    pub fn list(&self, layout: &Layout) -> Result<Listing, ConfigError> {
        let error = |why| ConfigError::new(&self.file, None, why);
        let mut expanded = self.expand(layout).map_err(error)?;
        assign_names(&mut expanded);
        let lines: Vec<Option<usize>> = expanded.iter().map(|project| project.line).collect();
        add_dependencies(&mut expanded).map_err(error)?;
        let mut rules = layout.settings.base_rules();
        // A project that may override the requirements has none of their notices.
        let of_server =
            Vec::from_iter(rules.unsupported.iter().filter(|it| !it.key.ends_with("_requirements")).cloned());
        rules.unsupported = self.rules.unsupported.iter().cloned().chain(of_server).collect();
        rules.automerge = self.rules.automerge;
        let may_choose = layout.settings.atlantis.as_ref().is_none_or(|it| it.allows_override(DELETES_BRANCH));
        let to_entry = |mut item: Item| {
            let own = item.deletes_merged_branch.or(self.deletes_merged_branch);
            if own.is_some() && !may_choose {
                item.entry.rules.note(DELETES_BRANCH, "It counts once the server has it in `allowed_overrides`.");
            }
            item.entry.rules.deletes_merged_branch = own.filter(|_| may_choose).unwrap_or(rules.deletes_merged_branch);
            item.entry
        };
        let mut entries: Vec<Entry> = expanded.into_iter().map(to_entry).collect();
        for (turn, entry) in entries.iter_mut().enumerate() {
            entry.rules.automerge = rules.automerge;
            entry.turn = self.is_serial.then_some(turn);
            entry.rules.unsupported.extend(rules.unsupported.iter().cloned());
        }
        if layout.settings.has_policies {
            entries.iter_mut().map(|entry| &mut entry.rules).chain([&mut rules]).for_each(Rules::drop_policy_notices);
        }
        relations::check(&entries).map_err(|(index, why)| ConfigError::new(&self.file, lines[index], why))?;
        let matches_nothing =
            |item: &&Item| item.pattern.as_ref().is_some_and(|it| !layout.modules.iter().any(|dir| it.is_match(dir)));
        let unmatched = Vec::from_iter(self.items.iter().filter(matches_nothing));
        let warning = |item: &&Item| {
            let why = format!(
                "the pattern `{}` matches no module; it starts at the repository's root, and only `**` matches a slash",
                item.entry.dir
            );
            ConfigError::new(&self.file, item.line, why).to_string()
        };
        Ok(Listing {
            entries,
            rules,
            warnings: unmatched.iter().map(warning).collect(),
            unmatched: unmatched
                .iter()
                .map(|item| item.at(&item.entry.dir, Context { workflows: &self.workflows, layout }).entry.rules)
                .collect(),
            has_patterns: self.items.iter().any(|item| item.pattern.is_some()),
            ..Listing::default()
        })
    }

    /// The listed projects, those that a wildcard in `dir` matches, and the discovered ones.
    fn expand(&self, layout: &Layout) -> Result<Vec<Item>> {
        let context = Context { workflows: &self.workflows, layout };
        let plain = self.items.iter().filter(|item| item.pattern.is_none());
        let mut taken: HashSet<(&str, &str)> = plain.map(|item| (&*item.entry.dir, &*item.entry.workspace)).collect();
        let mut expanded = Vec::new();
        for item in &self.items {
            let dirs = match &item.pattern {
                None => vec![item.entry.dir.as_str()],
                Some(pattern) => (layout.modules.iter().copied())
                    .filter(|dir| pattern.is_match(dir) && taken.insert((dir, &item.entry.workspace)))
                    .collect(),
            };
            ensure!(
                item.pattern.is_none() || expanded.len() + dirs.len() <= MOST_PROJECTS,
                "the wildcards give over {MOST_PROJECTS} projects; narrow them"
            );
            expanded.extend(dirs.into_iter().map(|dir| item.at(dir, context)));
        }
        let servers = layout.settings.atlantis.as_ref().and_then(|server| server.keys.autodiscover.as_ref());
        let autodiscover = servers.unwrap_or(&self.autodiscover);
        let discovers = match autodiscover.mode.unwrap_or(Mode::Auto) {
            Mode::Auto => self.items.is_empty(),
            Mode::Enabled => true,
            Mode::Disabled => false,
        };
        let (listed, ignored) =
            (HashSet::<&str>::from_iter(taken.into_iter().map(|(dir, _)| dir)), autodiscover.ignored()?);
        let is_ignored = |dir: &str| ignored.iter().any(|it| it.is_match(dir) || it.is_match(paths::prefix(dir)));
        let found = layout.roots.iter().filter(|dir| discovers && !listed.contains(**dir) && !is_ignored(dir));
        expanded.extend(found.map(|dir| Item::discovered().at(dir, context)));
        Ok(expanded)
    }
}

impl Autodiscover {
    fn ignored(&self) -> Result<Vec<GlobMatcher>> {
        self.ignore_paths.iter().flatten().map(|pattern| matcher(pattern)).collect()
    }
}

/// Names each unnamed project `DIR`, or `DIR/WORKSPACE` if several projects share the directory.
fn assign_names(expanded: &mut [Item]) {
    let mut sharing: BTreeMap<String, usize> = BTreeMap::new();
    expanded.iter().for_each(|project| *sharing.entry(project.entry.dir.clone()).or_default() += 1);
    let mut taken: HashSet<String> =
        expanded.iter().filter(|project| project.is_named).map(|project| project.entry.name.clone()).collect();
    for Item { entry, .. } in expanded.iter_mut().filter(|project| !project.is_named) {
        let natural = match sharing[&entry.dir] > 1 && entry.workspace != DEFAULT_WORKSPACE {
            true => paths::prefix(&entry.dir) + &entry.workspace,
            false => Entry::discovered(&entry.dir).name,
        };
        let numbered = (taken.len() + 1..).map(|number| format!("{natural}-{number}"));
        let mut candidates = [natural.clone()].into_iter().chain(numbered);
        entry.name = candidates.find(|name| taken.insert(name.clone())).unwrap_or_default();
    }
}

/// Turns `execution_order_group` into `depends_on`. Unknown names in `depends_on` are dropped, as Atlantis does.
fn add_dependencies(expanded: &mut [Item]) -> Result<()> {
    let mut in_order: Vec<(i64, String)> = expanded.iter().map(|it| (it.group, it.entry.name.clone())).collect();
    in_order.sort();
    let names: BTreeSet<&str> = in_order.iter().map(|(_, name)| name.as_str()).collect();
    let mut links = 0;
    for Item { entry, group, .. } in expanded {
        let earlier = &in_order[..in_order.partition_point(|(other, _)| other < group)];
        links += earlier.len();
        ensure!(
            links <= MOST_LINKS,
            "`execution_order_group` makes over {MOST_LINKS} dependencies; use `depends_on` instead"
        );
        let (mut known, unknown): (BTreeSet<_>, BTreeSet<_>) =
            entry.depends_on.drain(..).partition(|name| names.contains(name.as_str()));
        for name in unknown {
            let meant = nearest(&name, names.iter().copied()).map(|meant| format!(" Did you mean {}?", code(meant)));
            let instead = format!("{} is not a project, so it is ignored.{}", code(&name), meant.unwrap_or_default());
            entry.rules.note("depends_on", instead);
        }
        known.extend(earlier.iter().map(|(_, name)| name.clone()));
        entry.depends_on = known.into_iter().collect();
    }
    Ok(())
}

fn matcher(pattern: &str) -> Result<GlobMatcher> {
    fields::glob(pattern, false).map_err(|error| anyhow!("{error}; correct the pattern"))
}

#[cfg(test)]
mod tests;
