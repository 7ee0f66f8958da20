//! What a pass has just read from the forge and from git. Every stage reads it, and none changes it.

mod locate;
mod tree;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

pub use tree::{Fate, ProjectTree};

use crate::command::{self, Command, Verb};
use crate::model::{
    CommandRequest, CommentId, Digest, LocatedProject, Mergeability, People, Pull, PullNumber, PullState, Pushed,
    RepoSettings, RunId, Sha, StateId, Subject, User, UserId,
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
    /// The commands that have no reply yet, oldest first.
    pub commands: Vec<PendingCommand>,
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

/// A stored command with its parsed form. This is the only place where a command is parsed.
#[derive(Clone)]
pub struct PendingCommand {
    pub request: CommandRequest,
    /// The error is the reply to post.
    pub command: Result<Command, String>,
}

impl From<CommandRequest> for PendingCommand {
    fn from(request: CommandRequest) -> Self {
        Self { command: command::parse(&request.lines).map_err(|error| error.to_string()), request }
    }
}

impl PendingCommand {
    pub fn verb(&self) -> Option<&Verb> {
        self.command.as_ref().ok().map(|command| &command.verb)
    }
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
    /// Facts that claim nothing: no pull request, no base branch, no commands and no rights.
    pub fn new(subject: Subject, settings: RepoSettings, default: ProjectTree, now: Timestamp, seed: Digest) -> Self {
        let (pull, base, proposed, commands, writers, rights_unread) = Default::default();
        let (memberships, pushed, refined, pushed_a_script) = Default::default();
        Self {
            now,
            seed,
            subject,
            settings,
            sigil: '#',
            pull,
            default,
            base,
            proposed,
            commands,
            writers,
            rights_unread,
            review: Review::UNREAD,
            memberships,
            pushed,
            refined,
            pushed_a_script,
        }
    }

    pub fn pull(&self) -> Option<&Pull> {
        self.pull.as_ref().map(|facts| &facts.pull)
    }

    pub fn number(&self) -> Option<PullNumber> {
        self.pull().map(|pull| pull.number)
    }

    pub fn is_open(&self) -> bool {
        self.pull().is_some_and(|pull| pull.state == PullState::Open)
    }

    pub fn open_head(&self) -> Option<&Sha> {
        self.pull().filter(|_| self.is_open()).map(|pull| &pull.head)
    }

    pub fn is_closed(&self) -> bool {
        self.pull.is_some() && !self.is_open()
    }

    pub fn is_merged(&self) -> bool {
        self.pull().is_some_and(|pull| matches!(pull.state, PullState::Merged { .. }))
    }

    /// The tree that gives projects their dependencies: the merge while there is one, and else the base branch.
    pub fn current_tree(&self) -> Option<&ProjectTree> {
        self.merged_tree().or(self.base.as_ref())
    }

    /// The base branch's project with this state.
    pub fn on_base(&self, state_id: &StateId) -> Option<&LocatedProject> {
        Some(self.base.as_ref()?.at(state_id)?.0)
    }

    /// The project with this state, as the open pull request would merge it.
    pub fn in_merge(&self, state_id: &StateId) -> Option<&LocatedProject> {
        Some(self.merged_tree()?.at(state_id)?.0)
    }

    pub fn is_trusted(&self) -> bool {
        self.pull.as_ref().is_some_and(|facts| facts.trusted)
    }

    /// The merged tree of an open pull request that has one.
    pub fn merged_tree(&self) -> Option<&ProjectTree> {
        self.proposed.as_ref().filter(|_| self.is_open())?.as_ref().ok()
    }

    pub fn blocker(&self) -> Option<&PlanBlocker> {
        self.proposed.as_ref().filter(|_| self.is_open())?.as_ref().err()
    }

    pub fn is_among(&self, user: &User, people: &People) -> bool {
        people.include(user, |group| self.memberships.contains(&(user.id, group.to_owned())))
    }

    pub fn link(&self, number: PullNumber) -> String {
        format!("{}{number}", self.sigil)
    }
}
