//! `furrow.yaml`: reads its items, and lists the projects that they give a tree.

mod entry;
mod for_each;
mod keys;
mod pattern;
mod placeholders;
mod units;
mod write;

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use itertools::Itertools;

use self::entry::{entry, shared_rules};
pub use self::keys::schema;
use self::keys::{Document, Project, TOP_KEYS};
use self::pattern::{Instance, Pattern};
use self::placeholders::Values;
pub use self::write::write;
use super::{Layout, Listing, MOST_PROJECTS, relations, yaml};
use crate::config::error::{ConfigError, unknown};
use crate::config::fields;
use crate::config::file::File;
use crate::model::{Entry, Rules};
use crate::paths;

/// In bytes, of all the patterns' projects together.
const MOST_TEXT: usize = 32 << 20;

pub struct Projects {
    file: String,
    /// With their lines. `None` if the file has no `projects` key, so that every root module is a project.
    items: Option<Vec<(usize, Item)>>,
    /// The top-level rules, which every project inherits.
    rules: Rules,
}

enum Item {
    One(Box<Entry>),
    Many(Box<Template>),
}

struct Template {
    pattern: Pattern,
    keys: Project,
    /// The bytes of text in `keys`.
    size: usize,
    /// Its project for a made-up directory.
    sample: Entry,
}

/// What tells one project from another in the same directory.
type Place = (String, String, bool, Vec<String>);

impl Projects {
    pub(super) fn read(file: &File) -> Result<Self, ConfigError> {
        let document = yaml::parse::<Option<Document>>(file)?.unwrap_or_default();
        if let Some(key) = document.others.keys().find(|key| !yaml::holds_anchors(key)) {
            return Err(unknown_key(file, key));
        }
        let defaults = Rules { automerge: document.automerge.unwrap_or_default(), ..Rules::defaults(false) };
        let rules = shared_rules(defaults, document.appliers, document.policies, document.ignore_findings);
        let read = |keys| {
            let line = yaml::line(&keys);
            Item::new(keys.value, &rules).map(|item| (line, item)).map_err(|why| file.error(Some(line), why))
        };
        let items = document.projects.map(|all| all.into_iter().map(read).collect()).transpose()?;
        Ok(Self { file: file.name.clone(), items, rules })
    }

    pub fn list(&self, layout: &Layout) -> Result<Listing, ConfigError> {
        let mut listing = Listing {
            rules: self.rules.clone(),
            has_patterns: self.templates().next().is_some(),
            ..Listing::default()
        };
        match &self.items {
            Some(items) => self.expand(items, layout, &mut listing)?,
            None => {
                let discovered = |dir: &&str| Entry { rules: self.rules.clone(), ..Entry::discovered(dir) };
                listing.entries = layout.roots.iter().map(discovered).collect();
            }
        }
        let mut base = layout.settings.base_rules();
        if let Some(server) = layout.settings.atlantis.as_ref().filter(|_| !layout.is_servers_file) {
            server.insist_on_workflow(&mut base);
        }
        for rules in listing.entries.iter_mut().map(|entry| &mut entry.rules).chain([&mut listing.rules]) {
            rules.require.extend(&base.require);
            rules.require_for_edits.extend(&base.require_for_edits);
            rules.deletes_merged_branch = base.deletes_merged_branch;
            rules.unsupported.extend(base.unsupported.iter().cloned());
        }
        Ok(listing)
    }

    /// An item without a pattern takes its place, and its name in that directory, from any pattern.
    fn expand(&self, items: &[(usize, Item)], layout: &Layout, listing: &mut Listing) -> Result<(), ConfigError> {
        let plain_places: HashSet<Place> = self.plain().map(|(_, entry)| place(entry)).collect();
        let plain_names: HashSet<_> = self.plain().map(|(_, entry)| (&entry.dir, &entry.name)).collect();
        let (mut lines, mut claims) = (Vec::new(), HashMap::<Place, usize>::new());
        let (entries, mut count, mut size) = (&mut listing.entries, 0, 0);
        let by_stack = layout.units.iter().filter_map(|(dir, stack)| Some(((*stack)?, *dir))).into_group_map();
        let plain_dirs: HashSet<(&str, bool)> =
            self.plain().map(|(_, entry)| (entry.dir.as_str(), entry.ephemeral)).collect();
        for (line, item) in items {
            let template = match item {
                Item::Many(template) => template,
                Item::One(entry) => {
                    let is_own =
                        |it: &Entry| it.dir == entry.dir || !plain_dirs.contains(&(it.dir.as_str(), it.ephemeral));
                    entries.extend(units::of_stack(entry, layout, &by_stack).into_iter().filter(is_own));
                    lines.resize(entries.len(), *line);
                    continue;
                }
            };
            let expanded = template.pattern.expand(layout, |instance| {
                (count, size) = (count + 1, size + template.size);
                ensure!(count <= MOST_PROJECTS, "the patterns give over {MOST_PROJECTS} projects; narrow this one");
                ensure!(
                    size <= MOST_TEXT,
                    "the patterns give over {} MB of settings; shorten this one",
                    MOST_TEXT >> 20
                );
                let entry = template.entry(&instance, &self.rules).unwrap_or_else(|why| Entry {
                    fault: Some(self.fault(*line, &why.to_string())),
                    ..template.stand_in(&instance)
                });
                if plain_places.contains(&place(&entry)) || plain_names.contains(&(&entry.dir, &entry.name)) {
                    return Ok(());
                }
                let first = *claims.entry(place(&entry)).or_insert(entries.len());
                match lines.get(first).filter(|other| *other != line) {
                    Some(other) => {
                        let why = format!(
                            "this pattern and the one on line {other} both claim `{}`; add it to the `except` of one",
                            paths::shown(&entry.dir)
                        );
                        entries[first].fault = Some(self.fault(*line, &why));
                    }
                    None => {
                        entries.push(entry);
                        lines.push(*line);
                    }
                }
                Ok(())
            });
            let why_empty = expanded.map_err(|why| ConfigError::new(&self.file, Some(*line), why))?;
            listing.unmatched.extend(why_empty.as_ref().map(|_| template.fixed_rules()));
            listing.warnings.extend(why_empty.map(|why| ConfigError::new(&self.file, Some(*line), why).to_string()));
            listing.pattern_policies.extend(template.policy_dirs());
        }
        let exceptions = Vec::from_iter(self.templates().map(|template| template.pattern.exceptions()));
        entries
            .extend(units::unlisted(entries, layout, &self.rules, |dir| exceptions.iter().any(|covers| covers(dir))));
        lines.resize(entries.len(), 1);
        match listing.has_patterns {
            true => relations::isolate_faults(entries, |index, why| self.fault(lines[index], why)),
            false => {
                relations::check(entries).map_err(|(at, why)| ConfigError::new(&self.file, Some(lines[at]), why))?
            }
        }
        // A pull request may add a unit to a stack that an entry names, or the whole stack.
        listing.has_patterns |=
            self.plain().any(|(_, entry)| layout.modules.binary_search(&entry.dir.as_str()).is_err());
        Ok(())
    }

    fn fault(&self, line: usize, why: &str) -> String {
        ConfigError::new(&self.file, Some(line), why).to_markdown()
    }

    fn plain(&self) -> impl Iterator<Item = (usize, &Entry)> {
        let items = self.items.iter().flatten();
        items.filter_map(|(line, item)| if let Item::One(entry) = item { Some((*line, &**entry)) } else { None })
    }

    fn templates(&self) -> impl Iterator<Item = &Template> {
        self.items.iter().flatten().filter_map(|(_, item)| if let Item::Many(it) = item { Some(&**it) } else { None })
    }
}

impl Item {
    fn new(mut keys: Project, common: &Rules) -> Result<Self> {
        let Some(pattern) = Pattern::new(&keys)? else {
            let dir = fields::dir(&keys.dir)?;
            return Ok(Self::One(Box::new(entry(keys, &dir, &Values::of_dir(&dir, &[], false), common)?)));
        };
        // The keys are copied for each project, and these may be long.
        (keys.for_each, keys.except) = (None, None);
        let (instance, size) = (pattern.sample()?, keys.texts().iter().map(|(_, text)| text.len() + 1).sum());
        let sample = entry(keys.clone(), &instance.dir, &instance.values, common)?;
        Ok(Self::Many(Box::new(Template { pattern, keys, size, sample })))
    }
}

impl Template {
    fn entry(&self, instance: &Instance, common: &Rules) -> Result<Entry> {
        let mut entry = entry(self.keys.clone(), &instance.dir, &instance.values, common)?;
        if self.keys.name.is_none() {
            entry.name = fields::name(&self.default_name(instance))?;
        }
        // A pattern may cover the project that all of its others depend on.
        if entry.inputs.values().all(|input| input.project != entry.name) {
            entry.depends_on.retain(|name| *name != entry.name);
        }
        Ok(entry)
    }

    /// Its rules, less the policies whose paths differ from project to project.
    fn fixed_rules(&self) -> Rules {
        let mut rules = self.sample.rules.clone();
        let fixed: Vec<String> = self.policy_dirs().filter_map(|path| paths::join("", &path)).collect();
        rules.policies.retain(|path| fixed.contains(path));
        rules
    }

    /// What to list for a project whose values are not valid.
    fn stand_in(&self, instance: &Instance) -> Entry {
        let (name, ephemeral, rules) = (self.default_name(instance), self.sample.ephemeral, self.fixed_rules());
        Entry {
            workspace: name.clone(),
            name,
            ephemeral,
            rules,
            is_from_pattern: true,
            ..Entry::discovered(&instance.dir)
        }
    }

    fn default_name(&self, Instance { dir, each, .. }: &Instance) -> String {
        match each.as_ref().filter(|_| !self.pattern.has_each_in_dir()) {
            Some(each) => paths::prefix(dir) + each,
            None => paths::shown(dir).to_owned(),
        }
    }

    /// Each of its `policies`, up to the directory in which a placeholder starts.
    fn policy_dirs(&self) -> impl Iterator<Item = String> {
        let paths = self.keys.policies.iter().flat_map(|list| &list.0).map(|path| path.0.as_str());
        let fixed = paths.map(|path| path.split_once('{').map_or(path, |(start, _)| paths::split(start).0));
        fixed.filter(|path| !path.is_empty()).map(str::to_owned)
    }
}

fn place(entry: &Entry) -> Place {
    (entry.dir.clone(), entry.workspace.clone(), entry.ephemeral, entry.backend_config.clone())
}

fn unknown_key(file: &File, key: &str) -> ConfigError {
    let found = file.text.lines().zip(1..).find(|(line, _)| line.starts_with(key));
    let message = match found.is_some_and(|(line, _)| line.contains(": &")) {
        true => format!("unknown key `{key}`; if it only holds an anchor, name it `x-{key}`"),
        false => unknown("key", key, &TOP_KEYS),
    };
    file.error(found.map(|(_, number)| number), message)
}

#[cfg(test)]
mod tests;
