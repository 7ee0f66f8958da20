//! Reads an existing `atlantis.yaml`, so that a repository can switch to furrow without changing it.
//!
//! Each key is either supported or reported to the user as unsupported. An unsupported key blocks applies if
//! Atlantis would have used it to restrict an apply, or to change what the apply does.

mod notices;
mod project;
mod step;
mod workflow;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::{Result, anyhow, ensure};
use globset::GlobMatcher;
use serde::Deserialize;
use serde_json::Value;
use serde_saphyr::Spanned;

use self::notices::TOP_KEYS;
use self::project::Item;
use super::Layout;
use super::{relations, yaml};
use crate::config::error::ConfigError;
use crate::config::fields;
use crate::config::file::File;
use crate::model::{DEFAULT_WORKSPACE, Entry, Rules, keyword};
use crate::paths;
use crate::report::markdown::code;
use crate::suggest::nearest;

/// Each project depends on every project in a lower `execution_order_group`, so the total can grow quadratically.
const MOST_LINKS: usize = 500_000;

#[derive(Default, Deserialize)]
struct Document {
    version: Option<Spanned<String>>,
    projects: Option<Vec<Spanned<project::Keys>>>,
    workflows: Option<BTreeMap<String, Value>>,
    autodiscover: Option<Spanned<Autodiscover>>,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

#[derive(Default, Deserialize)]
struct Autodiscover {
    mode: Option<Mode>,
    ignore_paths: Option<Vec<String>>,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

#[derive(Clone, Copy, Deserialize, serde::Serialize)]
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
    discovers: bool,
    ignored: Vec<GlobMatcher>,
    /// The default rules, with the unsupported top-level keys.
    rules: Rules,
}

impl Projects {
    pub(super) fn read(file: &File) -> Result<Self, ConfigError> {
        let document = yaml::parse::<Option<Document>>(file)?.unwrap_or_default();
        if let Some(version) = document.version.filter(|version| !matches!(version.value.trim(), "2" | "3")) {
            return Err(file.error(Some(yaml::line(&version)), "furrow reads versions 2 and 3; write `version: 3`"));
        }
        let workflows = document.workflows.unwrap_or_default();
        let keys = document.projects.unwrap_or_default();
        let mut rules = Rules::defaults(false);
        rules.check_keys(&TOP_KEYS, &document.others);
        let used: HashSet<&str> = keys.iter().filter_map(|keys| keys.value.workflow.as_deref()).collect();
        for name in workflows.keys().filter(|name| !used.contains(name.as_str())) {
            rules.note(format!("workflows.{name}"), "No project names it in `workflow`, so it is not used.");
        }
        let mut items = Vec::new();
        for keys in keys {
            let line = Some(yaml::line(&keys));
            items.push(Item::new(keys.value, line, &workflows).map_err(|why| file.error(line, why))?);
        }
        let line = document.autodiscover.as_ref().map(yaml::line);
        let autodiscover = document.autodiscover.map(|keys| keys.value).unwrap_or_default();
        rules.block_unknown("autodiscover.", autodiscover.others.keys(), &["mode", "ignore_paths"]);
        let ignored = autodiscover.ignore_paths.iter().flatten().map(|pattern| matcher(pattern));
        Ok(Self {
            file: file.name.clone(),
            discovers: match autodiscover.mode.unwrap_or(Mode::Auto) {
                Mode::Auto => items.is_empty(),
                Mode::Enabled => true,
                Mode::Disabled => false,
            },
            ignored: ignored.collect::<Result<_, _>>().map_err(|why| file.error(line, why))?,
            items,
            rules,
        })
    }

    pub fn engines(&self) -> Vec<String> {
        self.items.iter().filter_map(|item| item.entry.engine.clone()).collect()
    }

    pub fn list(&self, layout: &Layout) -> Result<(Vec<Entry>, Rules), ConfigError> {
        let mut expanded = self.expand(layout);
        assign_names(&mut expanded);
        let lines: Vec<Option<usize>> = expanded.iter().map(|project| project.line).collect();
        add_dependencies(&mut expanded).map_err(|why| ConfigError::new(&self.file, None, why))?;
        let mut entries: Vec<Entry> = expanded.into_iter().map(|project| project.entry).collect();
        for entry in &mut entries {
            entry.rules.unsupported.extend(self.rules.unsupported.iter().cloned());
            // Atlantis loads `env/<workspace>.tfvars` automatically, after the other var files.
            let own = format!("env/{}.tfvars", entry.workspace);
            entry.var_files.extend((layout.has_file)(&(paths::prefix(&entry.dir) + &own)).then_some(own));
        }
        relations::check(&entries).map_err(|(index, why)| ConfigError::new(&self.file, lines[index], why))?;
        Ok((entries, self.rules.clone()))
    }

    /// The listed projects, those that a wildcard in `dir` matches, and the discovered ones.
    fn expand(&self, layout: &Layout) -> Vec<Item> {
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
            expanded.extend(dirs.into_iter().map(|dir| item.at(dir, layout.engines)));
        }
        let listed: HashSet<&str> = taken.into_iter().map(|(dir, _)| dir).collect();
        let is_ignored = |dir: &str| {
            let is_match = |path: &str| self.ignored.iter().any(|pattern| pattern.is_match(path));
            is_match(dir) || is_match(&paths::prefix(dir))
        };
        let found = layout.roots.iter().filter(|dir| self.discovers && !listed.contains(**dir) && !is_ignored(dir));
        expanded.extend(found.map(|dir| Item::discovered(dir)));
        expanded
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
