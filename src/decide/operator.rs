//! What the operator may do to an environment from its record alone, with no forge and no git.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::gate::{self, Candidate, Chore, Request};
use super::{Review, lifecycle};
use crate::model::{
    Actor, AuditEntry, Digest, Environment, Operation, PlanId, PlanOperation, Purpose, RequirePlanId, Run, RunId,
    RunSource, Subject, TeardownReason, Topic, Writes,
};

/// One environment, as read just now.
pub struct OperatorContext {
    pub environment: Environment,
    /// All the records, among which its dependants are.
    pub others: Vec<Environment>,
    pub applies_allowed: bool,
    pub now: Timestamp,
    pub seed: Digest,
}

/// What a destroy plan has found in the state.
pub enum Found {
    Lost,
    Empty,
    Resources,
}

/// Errors are plain sentences for a terminal.
impl OperatorContext {
    /// Whose runs these count as. Its directory is where the environment was planned.
    pub fn subject(&self) -> Subject {
        let environment = &self.environment;
        environment
            .repo
            .subject(environment.pull.map_or_else(|| Topic::Drift(environment.state_id.clone()), Topic::Pull))
    }

    pub fn plan_destroy(&self) -> Result<Writes, String> {
        self.check_idle()?;
        self.check_dependants()?;
        let operation = PlanOperation {
            purpose: Purpose::Teardown,
            destroy: true,
            targets: Vec::new(),
            replaces: Vec::new(),
            inputs: None,
            fingerprint: self.seed.clone(),
            generation: self.environment.generation.clone(),
            before: None,
            ignore_findings: [].into(),
            policies: None,
            probes_lock: false,
            rollback: None,
        };
        Ok(Writes { runs: vec![self.run(Operation::Plan(operation), self.source()?)], ..Writes::default() })
    }

    pub fn examine(&self, plan: &Run) -> Found {
        match plan.state() {
            Some(seen) if lifecycle::is_lost(&self.environment, seen) => Found::Lost,
            Some(seen) if seen.resource_count == 0 => Found::Empty,
            _ => Found::Resources,
        }
    }

    /// The writes hold an audit entry even when the gate refuses.
    pub fn apply(
        &self,
        plan: &Run,
        operation: &PlanOperation,
        id: &PlanId,
        typed: PlanId,
    ) -> (Writes, Result<(), String>) {
        let candidate = Candidate {
            plan,
            operation,
            environment: &self.environment,
            fingerprint: &operation.fingerprint,
            needs_id: true,
            as_first_shown: true,
            waits_for_merge: false,
            require: [].into(),
            is_off_the_head: false,
            outside: None,
            barred_by: None,
            overridden: false,
            guarded: false,
            awaits_proof: false,
            locked: None,
            upstream: None,
            starts: true,
        };
        let request = Request {
            actor: Actor::Operator,
            occasion: self.seed.to_string(),
            may_write: true,
            applies_allowed: self.applies_allowed,
            require_plan_id: RequirePlanId::Always,
            named: Some(typed),
            current: Ok(id.clone()),
            posted_first: true,
            review: &Review::UNREAD,
            author: None,
            is_draft: false,
            room: None,
            candidates: vec![candidate],
        };
        // A dependant may have gone live while the plan was being read.
        if let Err(blocked) = self.check_dependants() {
            return (Writes::default(), Err(blocked));
        }
        let mut audit = Vec::new();
        match gate::pass(&request, &mut audit).map(|mut permits| permits.remove(0)) {
            Ok(permit) => {
                (Writes { audit, ..self.write_with(self.run(permit.operation, permit.source), true) }, Ok(()))
            }
            Err(refusal) => (Writes { audit, ..Writes::default() }, Err(format!("not destroyed: {refusal}"))),
        }
    }

    /// The last step of a destroy, once the state has been seen to be empty.
    pub fn clean_up(&self) -> Result<Writes, String> {
        self.check_idle()?;
        if lifecycle::has_no_trace(&self.environment) {
            return self.forget();
        }
        self.chore(Chore::Cleanup)
    }

    pub fn exec(&self, mut args: Vec<String>) -> Result<Writes, String> {
        self.check_idle()?;
        let verb = args.iter().find(|arg| !arg.starts_with('-')).map(String::as_str);
        if matches!(verb, Some("apply" | "destroy")) {
            return Err("an apply or a destroy must pass the gate; use `furrow envs destroy`, or a pull request".into());
        }
        // The engine writes to a file, and would colour it all the same.
        args.push("-no-color".into());
        self.chore(Chore::Exec(args))
    }

    pub fn restore(&self, version: String) -> Result<Writes, String> {
        self.check_idle()?;
        self.chore(Chore::Restore(version))
    }

    fn chore(&self, chore: Chore) -> Result<Writes, String> {
        self.source()?;
        let (ends, mut audit) = (matches!(chore, Chore::Cleanup), Vec::new());
        let asker = (Actor::Operator, self.seed.clone());
        let passed = gate::pass_chore(chore, &self.environment, self.applies_allowed, asker, &mut audit);
        let (operation, source) = passed.map_err(|refusal| refusal.to_string())?;
        Ok(Writes { audit, ..self.write_with(self.run(operation, source), ends) })
    }

    /// For a lock whose pull request is gone, so that nobody can comment `unlock` on it.
    pub fn unlock(&self) -> Result<Writes, String> {
        self.check_idle()?;
        Ok(Writes {
            locks_freed: vec![self.environment.state_id.clone()],
            audit: self.audit("unlock"),
            ..Writes::default()
        })
    }

    /// Gives up on the run that is writing to the state, if it is among the `silent`.
    pub fn abandon(&self, silent: &BTreeSet<RunId>) -> Option<Writes> {
        let writer = self.environment.writer.clone().filter(|writer| silent.contains(writer))?;
        Some(Writes { abandoned: vec![writer], audit: self.audit("abandon"), ..Writes::default() })
    }

    pub fn forget(&self) -> Result<Writes, String> {
        self.check_idle()?;
        Ok(Writes { dropped: vec![self.environment.clone()], audit: self.audit("forget"), ..Writes::default() })
    }

    /// An ephemeral environment that holds nothing needs only its cleanup, and its source may not
    /// even plan. A standing one may hold what was applied before furrow came.
    pub fn needs_a_plan(&self) -> bool {
        !self.environment.is_ephemeral() || self.environment.may_hold_resources()
    }

    fn check_idle(&self) -> Result<(), String> {
        match self.environment.writer {
            Some(_) => Err("the engine is at work on this environment; wait for it, and if the service is stopped, \
                 start it to collect the result"
                .into()),
            None => Ok(()),
        }
    }

    fn check_dependants(&self) -> Result<(), String> {
        let depends =
            |other: &&Environment| other.may_hold_resources() && other.depends_on.contains(&self.environment.state_id);
        match self.others.iter().find(depends) {
            Some(dependant) => Err(format!("{} depends on it; destroy or forget that one first", dependant.label())),
            None => Ok(()),
        }
    }

    pub fn source(&self) -> Result<RunSource, String> {
        let source = lifecycle::teardown_source(&self.environment).cloned();
        source.ok_or_else(|| {
            "furrow has never applied it, so it has no source to run from; `furrow envs forget` drops the record".into()
        })
    }

    fn run(&self, operation: Operation, source: RunSource) -> Run {
        let environment = &self.environment;
        Run {
            id: RunId(self.seed.prefix(20)),
            subject: self.subject(),
            sequence: 0,
            state_id: environment.state_id.clone(),
            project: environment.project.clone(),
            created_at: self.now,
            requested_by: None,
            operation,
            source,
            leaks: environment.leaks.clone(),
            outcome: None,
        }
    }

    fn write_with(&self, run: Run, ends: bool) -> Writes {
        let mut environment = self.environment.clone();
        if ends {
            lifecycle::end(&mut environment, TeardownReason::Operator, self.now);
        }
        lifecycle::start(&mut environment, &run, None);
        Writes { environments: vec![environment], runs: vec![run], ..Writes::default() }
    }

    fn audit(&self, action: &'static str) -> Vec<AuditEntry> {
        let environment = &self.environment;
        vec![AuditEntry {
            key: self.seed.clone(),
            actor: Actor::Operator,
            action,
            project: Some(environment.project.clone()),
            state_id: Some(environment.state_id.clone()),
            plan_id: None,
            commit: None,
            refusal: None,
        }]
    }
}
