//! The changes to an environment that a decision can ask for.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::environment::EnvironmentState::{Managed, Parked, TearingDown, Unmanaged};
use super::environment::{Applied, BeforeApply, Environment, Resources, Teardown, TeardownReason};
use crate::command::Origin;
use crate::decide::facts::Facts;
use crate::model::{
    Digest, LocatedProject, Location, OnDelete, PlanOperation, PullNumber, Rules, Run, RunId, RunSource, StateSummary,
    Subject, UnmergedWork,
};

impl Environment {
    /// A record of a state on which furrow has done nothing yet.
    pub fn new(
        subject: &Subject,
        project: &LocatedProject,
        location: &Location,
        rules: Rules,
        seed: &Digest,
        now: Timestamp,
    ) -> Self {
        Self {
            state_id: location.state_id.clone(),
            repo: subject.repo.clone(),
            project: project.entry.name.clone(),
            dir: project.entry.dir.clone(),
            workspace: location.workspace.clone(),
            pull: subject.topic.pull().filter(|_| project.entry.ephemeral),
            created_at: now,
            rules,
            depends_on: Vec::new(),
            state: Managed,
            resources: Resources::Planned,
            generation: RunId(Digest::of(&(seed, &location.state_id)).prefix(20)),
            writer: None,
            source: None,
            applied: None,
            failed_apply: None,
            last_seen: StateSummary::default(),
            planned_lineage: None,
            planned_count: None,
            unverified: false,
            inherited: false,
            tracked: None,
            extended_until: None,
            pending_on: None,
            behind_at: None,
            behind_in: BTreeSet::new(),
            lock_waiters: [].into(),
            waits_for: None,
            work: Vec::new(),
            leaks: Vec::new(),
            before_apply: None,
            crashed_run: None,
            state_lock: None,
            serves: None,
            revision: 0,
        }
    }

    pub(super) fn teardown_mut(&mut self) -> Option<&mut Teardown> {
        if let TearingDown(teardown) = &mut self.state { Some(teardown) } else { None }
    }

    /// Begins a teardown. One that drops the record overrules one that only parks.
    pub fn tear_down(&mut self, reason: TeardownReason, now: Timestamp) {
        let was_parked = self.is_parked();
        match self.teardown_mut() {
            Some(teardown) if teardown.reason.parks() && !reason.parks() => {
                (teardown.reason, teardown.since, teardown.failures, teardown.retry_at) = (reason, now, 0, None);
            }
            Some(teardown) if (teardown.reason, reason) == (TeardownReason::Deleted, TeardownReason::Closed) => {
                teardown.reason = reason
            }
            Some(_) => {}
            None => {
                self.state = TearingDown(Box::new(Teardown {
                    reason,
                    since: now,
                    source: None,
                    is_from_default: false,
                    was_parked,
                    started: false,
                    failures: 0,
                    retry_at: None,
                }));
            }
        }
    }

    /// Calls off a teardown that has this reason, unless its destroy has begun.
    pub fn call_off(&mut self, reason: TeardownReason) {
        if let Some(teardown) = self.teardown().filter(|teardown| teardown.reason == reason && !teardown.started) {
            self.state = if teardown.was_parked { Parked } else { Managed };
        }
    }

    /// Resets the teardown's failures, and sets its source if `destroy --from` chose one.
    pub fn retry_teardown(&mut self, source: Option<(RunSource, Origin)>, now: Timestamp) {
        let Some(teardown) = self.teardown_mut() else { return };
        (teardown.since, teardown.failures, teardown.retry_at) = (now, 0, None);
        if let Some((source, origin)) = source {
            (teardown.source, teardown.is_from_default) = (Some(source), origin == Origin::Default);
        }
    }

    /// Calls off a `furrow destroy` that has not begun. Any other teardown waits for a new `furrow destroy`.
    pub fn pause_teardown(&mut self) {
        self.call_off(TeardownReason::Asked);
        if let Some(teardown) = self.teardown_mut() {
            (teardown.failures, teardown.retry_at) = (teardown.failures.max(1), None);
        }
    }

    pub(super) fn clear_failures(&mut self) {
        if let Some(teardown) = self.teardown_mut() {
            (teardown.failures, teardown.retry_at) = (0, None);
        }
    }

    /// Call when its project is gone. Only `on_delete: destroy` destroys the infrastructure.
    pub fn project_deleted(&mut self, now: Timestamp) {
        match self.rules.on_delete {
            OnDelete::Destroy => self.tear_down(TeardownReason::Deleted, now),
            OnDelete::Keep => self.unmanage(),
        }
    }

    /// Call when its project exists. A standing project's teardown stops even if it has begun, since it would destroy
    /// whatever is applied from now on.
    pub fn project_present(&mut self) {
        self.call_off(TeardownReason::Deleted);
        let was_deleted = self.teardown().is_some_and(|teardown| teardown.reason == TeardownReason::Deleted);
        if self.is_unmanaged() || (was_deleted && !self.is_ephemeral()) {
            self.state = Managed;
        }
    }

    pub fn unmanage(&mut self) {
        if self.state == Managed {
            self.state = Unmanaged;
        }
    }

    /// `furrow up`: ends any teardown, so that the environment can be applied again.
    pub fn unpark(&mut self, now: Timestamp) {
        self.state = Managed;
        self.extended_until = self.rules.ttl.map(|ttl| now + ttl).max(self.extended_until);
    }

    /// Begins or calls off the teardown that its `ttl` calls for.
    pub fn check_expiry(&mut self, now: Timestamp) {
        match self.expires_at() {
            Some(at) if at <= now && self.writer.is_none() => self.tear_down(TeardownReason::Expired, now),
            Some(at) if at <= now => {}
            _ => self.call_off(TeardownReason::Expired),
        }
    }

    /// Call before queueing a run that may write to the state. `unmerged` is the pull request whose unmerged work it
    /// applies.
    pub fn start_run(&mut self, run: &Run, unmerged: Option<PullNumber>) {
        (self.writer, self.waits_for) = (Some(run.id.clone()), None);
        if let Some(apply) = run.as_apply() {
            let had_work = self.work_of(run.subject.topic.pull()).is_some();
            self.before_apply = Some(Box::new(BeforeApply {
                resources: self.resources,
                inherited: self.inherited,
                source: self.source.replace(run.source.clone()),
                teardown_had_started: self.teardown().is_some_and(|teardown| teardown.started),
                had_work,
            }));
            if let Some(pull) = unmerged.filter(|_| !had_work) {
                self.work.push(UnmergedWork { pull, is_known: !self.is_live_preview(), objects: [].into() });
            }
            self.inherited |= self.is_only_planned() && apply.found_objects;
            self.resources = Resources::Live;
        }
        if let Some(teardown) = self.teardown_mut() {
            teardown.started |=
                run.is_cleanup() || run.as_apply().is_some_and(|apply| apply.planned.is_full_teardown());
        }
    }

    /// Undoes what [`Self::start_run`] assumed of an apply that changed nothing.
    pub(super) fn undo_start(&mut self, run: &Run, before: BeforeApply) {
        (self.resources, self.inherited) = (before.resources, before.inherited);
        if self.source.as_ref() == Some(&run.source) {
            self.source = before.source;
        }
        if let Some(teardown) = self.teardown_mut() {
            teardown.started &= before.teardown_had_started;
        }
        self.work.retain(|work| before.had_work || Some(work.pull) != run.subject.topic.pull());
    }

    /// Call when the state has been seen to be empty. That completes a teardown that parks.
    pub fn found_empty(&mut self) {
        self.resources = Resources::Destroyed;
        (self.last_seen.resource_count, self.planned_count) = (0, None);
        self.last_seen.resources.clear();
        self.failed_apply = None;
        (self.unverified, self.extended_until) = (false, None);
        if self.teardown().is_some_and(|teardown| teardown.reason.parks()) {
            self.state = Parked;
        }
        self.clear_failures();
    }

    /// Call when a full plan has no changes, which shows that the infrastructure already matches the plan's inputs.
    pub fn found_matching(&mut self, plan: &Run, operation: &PlanOperation, now: Timestamp) {
        let at = self.applied.as_ref().map_or(now, |applied| applied.at);
        self.applied = Some(Applied { at, commit: plan.source.commit.clone(), inputs: operation.inputs.clone() });
        self.source = Some(RunSource { bundle: Some(plan.id.bundle()), ..plan.source.clone() });
        self.work.clear();
        if operation.destroy {
            self.found_empty();
        } else {
            self.resources = Resources::Live;
        }
    }

    /// Drops a pull request's unmerged work. Everyone else's goes too if the infrastructure matches the base branch.
    pub fn drop_work(&mut self, facts: &Facts) {
        let on_base = facts.on_base(&self.state_id);
        let matches_base = self.writer.is_none() && on_base.is_some_and(|project| self.matches(&project.root.inputs));
        self.work.retain(|work| Some(work.pull) != facts.number() && !matches_base);
    }
}
