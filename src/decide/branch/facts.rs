//! What a branch's pass has just read from the forge and from git.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::decide::facts::ProjectTree;
use crate::model::{Digest, PullNumber, RepoKey, RepoSettings, StateId};

pub struct BranchFacts {
    pub now: Timestamp,
    pub seed: Digest,
    pub repo: RepoKey,
    pub settings: RepoSettings,
    pub default: ProjectTree,
    /// The branch as last seen, if git still has that commit.
    pub before: Option<ProjectTree>,
    /// The branch's history since then, oldest first. The last step is its latest commit.
    pub steps: Vec<Advance>,
}

/// The branch after one merge, or after direct pushes.
pub struct Advance {
    pub tree: ProjectTree,
    pub merge: Option<Merge>,
}

pub struct Merge {
    pub pull: PullNumber,
    /// The branch one commit earlier. A rebase merge adds several commits, so this alone can miss a change; `planned`,
    /// the states that the pull request planned, makes up for that.
    pub parent: Option<ProjectTree>,
    pub planned: BTreeSet<StateId>,
}
