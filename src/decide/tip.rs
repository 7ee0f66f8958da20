//! The projects at one commit, and what follows from comparing two such sets.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::locate::locate;
use crate::model::{
    Address, Entry, Environment, Location, Project, Pull, PullNumber, Recipe, RepoKey, Rules, Sha, Site, StateHome,
    Stray,
};
use crate::report::markdown::code;

#[derive(Debug, Clone)]
pub struct Tip {
    pub branch: String,
    pub commit: Sha,
    /// The base's tip, if this is a merge of `commit` into it.
    pub merged_into: Option<Sha>,
    /// False if its `furrow.yaml` does not parse and the last valid one stands in.
    pub sound: bool,
    pub strays: Arc<[Stray]>,
    pub(super) projects: Vec<Project>,
    pub(super) sites: Vec<Site>,
    by_address: BTreeMap<Address, usize>,
}

impl Tip {
    /// Ephemeral projects are located as they would be for `pull`.
    pub fn new(repo: &RepoKey, pull: Option<PullNumber>, branch: &str, commit: &Sha, projects: Vec<Project>) -> Self {
        let site = |project: &Project| {
            let root = project.root.clone()?;
            Some(Site {
                location: locate(repo, &project.entry, &root, pull.unwrap_or(PullNumber(0))),
                entry: project.entry.clone(),
                root,
            })
        };
        let mut sites: Vec<Site> = projects.iter().filter_map(site).collect();
        let mut sharing: BTreeMap<Address, Vec<usize>> = BTreeMap::new();
        for (index, site) in sites.iter().enumerate() {
            site.address().into_iter().for_each(|address| sharing.entry(address.clone()).or_default().push(index));
        }
        for indices in sharing.values().filter(|indices| indices.len() > 1) {
            let names: Vec<String> = indices.iter().take(5).map(|index| code(&sites[*index].entry.name)).collect();
            let fault = format!(
                "{} share one state, so each would undo the other. Give each its own backend settings or workspace.",
                names.join(" and ")
            );
            indices.iter().for_each(|index| sites[*index].location = Err(fault.clone()));
        }
        let by_address = sharing.into_iter().map(|(address, indices)| (address, indices[0])).collect();
        Self {
            branch: branch.to_owned(),
            commit: commit.clone(),
            merged_into: None,
            sound: true,
            strays: Arc::default(),
            projects,
            sites,
            by_address,
        }
    }

    /// Whether any project here names a requirement of its own.
    pub fn has_requirements(&self) -> bool {
        self.projects.iter().any(|project| !project.entry.rules.require.is_empty())
    }

    /// The project whose state is at `address`, with that state.
    pub(super) fn at(&self, address: &Address) -> Option<(&Site, &Location)> {
        let site = &self.sites[*self.by_address.get(address)?];
        Some((site, site.location.as_ref().ok()?))
    }

    pub(super) fn standing(&self) -> impl Iterator<Item = (&Site, &Location)> {
        self.sites
            .iter()
            .filter(|site| !site.entry.ephemeral)
            .filter_map(|site| Some((site, site.location.as_ref().ok()?)))
    }

    /// This tip's version of a project from another.
    pub(super) fn counterpart(&self, site: &Site) -> Option<&Site> {
        match site.address() {
            Some(address) => self.at(address).map(|(own, _)| own),
            None => self.sites.iter().find(|own| own.entry.name == site.entry.name && own.location.is_err()),
        }
    }

    /// This tip's entry for a project from another, whether or not its directory exists here.
    pub(super) fn entry_of(&self, site: &Site) -> Option<&Entry> {
        let by_name = || self.projects.iter().map(|project| &project.entry).find(|entry| entry.name == site.entry.name);
        self.counterpart(site).map(|own| &own.entry).or_else(by_name).map(AsRef::as_ref)
    }

    /// Whether an environment's project is here, or a fault hides whether it is.
    pub(super) fn may_have(&self, environment: &Environment) -> bool {
        let Environment { address, project, dir, workspace, .. } = environment;
        matches!(self.fate(address, project, dir, workspace), Fate::Present | Fate::Misplaced(_))
    }

    pub(super) fn has_unchanged(&self, site: &Site) -> bool {
        self.counterpart(site).is_some_and(|own| own.root.inputs == site.root.inputs)
    }

    /// What became here of a project that had this name, place and state.
    pub(super) fn fate(&self, address: &Address, name: &str, dir: &str, workspace: &str) -> Fate<'_> {
        if self.by_address.contains_key(address) || !self.sound {
            return Fate::Present;
        }
        let in_its_place = |site: &Site| {
            site.entry.dir == dir && site.location.as_ref().map_or(true, |location| location.workspace == workspace)
        };
        match self.sites.iter().find(|site| site.entry.name == name || in_its_place(site)) {
            Some(site) if site.location.is_err() => Fate::Present,
            Some(site) => Fate::Readdressed(site),
            None => {
                let elsewhere =
                    self.projects.iter().find(|project| project.entry.name == name && project.entry.dir != dir);
                elsewhere.map_or(Fate::Deleted, |project| Fate::Misplaced(&project.entry.dir))
            }
        }
    }

    /// As [`Self::fate`], but it also knows a root that moved, by its backend or its blocks.
    pub(super) fn fate_of(&self, before: &Tip, old: &Site, location: &Location) -> Fate<'_> {
        let fate = self.fate(&location.address, &old.entry.name, &old.entry.dir, &location.workspace);
        let is_new = |site: &&Site| before.counterpart(site).is_none();
        let is_alike =
            |blocks: &BTreeSet<String>| blocks.intersection(&old.root.blocks).count() * 2 > old.root.blocks.len();
        let is_kept = location.home == StateHome::Kept;
        let is_it = |stray: &&Stray| {
            let has_arrived = stray.dir != old.entry.dir && !before.strays.iter().any(|known| known.dir == stray.dir);
            has_arrived && stray.backend == old.root.backend && (!is_kept || is_alike(&stray.blocks))
        };
        let mut arrivals = self.sites.iter().filter(is_new);
        match (fate, self.strays.iter().find(is_it)) {
            (Fate::Deleted, Some(stray)) => Fate::Misplaced(&stray.dir),
            // A root that cannot be located may be this one, moved.
            (Fate::Deleted, _) if arrivals.clone().any(|site| site.location.is_err()) => Fate::Present,
            (Fate::Deleted, _) if is_kept => {
                arrivals.find(|site| is_alike(&site.root.blocks)).map_or(fate, Fate::Readdressed)
            }
            _ => fate,
        }
    }

    /// The rules that this tip, being the default branch's, lays down for a project.
    pub(super) fn rules_for(&self, site: &Site) -> Rules {
        let in_the_same_place = |project: &&Project| {
            let (own, other) = (&project.entry, &site.entry);
            (&own.dir, &own.workspace, own.ephemeral, &own.backend_config)
                == (&other.dir, &other.workspace, other.ephemeral, &other.backend_config)
                && project.root.as_ref().is_none_or(|root| {
                    root.backend == site.root.backend && root.backend_settings == site.root.backend_settings
                })
        };
        if let Some(project) = self.projects.iter().find(in_the_same_place) {
            return project.entry.rules.clone();
        }
        let mut rules = Rules::defaults(site.entry.ephemeral);
        if !site.entry.ephemeral {
            rules.require =
                self.projects.iter().flat_map(|project| project.entry.rules.require.iter().copied()).collect();
            // Moving a root does not free its state from its branch.
            rules.branch = self.counterpart(site).and_then(|own| own.entry.rules.branch.clone());
        }
        rules
    }

    /// The branch from which a standing project with these rules is applied.
    pub(super) fn branch_of<'a>(&'a self, rules: &'a Rules) -> &'a str {
        rules.branch.as_deref().unwrap_or(&self.branch)
    }

    pub(super) fn upstream_of(&self, site: &Site) -> Vec<Address> {
        let named = |name: &String| self.sites.iter().find(|other| other.entry.name == *name)?.address().cloned();
        site.entry.depends_on.iter().filter_map(named).collect()
    }

    pub(super) fn recipe(&self, site: &Site, location: &Location, pull: Option<&Pull>) -> Recipe {
        let variables = pull.filter(|_| site.entry.ephemeral).into_iter().flat_map(|pull| {
            [
                ("furrow_pr", pull.number.to_string()),
                ("furrow_branch", pull.head_branch.clone()),
                ("furrow_commit", pull.head.to_string()),
            ]
        });
        Recipe {
            engine: site.root.engine,
            binary: site.root.binary.clone(),
            inputs: BTreeMap::new(),
            steps: Vec::new(),
            dir: site.entry.dir.clone(),
            workspace: location.workspace.clone(),
            ephemeral: site.entry.ephemeral,
            var_files: site.root.var_files.clone(),
            variables: variables.map(|(name, value)| (name.to_owned(), value)).collect(),
            backend_config: location.backend_config.clone(),
            home: location.home.clone(),
            source: site.root.checkout.id.clone(),
            bundle: None,
            commit: self.commit.clone(),
            branch: self.branch.clone(),
            merged_into: self.merged_into.clone(),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Fate<'a> {
    /// Still there, or it cannot be told.
    Present,
    /// The project goes on with another state, and leaves this one behind.
    Readdressed(&'a Site),
    /// Its root or its entry has moved to this directory, without the other.
    Misplaced(&'a str),
    Deleted,
}
