//! What a pass has read from the forge and from git, just now.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::ProjectTree;
use crate::model::{
    CommentId, Digest, Environment, Mergeability, People, Pull, PullNumber, PullState, Pushed, RepoSettings, RunId,
    Sha, Subject, Topic, User, UserId,
};

pub struct Facts {
    pub now: Timestamp,
    /// Random. New ids are derived from it.
    pub seed: Digest,
    pub subject: Subject,
    pub settings: RepoSettings,
    /// What stands before a pull request's number in a link.
    pub sigil: char,
    /// `None` on a drift issue.
    pub pull: Option<PullFacts>,
    /// Where rules come from.
    pub default: ProjectTree,
    /// `None` once that branch is deleted.
    pub base: Option<ProjectTree>,
    /// An open pull request's merge into its base. A closed one's head, if a command needs it.
    pub proposed: Option<Result<ProjectTree, PlanBlocker>>,
    /// Those among the authors of unanswered commands who have write access.
    pub writers: BTreeSet<UserId>,
    /// What the forge said instead, if it would not tell someone's rights.
    pub rights_unread: Option<String>,
    pub review: Review,
    /// Which of those writers are in which of the groups that the rules name.
    pub memberships: BTreeSet<(UserId, String)>,
    /// What became of the commit of each `fix` command.
    pub pushed: BTreeMap<CommentId, Pushed>,
    /// New plans that differ from the approved one only in values that it showed as unknown.
    pub refined: BTreeSet<RunId>,
    /// A push since the last pass changed a file that a command could run, whichever project it is in.
    pub pushed_a_script: bool,
}

#[derive(Clone)]
pub struct PullFacts {
    pub pull: Pull,
    /// A branch of this repository, by a writer or one of `trusted_authors`.
    pub trusted: bool,
}

/// Why nothing in a pull request can be planned.
#[derive(Debug, Clone)]
pub enum PlanBlocker {
    Conflict(Vec<String>),
    Config(String),
    /// The merged tree is past one of furrow's limits. A clause in furrow's own words, with the remedy.
    Limit(String),
    NoBase,
}

/// What `require` is checked against. Whatever was not read counts as unmet.
#[derive(Debug, Clone)]
pub struct Review {
    /// By a writer other than the author, on the present head.
    pub approved: bool,
    pub mergeability: Mergeability,
    pub up_to_date: bool,
}

impl Review {
    pub const UNREAD: Self = Self { approved: false, mergeability: Mergeability::Unknown, up_to_date: false };
}

impl Facts {
    pub(super) fn pull(&self) -> Option<&Pull> {
        self.pull.as_ref().map(|facts| &facts.pull)
    }

    pub(super) fn number(&self) -> Option<PullNumber> {
        self.pull().map(|pull| pull.number)
    }

    pub(super) fn is_open(&self) -> bool {
        self.pull().is_some_and(|pull| pull.state == PullState::Open)
    }

    pub(super) fn open_head(&self) -> Option<&Sha> {
        self.pull().filter(|_| self.is_open()).map(|pull| &pull.head)
    }

    pub(super) fn is_closed(&self) -> bool {
        self.pull.is_some() && !self.is_open()
    }

    pub(super) fn is_merged(&self) -> bool {
        self.pull().is_some_and(|pull| matches!(pull.state, PullState::Merged { .. }))
    }

    /// Whether a merge has made a standing environment its branch's concern.
    pub(super) fn has_landed(&self, environment: &Environment) -> bool {
        let base = self.base.as_ref().filter(|base| base.branch == self.default.branch_of(&environment.rules));
        self.is_merged()
            && base.is_some_and(|base| environment.tracked.is_some() || base.at(&environment.state_id).is_some())
    }

    pub(super) fn is_trusted(&self) -> bool {
        self.pull.as_ref().is_some_and(|facts| facts.trusted)
    }

    /// The merged tree of an open pull request that has one.
    pub(super) fn merged_tree(&self) -> Option<&ProjectTree> {
        self.proposed.as_ref().filter(|_| self.is_open())?.as_ref().ok()
    }

    pub(super) fn obstacle(&self) -> Option<&PlanBlocker> {
        self.proposed.as_ref().filter(|_| self.is_open())?.as_ref().err()
    }

    pub(super) fn is_among(&self, user: &User, people: &People) -> bool {
        people.include(user, |group| self.memberships.contains(&(user.id, group.to_owned())))
    }

    pub(super) fn link(&self, number: PullNumber) -> String {
        format!("{}{number}", self.sigil)
    }

    /// How a sentence names another subject.
    pub(super) fn place(&self, topic: &Topic) -> String {
        match topic {
            Topic::Pull(number) => self.link(*number),
            Topic::Branch(_) | Topic::Drift(_) => "the project's drift issue".to_owned(),
        }
    }
}
