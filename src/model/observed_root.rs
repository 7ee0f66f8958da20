//! What the engine has shown of a root: the backend that `init` recorded, and the states that it reads.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Backend, Digest, Links, Operation, RemoteState, RootKey, Run, StateId};
use crate::plan::Severity;

/// What one run showed. A field is `None` if the run did not get that far.
#[derive(Default)]
pub struct Seen {
    pub backend: Option<Backend>,
    pub reads: Option<Vec<RemoteState>>,
    pub links: Option<Links>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ObservedRoot {
    pub key: RootKey,
    pub backend: Option<Backend>,
    pub reads: Option<Vec<RemoteState>>,
    /// The units that Terragrunt says it depends on.
    #[serde(default)]
    pub links: Option<Links>,
    /// How many runs in a row have found another state than they were given.
    pub surprises: u32,
    /// When the last inspection failed, and its first error.
    pub failure: Option<(Timestamp, String)>,
}

/// What the store knows of where a repository's states are.
#[derive(Debug, Default, PartialEq)]
pub struct KnownRoots {
    /// By [`RootKey::place`], newest first.
    pub observed: HashMap<Digest, Vec<ObservedRoot>>,
    /// For a state whose record is older than state addresses: its record's id, by its address's.
    pub former_ids: BTreeMap<StateId, StateId>,
    /// The ids of such records whose address is not known yet.
    pub unclaimed_ids: BTreeSet<StateId>,
}

impl ObservedRoot {
    /// The record after a run, given the `earlier` ones of its place. `None` if there is nothing to store, as after
    /// most plans: they only confirm what the source says.
    pub fn after(run: &Run, seen: &Seen, earlier: &[Self]) -> Option<Self> {
        // A source with a bundle was stored with an apply, and says nothing of today's code.
        let (key, outcome) = (run.source.key.clone().filter(|_| run.source.bundle.is_none())?, run.outcome.as_ref()?);
        let is_inspection = matches!(run.operation, Operation::Inspect(_));
        let is_news = outcome.wrong_state || seen.reads.as_ref().is_some_and(|reads| !reads.is_empty());
        let has_new_links =
            seen.links.as_ref().zip(run.source.unit.as_ref()).is_some_and(|(seen, unit)| *seen != unit.links);
        let is_worth_keeping =
            is_inspection || has_new_links || (seen.backend.is_some() && (is_news || !earlier.is_empty()));
        if !is_worth_keeping || run.operation.writes() {
            return None;
        }
        let same = earlier.iter().find(|other| other.key == key);
        let error = outcome.diagnostics.iter().find(|one| one.severity == Severity::Error);
        let error = error.map_or("It was cancelled or interrupted", |one| &one.summary).to_owned();
        Some(Self {
            backend: seen.backend.clone().or_else(|| same?.backend.clone()),
            reads: seen.reads.clone().or_else(|| same?.reads.clone()),
            links: seen.links.clone().or_else(|| same?.links.clone()),
            surprises: if outcome.wrong_state { same.map_or(0, |same| same.surprises) + 1 } else { 0 },
            failure: (is_inspection && !outcome.succeeded()).then_some((outcome.finished_at, error)),
            key,
        })
    }
}
