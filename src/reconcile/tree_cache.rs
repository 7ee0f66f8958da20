//! The trees that passes have located lately. A repository may have thousands of projects, and most passes locate
//! the same ones again.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::config::ServerConfig;
use crate::decide::ProjectTree;
use crate::model::{KnownRoots, LocatedProject, PullNumber, RepoKey, Sha};
use crate::source::Scan;

const CACHED_TREES: usize = 6;

/// All that decides where a tree's projects are.
pub(super) struct TreeKey {
    pub scan: Weak<Scan>,
    pub server: Weak<ServerConfig>,
    /// The default branch's projects, for a tree of another.
    pub default: Option<Weak<[LocatedProject]>>,
    pub known: Arc<KnownRoots>,
    pub names: Names,
}

#[derive(PartialEq)]
pub(super) struct Names {
    pub repo: (RepoKey, String),
    pub origin: Option<PullNumber>,
    /// `None` unless the tree has an ephemeral project.
    pub pull: Option<PullNumber>,
    pub branch: String,
    pub commit: Sha,
}

impl TreeKey {
    fn is(&self, other: &Self) -> bool {
        self.scan.ptr_eq(&other.scan)
            && self.server.ptr_eq(&other.server)
            && self.default.as_ref().map(Weak::as_ptr) == other.default.as_ref().map(Weak::as_ptr)
            && self.names == other.names
            && self.known == other.known
    }
}

/// The most recently used first.
#[derive(Default)]
pub(super) struct TreeCache(Mutex<VecDeque<(TreeKey, ProjectTree)>>);

impl TreeCache {
    pub fn get(&self, key: &TreeKey) -> Option<ProjectTree> {
        let mut trees = self.0.lock();
        let found = trees.iter().position(|(known, _)| known.is(key)).and_then(|index| trees.remove(index))?;
        Some(trees.push_front_mut(found).1.clone())
    }

    /// A tree with a failed inspection is not kept, since the clock decides when that is tried again.
    pub fn put(&self, key: TreeKey, tree: &ProjectTree) {
        if key.known.observed.values().flatten().all(|root| root.failure.is_none()) {
            let mut trees = self.0.lock();
            trees.push_front((key, tree.clone()));
            trees.truncate(CACHED_TREES);
        }
    }
}
