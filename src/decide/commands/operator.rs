//! `furrow envs`: what the operator may do to an environment from its record alone, with no forge and no git.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::decide::facts::Review;
use crate::decide::gate::{self, ApplyRequest, Candidate, NewRun, Refusal};
use crate::decide::lifecycle::{Environment, TeardownReason};
use crate::decide::records::{QueuedRun, Writes};
use crate::model::{
    Actor, Digest, ExecEffect, Operation, PlanId, PlanOperation, Purpose, RequirePlanId, Run, RunId, RunSource,
    Subject, Topic,
};

/// With any other option, such as `-dry-run`, `-state` or `-help`, a command may succeed and leave the state as it is.
const PLAIN_OPTIONS: [&str; 9] =
    ["", "no-color", "force", "lock", "lock-timeout", "backup", "ignore-remote-version", "var", "var-file"];

/// One environment's record, and what else an operator's command needs to know.
pub struct OperatorContext {
    pub environment: Environment,
    /// All records, to find its dependants in.
    pub others: Vec<Environment>,
    pub applies_allowed: bool,
    pub now: Timestamp,
    pub seed: Digest,
}

#[derive(Debug, PartialEq)]
pub enum OperatorRefusal {
    Busy,
    HasDependant(String),
    /// The environment with this label uses the same objects.
    StateInUse(String),
    NoSource,
    ExecApplies,
    NotDestroyed(Refusal),
    Gate(Refusal),
}

type Decided = Result<Writes, OperatorRefusal>;

impl OperatorContext {
    /// The subject to file the operator's runs under, so that they get the directory in which the environment was
    /// planned.
    pub fn subject(&self) -> Subject {
        let Environment { repo, pull, state_id, .. } = &self.environment;
        repo.subject(pull.map_or_else(|| Topic::Drift(state_id.clone()), Topic::Pull))
    }

    /// Whether a destroy needs a plan. An empty preview needs only its cleanup, and its source may not even plan. A
    /// standing environment may hold objects that furrow never applied.
    pub fn needs_a_plan(&self) -> bool {
        !self.environment.is_ephemeral() || self.environment.may_hold_resources()
    }

    pub fn plan_destroy(&self) -> Decided {
        self.check_idle()?;
        self.check_dependants()?;
        let plan = PlanOperation {
            purpose: Purpose::Teardown,
            destroy: true,
            fingerprint: self.seed.clone(),
            generation: self.environment.generation.clone(),
            ..PlanOperation::default()
        };
        let plan = NewRun::read_only(Operation::Plan(plan), self.source()?.clone());
        Ok(Writes { runs: vec![self.queued(plan)], ..Writes::default() })
    }

    /// Call it with the destroy plan, before anyone is asked to confirm it.
    pub fn check_lineage(&self, plan: &Run) -> Result<(), OperatorRefusal> {
        let twin = plan.state().and_then(|seen| self.environment.twin_in_use(seen, self.others.iter()));
        twin.map_or(Ok(()), |twin| Err(OperatorRefusal::StateInUse(twin.label())))
    }

    /// The gate's audit entry is added to `writes` even when it refuses.
    pub fn apply(&self, plan: &Run, id: &PlanId, typed: PlanId, writes: &mut Writes) -> Result<(), OperatorRefusal> {
        // A dependant may have gone live while the plan was being read.
        self.check_dependants()?;
        self.check_lineage(plan)?;
        let candidate = plan.as_plan().map(|operation| Candidate::by_id(plan, operation, &self.environment));
        let request = ApplyRequest {
            actor: Actor::Operator,
            attempt: self.seed.to_string(),
            may_write: true,
            applies_allowed: self.applies_allowed,
            require_plan_id: RequirePlanId::Always,
            typed_id: Some(typed),
            current_id: Ok(id.clone()),
            posted_first: true,
            review: Review::UNREAD,
            author: None,
            is_draft: false,
            room: None,
            candidates: Vec::from_iter(candidate),
        };
        for (_, apply) in gate::allow_applies(&request, &mut writes.audit).map_err(OperatorRefusal::NotDestroyed)? {
            self.start(apply, writes);
        }
        Ok(())
    }

    /// The last step of a destroy, once the state has been seen to be empty.
    pub fn clean_up(&self) -> Decided {
        if self.environment.has_no_trace() { self.forget() } else { self.maintain(self.environment.cleanup()) }
    }

    pub fn exec(&self, mut args: Vec<String>) -> Decided {
        let effect = effect_of(&args)?;
        // The engine colours its output even when that goes to a file.
        args.push("-no-color".into());
        self.maintain(Operation::Exec { args, effect })
    }

    pub fn maintain(&self, operation: Operation) -> Decided {
        self.check_idle()?;
        self.source()?;
        let (asker, mut writes) = ((Actor::Operator, self.seed.clone()), Writes::default());
        let allowed =
            gate::allow_maintenance(operation, &self.environment, self.applies_allowed, asker, &mut writes.audit);
        self.start(allowed.map_err(OperatorRefusal::Gate)?, &mut writes);
        Ok(writes)
    }

    /// For a lock whose pull request is gone, so that nobody can comment `unlock` on it.
    pub fn unlock(&self) -> Decided {
        self.check_idle()?;
        Ok(Writes { locks_freed: vec![self.environment.state_id.clone()], ..self.audited("unlock") })
    }

    /// Gives up on the run that is writing to the state, if that run is `unreachable`.
    pub fn abandon(&self, unreachable: &BTreeSet<RunId>) -> Option<Writes> {
        let writer = self.environment.writer.clone().filter(|writer| unreachable.contains(writer))?;
        Some(Writes { abandoned: vec![writer], ..self.audited("abandon") })
    }

    pub fn forget(&self) -> Decided {
        self.check_idle()?;
        Ok(Writes { dropped: vec![self.environment.clone()], ..self.audited("forget") })
    }

    pub fn source(&self) -> Result<&RunSource, OperatorRefusal> {
        self.environment.teardown_source().ok_or(OperatorRefusal::NoSource)
    }

    fn check_idle(&self) -> Result<(), OperatorRefusal> {
        self.environment.writer.as_ref().map_or(Ok(()), |_| Err(OperatorRefusal::Busy))
    }

    fn check_dependants(&self) -> Result<(), OperatorRefusal> {
        let depends =
            |other: &&Environment| other.may_hold_resources() && other.depends_on.contains(&self.environment.state_id);
        let dependant = self.others.iter().find(depends);
        dependant.map_or(Ok(()), |dependant| Err(OperatorRefusal::HasDependant(dependant.label())))
    }

    fn queued(&self, NewRun { operation, source, access }: NewRun) -> QueuedRun {
        let run = Run {
            id: RunId(self.seed.prefix(20)),
            subject: self.subject(),
            sequence: 0,
            state_id: self.environment.state_id.clone(),
            project: self.environment.project.clone(),
            created_at: self.now,
            requested_by: None,
            operation,
            source,
            leaks: self.environment.leaks.clone(),
            context: None,
            outcome: None,
        };
        QueuedRun { run, access }
    }

    fn start(&self, new: NewRun, writes: &mut Writes) {
        let (queued, mut environment) = (self.queued(new), self.environment.clone());
        if !queued.run.operation.is_state_command() {
            environment.tear_down(TeardownReason::Operator, self.now);
        }
        environment.start_run(&queued.run, None);
        writes.environments.push(environment);
        writes.runs.push(queued);
    }

    fn audited(&self, action: &'static str) -> Writes {
        let entry = gate::audit_entry(self.seed.clone(), Actor::Operator, action, Some(&self.environment));
        Writes { audit: vec![entry], ..Writes::default() }
    }
}

/// Works out what an operator's engine command does to the state. Nothing else interprets its arguments.
fn effect_of(args: &[String]) -> Result<ExecEffect, OperatorRefusal> {
    let (options, words): (Vec<&str>, Vec<&str>) =
        args.iter().map(String::as_str).partition(|arg| arg.starts_with('-'));
    let is_plain = |option: &&str| {
        option.trim_start_matches('-').split('=').next().is_some_and(|name| PLAIN_OPTIONS.contains(&name))
    };
    Ok(match words[..] {
        ["apply" | "destroy", ..] => return Err(OperatorRefusal::ExecApplies),
        ["import", _, _, ..] => ExecEffect::Import,
        _ if !options.iter().all(is_plain) => ExecEffect::Unknown,
        ["state", "mv", ..] => ExecEffect::StateMove,
        ["state", "rm", ..] => ExecEffect::StateRemove,
        ["state", "push", ..] => ExecEffect::StatePush,
        ["force-unlock", ..] => ExecEffect::ForceUnlock,
        _ => ExecEffect::Unknown,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_engine_command_counts_only_if_it_must_have_changed_the_state() {
        for (line, expected) in [
            ("state rm a.b", Ok(ExecEffect::StateRemove)),
            ("state rm -lock-timeout=5s -- a.b", Ok(ExecEffect::StateRemove)),
            ("state rm -dry-run a.b", Ok(ExecEffect::Unknown)),
            ("state push -force file", Ok(ExecEffect::StatePush)),
            ("state show import", Ok(ExecEffect::Unknown)),
            ("import -input=false a.b id", Ok(ExecEffect::Import)),
            ("import -help", Ok(ExecEffect::Unknown)),
            ("-chdir=x apply", Err(OperatorRefusal::ExecApplies)),
            ("destroy", Err(OperatorRefusal::ExecApplies)),
        ] {
            assert_eq!(effect_of(&Vec::from_iter(line.split(' ').map(String::from))), expected, "{line}");
        }
    }
}
