//! A pass under way: its records, the writes that it has gathered, and the projects' statuses.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use super::status::{ProjectStatus, project_statuses};
use super::waiting::follow_upstream;
use crate::command::Scope;
use crate::decide::facts::Facts;
use crate::decide::gate::{self, NewRun};
use crate::decide::lifecycle::Environment;
use crate::decide::pass_state::PassState;
use crate::decide::records::{QueuedRun, Records, Writes};
use crate::model::{Actor, AuditEntry, CommentId, Digest, Mergeability, ReportView, Run, RunId, StateId, StepContext};

/// Dereferences to [`PassState`]. Mutable access to that clears the cached statuses, so they are never stale. They are
/// worked out again when they are next asked for.
pub struct Pass<'a> {
    state: PassState<'a>,
    projects: OnceCell<Rc<[ProjectStatus]>>,
    pub writes: Writes,
    /// The fresh plans that commands have asked for in this pass.
    pub plan_requests: BTreeMap<StateId, (CommentId, Scope)>,
    ids_made: u32,
}

impl<'a> Deref for Pass<'a> {
    type Target = PassState<'a>;

    fn deref(&self) -> &PassState<'a> {
        &self.state
    }
}

impl DerefMut for Pass<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.projects.take();
        &mut self.state
    }
}

impl<'a> Pass<'a> {
    pub fn new(facts: &'a Facts, records: Records) -> Self {
        Self {
            state: PassState::new(facts, records),
            projects: OnceCell::new(),
            writes: Writes::default(),
            plan_requests: BTreeMap::new(),
            ids_made: 0,
        }
    }

    pub fn into_writes(mut self) -> Writes {
        self.state.save_to(&mut self.writes);
        self.writes
    }

    /// The projects' statuses, sorted by name.
    pub fn projects(&self) -> Rc<[ProjectStatus]> {
        self.projects.get_or_init(|| follow_upstream(&self.state, project_statuses(&self.state)).into()).clone()
    }

    /// Whether anything has changed since [`Self::projects`] was last called.
    pub fn has_changed(&self) -> bool {
        self.projects.get().is_none()
    }

    /// An edit that leaves the record as it was does not count as a change.
    pub fn edit(&mut self, state_id: &StateId, change: impl FnOnce(&mut Environment)) {
        let Some(mut environment) = self.environments.get(state_id).cloned() else { return };
        change(&mut environment);
        if environment != self.environments[state_id] {
            self.environments.insert(state_id.clone(), environment);
        }
    }

    /// No status depends on the report.
    pub fn set_view(&mut self, view: Option<ReportView>) {
        self.state.subject_state.view = view;
    }

    pub fn new_id(&mut self, digits: usize) -> String {
        self.ids_made += 1;
        Digest::of(&(&self.facts.seed, self.ids_made)).prefix(digits)
    }

    pub fn queue(
        &mut self,
        state_id: &StateId,
        project: &str,
        new: NewRun,
        requested_by: Option<CommentId>,
    ) -> Rc<Run> {
        self.subject_state.runs_made += 1;
        let run = Rc::new(Run {
            id: RunId(self.new_id(20)),
            subject: self.facts.subject.clone(),
            sequence: self.subject_state.runs_made,
            state_id: state_id.clone(),
            project: project.to_owned(),
            created_at: self.facts.now,
            requested_by,
            operation: new.operation,
            context: self.step_context(requested_by).filter(|_| !new.source.steps.is_empty()),
            source: new.source,
            leaks: self.environments.get(state_id).map(|environment| environment.leaks.clone()).unwrap_or_default(),
            outcome: None,
        });
        self.writes.runs.push(QueuedRun { run: Run::clone(&run), access: new.access });
        self.runs.entry(state_id.clone()).or_default().push(run.clone());
        run
    }

    fn step_context(&self, requested_by: Option<CommentId>) -> Option<StepContext> {
        let (facts, pull) = (self.facts, self.facts.pull()?);
        let author = pull.author.as_ref().map(|author| author.login.clone()).unwrap_or_default();
        let command = facts.commands.iter().find(|pending| Some(pending.request.id) == requested_by);
        Some(StepContext {
            base_branch: pull.base_branch.clone(),
            fork: pull.fork.clone(),
            user: command.map_or(author.clone(), |pending| pending.request.author.login.clone()),
            author,
            is_approved: facts.review.approved,
            is_mergeable: facts.review.mergeability == Mergeability::Yes,
        })
    }

    /// Adds an audit row for something that was allowed, and returns it for the caller to fill in.
    pub fn audit(&mut self, actor: Actor, action: &'static str, state_id: Option<&StateId>) -> &mut AuditEntry {
        let (key, commit) = (Digest(self.new_id(32)), self.facts.head().cloned());
        let entry =
            gate::audit_entry(key, actor, action, state_id.and_then(|state_id| self.environments.get(state_id)));
        self.writes.audit.push_mut(AuditEntry { commit, ..entry })
    }
}
