//! Finds where a project's state is: from what the engine has shown of its root, or else from a guess at its source.
//!
//! Every run checks the answer against the backend that `init` records, so a wrong guess costs a run and no more.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::former_id::former_id;
use crate::model::{
    Backend, CredentialsKey, DEFAULT_WORKSPACE, Digest, Entry, Hook, Inspection, KnownRoots, Links, LocateError,
    LocatedProject, Location, ObservedRoot, Period, Project, PullNumber, Question, RemoteState, RepoKey, Root, RootKey,
    RunSetup, StateAddress, StateId, StateStorage, WORKSPACE_PLACEHOLDER,
};

/// After this many runs in a row that each found another state, furrow stops following.
const MOST_SURPRISES: u32 = 2;
const INSPECT_AGAIN_AFTER: Period = Period::seconds(300);

/// Looks up a variable in the environment of the plans of a project with this `env`.
pub type PlanVariable<'a> = &'a dyn Fn(CredentialsKey, &BTreeMap<String, String>, &str) -> Option<String>;

/// The default branch's projects, against which those of another tree are held.
pub trait DefaultBranch {
    fn projects(&self) -> &[Project];
    fn state_of(&self, name: &str) -> Option<&StateId>;
    fn owner_of(&self, state_id: &StateId) -> Option<&LocatedProject>;
}

/// What it takes to locate the projects of one repository.
#[derive(Clone, Copy)]
pub struct Locator<'a> {
    pub repo: &'a RepoKey,
    /// Ephemeral projects are located as they are for this pull request.
    pub pull: Option<PullNumber>,
    /// The default branch, which has the rules. `None` for that branch itself.
    pub default: Option<&'a dyn DefaultBranch>,
    /// The projects that the default branch's patterns give the tree that is being located.
    pub by_patterns: &'a [Project],
    /// Whether a state is or was that of another project than this one.
    pub is_anothers: &'a dyn Fn(&StateId, &Entry) -> bool,
    /// Which of the server's `[[repo.credentials]]` a project gets.
    pub credentials: &'a dyn Fn(CredentialsKey) -> Option<usize>,
    /// Whether that entry gives it an identity, in which its name is all that a cloud goes by.
    pub has_identity: &'a dyn Fn(CredentialsKey) -> bool,
    pub allow_steps: bool,
    pub allows_local_state: bool,
    pub variable: PlanVariable<'a>,
    pub known: &'a KnownRoots,
    pub now: Timestamp,
}

/// One project, while it is being located.
pub(super) struct Search<'a> {
    pub locator: Locator<'a>,
    pub entry: &'a Entry,
    pub root: &'a Root,
    pub setup: &'a RunSetup,
    /// The name that the default branch gives it.
    pub known_as: Option<&'a str>,
    /// The pull request whose code the tree is.
    pub origin: Option<PullNumber>,
    /// Another project has the same backend block, so the guess is wrong unless a step makes the difference.
    pub is_guess_shared: bool,
    /// The tree has other projects, which it might read.
    pub has_company: bool,
}

pub(super) struct Found {
    pub location: Result<Location, LocateError>,
    /// The ids of the states that it reads.
    pub reads: Vec<StateId>,
    /// The engine has found it to read more states than its own source names.
    pub has_hidden_reads: bool,
    /// The units that it depends on, and those that it did in an earlier version, which may be gone.
    pub links: Links,
    pub earlier_links: Links,
    pub inspection: Option<Inspection>,
}

/// `{pr}` in an entry's workspace, backend settings and `env`.
pub(super) fn fill(text: &str, pull: Option<PullNumber>) -> String {
    text.replace("{pr}", &pull.unwrap_or(PullNumber(0)).to_string())
}

pub(super) fn filled_env(env: &BTreeMap<String, String>, pull: Option<PullNumber>) -> BTreeMap<String, String> {
    env.iter().map(|(name, value)| (name.clone(), fill(value, pull))).collect()
}

impl RootKey {
    pub(super) fn of(
        entry: &Entry,
        root: &Root,
        setup: &RunSetup,
        pull: Option<PullNumber>,
        origin: Option<PullNumber>,
    ) -> Self {
        let early_steps = Vec::from_iter(setup.steps.iter().filter(|step| step.is_early()));
        let backend = (&root.backend, &root.backend_config, &root.backend_settings, &root.var_files, early_steps);
        let mut place = Digest::of(&(&entry.dir, &entry.workspace, pull.filter(|_| entry.ephemeral), backend));
        // Added apart, so that the stored keys of other projects stay as they are.
        if !entry.vars.is_empty() || !setup.env.is_empty() {
            place = Digest::of(&(place, &entry.vars, &setup.env));
        }
        if let Some(unit) = &root.unit {
            place = Digest::of(&(place, &unit.source.dir, &unit.backend));
        }
        Self { version: Digest::of(&(&place, &root.inputs)), place, origin }
    }
}

impl Search<'_> {
    pub fn run(&self) -> Found {
        let observed = &self.locator.known.observed;
        let key = (!observed.is_empty())
            .then(|| RootKey::of(self.entry, self.root, self.setup, self.locator.pull, self.origin));
        let rows = key.as_ref().and_then(|key| observed.get(&key.place)).map_or(&[][..], Vec::as_slice);
        let is_exact = |row: &ObservedRoot| key.as_ref().is_some_and(|key| key.version == row.key.version);
        let rank = |row: &&ObservedRoot| (!is_exact(row), row.key.origin != self.origin, row.key.origin.is_some());
        let believed = || rows.iter().filter(|row| row.key.origin.is_none() || row.key.origin == self.origin);

        let guess = self.guess();
        let contradicts = |backend: &Backend| self.address(backend) != guess.as_ref().and_then(|it| self.address(it));
        let is_in_doubt = guess.is_none() || rows.iter().filter_map(|row| row.backend.as_ref()).any(contradicts);
        let best = believed().filter(|row| is_in_doubt && row.backend.is_some()).min_by_key(rank);
        let on_branch = rows.iter().find(|row| is_exact(row) && row.key.origin.is_none());
        let failure = on_branch.and_then(|row| row.failure.as_ref());
        let location = match (&self.root.fault, best.and_then(|row| row.backend.as_ref()).or(guess.as_ref())) {
            (Some(fault), _) => Err(LocateError::Source(fault.clone())),
            _ if self.lacks_a_workspace() => Err(LocateError::NoWorkspace),
            _ if best.is_some_and(|row| is_exact(row) && row.surprises >= MOST_SURPRISES) => Err(LocateError::Unsteady),
            (_, Some(backend)) => self.location(backend, guess.as_ref()),
            (_, None) => Err(LocateError::NotYet { failure: failure.map(|(_, error)| error.clone()) }),
        };

        let written: Vec<_> = self.root.remote_states.iter().map(|read| self.guess_read(read.as_ref()?)).collect();
        let seen = rows.iter().filter(|row| row.reads.is_some()).min_by_key(rank);
        let seen_reads = seen.and_then(|row| row.reads.as_deref()).unwrap_or_default();
        let (unit, rendered) =
            (self.root.unit.as_deref(), believed().filter(|row| row.links.is_some()).min_by_key(rank));
        let (mut links, mut earlier_links) =
            (unit.map(|it| it.source.links.clone()).unwrap_or_default(), Links::default());
        match rendered.and_then(|row| Some((is_exact(row), row.links.clone()?))) {
            Some((true, seen)) => links.extend(seen),
            Some((false, seen)) if unit.is_some_and(|unit| unit.is_incomplete) => earlier_links = seen,
            _ => {}
        }
        let question = match &location {
            _ if self.entry.ephemeral || self.origin.is_some() || self.root.fault.is_some() => None,
            Err(LocateError::NoWorkspace) => None,
            _ if is_in_doubt && on_branch.is_none_or(|row| row.backend.is_none()) => Some(Question::State),
            _ if unit.is_some_and(|it| it.is_incomplete) && on_branch.is_none_or(|row| row.links.is_none()) => {
                Some(Question::State)
            }
            // Its state cannot be read without its upstream's outputs. Its plans show what it reads.
            _ if unit.is_some_and(|it| !it.source.has_plain_backend && !it.source.links.reads.is_empty()) => None,
            Ok(location) if location.storage == StateStorage::Local && !self.locator.allows_local_state => None,
            Ok(_) if written.contains(&None) && !seen.is_some_and(is_exact) => Some(Question::Reads),
            // Later changes to such a module show in the plans.
            Ok(location) if self.root.has_unread_module && seen.is_none() && self.has_company => {
                (location.storage != StateStorage::Local).then_some(Question::Reads)
            }
            _ => None,
        };
        let is_due = failure.is_none_or(|(at, _)| *at + INSPECT_AGAIN_AFTER <= self.locator.now);
        let seen_ids = seen_reads.iter().filter_map(|read| self.state_read(read));
        Found {
            location,
            links,
            earlier_links,
            has_hidden_reads: seen_reads.len() > written.len(),
            reads: written.into_iter().flatten().chain(seen_ids).collect(),
            inspection: question
                .filter(|_| is_due)
                .map(|question| Inspection { question, is_retry: failure.is_some() }),
        }
    }

    /// What picks its credentials, if it has this name.
    pub fn credentials<T>(&self, name: Option<&str>, look_up: impl FnOnce(CredentialsKey) -> T) -> T {
        let (workspace, Entry { dir, ephemeral, .. }) = (self.workspace(), self.entry);
        look_up(CredentialsKey { dir, ephemeral: *ephemeral, known: name.map(|name| (name, workspace.as_str())) })
    }

    fn has_early_step(&self) -> bool {
        self.setup.steps.iter().any(Hook::is_early)
    }

    fn lacks_a_workspace(&self) -> bool {
        let is_as_written = !self.has_early_step() && !self.root.has_opaque_backend;
        let stands_for_several = || self.written(None).is_some_and(|backend| backend.needs_a_workspace());
        is_as_written && self.entry.workspace == DEFAULT_WORKSPACE && stands_for_several()
    }

    /// The backend that `init` will most likely record. `None` if only the engine can tell.
    fn guess(&self) -> Option<Backend> {
        let has_early_step = self.has_early_step();
        let sets_backend = |name| self.variable(name).is_some_and(|args| args.contains("-backend-config"));
        match self.written(self.locator.pull) {
            _ if self.root.has_opaque_backend || self.own_backend().is_none() => None,
            Some(backend) if !backend.is_local() => {
                let is_open = (has_early_step && self.is_guess_shared)
                    || ["TF_CLI_ARGS_init", "TF_CLI_ARGS"].into_iter().any(sets_backend);
                Some(backend).filter(|backend| !is_open && self.address(backend).is_some())
            }
            _ => (!has_early_step).then(Backend::local),
        }
    }

    /// The `backend` block, or what Terragrunt puts in its place. The outer `None` is one that is not known.
    fn own_backend(&self) -> Option<Option<Backend>> {
        match &self.root.unit {
            Some(unit) => unit.backend(self.root.backend.as_ref(), &|name| self.variable(name)),
            None => Some(self.root.backend.clone()),
        }
    }

    /// The `backend` block, with the project's `backend_config` over it.
    fn written(&self, pull: Option<PullNumber>) -> Option<Backend> {
        let mut backend = self.own_backend()??;
        for (key, value) in &self.root.backend_settings {
            let is_inline = |value: &String| self.root.backend_config.contains(&format!("{key}={value}"));
            let filled = value.as_ref().map(|value| if is_inline(value) { fill(value, pull) } else { value.clone() });
            backend.settings.insert(key.clone(), filled);
        }
        Some(backend)
    }

    fn location(&self, backend: &Backend, guess: Option<&Backend>) -> Result<Location, LocateError> {
        let (pull, workspace) = (self.locator.pull, self.workspace());
        let address = self.address(backend).ok_or_else(|| match backend.needs_a_workspace() {
            true if workspace == DEFAULT_WORKSPACE => LocateError::NoWorkspace,
            _ => LocateError::Incomplete { kind: backend.kind.clone(), missing: backend.missing_settings() },
        })?;
        if self.entry.ephemeral && (backend.is_local() || guess == Some(backend)) {
            let next = Some(PullNumber(pull.map_or(1, |number| number.0 + 1)));
            let other = Search { locator: Locator { pull: next, ..self.locator }, ..*self };
            let written = other.written(next).filter(|_| !backend.is_local());
            if other.address(written.as_ref().unwrap_or(backend)).as_ref() == Some(&address) {
                return Err(LocateError::SameForEveryPull);
            }
        }
        let setting = |key: &str| backend.get(key).map(str::to_owned);
        let storage = match backend.kind.as_str() {
            "local" => StateStorage::Local,
            "http" => StateStorage::Http {
                address: (setting("address").or(backend.variable("TF_HTTP_ADDRESS")))
                    .or_else(|| self.variable("TF_HTTP_ADDRESS"))
                    .unwrap_or_default(),
                username: setting("username"),
                password: setting("password"),
            },
            _ => StateStorage::Backend,
        };
        let unclaimed = &self.locator.known.unclaimed_ids;
        let written = (!unclaimed.is_empty()).then(|| self.written(pull)).flatten();
        Ok(Location {
            state_id: self.state_id(address.clone()),
            wrong_guess: guess.and_then(|it| self.address(it)).filter(|it| *it != address).map(|it| self.state_id(it)),
            claims: written.and_then(|it| former_id(&it, &workspace)).filter(|id| unclaimed.contains(id)),
            address,
            workspace,
            storage,
        })
    }

    /// The id of the address at which this backend has the project's state.
    fn address(&self, backend: &Backend) -> Option<StateId> {
        if backend.is_local() {
            let place = ("kept", self.locator.repo.to_string(), &self.entry.dir, self.workspace());
            return Some(StateId(Digest::of(&place).prefix(24)));
        }
        Some(StateAddress::of(backend, &self.workspace(), &|name| self.variable(name))?.id())
    }

    /// `None` if only the engine can tell which state it is.
    fn guess_read(&self, read: &RemoteState) -> Option<StateId> {
        let workspace = self.workspace();
        let known = |text: &str| match text.replace(WORKSPACE_PLACEHOLDER, &workspace) {
            text if self.entry.ephemeral => Some(fill(&text, self.locator.pull)),
            text => Some(text).filter(|text| !text.contains("{pr}")),
        };
        let mut backend = read.backend.clone();
        backend.settings.values_mut().for_each(|value| *value = value.as_deref().and_then(known));
        self.state_read(&RemoteState { backend, workspace: known(&read.workspace)? })
    }

    fn state_read(&self, read: &RemoteState) -> Option<StateId> {
        Some(self.state_id(StateAddress::of(&read.backend, &read.workspace, &|name| self.variable(name))?.id()))
    }

    fn state_id(&self, address: StateId) -> StateId {
        self.locator.known.former_ids.get(&address).cloned().unwrap_or(address)
    }

    fn workspace(&self) -> String {
        fill(&self.entry.workspace, self.locator.pull)
    }

    fn variable(&self, name: &str) -> Option<String> {
        let pull = self.locator.pull;
        if self.entry.ephemeral && name == "TF_VAR_furrow_pr" {
            return Some(fill("{pr}", pull));
        }
        let env = if self.entry.ephemeral { &filled_env(&self.setup.env, pull) } else { &self.setup.env };
        self.credentials(self.known_as, |key| (self.locator.variable)(key, env, name))
    }
}
