//! The projects at one commit, and comparisons between two commits.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;

use super::locate::locate;
use crate::model::{
    Entry, LocateError, LocatedProject, Location, People, Project, Pull, PullNumber, RepoKey, RepoRules, Rules,
    RunSource, Sha, StateId, StateStorage, UnlistedRoot,
};

#[derive(Debug, Clone)]
pub struct ProjectTree {
    pub branch: String,
    pub commit: Sha,
    /// The base branch's commit, if this is a merge of `commit` into it.
    pub merged_into: Option<Sha>,
    /// False if its `furrow.yaml` does not parse, so that the last valid one is used instead.
    pub has_valid_config: bool,
    pub unlisted_roots: Arc<[UnlistedRoot]>,
    pub common: Arc<RepoRules>,
    pub projects: Vec<Project>,
    pub located: Vec<LocatedProject>,
    by_state_id: BTreeMap<StateId, usize>,
    by_name: BTreeMap<String, usize>,
}

impl ProjectTree {
    /// Ephemeral projects are located as they would be for `pull`.
    pub fn new(repo: &RepoKey, pull: Option<PullNumber>, branch: &str, commit: &Sha, projects: Vec<Project>) -> Self {
        let (located, by_state_id) = locate_all(repo, pull, &projects);
        let by_name = located.iter().enumerate().map(|(index, located)| (located.entry.name.clone(), index)).collect();
        Self {
            common: Arc::default(),
            branch: branch.to_owned(),
            commit: commit.clone(),
            merged_into: None,
            has_valid_config: true,
            unlisted_roots: Arc::default(),
            projects,
            located,
            by_state_id,
            by_name,
        }
    }

    /// A placeholder for a branch that cannot be read. No project counts as deleted in it.
    pub fn unread(repo: &RepoKey, commit: &Sha) -> Self {
        Self { has_valid_config: false, ..Self::new(repo, None, "", commit, Vec::new()) }
    }

    /// The rules of every project, and those of a project that it does not list.
    pub fn all_rules(&self) -> impl Iterator<Item = &Rules> {
        self.projects.iter().map(|project| &project.entry.rules).chain([&self.common.rules])
    }

    pub fn state_ids(&self) -> impl Iterator<Item = &StateId> {
        self.by_state_id.keys()
    }

    pub fn named(&self, name: &str) -> Option<&LocatedProject> {
        self.by_name.get(name).map(|index| &self.located[*index])
    }

    /// The project that has this state, with its location.
    pub fn at(&self, state_id: &StateId) -> Option<(&LocatedProject, &Location)> {
        let located = &self.located[*self.by_state_id.get(state_id)?];
        Some((located, located.location.as_ref().ok()?))
    }

    pub fn standing(&self) -> impl Iterator<Item = (&LocatedProject, &Location)> {
        self.located
            .iter()
            .filter(|located| !located.entry.ephemeral)
            .filter_map(|located| Some((located, located.location.as_ref().ok()?)))
    }

    /// This tree's version of a project from another tree.
    pub fn counterpart(&self, located: &LocatedProject) -> Option<&LocatedProject> {
        match located.state_id() {
            Some(state_id) => self.at(state_id).map(|(own, _)| own),
            None => self.named(&located.entry.name).filter(|own| own.location.is_err()),
        }
    }

    /// This tree's entry for a project from another tree, even if its directory does not exist in this one.
    pub fn entry_of(&self, located: &LocatedProject) -> Option<&Entry> {
        let by_name =
            || self.projects.iter().map(|project| &project.entry).find(|entry| entry.name == located.entry.name);
        self.counterpart(located).map(|own| &own.entry).or_else(by_name).map(AsRef::as_ref)
    }

    pub fn has_unchanged(&self, located: &LocatedProject) -> bool {
        self.counterpart(located).is_some_and(|own| own.root.inputs == located.root.inputs)
    }

    /// Whether this tree still has the project that had this state, name, directory and workspace.
    pub fn presence(&self, state_id: &StateId, name: &str, dir: &str, workspace: &str) -> Presence<'_> {
        if self.by_state_id.contains_key(state_id) || !self.has_valid_config {
            return Presence::Present;
        }
        let in_its_place = |located: &LocatedProject| {
            located.entry.dir == dir
                && located.location.as_ref().map_or(true, |location| location.workspace == workspace)
        };
        match self.located.iter().find(|located| located.entry.name == name || in_its_place(located)) {
            Some(located) if located.location.is_err() => Presence::Present,
            Some(located) => Presence::NewState(located),
            None => {
                let elsewhere =
                    self.projects.iter().find(|project| project.entry.name == name && project.entry.dir != dir);
                elsewhere.map_or(Presence::Deleted, |project| Presence::Misplaced(&project.entry.dir))
            }
        }
    }

    /// As [`Self::presence`], but it also recognises a root that has moved since `before`, by its backend or its
    /// blocks.
    pub fn presence_since(&self, before: &ProjectTree, old: &LocatedProject, location: &Location) -> Presence<'_> {
        let presence = self.presence(&location.state_id, &old.entry.name, &old.entry.dir, &location.workspace);
        if !matches!(presence, Presence::Deleted) {
            return presence;
        }
        let is_new = |located: &&LocatedProject| before.counterpart(located).is_none();
        let is_alike =
            |blocks: &BTreeSet<String>| blocks.intersection(&old.root.blocks).count() * 2 > old.root.blocks.len();
        let is_local = location.storage == StateStorage::Local;
        let is_moved_root = |root: &&UnlistedRoot| {
            let is_new = root.dir != old.entry.dir && !before.unlisted_roots.iter().any(|known| known.dir == root.dir);
            is_new && root.backend == old.root.backend && (!is_local || is_alike(&root.blocks))
        };
        let mut arrivals = self.located.iter().filter(is_new);
        match self.unlisted_roots.iter().find(is_moved_root) {
            Some(unlisted_root) => Presence::Misplaced(&unlisted_root.dir),
            // A root that cannot be located may be this one, moved.
            None if arrivals.clone().any(|located| located.location.is_err()) => Presence::Present,
            None if is_local => {
                arrivals.find(|located| is_alike(&located.root.blocks)).map_or(presence, Presence::NewState)
            }
            None => presence,
        }
    }

    /// This tree's entry with the same directory, workspace and backend as a project from another tree.
    fn in_the_same_place(&self, located: &LocatedProject) -> Option<&Entry> {
        let found = self.projects.iter().find(|project| {
            let (own, other) = (&project.entry, &located.entry);
            (&own.dir, &own.workspace, own.ephemeral, &own.backend_config)
                == (&other.dir, &other.workspace, other.ephemeral, &other.backend_config)
                && project.root.as_ref().is_none_or(|root| {
                    root.backend == located.root.backend && root.backend_settings == located.root.backend_settings
                })
        });
        found.map(|project| project.entry.as_ref())
    }

    /// The rules for a project, where `self` is the default branch. An unknown project could be a known one that was
    /// renamed or moved to escape its rules, so it gets every project's policies and, if standing, every requirement.
    pub fn rules_for(&self, located: &LocatedProject) -> Rules {
        if let Some(entry) = self.in_the_same_place(located) {
            return entry.rules.clone();
        }
        let common = &self.common.rules;
        let mut rules = Rules {
            appliers: common.appliers.clone(),
            policies: self.all_rules().flat_map(|rules| rules.policies.iter().cloned()).collect(),
            ignore_findings: common.ignore_findings.clone(),
            unsupported: common.unsupported.clone(),
            ..Rules::defaults(located.entry.ephemeral)
        };
        if !located.entry.ephemeral {
            rules.require = self.all_rules().flat_map(|rules| rules.require.iter().copied()).collect();
            // Moving a root must not lift its `branch` rule, or an unsupported key that blocks its applies.
            if let Some(own) = self.counterpart(located) {
                rules.branch = own.entry.rules.branch.clone();
                rules.unsupported.extend(own.entry.rules.unsupported.iter().cloned());
            }
        }
        rules
    }

    /// A project's `appliers` lists. Whoever applies it must be on each one that is not empty.
    pub fn appliers_for(&self, located: &LocatedProject) -> Vec<People> {
        let lists: Vec<&People> = match self.in_the_same_place(located) {
            Some(entry) => vec![&entry.rules.appliers],
            None if located.entry.ephemeral => vec![&self.common.rules.appliers],
            None => self.all_rules().map(|rules| &rules.appliers).collect(),
        };
        lists.into_iter().dedup().cloned().collect()
    }

    /// The branch from which a standing project with these rules is applied.
    pub fn branch_of<'a>(&'a self, rules: &'a Rules) -> &'a str {
        rules.branch.as_deref().unwrap_or(&self.branch)
    }

    pub fn upstream_of(&self, located: &LocatedProject) -> Vec<StateId> {
        located.entry.depends_on.iter().filter_map(|name| self.named(name)?.state_id().cloned()).collect()
    }

    /// The direct and indirect upstream projects of `starts`, by name, each with the first of `starts` that depends on
    /// it.
    pub fn ancestors<'a>(
        &'a self,
        starts: impl IntoIterator<Item = &'a LocatedProject>,
    ) -> BTreeMap<&'a str, &'a LocatedProject> {
        let mut found = BTreeMap::new();
        for start in starts {
            let mut pending = vec![start];
            while let Some(located) = pending.pop() {
                for name in &located.entry.depends_on {
                    if !found.contains_key(name.as_str()) {
                        found.insert(name.as_str(), start);
                        pending.extend(self.named(name));
                    }
                }
            }
        }
        found
    }

    /// A project's run source, without the steps and the upstream outputs, which do not come from this tree.
    pub fn source(&self, located: &LocatedProject, location: &Location, pull: Option<&Pull>) -> RunSource {
        let variables = pull.filter(|_| located.entry.ephemeral).into_iter().flat_map(|pull| {
            [
                ("furrow_pr", pull.number.to_string()),
                ("furrow_branch", pull.head_branch.clone()),
                ("furrow_commit", pull.head.to_string()),
            ]
        });
        RunSource {
            engine: located.root.engine,
            binary: located.root.binary.clone(),
            inputs: BTreeMap::new(),
            steps: Vec::new(),
            dir: located.entry.dir.clone(),
            workspace: location.workspace.clone(),
            ephemeral: located.entry.ephemeral,
            var_files: located.root.var_files.clone(),
            variables: variables.map(|(name, value)| (name.to_owned(), value)).collect(),
            backend_config: location.backend_config.clone(),
            storage: location.storage.clone(),
            archive: located.root.checkout.id.clone(),
            bundle: None,
            commit: self.commit.clone(),
            branch: self.branch.clone(),
            merged_into: self.merged_into.clone(),
        }
    }
}

/// Locates the projects that have a root, and indexes them by state id.
fn locate_all(
    repo: &RepoKey,
    pull: Option<PullNumber>,
    projects: &[Project],
) -> (Vec<LocatedProject>, BTreeMap<StateId, usize>) {
    let with_location = |Project { entry, root }: &Project| {
        let root = root.clone()?;
        let location = locate(repo, entry, &root, pull.unwrap_or(PullNumber(0)));
        Some(LocatedProject { entry: entry.clone(), root, location })
    };
    let mut located: Vec<LocatedProject> = projects.iter().filter_map(with_location).collect();
    let state_ids =
        located.iter().enumerate().filter_map(|(index, project)| Some((project.state_id()?.clone(), index)));
    let sharing = state_ids.into_group_map();
    for indices in sharing.values().filter(|indices| indices.len() > 1) {
        let fault =
            LocateError::Shared(indices.iter().take(5).map(|index| located[*index].entry.name.clone()).collect());
        indices.iter().for_each(|index| located[*index].location = Err(fault.clone()));
    }
    let by_state_id = sharing.into_iter().map(|(state_id, indices)| (state_id, indices[0])).collect();
    (located, by_state_id)
}

/// What has become of a project in a later commit.
#[derive(Clone, Copy)]
pub enum Presence<'a> {
    /// The project is still there, or furrow cannot tell.
    Present,
    /// The project now has another state, and leaves the old one behind.
    NewState(&'a LocatedProject),
    /// Either its files or its `dir` setting moved to this directory, but not both.
    Misplaced(&'a str),
    Deleted,
}
