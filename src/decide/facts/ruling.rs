//! Finds the entry of the default branch that rules a project of another tree. That entry gives the project its steps,
//! its `env` and the name that picks its credentials, and those may decide where its state is.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;

use super::locate::{DefaultBranch, Found, Locator, Search, fill};
use crate::model::{
    CredentialsKey, Entry, LocateError, Moment, Project, PullNumber, Root, Rules, RunSetup, StateId, Unmerged,
    WorkflowOrigin,
};

type ByDir<'a> = HashMap<&'a str, Vec<&'a Project>>;

pub(super) struct Rulings<'a> {
    locator: Locator<'a>,
    origin: Option<PullNumber>,
    has_company: bool,
    listed: ByDir<'a>,
    by_patterns: ByDir<'a>,
    by_name: HashMap<&'a str, &'a Arc<Entry>>,
    /// The rules of the default branch's projects, by the `[[repo.credentials]]` that they get.
    by_credentials: OnceCell<HashMap<Option<usize>, Vec<&'a Rules>>>,
}

pub(super) struct Ruled {
    pub found: Found,
    pub setup: RunSetup,
    pub known_as: Option<String>,
    pub by_pattern: Option<Arc<Entry>>,
}

impl<'a> Rulings<'a> {
    pub fn new(locator: Locator<'a>, origin: Option<PullNumber>, has_company: bool) -> Self {
        let by_dir = |projects: &'a [Project]| projects.iter().into_group_map_by(|project| project.entry.dir.as_str());
        let default = locator.default.map_or(&[][..], DefaultBranch::projects);
        Self {
            listed: by_dir(default),
            by_patterns: by_dir(locator.by_patterns),
            by_name: default.iter().map(|project| (project.entry.name.as_str(), &project.entry)).collect(),
            by_credentials: OnceCell::new(),
            locator,
            origin,
            has_company,
        }
    }

    pub fn locate(&self, entry: &Entry, root: &Root, is_guess_shared: bool) -> Ruled {
        let Self { locator, origin, has_company, .. } = *self;
        let search = |rules: Option<&Rules>, known_as: Option<&str>| {
            let setup = rules.map(|rules| setup(rules, locator.allow_steps)).unwrap_or_default();
            let search = Search { locator, entry, root, setup: &setup, known_as, origin, is_guess_shared, has_company };
            Ruled { found: search.run(), known_as: known_as.map(str::to_owned), by_pattern: None, setup }
        };
        let Some(default) = locator.default else { return search(Some(&entry.rules), Some(&entry.name)) };
        let in_dir =
            |by_dir: &ByDir<'a>| in_the_same_place(by_dir.get(entry.dir.as_str())?.iter().copied(), entry, root);
        let state_of = |other: &Entry| default.state_of(&other.name);

        let listed = in_dir(&self.listed);
        if let Some(listed) = listed {
            let ruled = search(Some(&listed.rules), Some(&listed.name));
            // A variable or a step can lead the same backend block to another state.
            if is_same_state(default, state_of(listed), ruled.state_id()) {
                return ruled;
            }
        }
        let is_new = |other: &&Arc<Entry>| other.is_from_pattern && !self.by_name.contains_key(other.name.as_str());
        let by_pattern = in_dir(&self.by_patterns).filter(|own| listed.is_none() && is_new(own) && own.fault.is_none());
        if let Some(own) = by_pattern.filter(|own| self.gains_no_credentials(own) && self.gains_no_trust(own)) {
            let ruled = search(Some(&own.rules), Some(&own.name));
            if ruled.state_id().is_none_or(|id| default.owner_of(id).is_none() && !(locator.is_anothers)(id, own)) {
                return Ruled { by_pattern: Some(own.clone()), ..ruled };
            }
        }
        // A project that has moved, or whose backend block has changed, is still known by its name and its state.
        let namesake = self.by_name.get(entry.name.as_str()).filter(|other| other.ephemeral == entry.ephemeral);
        let rules = listed.map(|listed| &listed.rules).or_else(|| merged_setup(default.projects(), entry));
        if let Some((namesake, state_id)) = namesake.and_then(|other| Some((other, state_of(other)?))) {
            let ruled = search(Some(&namesake.rules), Some(&entry.name));
            if ruled.state_id() == Some(state_id) {
                return ruled;
            }
        }

        let mut ruled = search(rules, None);
        // Under another name and other settings, it must not get at a state without that project's steps.
        let owners = ruled.state_id().and_then(|state_id| default.owner_of(state_id)).map(|owner| &owner.entry.rules);
        if owners.is_some() {
            ruled = search(owners, None);
        }
        let lacks = match &entry.rules {
            _ if root.fault.is_some() => None,
            own if rules.is_none() && own.steps.iter().any(|step| step.moment < Moment::AfterPlan) => {
                Some(Unmerged::Steps)
            }
            own if rules.is_none() && !own.env.is_empty() => Some(Unmerged::Env),
            _ => (self.table(entry, true) != self.table(entry, false)).then_some(Unmerged::Credentials),
        };
        if let Some(lacks) = lacks {
            (ruled.found.location, ruled.found.inspection) = (Err(LocateError::Unmerged(lacks)), None);
        }
        ruled
    }

    /// The `[[repo.credentials]]` that an entry gets, with or without its name and workspace.
    fn table(&self, entry: &Entry, is_known: bool) -> Option<usize> {
        self.with_key(entry, is_known, self.locator.credentials)
    }

    fn with_key<T>(&self, entry: &Entry, is_known: bool, ask: &dyn Fn(CredentialsKey) -> T) -> T {
        let workspace = fill(&entry.workspace, self.locator.pull);
        let known = is_known.then_some((entry.name.as_str(), workspace.as_str()));
        ask(CredentialsKey { dir: &entry.dir, ephemeral: entry.ephemeral, known })
    }

    /// A cloud may trust a pattern of names, or one that is no longer in use. So a name that a pull request has picked
    /// goes into a token only if no project with an identity is better protected.
    fn gains_no_trust(&self, own: &Entry) -> bool {
        let has_identity = |entry: &Entry| self.with_key(entry, true, self.locator.has_identity);
        let is_safer = |other: &&Arc<Entry>| other.ephemeral == own.ephemeral && !own.rules.guards_as(&other.rules);
        !has_identity(own) || !self.by_name.values().copied().filter(is_safer).any(|other| has_identity(other))
    }

    /// A pull request picks a pattern's `{basename}` and `{each}`, and with them a name. So that name gets credentials
    /// only if a project with the same protection has them already.
    fn gains_no_credentials(&self, own: &Entry) -> bool {
        let all = || self.by_name.values().map(|entry| (self.table(entry, true), &entry.rules)).into_group_map();
        let table = self.table(own, true);
        table == self.table(own, false)
            || self.by_credentials.get_or_init(all).get(&table).into_iter().flatten().any(|it| own.rules.guards_as(it))
    }
}

impl Ruled {
    fn state_id(&self) -> Option<&StateId> {
        self.found.location.as_ref().ok().map(|location| &location.state_id)
    }
}

fn setup(rules: &Rules, allow_steps: bool) -> RunSetup {
    let steps = rules.steps.iter().filter(|step| !step.runs_a_command() || !rules.has_forbidden_steps(allow_steps));
    RunSetup { steps: steps.cloned().collect(), env: rules.env.clone(), tuning: rules.tuning.clone() }
}

/// Whether a project's state is that of the default branch's entry in the same place, as far as both are known.
pub(super) fn is_same_state(default: &dyn DefaultBranch, listed: Option<&StateId>, own: Option<&StateId>) -> bool {
    own.is_none_or(|own| listed.map_or(default.owner_of(own).is_none(), |listed| listed == own))
}

/// The rules whose steps and `env` a project gets that has moved or is new: those of its namesake on the default
/// branch, or else its own, if they are the server's or a project there has just the same. Without them it could get
/// other values, or an empty state.
pub(super) fn merged_setup<'a>(default: &'a [Project], entry: &'a Entry) -> Option<&'a Rules> {
    let nothing = Rules::default();
    let mut with_setup =
        default.iter().map(|other| &other.entry).filter(|it| it.rules.run_setup() != nothing.run_setup());
    let namesake = with_setup.clone().find(|other| other.name == entry.name && other.ephemeral == entry.ephemeral);
    let merged = namesake.or_else(|| with_setup.find(|other| other.rules.run_setup() == entry.rules.run_setup()));
    merged.map(|other| &other.rules).or((entry.rules.workflow == Some(WorkflowOrigin::Server)).then_some(&entry.rules))
}

/// The entry among `projects` with the same directory, workspace and backend as a project from another tree.
pub(super) fn in_the_same_place<'a>(
    projects: impl Iterator<Item = &'a Project>,
    entry: &Entry,
    root: &Root,
) -> Option<&'a Arc<Entry>> {
    let place = |entry: &Entry| (entry.workspace.clone(), entry.ephemeral, entry.backend_config.clone());
    let alike = projects.filter(|other| other.entry.dir == entry.dir && place(&other.entry) == place(entry));
    let alike = alike.filter(|other| {
        other
            .root
            .as_ref()
            .is_none_or(|own| own.backend == root.backend && own.backend_settings == root.backend_settings)
    });
    // There are several if their variables or steps choose the state.
    let values_differ = |other: &Entry| (&other.var_files, &other.vars) != (&entry.var_files, &entry.vars);
    alike.map(|other| &other.entry).min_by_key(|other| (other.name != entry.name, values_differ(other)))
}
