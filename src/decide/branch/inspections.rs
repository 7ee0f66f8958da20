//! Asks the engine about the standing projects of a branch whose source does not say where their state is, or which
//! states they read. Every pull request into the branch shares the answers.

use std::collections::BTreeSet;

use super::facts::BranchFacts;
use crate::decide::desired::Inspecting;
use crate::decide::gate::Access;
use crate::decide::records::{QueuedRun, Records, Writes};
use crate::model::{Digest, Operation, Question, Run, RunId, Topic};

/// Queues the inspections that are due, and retires those that have ended. Returns whether the commits cannot be
/// compared yet, because a project's state is not known.
pub fn inspect(facts: &BranchFacts, records: &Records, writes: &mut Writes) -> bool {
    let (active, ended): (Vec<&Run>, Vec<_>) = records.runs.iter().partition(|run| run.is_active());
    writes.retired.extend(ended.into_iter().map(|run| run.id.clone()));
    let mut asked: BTreeSet<_> = active.into_iter().map(|run| run.state_id.clone()).collect();
    let mut must_wait = false;
    let trees = facts.steps.iter().rev().map(|step| &step.tree).chain(&facts.before);
    for (age, tree) in trees.enumerate() {
        for located in tree.located.iter() {
            let is_awaited = located.awaits(Question::State);
            let Some(inspection) = located.inspection.filter(|_| age == 0 || is_awaited) else { continue };
            must_wait |= is_awaited;
            let Inspecting { id, source, checkout, .. } = Inspecting::new(tree, located, inspection.question, None);
            if asked.insert(id.clone()) {
                let run = Run {
                    id: RunId(Digest::of(&(&facts.seed, &id)).prefix(20)),
                    subject: facts.repo.subject(Topic::Branch(tree.branch.clone())),
                    sequence: 0,
                    state_id: id,
                    project: located.entry.name.clone(),
                    created_at: facts.now,
                    requested_by: None,
                    operation: Operation::Inspect(inspection.question),
                    source,
                    leaks: Vec::new(),
                    context: None,
                    outcome: None,
                };
                writes.runs.push(QueuedRun { run, access: Access::Read });
                writes.checkouts.push(checkout);
            }
        }
    }
    must_wait
}
