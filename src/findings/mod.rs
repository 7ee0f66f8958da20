//! Finds likely mistakes in a plan, such as a rename without a `moved` block, and proposes fixes. No I/O.
//!
//! Each kind of finding has one function in `detectors`, which asks a [`Prover`] to test its fix. [`inspect`] passes a
//! prover without an engine, which only records that it was asked. [`prove`] then runs the same code with an engine. A
//! false alarm costs more than a miss, so a doubtful finding is not shown.

use std::collections::HashSet;

pub use evidence::{EngineOutput, Evidence};
pub use prover::Trial;
pub use source::{Layout, Source};

use self::detectors::{DETECTORS, destroy_order, missing_provider, targets};
use self::prover::Prover;
use crate::model::{Analysis, Engine, FindingKind, MatchedPlan, Phrase, PlanOperation, ProofTask, Prose};
use crate::plan::{Address, Plan, Secrets};
use crate::report::markdown;

#[macro_use]
mod sentences;

pub mod across_roots;
mod apply_commands;
mod changes;
mod counted_block;
mod destroy_diagram;
mod detectors;
mod evidence;
mod flat_values;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
pub mod harm;
mod hashed;
mod hcl;
mod moves;
mod patch;
mod prover;
mod removals;
mod shared_fix;
mod similarity;
mod source;
#[cfg(test)]
mod tests;

/// The addresses of the changes that a finding has already explained. Later detectors skip them.
type Explained = HashSet<String>;

/// A remark in the report: `now` while the plan waits, and `next` once it has been applied.
struct Note {
    now: Prose,
    next: Option<Prose>,
}

/// The findings that need nothing but plan JSON, for `furrow render`.
pub fn of_plan(plan: &Plan) -> Analysis {
    let evidence = plan_alone(plan);
    Analysis { needs_proof: false, ..examine(&evidence, Prover::without_trials(&evidence)) }
}

fn plan_alone(plan: &Plan) -> Evidence {
    // Plan JSON says neither how the plan was asked for nor which engine made it.
    let nothing_else = Evidence::read(&EngineOutput::default(), &plan.secrets, PlanOperation::default(), Engine::Tofu);
    Evidence { plan: Some(plan.clone()), ..nothing_else }
}

/// Finds the objects that leave one of these plans and join another.
pub fn match_plans(plans: &[(MatchedPlan, Plan)]) -> Analysis {
    let mut secrets = Secrets::default();
    let mut sides = Vec::new();
    for (of, plan) in plans {
        let (evidence, mut explained) = (plan_alone(plan), Explained::new());
        for (_, find) in DETECTORS {
            find(&evidence, &mut explained, &mut Prover::without_trials(&evidence));
        }
        secrets.merge(&plan.secrets);
        sides.push(across_roots::Side { of, plan, explained });
    }
    Analysis { handovers: across_roots::handovers(&sides, &secrets), ..Analysis::default() }
}

/// Does one project's share in proving a fix for several.
pub fn take_part(evidence: &Evidence, task: &ProofTask, run_trial: &mut dyn FnMut(&Trial) -> EngineOutput) -> Analysis {
    let (prover, mut analysis) = (&mut Prover::new(Some(run_trial), evidence), Analysis::default());
    let mut part = match task {
        ProofTask::Follow { edits, own, rekeys } => Some(shared_fix::follow(evidence, [edits, own], rekeys, prover)),
        ProofTask::Confirm { edits } => Some(shared_fix::confirm(evidence, edits, prover)),
        ProofTask::Import(objects) => Some(across_roots::import(evidence, objects, &mut analysis.refuted, prover)),
        ProofTask::Forget { edits, addresses } => Some(across_roots::forget(evidence, edits, addresses, prover)),
        ProofTask::Match(_) => None,
    };
    if let Some(Ok(fix)) = &mut part {
        fix.patch = prover.secrets.redact_by_line(&fix.patch);
    }
    Analysis { part: part.map(Box::new), ..analysis }
}

/// The findings that need no engine run. They have advice, but no fixes yet.
pub fn inspect(evidence: &Evidence) -> Analysis {
    examine(evidence, Prover::new(None, evidence))
}

/// All findings, with fixes tested through `run_trial`. `None` if the plan failed and no finding explains why.
pub fn prove(evidence: &Evidence, run_trial: &mut dyn FnMut(&Trial) -> EngineOutput) -> Option<Analysis> {
    let analysis = examine(evidence, Prover::new(Some(run_trial), evidence));
    (evidence.successful_plan().is_some() || !analysis.findings.is_empty()).then_some(analysis)
}

fn examine(evidence: &Evidence, mut prover: Prover) -> Analysis {
    let ignores = |kind| evidence.operation.ignore_findings.contains(&kind);
    let (mut explained, mut findings) = (Explained::new(), Vec::new());
    for (kind, find) in DETECTORS {
        if ignores(kind) {
            // It still claims its changes, so that they are not reported as another kind of finding.
            find(evidence, &mut explained, &mut Prover::without_trials(evidence));
        } else {
            findings.extend(find(evidence, &mut explained, &mut prover));
        }
    }
    let secrets = &prover.secrets;
    for finding in &mut findings {
        finding.places = evidence.source.as_ref().map(|source| places(source, &finding.cases)).unwrap_or_default();
        sentences::redact(finding, secrets);
    }

    let new_flags = destroy_order::new_flags(evidence);
    let must_apply = new_flags.is_some();
    let notes = [targets::untargeted_deletions(evidence), new_flags, missing_provider::stubs(evidence)];
    let paragraph = |prose: &Prose| prose.render(|code| markdown::code(&secrets.redact(code)));
    let (commands, destroy_provisioners) = evidence
        .successful_plan()
        .map(|plan| apply_commands::of(plan, evidence.source.as_ref(), secrets))
        .unwrap_or_default();
    let diagram_plan = evidence.successful_plan().filter(|_| !ignores(FindingKind::DestroyOrder));
    let moving_plan = evidence.successful_plan().filter(|_| !ignores(FindingKind::MovedAcrossRoots));
    let [leaving, arriving] = moving_plan.map(|plan| across_roots::types(plan, &explained)).unwrap_or_default();
    Analysis {
        findings,
        notes: notes.iter().flatten().map(|note| paragraph(&note.now)).collect(),
        next_steps: notes.iter().flatten().filter_map(|note| note.next.as_ref()).map(paragraph).collect(),
        destroy_order: diagram_plan.and_then(|plan| destroy_diagram::of(plan, secrets)),
        needs_proof: prover.needs_engine(),
        must_apply,
        commands,
        destroy_provisioners,
        leaving,
        arriving,
        rekeys: prover.rekeys,
        ..Analysis::default()
    }
}

/// A case is placed at the first block that it names and that the source still has.
fn places(source: &Source, cases: &[Prose]) -> Vec<(usize, String, usize)> {
    let place = |(index, case): (usize, &Prose)| {
        let (file, block) = case.0.iter().find_map(|phrase| {
            let Phrase::Code(text) = phrase else { return None };
            let address = Address::parse(text);
            (0..address.segments.len()).rev().find_map(|segment| source.block(&address, segment))
        })?;
        Some((index, file.path.clone(), file.text.get(..block.span.start)?.matches('\n').count() + 1))
    };
    cases.iter().enumerate().filter_map(place).collect()
}
