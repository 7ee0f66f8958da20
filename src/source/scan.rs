//! Finds the projects of a tree: those that its projects file lists, or else every root module.
//!
//! A scan reuses the latest ones, and reads and resolves only what differs from them.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use anyhow::Result;

use super::discover;
use super::git::{Git, Objects};
use super::root::{self, ResolvedProject};
use super::tree::Tree;
use super::tree_reader::{ReadFile, TreeReader};
use crate::config::{ConfigError, Layout, Manifest, PROJECTS_FILE_LIMIT, PROJECTS_FILES, ProjectsFile};
use crate::model::{BlobId, Checkout, Engines, Project, RepoRules, Sha, UnlistedRoot};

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
    engines: Engines,
    manifest: Arc<Result<Manifest, ConfigError>>,
    by_name: HashMap<String, Arc<ResolvedProject>>,
}

/// A commit or a tree, the server's engines, and a projects file to use instead of the tree's own.
type ScanKey = (Sha, Engines, Option<ProjectsFile>);

/// The latest scans, newest first. They are keyed by git ids, so none can go stale.
#[derive(Default)]
pub(super) struct ScanCache(VecDeque<(ScanKey, Scanned)>);

impl ScanCache {
    pub fn scan(&mut self, git: &Git, key: ScanKey) -> Result<Arc<Scan>> {
        let scans = &mut self.0;
        let (id, engines, instead) = &key;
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
                    None => projects_file(&tree, &PROJECTS_FILES, &mut read)?,
                };
                Scanned::new(tree, &mut read, file, engines, &earlier)?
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

/// The first of `names` that the tree has.
pub(super) fn projects_file(tree: &Tree, names: &[&str], read: ReadFile) -> Result<ProjectsFile> {
    let Some(name) = names.iter().find(|name| tree.get(name).is_some_and(|node| !node.is_dir())) else {
        return Ok(ProjectsFile::default());
    };
    Ok(match tree.file(name) {
        Some(node) => ProjectsFile::new(name, &read(&node.id, PROJECTS_FILE_LIMIT)?),
        None => ProjectsFile::broken_link(name),
    })
}

impl Scanned {
    pub fn new(tree: Tree, read: ReadFile, file: ProjectsFile, engines: &Engines, earlier: &[&Self]) -> Result<Self> {
        let manifest = match earlier.iter().find(|other| other.scan.file == file) {
            Some(other) => other.manifest.clone(),
            None => Arc::new(file.read()),
        };
        let earlier: Vec<_> = earlier.iter().filter(|other| other.engines == *engines).collect();
        let mut read = |id: &Sha, limit| read(id, limit);
        let reader = TreeReader::new(&tree, &mut read);
        let modules = discover::modules(&reader, engines.pick(None).unwrap_or_default().0);
        let layout = Layout {
            modules: modules.iter().map(|module| module.dir.as_str()).collect(),
            roots: modules.iter().filter(|module| module.is_root).map(|module| module.dir.as_str()).collect(),
            has_file: &|path| tree.file(path).is_some(),
            engines,
        };
        let mut by_name = HashMap::new();
        let scan = match Result::as_ref(&manifest).map_err(Clone::clone).and_then(|manifest| manifest.list(&layout)) {
            Err(error) => Scan {
                tree: tree.top.id.clone(),
                file,
                projects: Err(error),
                unlisted_roots: Arc::default(),
                common: Arc::default(),
            },
            Ok((entries, rules)) => {
                let taken: HashSet<&str> = entries.iter().map(|entry| entry.dir.as_str()).collect();
                let unlisted = modules.iter().filter(|module| module.is_root && !taken.contains(module.dir.as_str()));
                let unlisted_roots = unlisted.map(|module| root::unlisted_root(&module.dir, &module.loaded)).collect();
                let named = entries.iter().flat_map(|entry| &entry.rules.policies).chain(&rules.policies);
                let policies = root::policies(&reader, named.cloned().collect::<BTreeSet<_>>());
                let mut projects = Vec::new();
                for entry in entries {
                    let mut same_name = earlier.iter().filter_map(|other| other.by_name.get(&entry.name));
                    let known = same_name.find(|known| known.is_valid_for(&reader, &entry)).cloned();
                    let resolved = known.unwrap_or_else(|| Arc::new(ResolvedProject::new(&reader, entry, engines)));
                    projects.push(resolved.in_tree(&tree));
                    by_name.insert(resolved.project.entry.name.clone(), resolved);
                }
                Scan {
                    tree: tree.top.id.clone(),
                    file,
                    projects: Ok(projects),
                    unlisted_roots,
                    common: Arc::new(RepoRules { rules, policies }),
                }
            }
        };
        reader.finish()?;
        Ok(Self { scan: Arc::new(scan), tree, engines: engines.clone(), manifest, by_name })
    }
}

#[cfg(test)]
mod tests;
