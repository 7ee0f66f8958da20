//! What a pass has just read from the forge and from git. Every stage reads it, and none changes it.

mod former_id;
mod links;
mod locate;
mod located;
mod ruling;
#[cfg(test)]
mod tests;
mod tree;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

pub use locate::Locator;
pub use tree::{Presence, ProjectTree};

use crate::command::{self, Command, Verb};
use crate::model::{
    ChangedFile, CheckState, CommandRequest, CommandState, CommentId, Digest, LocatedProject, Mergeability, People,
    Pull, PullNumber, PullState, Pushed, Question, RepoSettings, Rules, RunId, RunSource, Sha, StateId, Subject, User,
    UserId,
};

const EDITED: &str = "**Ignored:** that command is in a text that was edited, and anyone with write access could have \
    done that. Post it again, in a new comment.";

/// A digest of the variables and the engine that the server file gives a source's plans, if it gives any. The text is
/// the project's name.
pub type ServerInputs = Arc<dyn Fn(&RunSource, &str) -> Option<Digest> + Send + Sync>;

pub struct Facts {
    pub now: Timestamp,
    /// Random. New ids are derived from it.
    pub seed: Digest,
    pub subject: Subject,
    pub settings: RepoSettings,
    pub server_inputs: ServerInputs,
    /// The prefix that links to a pull request: `#`, or `!` on GitLab.
    pub sigil: char,
    /// `None` on a drift issue.
    pub pull: Option<PullFacts>,
    /// The default branch, which has the rules.
    pub default: ProjectTree,
    /// The base branch. `None` once it is deleted.
    pub base: Option<ProjectTree>,
    /// For an open pull request, the result of merging it into its base. For a closed one, its head, if a command needs
    /// that.
    pub proposed: Option<Result<ProjectTree, PlanBlocker>>,
    /// The commands that have no reply yet, oldest first.
    pub commands: Vec<PendingCommand>,
    /// The authors of `commands` who have write access.
    pub writers: BTreeSet<UserId>,
    /// The forge's error, if someone's permissions or a branch's rules could not be read.
    pub rights_unread: Option<String>,
    pub review: Review,
    /// The writers' memberships of the teams and groups that the rules name.
    pub memberships: BTreeSet<(UserId, String)>,
    /// The statuses and checks on the head, if a `wait_for` names one that has not passed yet.
    pub checks: BTreeMap<String, CheckState>,
    /// Who put on each new label that starts a preview, by the label in lower case.
    pub labellers: BTreeMap<String, Labeller>,
    /// The result of pushing each `fix` command's commit.
    pub pushed: BTreeMap<CommentId, Pushed>,
    /// New plans that differ from the approved one only in values that it showed as unknown.
    pub refined: BTreeSet<RunId>,
    /// A push since the last pass changed a file that a command could run, whichever project it is in.
    pub pushed_a_script: bool,
    /// The infrastructure files in which an open pull request's merged tree differs from its base.
    pub changed_files: Arc<[ChangedFile]>,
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
        let command = match request.state {
            CommandState::Edited => Err(EDITED.to_owned()),
            _ => command::parse(&request.lines).map_err(|error| error.to_string()),
        };
        Self { command, request }
    }
}

impl PendingCommand {
    pub fn verb(&self) -> Option<&Verb> {
        self.command.as_ref().ok().map(|command| &command.verb)
    }

    pub fn is_apply(&self) -> bool {
        matches!(self.verb(), Some(Verb::Apply { .. }))
    }
}

#[derive(Clone)]
pub struct PullFacts {
    pub pull: Pull,
    /// Its head is a branch of this repository, and its author is a writer or one of `trusted_authors`.
    pub trusted: bool,
}

#[derive(Clone)]
pub enum Labeller {
    /// Or one of `trusted_authors`.
    Writer(User),
    /// `None` if the forge does not say who.
    Other(Option<User>),
}

/// Why nothing in a pull request can be planned.
#[derive(Debug, Clone)]
pub enum PlanBlocker {
    Conflict(Vec<String>),
    Config(String),
    /// The merged tree exceeds one of furrow's limits. Holds a clause that says which, and what to do.
    Limit(String),
    NoBase,
}

/// What `require` is checked against. Whatever was not read counts as unmet.
#[derive(Debug, Clone)]
pub struct Review {
    /// A writer other than the author has approved the current head.
    pub approved: bool,
    pub mergeability: Mergeability,
    pub up_to_date: bool,
}

impl Review {
    pub const UNREAD: Self = Self { approved: false, mergeability: Mergeability::Unknown, up_to_date: false };
}

impl Facts {
    /// Empty facts: no pull request, no base branch, no commands and no writers.
    pub fn new(subject: Subject, settings: RepoSettings, default: ProjectTree, now: Timestamp, seed: Digest) -> Self {
        Self {
            now,
            seed,
            subject,
            settings,
            server_inputs: Arc::new(|_, _| None),
            sigil: '#',
            pull: None,
            default,
            base: None,
            proposed: None,
            commands: Vec::new(),
            writers: BTreeSet::new(),
            rights_unread: None,
            review: Review::UNREAD,
            memberships: BTreeSet::new(),
            checks: BTreeMap::new(),
            labellers: BTreeMap::new(),
            pushed: BTreeMap::new(),
            refined: BTreeSet::new(),
            pushed_a_script: false,
            changed_files: Arc::default(),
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

    pub fn head(&self) -> Option<&Sha> {
        self.pull().map(|pull| &pull.head)
    }

    pub fn open_head(&self) -> Option<&Sha> {
        self.head().filter(|_| self.is_open())
    }

    pub fn is_closed(&self) -> bool {
        self.pull.is_some() && !self.is_open()
    }

    pub fn is_merged(&self) -> bool {
        self.pull().is_some_and(|pull| matches!(pull.state, PullState::Merged { .. }))
    }

    /// The tree to read dependencies from: the merged tree if there is one, and otherwise the base branch.
    pub fn current_tree(&self) -> Option<&ProjectTree> {
        self.merged_tree().or(self.base.as_ref())
    }

    /// Every set of rules that the default branch gives a project of any of the trees.
    pub fn all_rules(&self) -> impl Iterator<Item = &Rules> {
        let others = self.base.iter().chain(self.proposed.iter().flatten()).flat_map(|tree| tree.located.iter());
        self.default.all_rules().chain(others.filter_map(|located| Some(&located.by_pattern.as_ref()?.rules)))
    }

    /// The base branch's project with this state.
    pub fn on_base(&self, state_id: &StateId) -> Option<&LocatedProject> {
        Some(self.base.as_ref()?.at(state_id)?.0)
    }

    /// The project with this state, as the open pull request would merge it.
    pub fn in_merge(&self, state_id: &StateId) -> Option<&LocatedProject> {
        Some(self.merged_tree()?.at(state_id)?.0)
    }

    /// The branches whose passes have yet to ask the engine this about one of their projects.
    pub fn awaited_branches(&self, question: Question) -> impl Iterator<Item = &ProjectTree> {
        self.base.iter().chain([&self.default]).filter(move |tree| tree.open_questions.contains(&question))
    }

    pub fn awaits(&self, question: Question) -> bool {
        self.awaited_branches(question).next().is_some()
    }

    /// The names that any project's `wait_for` has, in an open pull request or on the default branch.
    pub fn awaited_checks(&self) -> BTreeSet<&String> {
        self.all_rules().chain(self.proposed_rules()).flat_map(|rules| &rules.wait_for).collect()
    }

    /// The labels on the pull request that a preview's `label` names, in lower case.
    pub fn preview_labels(&self) -> BTreeSet<String> {
        let named = self.all_rules().chain(self.proposed_rules()).filter_map(|rules| rules.label.as_ref());
        let named: BTreeSet<String> = named.map(|label| label.to_lowercase()).collect();
        let present = self.pull().into_iter().flat_map(|pull| &pull.labels).map(|label| label.to_lowercase());
        present.filter(|label| named.contains(label)).collect()
    }

    fn proposed_rules(&self) -> impl Iterator<Item = &Rules> {
        self.merged_tree().into_iter().flat_map(|tree| tree.located.iter()).map(|located| &located.entry.rules)
    }

    pub fn automerges(&self) -> bool {
        self.settings.automerge.unwrap_or(self.default.common.rules.automerge)
    }

    /// The names of all the statuses that furrow may post on the head.
    pub fn own_statuses(&self) -> Vec<String> {
        let previews =
            self.current_tree().into_iter().flat_map(|tree| tree.located.iter()).filter(|it| it.entry.ephemeral);
        let previews = previews.map(|located| self.settings.preview_status_name(&located.entry.name));
        self.settings.status_names().into_iter().chain(previews).collect()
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
