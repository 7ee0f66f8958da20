//! Finds the projects of a tree: those that its projects file lists, or else every root module.
//!
//! A scan reuses the latest ones, and reads and resolves only what differs from them.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;

use super::discover;
use super::git::{Git, Objects};
use super::root::{self, ResolvedProject};
use super::terragrunt::Units;
use super::tree::Tree;
use super::tree_reader::{ReadFile, TreeReader};
use super::watch::{self, Pattern};
use crate::config::{
    ConfigError, FURROW_FILES, Layout, Listing, Manifest, PROJECTS_FILE_LIMIT, ProjectsFile, ScanSettings,
};
use crate::model::{BlobId, Checkout, Project, RepoRules, Sha, UnlistedRoot};

const CACHED_SCANS: usize = 12;

pub struct Scan {
    /// The id of the git tree.
    pub tree: Sha,
    pub file: ProjectsFile,
    pub projects: Result<Vec<Project>, ConfigError>,
    pub unlisted_roots: Arc<[UnlistedRoot]>,
    pub common: Arc<RepoRules>,
}

/// A scan, with what a later one can reuse.
pub(super) struct Scanned {
    pub scan: Arc<Scan>,
    tree: Tree,
    settings: Arc<ScanSettings>,
    manifest: Arc<Result<Manifest, ConfigError>>,
    by_name: HashMap<String, Arc<ResolvedProject>>,
}

/// A commit or a tree, what the server adds, and a projects file to use instead of the tree's own.
type ScanKey = (Sha, Arc<ScanSettings>, Option<ProjectsFile>);

/// The latest scans, newest first. They are keyed by git ids, so none can go stale.
#[derive(Default)]
pub(super) struct ScanCache(VecDeque<(ScanKey, Scanned)>);

impl ScanCache {
    pub fn scan(&mut self, git: &Git, key: ScanKey) -> Result<Arc<Scan>> {
        let scans = &mut self.0;
        let (id, settings, instead) = &key;
        let known = scans.iter().position(|(known, _)| *known == key).and_then(|index| scans.remove(index));
        let scanned = match known {
            Some((_, scanned)) => scanned,
            None => {
                let earlier: Vec<&Scanned> = scans.iter().map(|(_, scanned)| scanned).collect();
                let trees: Vec<&Tree> = earlier.iter().map(|scanned| &scanned.tree).collect();
                let mut objects = Objects::new(git);
                let tree = Tree::read(&mut objects, id, &trees)?;
                let mut read = |id: &Sha, limit| Ok(objects.read(id.as_str(), limit)?.1);
                let file = match instead {
                    Some(file) => file.clone(),
                    None => projects_file(&tree, settings, &mut read)?,
                };
                Scanned::new(tree, &mut read, file, settings, &earlier)?
            }
        };
        let scan = scanned.scan.clone();
        scans.push_front((key, scanned));
        scans.truncate(CACHED_SCANS);
        Ok(scan)
    }

    /// For each checkout's id, the newest cached tree that holds it.
    pub fn trees_of<'c>(&self, checkouts: &'c [Checkout]) -> HashMap<&'c BlobId, Tree> {
        let mut missing: HashSet<&BlobId> = checkouts.iter().map(|checkout| &checkout.id).collect();
        let mut found = HashMap::new();
        for (_, Scanned { scan, tree, .. }) in &self.0 {
            let roots = scan.projects.iter().flatten().filter_map(|project| project.root.as_ref());
            let held = roots.map(|root| &root.checkout).chain(&scan.common.policies);
            found.extend(missing.take(&Checkout::whole(&scan.tree).id).map(|id| (id, tree.clone())));
            found.extend(held.filter_map(|checkout| missing.take(&checkout.id)).map(|id| (id, tree.clone())));
        }
        found
    }
}

/// The tree's `furrow.yaml`, else the server's, else the tree's Atlantis file.
pub(super) fn projects_file(tree: &Tree, settings: &ScanSettings, read: ReadFile) -> Result<ProjectsFile> {
    Ok(match first_file(tree, &FURROW_FILES, read)?.or(settings.projects_file.clone()) {
        Some(file) => file,
        None => first_file(tree, &settings.atlantis_files(), read)?.unwrap_or_else(|| settings.empty_file()),
    })
}

/// The first of `names` that the tree has.
pub(super) fn first_file(tree: &Tree, names: &[&str], read: ReadFile) -> Result<Option<ProjectsFile>> {
    let Some(name) = names.iter().find(|name| tree.get(name).is_some_and(|node| !node.is_dir())) else {
        return Ok(None);
    };
    Ok(Some(match tree.file(name) {
        Some(node) => ProjectsFile::new(name, &read(&node.id, PROJECTS_FILE_LIMIT)?),
        None => ProjectsFile::broken_link(name),
    }))
}

impl Scanned {
    pub fn new(
        tree: Tree,
        read: ReadFile,
        file: ProjectsFile,
        settings: &Arc<ScanSettings>,
        earlier: &[&Self],
    ) -> Result<Self> {
        let engines = &settings.engines;
        let manifest = match earlier.iter().find(|other| other.scan.file == file) {
            Some(other) => other.manifest.clone(),
            None => Arc::new(file.read()),
        };
        let earlier: Vec<_> = earlier.iter().filter(|other| other.settings.engines == *engines).collect();
        let mut read = |id: &Sha, limit| read(id, limit);
        let reader = TreeReader::new(&tree, &mut read);
        let units = Units::find(&reader);
        let modules = discover::modules(&reader, engines.default_choice().kind, &units);
        let with_units = |only_roots: bool| {
            let dirs = modules.iter().filter(|module| module.is_root || !only_roots).map(|module| &module.dir);
            dirs.merge(units.by_dir.keys()).dedup().map(String::as_str).collect()
        };
        let layout = Layout {
            modules: with_units(false),
            roots: with_units(true),
            units: units.by_dir.iter().map(|(dir, it)| (dir.as_str(), it.unit.source.stack.as_deref())).collect(),
            has_file: &|path| tree.file(path).is_some(),
            files_matching: &|glob| {
                let (dir, rest) = watch::split(glob);
                reader.matches(&Pattern { dir: dir.trim_end_matches('/').to_owned(), glob: rest.to_owned() })
            },
            settings,
            is_servers_file: settings.projects_file.as_ref() == Some(&file),
        };
        let mut by_name = HashMap::new();
        let scan = match Result::as_ref(&manifest).map_err(Clone::clone).and_then(|manifest| manifest.list(&layout)) {
            Err(error) => Scan {
                tree: tree.top.id.clone(),
                file,
                projects: Err(error),
                unlisted_roots: Arc::default(),
                common: Arc::new(RepoRules { rules: settings.base_rules(), ..RepoRules::default() }),
            },
            Ok(Listing { entries, rules, pattern_policies, warnings, has_patterns, unmatched }) => {
                let is_atlantis = matches!(*manifest, Ok(Manifest::Atlantis(_)));
                let file_name = (!layout.is_servers_file).then(|| file.name().to_owned());
                let taken: HashSet<&str> = entries.iter().map(|entry| entry.dir.as_str()).collect();
                let unlisted = modules.iter().filter(|module| module.is_root && !taken.contains(module.dir.as_str()));
                let unlisted_roots = unlisted.map(|module| root::unlisted_root(&module.dir, &module.loaded)).collect();
                let named = entries.iter().flat_map(|entry| &entry.rules.policies).chain(&rules.policies);
                let policies = root::policies(&reader, named.cloned().chain(pattern_policies).collect::<BTreeSet<_>>());
                let unlisted_units = units.by_dir.keys().filter(|dir| !taken.contains(dir.as_str()));
                let other_units = units.others.iter().chain(&units.sources).chain(unlisted_units).cloned().collect();
                let warnings = [warnings, units.warnings.clone()].concat();
                let unread_stacks = units.unread_stacks.clone();
                let mut projects = Vec::new();
                for entry in entries {
                    let mut same_name = earlier.iter().filter_map(|other| other.by_name.get(&entry.name));
                    // An entry may name a unit that is not found by itself, as one among examples.
                    let other = units.listed(&reader, &entry.dir);
                    let unit = units.by_dir.get(&entry.dir).or(other.as_ref());
                    let known = same_name.find(|known| known.is_valid_for(&reader, &entry, unit)).cloned();
                    let resolved =
                        known.unwrap_or_else(|| Arc::new(ResolvedProject::new(&reader, entry, unit, engines)));
                    projects.push(resolved.in_tree(&tree));
                    by_name.insert(resolved.project.entry.name.clone(), resolved);
                }
                Scan {
                    tree: tree.top.id.clone(),
                    file,
                    projects: Ok(projects),
                    unlisted_roots,
                    common: Arc::new(RepoRules {
                        rules,
                        policies,
                        warnings,
                        has_patterns,
                        unmatched,
                        is_atlantis,
                        file_name,
                        other_units,
                        unread_stacks,
                    }),
                }
            }
        };
        reader.finish()?;
        Ok(Self { scan: Arc::new(scan), tree, settings: settings.clone(), manifest, by_name })
    }
}

#[cfg(test)]
mod tests;
