//! What really exists, and an engine that works on it.

use crate::model::{OperationResult, PlanResult};
use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::model::{Changes, Digest, Operation, Outcome, Run, RunId, StateId, StateSummary, Verdict};
use crate::plan::{Counts, Diagnostic};

/// The resources of each root.
const SIZE: usize = 2;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Luck {
    Good,
    /// An apply does half of its work.
    Fails,
    /// The runner is killed once the workspace is made.
    DiesEarly,
    /// The runner is killed after all the work, and before the state is read.
    DiesLate,
}

#[derive(Debug, Default)]
pub struct Place {
    pub has_workspace: bool,
    /// Those in the state.
    pub resources: usize,
    /// Some exist that the state has lost.
    pub has_orphans: bool,
    was_ever_lost: bool,
    lineage: Option<String>,
    serial: u32,
}

#[derive(Default)]
pub struct Cloud {
    pub places: BTreeMap<StateId, Place>,
    planned_on: BTreeMap<RunId, u32>,
}

impl Place {
    pub fn lose_state(&mut self, replaced: bool) {
        (self.resources, self.has_orphans, self.was_ever_lost) = (0, true, true);
        self.serial += 1;
        self.lineage = self.lineage.take().map(|lineage| if replaced { lineage + "'" } else { lineage });
    }

    fn summary(&self) -> StateSummary {
        let resources = (0..self.resources).map(|index| format!("thing.a[{index}]")).collect();
        StateSummary { lineage: self.lineage.clone(), resource_count: self.resources, resources, outputs: Vec::new() }
    }
}

impl Cloud {
    pub fn has_lost_a_state(&self) -> bool {
        self.places.values().any(|place| place.was_ever_lost)
    }

    pub fn run(&mut self, run: &Run, luck: Luck, now: Timestamp) -> Outcome {
        let place = self.places.entry(run.state_id.clone()).or_default();
        place.has_workspace = true;
        let verdict = match luck {
            Luck::Good => Verdict::Succeeded,
            Luck::Fails => Verdict::Failed,
            Luck::DiesEarly | Luck::DiesLate => Verdict::Interrupted,
        };
        let mut outcome = Outcome { prepared: true, ..Outcome::new(verdict, now) };
        match &run.operation {
            Operation::Prove { .. } | Operation::ReadOutputs { .. } => {
                unreachable!("these projects have no findings and no inputs")
            }
            Operation::Plan(operation) => {
                self.planned_on.insert(run.id.clone(), place.serial);
                let (create, delete) =
                    if operation.destroy { (0, place.resources) } else { (SIZE - place.resources, 0) };
                let changes = (luck == Luck::Good).then(|| Changes {
                    digest: Digest::of(&(create, delete)),
                    counts: Counts { create, delete, ..Counts::default() },
                    empty: create + delete == 0,
                    destructive: delete > 0,
                    objects: Vec::new(),
                });
                outcome.result = Some(OperationResult::Plan(Box::new(PlanResult { changes, ..PlanResult::default() })));
            }
            Operation::Apply(apply) if self.planned_on[&apply.plan] != place.serial => {
                outcome.verdict = Verdict::Failed;
                outcome.diagnostics.push(Diagnostic::error("Saved plan is stale", ""));
            }
            Operation::Apply(apply) => {
                // Whoever builds on a lost state has given up what was in it.
                place.has_orphans &= apply.planned.destroy;
                if luck != Luck::DiesEarly {
                    let goal = if apply.planned.destroy { 0 } else { SIZE };
                    place.resources = if luck == Luck::Fails { goal.midpoint(place.resources) } else { goal };
                    place.lineage.get_or_insert_with(|| run.id.to_string());
                    place.serial += 1;
                }
            }
            Operation::Cleanup { delete_state: true, .. } if matches!(luck, Luck::Good | Luck::DiesLate) => {
                assert!(!place.has_orphans, "a lost state is deleted");
                if place.resources == 0 {
                    *place = Place { serial: place.serial + 1, ..Place::default() };
                }
            }
            _ => {}
        }
        outcome.state = (outcome.verdict != Verdict::Interrupted).then(|| place.summary());
        outcome
    }
}
