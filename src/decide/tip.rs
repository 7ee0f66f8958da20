//! The projects at one commit, and what follows from comparing two such sets.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::locate::locate;
use crate::model::{
    Address, Common, Entry, Environment, Location, People, Project, Pull, PullNumber, Recipe, RepoKey, Rules, Sha,
    Site, StateHome, Stray,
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
    pub common: Arc<Common>,
    pub(super) projects: Vec<Project>,
    pub(super) sites: Vec<Site>,
    by_address: BTreeMap<Address, usize>,
    by_name: BTreeMap<String, usize>,
}

impl Tip {
    /// Ephemeral projects are located as they would be for `pull`.
    pub fn new(repo: &RepoKey, pull: Option<PullNumber>, branch: &str, commit: &Sha, projects: Vec<Project>) -> Self {
        let (sites, by_address) = locate_all(repo, pull, &projects);
        let by_name = sites.iter().enumerate().map(|(index, site)| (site.entry.name.clone(), index)).collect();
        Self {
            common: Arc::default(),
            branch: branch.to_owned(),
            commit: commit.clone(),
            merged_into: None,
            sound: true,
            strays: Arc::default(),
            projects,
            sites,
            by_address,
            by_name,
        }
    }

    /// The rules of every project, and those of a project that it does not list.
    pub fn all_rules(&self) -> impl Iterator<Item = &Rules> {
        self.projects.iter().map(|project| &project.entry.rules).chain([&self.common.rules])
    }

    pub fn addresses(&self) -> impl Iterator<Item = &Address> {
        self.by_address.keys()
    }

    pub(super) fn named(&self, name: &str) -> Option<&Site> {
        self.by_name.get(name).map(|index| &self.sites[*index])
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
            None => self.named(&site.entry.name).filter(|own| own.location.is_err()),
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
        if !matches!(fate, Fate::Deleted) {
            return fate;
        }
        let is_new = |site: &&Site| before.counterpart(site).is_none();
        let is_alike =
            |blocks: &BTreeSet<String>| blocks.intersection(&old.root.blocks).count() * 2 > old.root.blocks.len();
        let is_kept = location.home == StateHome::Kept;
        let is_it = |stray: &&Stray| {
            let has_arrived = stray.dir != old.entry.dir && !before.strays.iter().any(|known| known.dir == stray.dir);
            has_arrived && stray.backend == old.root.backend && (!is_kept || is_alike(&stray.blocks))
        };
        let mut arrivals = self.sites.iter().filter(is_new);
        match self.strays.iter().find(is_it) {
            Some(stray) => Fate::Misplaced(&stray.dir),
            // A root that cannot be located may be this one, moved.
            None if arrivals.clone().any(|site| site.location.is_err()) => Fate::Present,
            None if is_kept => arrivals.find(|site| is_alike(&site.root.blocks)).map_or(fate, Fate::Readdressed),
            None => fate,
        }
    }

    /// This tip's entry for a project that it has in the same place.
    fn in_the_same_place(&self, site: &Site) -> Option<&Entry> {
        let found = self.projects.iter().find(|project| {
            let (own, other) = (&project.entry, &site.entry);
            (&own.dir, &own.workspace, own.ephemeral, &own.backend_config)
                == (&other.dir, &other.workspace, other.ephemeral, &other.backend_config)
                && project.root.as_ref().is_none_or(|root| {
                    root.backend == site.root.backend && root.backend_settings == site.root.backend_settings
                })
        });
        found.map(|project| project.entry.as_ref())
    }

    /// The rules that this tip, being the default branch's, lays down for a project. One that it
    /// does not know may be any other in disguise.
    pub(super) fn rules_for(&self, site: &Site) -> Rules {
        if let Some(entry) = self.in_the_same_place(site) {
            return entry.rules.clone();
        }
        let common = &self.common.rules;
        let mut rules = Rules {
            appliers: common.appliers.clone(),
            policies: self.all_rules().flat_map(|rules| rules.policies.iter().cloned()).collect(),
            ignore_findings: common.ignore_findings.clone(),
            unhonoured: common.unhonoured.clone(),
            ..Rules::defaults(site.entry.ephemeral)
        };
        if !site.entry.ephemeral {
            rules.require = self.all_rules().flat_map(|rules| rules.require.iter().copied()).collect();
            // Moving a root frees its state neither from its branch nor from what bars its applies.
            if let Some(own) = self.counterpart(site) {
                rules.branch = own.entry.rules.branch.clone();
                rules.unhonoured.extend(own.entry.rules.unhonoured.iter().cloned());
            }
        }
        rules
    }

    /// The lists that whoever applies a project must all be on.
    pub(super) fn appliers_for(&self, site: &Site) -> Vec<People> {
        let mut lists: Vec<&People> = match self.in_the_same_place(site) {
            Some(entry) => vec![&entry.rules.appliers],
            None if site.entry.ephemeral => vec![&self.common.rules.appliers],
            None => self.all_rules().map(|rules| &rules.appliers).collect(),
        };
        lists.dedup();
        lists.into_iter().filter(|people| !people.is_empty()).cloned().collect()
    }

    /// The branch from which a standing project with these rules is applied.
    pub(super) fn branch_of<'a>(&'a self, rules: &'a Rules) -> &'a str {
        rules.branch.as_deref().unwrap_or(&self.branch)
    }

    pub(super) fn upstream_of(&self, site: &Site) -> Vec<Address> {
        site.entry.depends_on.iter().filter_map(|name| self.named(name)?.address().cloned()).collect()
    }

    /// The projects that any of `sites` depends on, directly or not, by name, each with the first
    /// of `sites` that leads to it.
    pub(super) fn ancestors<'a>(&'a self, sites: impl IntoIterator<Item = &'a Site>) -> BTreeMap<&'a str, &'a Site> {
        let mut found = BTreeMap::new();
        for start in sites {
            let mut pending = vec![start];
            while let Some(site) = pending.pop() {
                for name in &site.entry.depends_on {
                    if !found.contains_key(name.as_str()) {
                        found.insert(name.as_str(), start);
                        pending.extend(self.named(name));
                    }
                }
            }
        }
        found
    }

    /// It lacks the steps and the upstream outputs, which do not come from this tip.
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

/// The projects that have a root, and which of them has each state.
fn locate_all(repo: &RepoKey, pull: Option<PullNumber>, projects: &[Project]) -> (Vec<Site>, BTreeMap<Address, usize>) {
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
    (sites, by_address)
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
