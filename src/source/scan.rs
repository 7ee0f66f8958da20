//! Finds the projects of a tree: those that `furrow.yaml` lists, or else every root module.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::io::Read;
use std::sync::{Arc, MutexGuard, PoisonError};

use anyhow::Result;

use super::Mirror;
use super::inputs::{Survey, is_configuration, is_variables};
use super::module::{FILE_LIMIT, FileFacts};
use super::tree::Tree;
use crate::config::{ConfigError, Manifest, PROJECTS_FILE_LIMIT, PROJECTS_FILES, read_projects};
use crate::model::{Common, Digest, Engine, Engines, Entry, Project, Sha, Stray};
use crate::paths;

const SCANS_KEPT: usize = 16;
const FACTS_KEPT: usize = 50_000;
/// A directory under one of these is taken for a root only if it has a backend.
const NOT_ROOTS: [&str; 10] =
    ["modules", "module", "examples", "example", "test", "tests", "fixtures", "testdata", "vendor", "node_modules"];

/// The bytes of `furrow.yaml`. None at all mean the same as no file.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ProjectsFile(pub Vec<u8>);

pub struct Scan {
    pub file: ProjectsFile,
    pub projects: Result<Vec<Project>, ConfigError>,
    pub strays: Arc<[Stray]>,
    pub common: Arc<Common>,
}

type ScanKey = (Sha, Engines, Option<ProjectsFile>);

/// Both are keyed by git ids, so neither can go stale.
#[derive(Default)]
pub(super) struct Caches {
    scans: VecDeque<(ScanKey, Arc<Scan>)>,
    facts: HashMap<(Sha, bool), Arc<FileFacts>>,
}

impl Mirror {
    /// Scans a commit or a tree. `instead` stands in for its own `furrow.yaml`.
    pub fn scan(&self, id: &Sha, engines: &Engines, instead: Option<&ProjectsFile>) -> Result<Arc<Scan>> {
        let key = (id.clone(), engines.clone(), instead.cloned());
        if let Some((_, scan)) = self.caches().scans.iter().find(|(known, _)| *known == key) {
            return Ok(scan.clone());
        }
        let tree = Tree::read(&self.git, id, &[])?;
        let found = PROJECTS_FILES.into_iter().find_map(|name| Some((name, tree.file(name)?)));
        let file = match (instead, found) {
            (Some(file), _) => file.clone(),
            (None, Some((_, node))) => ProjectsFile(self.git.blobs(&[&node.id], PROJECTS_FILE_LIMIT)?.remove(0)),
            (None, None) => ProjectsFile::default(),
        };
        let (projects, strays, common) = match read_projects(found.map_or(PROJECTS_FILES[0], |(name, _)| name), &file.0)
        {
            Ok(manifest) => self
                .projects(id, &tree, manifest, engines)
                .map(|(projects, strays, common)| (Ok(projects), strays, common))?,
            Err(error) => (Err(error), Vec::new(), Common::default()),
        };
        let scan = Arc::new(Scan { file, projects, strays: strays.into(), common: Arc::new(common) });
        let scans = &mut self.caches().scans;
        scans.push_front((key, scan.clone()));
        scans.truncate(SCANS_KEPT);
        Ok(scan)
    }

    fn projects(
        &self,
        id: &Sha,
        tree: &Tree,
        Manifest { listed, rules }: Manifest,
        engines: &Engines,
    ) -> Result<(Vec<Project>, Vec<Stray>, Common)> {
        let engine = engines.pick(None).unwrap_or_default().0;
        let backend_files: BTreeSet<String> = (listed.iter().flatten())
            .flat_map(|entry| entry.backend_config.iter().filter_map(|name| Survey::named_file(tree, &entry.dir, name)))
            .collect();
        let wanted = tree
            .files
            .keys()
            .filter(|path| is_configuration(path) || is_variables(path) || backend_files.contains(*path));
        let survey = Survey {
            id,
            tree,
            facts: self.facts(tree, wanted)?,
            modules: tree.files.keys().filter(|path| is_configuration(path)).map(|path| paths::split(path).0).collect(),
            whole: Digest::of(
                &tree.files.iter().map(|(path, node)| (path, &node.id, node.executable)).collect::<Vec<_>>(),
            ),
        };
        let project =
            |entry: Entry| Project { root: survey.root(&entry, engines).map(Arc::new), entry: Arc::new(entry) };
        let discovered: Vec<Entry> =
            discover(&survey, engine).into_iter().map(|entry| Entry { rules: rules.clone(), ..entry }).collect();
        let entries = listed.unwrap_or_else(|| discovered.clone());
        let taken: BTreeSet<&String> = entries.iter().map(|entry| &entry.dir).collect();
        let strays = discovered
            .iter()
            .filter(|root| !taken.contains(&root.dir))
            .map(|root| survey.stray(&root.dir, engine))
            .collect();
        let policies = survey.policies(entries.iter().flat_map(|entry| &entry.rules.policies).chain(&rules.policies));
        Ok((entries.into_iter().map(project).collect(), strays, Common { rules, policies }))
    }

    fn facts<'t>(
        &self,
        tree: &'t Tree,
        paths: impl Iterator<Item = &'t String>,
    ) -> Result<BTreeMap<&'t str, Arc<FileFacts>>> {
        let mut found = BTreeMap::new();
        let mut missing = Vec::new();
        {
            let cache = &mut self.caches().facts;
            if cache.len() > FACTS_KEPT {
                cache.clear();
            }
            for (path, node) in paths.filter_map(|path| Some((path.as_str(), tree.file(path)?))) {
                let key = (node.id.clone(), path.ends_with(".json"));
                match cache.get(&key) {
                    Some(facts) => drop(found.insert(path, facts.clone())),
                    None => missing.push((path, key)),
                }
            }
        }
        let ids: Vec<&Sha> = missing.iter().map(|(_, (id, _))| id).collect();
        self.git.each_blob(&ids, |index, _, blob| {
            let (path, key) = &missing[index];
            let mut bytes = Vec::new();
            blob.take(FILE_LIMIT as u64 + 1).read_to_end(&mut bytes)?;
            let facts = Arc::new(FileFacts::read(&bytes, key.1));
            self.caches().facts.insert(key.clone(), facts.clone());
            found.insert(path, facts);
            Ok(())
        })?;
        Ok(found)
    }

    fn caches(&self) -> MutexGuard<'_, Caches> {
        self.caches.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A root has a backend, or else is called by no other directory and is no example or fixture.
fn discover(survey: &Survey, engine: Engine) -> Vec<Entry> {
    let is_aside = |dir: &str| {
        dir.split('/').any(|part| part.starts_with('.') || NOT_ROOTS.contains(&part.to_lowercase().as_str()))
    };
    let mut called = BTreeSet::new();
    for dir in &survey.modules {
        let sources = survey.loaded(dir, engine).into_iter().flat_map(|(_, facts)| &facts.calls);
        called.extend(sources.filter_map(|source| survey.tree.resolve(dir, source)));
    }
    let links = survey.tree.files.iter().filter(|(_, node)| node.link.is_some());
    let linked: BTreeSet<String> = links.filter_map(|(path, _)| survey.tree.resolve("", path)).collect();
    let is_root = |dir: &&&str| {
        let files = survey.loaded(dir, engine);
        let has_backend = files.iter().any(|(_, facts)| facts.backend.is_some());
        // Files that other directories share through symlinks make no root of their own.
        let has_its_own = files.iter().any(|(path, _)| !linked.contains(*path));
        has_its_own && (has_backend || !(called.contains(**dir) || is_aside(dir)))
    };
    survey.modules.iter().filter(is_root).map(|dir| Entry::discovered(dir)).collect()
}

#[cfg(test)]
mod tests;
