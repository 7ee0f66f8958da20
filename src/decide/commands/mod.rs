//! Stage 5: carries out comment commands. Each verb has a file, whose function returns what becomes of the command.
//!
//! Commands are looked at three times in a pass: [`Commands::before_planning`], [`Commands::approve`] once the plans
//! have their id, and [`Commands::answer_planned`] at the end.

mod apply;
mod cancel;
mod destroy;
mod extend;
mod fix;
mod forget;
mod join;
mod operator;
mod override_policy;
mod plan;
mod reply;
#[cfg(test)]
mod tests;
mod unlock;
mod up;

use std::collections::BTreeSet;

pub use join::unplanned;
pub use operator::{OperatorContext, OperatorRefusal};
pub use reply::{ApplySummary, FixRefusal, OverrideRefusal, Reply};

use super::desired::{Pass, ProjectStatus};
use super::facts::{Facts, PendingCommand};
use super::lifecycle::Environment;
use super::pass_state::PassState;
use crate::command::{Command, Scope, Selector, Verb};
use crate::model::{Actor, CommandRequest, CommandState, CommentId, Run, RunId, StateId};

/// The commands of one pass, and what they have led to so far.
pub struct Commands {
    pending: Vec<PendingCommand>,
    pub replies: Vec<(CommentId, Reply)>,
}

/// One command, as its verb's function sees it.
struct Call<'a> {
    request: &'a CommandRequest,
    selector: &'a Selector,
}

/// What becomes of a command.
enum Next {
    Reply(Reply),
    /// It moves on to this state, and is answered later.
    Wait(CommandState),
    /// It stays as it is, and is looked at again.
    NotYet,
}

impl Commands {
    pub fn new(facts: &Facts) -> Self {
        Self { pending: facts.commands.clone(), replies: Vec::new() }
    }

    pub fn requests(&self) -> impl Iterator<Item = &CommandRequest> {
        self.pending.iter().map(|pending| &pending.request)
    }

    /// The plans that the unfinished `apply` commands approved.
    pub fn approved_plans(&self) -> Vec<RunId> {
        let approved = self.requests().filter_map(|request| match &request.state {
            CommandState::Applying { approved, .. } => Some(approved.values()),
            _ => None,
        });
        approved.flatten().map(|plan| plan.run.clone()).collect()
    }

    /// The states that the unfinished `apply` commands may yet get to.
    pub fn approved_states(&self) -> BTreeSet<StateId> {
        let approved = self.requests().filter_map(|request| match &request.state {
            CommandState::Applying { state_ids, .. } => Some(state_ids),
            _ => None,
        });
        approved.flatten().cloned().collect()
    }

    /// Every command but `apply` and `override`.
    pub fn before_planning(&mut self, pass: &mut Pass) {
        self.for_each_pending(|commands, call, verb| match &call.request.state {
            CommandState::New => commands.begin(pass, call, verb),
            CommandState::Fixing { fixes, .. } => fix::conclude(pass, call, fixes),
            CommandState::Unlocking => unlock::conclude(pass, call),
            _ => Next::NotYet,
        });
        // `furrow cancel` may have taken some back.
        let approved = pass.left_by(self.requests());
        if approved != pass.approved {
            pass.approved = approved;
        }
    }

    pub fn approve(&mut self, pass: &mut Pass) {
        self.for_each_pending(|_, call, verb| match (&call.request.state, verb) {
            (CommandState::New, Verb::Apply { id, merge }) => apply::begin(pass, call, id.as_ref(), merge),
            (CommandState::New, Verb::Override(id)) => override_policy::run(pass, call, id),
            (CommandState::Applying { id, state_ids, approved }, _) => {
                apply::resume(pass, call, id, state_ids, approved)
            }
            _ => Next::NotYet,
        });
    }

    /// Answers the commands that waited for plans, once nothing is running.
    pub fn answer_planned(&mut self, pass: &Pass) {
        let is_busy = pass.projects().iter().any(ProjectStatus::is_busy);
        self.for_each_pending(|_, call, verb| match call.request.state {
            CommandState::Planning if let Verb::Plan { scope: Scope { edit: Some(edit), .. }, .. } = verb => {
                plan::conclude_edit(pass, call, edit, is_busy)
            }
            CommandState::Planning if !is_busy => Next::Reply(Reply::Planned(call.selector.clone())),
            _ => Next::NotYet,
        });
    }

    /// A button works once, since a second click looks the same as the first delivered again. So a project whose click
    /// has been answered gets a new check run.
    pub fn renew_buttons(&self, pass: &mut Pass) {
        let is_spent =
            |it: &&PendingCommand| it.request.id.is_of_webhook() && it.request.state == CommandState::Answered;
        for command in self.pending.iter().filter(is_spent).flat_map(|pending| &pending.command) {
            pass.subject_state.check_runs.retain(|name, _| !command.selector.names.contains(name));
        }
    }

    fn begin(&mut self, pass: &mut Pass, call: &Call, verb: &Verb) -> Next {
        let may_write = call.may_write(pass.facts);
        if let Some(reply) = unknown_project(pass, call.selector, verb).filter(|_| may_write) {
            return Next::Reply(reply);
        }
        match verb {
            Verb::Help => Next::Reply(Reply::Help),
            // The gate refuses these, so that the attempt is in the audit trail.
            Verb::Apply { .. } | Verb::Override(_) => Next::NotYet,
            _ if !may_write => Next::Reply(Reply::NotAWriter),
            Verb::Plan { commit, scope } => plan::run(pass, call, commit.as_deref(), scope),
            Verb::Destroy { from } => destroy::run(pass, call, *from),
            Verb::Up => up::run(pass, call),
            Verb::Extend(period) => Next::Reply(extend::run(pass, call, *period)),
            Verb::Forget => Next::Reply(forget::run(pass, call)),
            Verb::Cancel => Next::Reply(cancel::run(pass, call, self)),
            Verb::Unlock => Next::Reply(unlock::run(pass, call)),
            Verb::UnlockState(id) => unlock::force(pass, call, id),
            Verb::Why => Next::Reply(Reply::Why(call.request.clone(), call.selector.clone())),
            Verb::Fix(kind) => fix::begin(pass, call, *kind),
        }
    }

    /// Gives each unanswered command, oldest first, to `step`.
    fn for_each_pending(&mut self, mut step: impl FnMut(&mut Self, &Call, &Verb) -> Next) {
        for index in 0..self.pending.len() {
            let PendingCommand { request, command } = self.pending[index].clone();
            let next = match &command {
                _ if request.state == CommandState::Answered => Next::NotYet,
                Ok(Command { verb, selector }) => step(self, &Call { request: &request, selector }, verb),
                Err(error) => Next::Reply(Reply::Invalid(error.clone())),
            };
            match next {
                Next::Reply(reply) => {
                    self.pending[index].request.state = CommandState::Answered;
                    self.replies.push((request.id, reply));
                }
                Next::Wait(state) => self.pending[index].request.state = state,
                Next::NotYet => {}
            }
        }
    }
}

impl Call<'_> {
    fn actor(&self) -> Actor {
        Actor::Person(self.request.author.clone())
    }

    fn may_write(&self, facts: &Facts) -> bool {
        facts.writers.contains(&self.request.author.id)
    }

    /// Whether `other` is this command, or an unanswered one that came after it.
    fn precedes_or_is(&self, facts: &Facts, other: CommentId) -> bool {
        let ids = facts.commands.iter().map(|pending| pending.request.id);
        ids.skip_while(|id| *id != self.request.id).any(|id| id == other)
    }

    fn selects(&self, environment: &Environment) -> bool {
        self.selector.selects(&environment.project, &environment.dir, &environment.workspace)
    }

    fn selects_run(&self, run: &Run) -> bool {
        self.selector.selects(&run.project, &run.source.dir, &run.source.workspace)
    }

    /// The subject's own environments that the command selects and that pass `test`.
    fn owned(&self, pass: &PassState, test: impl Fn(&Environment) -> bool) -> Vec<Environment> {
        pass.owned().filter(|environment| self.selects(environment) && test(environment)).cloned().collect()
    }

    fn request_plan(&self, pass: &mut Pass, state_id: &StateId, scope: Scope) {
        pass.plan_requests.insert(state_id.clone(), (self.request.id, scope));
    }
}

/// Some commands can name any of the repository's projects, and the others only one in the report.
fn unknown_project(pass: &Pass, selector: &Selector, verb: &Verb) -> Option<Reply> {
    let takes_any = matches!(verb, Verb::Plan { .. } | Verb::Up | Verb::Why);
    let (projects, tree) = (pass.projects(), pass.facts.merged_tree());
    let in_report = projects.iter().map(|ProjectStatus { desired: it, .. }| [&it.name, &it.dir, &it.workspace]);
    let in_tree =
        tree.iter().flat_map(|tree| tree.located.iter()).map(|it| [&it.entry.name, &it.entry.dir, join::workspace(it)]);
    let typed = [&selector.names, &selector.dirs, &selector.workspaces].into_iter().enumerate();
    typed.filter(|(_, typed)| !typed.is_empty()).find_map(|(field, typed)| {
        let candidates = in_report.clone().chain(in_tree.clone().filter(|_| takes_any));
        let known: BTreeSet<&String> = candidates.map(|fields| fields[field]).collect();
        let typed = typed.iter().find(|typed| !known.contains(typed))?.clone();
        Some(match in_tree.clone().find(|fields| *fields[field] == typed) {
            Some([name, ..]) => Reply::NotInReport(name.clone()),
            None => {
                let known = known.into_iter().cloned().collect();
                Reply::UnknownProject { typed, known, is_of_repo: takes_any && tree.is_some() }
            }
        })
    })
}

fn names<'a>(environments: impl IntoIterator<Item = &'a Environment>) -> Vec<String> {
    environments.into_iter().map(|environment| environment.project.clone()).collect()
}
