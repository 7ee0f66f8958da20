//! Spots the plans that hurt, and proposes edits that mend them. No I/O.
//!
//! Each hazard has one function that detects it and asks a [`Lab`] to try its fix. [`inspect`] gives
//! it a lab with no engine, which only notes that it was asked; [`prove`] then runs the same code
//! with one. A false alarm costs more than a miss, so what is in doubt is not shown.

#[macro_use]
mod prose;

mod address;
mod changes;
mod commands;
mod destroy_order;
mod evidence;
mod family;
mod hcl;
mod index_hole;
mod index_shift;
mod lab;
mod leaves;
mod lost_protection;
mod missing_provider;
mod moves;
mod patch;
mod picture;
mod protected;
mod provider_in_module;
mod rename;
mod source;
mod state;
mod targets;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

pub use evidence::Evidence;
pub use lab::{Observed, Trial};
pub use source::Source;

use self::evidence::Scene;
use self::lab::Lab;
use crate::model::{Analysis, Finding, FindingKind, Prose};
use crate::plan::{Plan, Secrets};
use crate::report::markdown;

/// The addresses of the changes that a finding has accounted for, which later ones leave alone.
type Explained = HashSet<String>;

type Hazard = fn(&Scene, &mut Explained, &mut Lab) -> Option<Finding>;

/// The order matters: a change belongs to the first hazard that explains it.
const HAZARDS: [(FindingKind, Hazard); 8] = [
    (FindingKind::MissingProvider, missing_provider::find),
    (FindingKind::Protected, protected::find),
    (FindingKind::IndexShift, index_shift::find),
    (FindingKind::IndexHole, index_hole::find),
    (FindingKind::Rename, rename::find),
    (FindingKind::LostProtection, lost_protection::find),
    (FindingKind::DestroyOrder, destroy_order::find),
    (FindingKind::ProviderInModule, provider_in_module::find),
];

/// What to say while a plan waits, and once it has been applied.
struct Note {
    now: Prose,
    next: Option<Prose>,
}

/// What plan JSON alone supports.
pub fn of_plan(plan: &Plan) -> Analysis {
    Analysis { needs_proof: false, ..examine(&Scene::of_plan(plan), Lab::without_engine(plan.secrets())) }
}

/// What can be said without starting an engine.
pub fn inspect(evidence: &Evidence) -> Analysis {
    examine(&evidence.scene(), Lab::without_engine(&evidence.secrets))
}

/// All that can be said. `None` if the evidence is not that of a plan with something to prove.
pub fn prove(evidence: &Evidence, bench: &mut dyn FnMut(&Trial) -> Observed) -> Option<Analysis> {
    let scene = evidence.scene();
    let analysis = examine(&scene, Lab::new(bench, &evidence.secrets));
    (scene.sound_plan().is_some() || !analysis.findings.is_empty()).then_some(analysis)
}

fn examine(scene: &Scene, mut lab: Lab) -> Analysis {
    let ignores = |kind| scene.task.is_some_and(|task| task.ignore_findings.contains(&kind));
    let (mut explained, mut findings) = (Explained::new(), Vec::new());
    for (kind, find) in HAZARDS {
        if ignores(kind) {
            // What it explains must not come back under another name.
            find(scene, &mut explained, &mut Lab::without_engine(&Secrets::default()));
        } else {
            findings.extend(find(scene, &mut explained, &mut lab));
        }
    }
    let secrets = lab.secrets();
    findings.iter_mut().for_each(|finding| prose::redact(finding, secrets));

    let new_flags = destroy_order::new_flags(scene);
    let must_apply = new_flags.is_some();
    let notes: Vec<Note> =
        [targets::taken_along(scene), new_flags, missing_provider::stubs(scene)].into_iter().flatten().collect();
    let paragraph = |prose: &Prose| prose.render(|code| markdown::code(&secrets.redact(code)));
    let (commands, destroy_provisioners) = 
        scene.sound_plan().map(|plan| commands::of(plan, scene.source, secrets)).unwrap_or_default();
    let pictured = scene.sound_plan().filter(|_| !ignores(FindingKind::DestroyOrder));
    Analysis {
        findings,
        notes: notes.iter().map(|note| paragraph(&note.now)).collect(),
        next_steps: notes.iter().filter_map(|note| note.next.as_ref()).map(paragraph).collect(),
        destroy_order: pictured.and_then(|plan| picture::of(plan, secrets)),
        needs_proof: lab.was_missed(),
        must_apply,
        commands,
        destroy_provisioners,
    }
}
