//! Stage 2: the one gate. No run changes a state or gets write credentials unless a function here allows it.
//!
//! It decides from plain facts that the caller has just read, and adds an audit entry whether it allows or refuses.

mod checks;
mod refusal;
mod request;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

pub use refusal::{IdReason, Refusal, Unmet};
pub use request::{ApplyRequest, Candidate, Conditions};

use super::lifecycle::Environment;
use crate::model::{Actor, ApplyOperation, AuditEntry, Digest, Operation, PlanOperation, RunSource, StateId};

/// Which credentials a run gets.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    /// The credentials of a plan.
    #[default]
    Read,
    /// Also `apply_env`.
    Write(Permit),
}

/// Shows that the gate granted write credentials. Its field is private, so no other module can make one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Permit(());

/// A run that is about to be queued, before it has an id.
pub struct NewRun {
    pub operation: Operation,
    pub source: RunSource,
    pub access: Access,
}

impl NewRun {
    /// A plan, a proof, an inspection or a read of outputs, none of which needs the gate.
    pub fn read_only(operation: Operation, source: RunSource) -> Self {
        debug_assert!(!operation.writes());
        Self { operation, source, access: Access::Read }
    }
}

/// Allows all of a request's plans or none. Returns the applies that are to start now.
pub fn allow_applies(request: &ApplyRequest, audit: &mut Vec<AuditEntry>) -> Result<Vec<(StateId, NewRun)>, Refusal> {
    let verdict = checks::check(request);
    let refusal = verdict.as_ref().err().map(ToString::to_string);
    let entry = |candidate: Option<&Candidate>| AuditEntry {
        key: Digest::of(&(&request.attempt, candidate.map(|candidate| &candidate.plan.id), &refusal)),
        actor: request.actor.clone(),
        action: match candidate.map(|candidate| candidate.operation) {
            Some(PlanOperation { edit: Some(edit), .. }) => edit.action(),
            Some(PlanOperation { destroy: true, .. }) => "destroy",
            _ => "apply",
        },
        project: candidate.map(|candidate| candidate.plan.project.clone()),
        state_id: candidate.map(|candidate| candidate.plan.state_id.clone()),
        plan_id: request.typed_id.clone().or_else(|| request.current_id.clone().ok()),
        commit: candidate.map(|candidate| candidate.plan.source.commit.clone()),
        refusal: refusal.clone(),
        starts_a_run: refusal.is_none(),
        run: None,
        plan_run: candidate.map(|candidate| candidate.plan.id.clone()),
    };
    let decided = request.candidates.iter().filter(|candidate| !candidate.conditions.starts_later || verdict.is_err());
    audit.extend(decided.map(Some).chain(request.candidates.is_empty().then_some(None)).map(entry));

    let plan_id = verdict?;
    let apply = |Candidate { plan, operation, environment, .. }: &Candidate| {
        let tried = plan.plan_result().and_then(|result| result.tried_edit.as_ref());
        // The plan that would follow a state edit is not applied with it.
        let (result, changes) = (plan.plan_result(), plan.changes().filter(|_| operation.edit.is_none()));
        let operation = Operation::Apply(ApplyOperation {
            plan: plan.id.clone(),
            planned: PlanOperation::clone(operation),
            plan_id: plan_id.clone(),
            replacements: changes.map_or(0, |changes| changes.counts.replace),
            found_objects: result.is_none_or(|result| result.found_objects),
            variables: result.map(|result| result.variables.clone()).unwrap_or_default(),
            actor: request.actor.clone(),
            objects: changes.map(|it| &it.objects).or(tried.map(|it| &it.objects)).cloned().unwrap_or_default(),
            destroy_provisioners: result.map(|result| result.analysis.destroy_provisioners.clone()).unwrap_or_default(),
            renews_login: changes.is_some() && result.is_some_and(|result| result.holds_login),
            engine_version: plan.engine_version(),
            tried_on: tried.map(|tried| tried.state.clone()),
            follows: environment.applied.as_ref().map(|applied| applied.at),
        });
        let source = RunSource { bundle: Some(plan.id.bundle()), ..plan.source.clone() };
        (plan.state_id.clone(), NewRun { operation, source, access: Access::Write(Permit(())) })
    };
    Ok(request.candidates.iter().filter(|candidate| !candidate.conditions.starts_later).map(apply).collect())
}

/// Why each of a request's plans would be refused, by its state. It allows nothing, and audits nothing.
pub fn foresee(request: &ApplyRequest) -> Vec<(StateId, Refusal)> {
    let Ok(id) = &request.current_id else { return Vec::new() };
    let refusal = |candidate: &Candidate| {
        let full = request.room.filter(|(room, _)| *room == 0 && candidate.goes_live());
        let refusal = checks::check_plan(request, candidate, id).err().or(full.map(|(_, cap)| Refusal::Full { cap }));
        Some((candidate.plan.state_id.clone(), refusal?))
    };
    request.candidates.iter().filter_map(refusal).collect()
}

/// Allows a cleanup or a state command. It runs the code of the environment's stored source, so it gets write
/// credentials only if that code was approved, and never under `apply = false`. `key` is the audit entry's.
pub fn allow_maintenance(
    operation: Operation,
    environment: &Environment,
    applies_allowed: bool,
    (actor, key): (Actor, Digest),
    audit: &mut Vec<AuditEntry>,
) -> Result<NewRun, Refusal> {
    let action = match operation {
        Operation::Cleanup { .. } => "cleanup",
        Operation::ForceUnlock(_) => "unlock-state",
        Operation::Restore(_) => "restore",
        _ => "exec",
    };
    let source = environment.teardown_source();
    let verdict = match (&operation, source) {
        (Operation::Apply(_), _) | (_, None) => Err(Refusal::NoPlan),
        (Operation::ForceUnlock(_), _) if !applies_allowed => Err(Refusal::AppliesDisabled),
        _ if environment.writer.is_some() => Err(Refusal::Busy(environment.project.clone())),
        (_, Some(source)) => {
            let may_write = applies_allowed && environment.has_approved_code();
            let access = if may_write { Access::Write(Permit(())) } else { Access::Read };
            Ok(NewRun { operation, source: source.clone(), access })
        }
    };
    let (commit, refusal) =
        (source.map(|source| source.commit.clone()), verdict.as_ref().err().map(ToString::to_string));
    audit.push(AuditEntry {
        commit,
        refusal,
        starts_a_run: verdict.is_ok(),
        ..audit_entry(key, actor, action, Some(environment))
    });
    verdict
}

/// An entry for something that was allowed, and that has no plan.
pub fn audit_entry(key: Digest, actor: Actor, action: &'static str, environment: Option<&Environment>) -> AuditEntry {
    let (project, state_id) =
        environment.map(|environment| (environment.project.clone(), environment.state_id.clone())).unzip();
    AuditEntry {
        key,
        actor,
        action,
        project,
        state_id,
        plan_id: None,
        commit: None,
        refusal: None,
        starts_a_run: false,
        run: None,
        plan_run: None,
    }
}
