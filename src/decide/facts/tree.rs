//! The projects at one commit, and comparisons between two commits.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use itertools::Itertools;

use super::locate::{DefaultBranch, Locator, fill, filled_env};
use super::located::locate_all;
use super::ruling::{in_the_same_place, is_same_state, merged_setup};
use crate::model::{
    Checkout, Entry, KnownAs, LocatedProject, Location, People, Project, Pull, PullNumber, Question, RepoRules,
    RootKey, Rules, RunSource, Sha, StateId, StateStorage, UnitSource, UnlistedRoot,
};
use crate::paths;

/// Cheap to clone.
#[derive(Debug, Clone)]
pub struct ProjectTree {
    pub branch: String,
    pub commit: Sha,
    /// The git tree: that of `commit`, or of the merge.
    pub id: Sha,
    /// The base branch's commit, if this is a merge of `commit` into it.
    pub merged_into: Option<Sha>,
    /// False if its `furrow.yaml` does not parse, so that the last valid one is used instead.
    pub has_valid_config: bool,
    /// The projects file that its projects are from, as it is stored.
    pub file: Arc<[u8]>,
    pub unlisted_roots: Arc<[UnlistedRoot]>,
    pub common: Arc<RepoRules>,
    pub projects: Arc<[Project]>,
    pub located: Arc<[LocatedProject]>,
    /// What the engine has yet to be asked about any of its projects, retries aside.
    pub open_questions: Vec<Question>,
    /// The pull request that its ephemeral projects are located for, and the one whose code it is.
    pull: Option<PullNumber>,
    origin: Option<PullNumber>,
    by_state_id: Arc<HashMap<StateId, usize>>,
    by_name: Arc<HashMap<String, usize>>,
}

impl ProjectTree {
    /// `origin` is the pull request whose code it is, or `None` for a branch.
    pub fn new(
        locator: Locator,
        origin: Option<PullNumber>,
        branch: &str,
        commit: &Sha,
        projects: Vec<Project>,
    ) -> Self {
        let (located, by_state_id) = locate_all(locator, origin, &projects);
        let by_name = located.iter().enumerate().map(|(index, located)| (located.entry.name.clone(), index)).collect();
        let is_open = |question: &Question| located.iter().any(|located| located.awaits(*question));
        Self {
            branch: branch.to_owned(),
            has_valid_config: true,
            open_questions: [Question::State, Question::Reads].into_iter().filter(is_open).collect(),
            pull: locator.pull,
            origin,
            projects: projects.into(),
            located: located.into(),
            by_state_id: Arc::new(by_state_id),
            by_name: Arc::new(by_name),
            ..Self::unread(commit)
        }
    }

    /// The same tree for another pull request. Only right for one without ephemeral projects.
    pub fn for_pull(self, pull: Option<PullNumber>) -> Self {
        Self { pull, ..self }
    }

    /// A placeholder for a branch that cannot be read. No project counts as deleted in it.
    pub fn unread(commit: &Sha) -> Self {
        Self {
            branch: String::new(),
            commit: commit.clone(),
            id: commit.clone(),
            merged_into: None,
            has_valid_config: false,
            file: Arc::default(),
            unlisted_roots: Arc::default(),
            common: Arc::default(),
            projects: Arc::default(),
            located: Arc::default(),
            open_questions: Vec::new(),
            pull: None,
            origin: None,
            by_state_id: Arc::default(),
            by_name: Arc::default(),
        }
    }

    /// The rules of every project and pattern, and those of a project that it does not list.
    pub fn all_rules(&self) -> impl Iterator<Item = &Rules> {
        self.projects
            .iter()
            .map(|project| &project.entry.rules)
            .chain(&self.common.unmatched)
            .chain([&self.common.rules])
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
        let may_be_there = self.common.other_units.contains(dir)
            || paths::ancestors(dir).any(|it| self.common.unread_stacks.contains(it));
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
                elsewhere.map_or(if may_be_there { Presence::Unlisted } else { Presence::Deleted }, |project| {
                    Presence::Misplaced(&project.entry.dir)
                })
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

    /// The entry whose rules a project from another tree has: the one with the same directory, workspace, backend and
    /// state, or that of a pattern.
    pub fn ruling_entry<'a>(&'a self, located: &'a LocatedProject) -> Option<&'a Entry> {
        let listed = || {
            let entry = in_the_same_place(self.projects.iter(), &located.entry, &located.root)?;
            let own_state = self.named(&entry.name).and_then(LocatedProject::state_id);
            is_same_state(self, own_state, located.state_id()).then_some(entry)
        };
        located.by_pattern.as_ref().or_else(listed).map(AsRef::as_ref)
    }

    /// The rules for a project, where `self` is the default branch. An unknown project could be a known one that was
    /// renamed or moved to escape its rules, so it gets every project's policies and, if standing, every requirement.
    pub fn rules_for(&self, located: &LocatedProject) -> Rules {
        if let Some(entry) = self.ruling_entry(located) {
            return entry.rules.clone();
        }
        let owners = located.state_id().and_then(|state_id| self.at(state_id)).map(|(owner, _)| &owner.entry.rules);
        let (common, merged) = (&self.common.rules, owners.or_else(|| merged_setup(&self.projects, &located.entry)));
        let mut rules = Rules {
            appliers: common.appliers.clone(),
            policies: self.all_rules().flat_map(|rules| rules.policies.iter().cloned()).collect(),
            ignore_findings: common.ignore_findings.clone(),
            unsupported: common.unsupported.clone(),
            // So that it is not applied without them on a server that allows none.
            steps: merged.map(|rules| rules.steps.clone()).unwrap_or_default(),
            workflow: merged.and_then(|rules| rules.workflow),
            ..Rules::defaults(located.entry.ephemeral)
        };
        if !located.entry.ephemeral {
            rules.require = self.all_rules().flat_map(|rules| rules.require.iter().copied()).collect();
            rules.require_for_edits = self.all_rules().flat_map(|it| it.require_for_edits.iter().copied()).collect();
            // Moving a root must not lift its `branch` rule, or an unsupported key that blocks its applies.
            if let Some(own) = self.counterpart(located) {
                rules.branch = own.entry.rules.branch.clone();
                rules.unsupported.extend(own.entry.rules.unsupported.iter().cloned());
            }
        } else if let Some(named) = self.rules_of_name(located) {
            (rules.require, rules.require_for_edits) = (named.require.clone(), named.require_for_edits.clone());
        }
        rules
    }

    /// A preview that has moved keeps its name, and with it its credentials. So it keeps what guards those too.
    fn rules_of_name(&self, located: &LocatedProject) -> Option<&Rules> {
        Some(&self.named(located.known_as.as_ref()?)?.entry.rules)
    }

    /// A project's `appliers` lists. Whoever applies it must be on each one that is not empty.
    pub fn appliers_for(&self, located: &LocatedProject) -> Vec<People> {
        let lists: Vec<&People> = match self.ruling_entry(located) {
            Some(entry) => vec![&entry.rules.appliers],
            None if located.entry.ephemeral => {
                [&self.common.rules].into_iter().chain(self.rules_of_name(located)).map(|it| &it.appliers).collect()
            }
            None => self.all_rules().map(|rules| &rules.appliers).collect(),
        };
        lists.into_iter().dedup().cloned().collect()
    }

    /// The branch from which a standing project with these rules is applied.
    pub fn branch_of<'a>(&'a self, rules: &'a Rules) -> &'a str {
        rules.branch.as_deref().unwrap_or(&self.branch)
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
                for name in located.depends_on.iter() {
                    if !found.contains_key(name.as_str()) {
                        found.insert(name.as_str(), start);
                        pending.extend(self.named(name));
                    }
                }
            }
        }
        found
    }

    /// The files that a project's runs get. A step may use any file of the repository.
    pub fn checkout(&self, located: &LocatedProject) -> Checkout {
        if located.setup.steps.is_empty() { located.root.checkout.clone() } else { Checkout::whole(&self.id) }
    }

    /// A project's run source, without the upstream outputs. Without a location, it is fit only to find that.
    pub fn source(&self, located: &LocatedProject, pull: Option<&Pull>) -> RunSource {
        let (location, checkout) = (located.location.as_ref().ok(), self.checkout(located));
        let variables = pull.filter(|_| located.entry.ephemeral).into_iter().flat_map(|pull| {
            [
                ("furrow_pr", pull.number.to_string()),
                ("furrow_branch", pull.head_branch.clone()),
                ("furrow_commit", pull.head.to_string()),
            ]
        });
        RunSource {
            engine: located.root.engine.kind,
            binary: located.root.engine.binary.clone(),
            version: located.root.engine.version.clone(),
            known_as: located.known_as.clone().map_or(KnownAs::Nothing, KnownAs::Name),
            inputs: BTreeMap::new(),
            unit: located.root.unit.as_ref().map(|unit| UnitSource {
                links: located.links.clone(),
                gets_step_variables: self.common.is_atlantis,
                ..unit.source.clone()
            }),
            steps: located.setup.steps.clone(),
            env: if located.entry.ephemeral {
                filled_env(&located.setup.env, self.pull)
            } else {
                located.setup.env.clone()
            },
            tuning: located.setup.tuning.clone(),
            vars: located.entry.vars.clone(),
            dir: located.entry.dir.clone(),
            workspace: fill(&located.entry.workspace, self.pull),
            ephemeral: located.entry.ephemeral,
            var_files: located.root.var_files.clone(),
            variables: variables.map(|(name, value)| (name.to_owned(), value)).collect(),
            backend_config: located.root.backend_config.iter().map(|item| fill(item, self.pull)).collect(),
            storage: location.map_or(StateStorage::Backend, |location| location.storage.clone()),
            address: location.map(|location| location.address.clone()),
            key: Some(RootKey::of(&located.entry, &located.root, &located.setup, self.pull, self.origin)),
            is_whole: checkout.is_whole(),
            archive: checkout.id,
            bundle: None,
            commit: self.commit.clone(),
            branch: self.branch.clone(),
            merged_into: self.merged_into.clone(),
        }
    }
}

impl DefaultBranch for ProjectTree {
    fn projects(&self) -> &[Project] {
        &self.projects
    }

    fn state_of(&self, name: &str) -> Option<&StateId> {
        self.named(name)?.state_id()
    }

    fn owner_of(&self, state_id: &StateId) -> Option<&LocatedProject> {
        Some(self.at(state_id)?.0)
    }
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
    /// Its Terragrunt unit is no project any more, but it is or may be still there.
    Unlisted,
    Deleted,
}
