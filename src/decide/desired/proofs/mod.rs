//! Proofs are the runs that test a plan's fixes. An automatic apply waits for those that may add a finding.
//!
//! Nothing is stored but the runs. Each pass works out afresh which of them a fix needs, and what they have shown.

mod handovers;
mod own;
mod shared;
mod trials;

use std::collections::BTreeSet;

pub use self::handovers::needs_a_person;
use self::handovers::{Handovers, imported_already, match_before_merge};
pub use self::own::proof_of;
use self::own::{awaits_own_proof, own_analysis, own_fix};
use self::shared::Offer;
use self::trials::Held;
pub use self::trials::{Needs, Target};
use crate::decide::pass_state::PassState;
use crate::model::{Analysis, FindingKind, Fix, Reach, Run};

/// Whether the plan may yet get a finding.
pub fn is_pending(pass: &PassState, plan: &Run) -> bool {
    awaits_own_proof(pass, plan) || Handovers::around(pass, plan).is_pending
}

/// Whether a writer cancelled the plan's proof. That must not start the automatic apply that was waiting for it.
pub fn was_cancelled(pass: &PassState, plan: &Run) -> bool {
    proof_of(pass, plan).is_some_and(|proof| pass.is_cancelled_by_writer(proof))
}

/// The plan's findings, with the fixes that are proven for every project that they concern.
pub fn analysis(pass: &PassState, plan: &Run) -> Analysis {
    let (needs, handovers) = (&mut Needs::default(), Handovers::around(pass, plan));
    let mut analysis = own_analysis(pass, plan).cloned().unwrap_or_default();
    analysis.needs_proof = awaits_own_proof(pass, plan) || handovers.is_pending;
    analysis.findings.extend(handovers.finding(plan));
    for finding in &mut analysis.findings {
        let kind = finding.kind;
        let leader = match kind {
            FindingKind::MovedAcrossRoots => handovers.leader().unwrap_or(plan),
            _ => shared::leader(pass, plan, kind),
        };
        let offer = match finding.fix.take() {
            _ if leader.id != plan.id => {
                analysis.reach.push((kind, Reach::ShownUnder(leader.project.clone())));
                None
            }
            _ if kind == FindingKind::MovedAcrossRoots => handovers.offer(pass, needs),
            own => own.map(|fix| shared::offer(pass, needs, plan, kind, &fix)),
        };
        match offer {
            Some(Ok(Offer { fix, projects })) => {
                finding.fix = Some(fix);
                analysis.reach.extend((projects.len() > 1).then_some((kind, Reach::Proven(projects))));
            }
            Some(Err(Held::Stopped(project, obstacle))) => {
                analysis.reach.push((kind, Reach::Stopped { project, obstacle }))
            }
            Some(Err(Held::Pending)) => analysis.needs_proof = true,
            None => {}
        }
    }
    analysis.findings.extend(imported_already(pass, plan).filter(|_| !handovers.concern(plan)));
    if handovers.is_unchecked {
        analysis.notes.push(
            "furrow could not check whether objects move between this project and another, so this plan is not \
             applied automatically."
                .to_owned(),
        );
    }
    Analysis { leaving: BTreeSet::new(), arriving: BTreeSet::new(), rekeys: Vec::new(), ..analysis }
}

/// What `furrow fix` has to choose from.
#[derive(Default)]
pub struct Fixes {
    /// The kinds of all the findings, with a fix or without.
    pub found: Vec<FindingKind>,
    pub proven: Vec<(FindingKind, Fix)>,
    pub is_pending: bool,
    pub needs: Needs,
}

/// The fixes for these plans' findings, each once, however many of the plans it serves.
pub fn fixes(pass: &PassState, plans: &[&Run], is_wanted: impl Fn(FindingKind) -> bool) -> Fixes {
    let (mut all, mut offers, mut seen) = (Fixes::default(), Vec::new(), BTreeSet::new());
    for plan in plans {
        all.is_pending |= all.needs.own_proof(pass, plan);
    }
    for plan in plans {
        let kinds = own_analysis(pass, plan).into_iter().flat_map(|it| &it.findings).map(|finding| finding.kind);
        for kind in kinds.filter(|kind| is_wanted(*kind)) {
            let leader = shared::leader(pass, plan, kind);
            all.found.push(kind);
            if let Some(fix) = own_fix(pass, leader, kind).filter(|_| seen.insert((&leader.id, kind))) {
                offers.push((kind, shared::offer(pass, &mut all.needs, leader, kind, fix)));
            }
        }
    }
    let (kind, handovers) = (FindingKind::MovedAcrossRoots, Handovers::all(pass, &mut all.needs));
    all.is_pending |= is_wanted(kind) && handovers.is_pending && plans.iter().any(|plan| handovers.compares(plan));
    if is_wanted(kind) && plans.iter().any(|plan| handovers.concern(plan)) {
        all.found.push(kind);
        offers.extend(handovers.offer(pass, &mut all.needs).map(|offer| (kind, offer)));
    }
    all.found.extend((is_wanted(kind) && plans.iter().any(|it| imported_already(pass, it).is_some())).then_some(kind));
    all.needs.found.extend(match_before_merge(pass).cloned());
    for (kind, offer) in offers {
        all.is_pending |= matches!(offer, Err(Held::Pending));
        all.proven.extend(offer.ok().map(|offer| (kind, offer.fix)));
    }
    all
}

pub fn has(plan: &Run, kind: FindingKind) -> bool {
    plan.analysis().is_some_and(|analysis| analysis.findings.iter().any(|finding| finding.kind == kind))
}

/// Whether a plan destroys something that had `prevent_destroy`, as far as it or the report from
/// before the merge can tell.
pub fn loses_protection(pass: &PassState, plan: &Run) -> bool {
    let was_shown_to = pass.facts.is_merged()
        && pass.subject_state.shown.as_ref().is_some_and(|shown| shown.destroys_protected.contains(&plan.state_id))
        && plan.changes().is_some_and(|changes| changes.destructive);
    has(plan, FindingKind::LostProtection) || was_shown_to
}

/// The next steps that an apply's plan suggested. Empty unless the apply succeeded.
pub fn next_steps(pass: &PassState, apply: &Run) -> Vec<String> {
    let plan = pass.run(&apply.state_id, apply.plan_run()).filter(|_| apply.succeeded());
    plan.and_then(|plan| plan.analysis()).map(|analysis| analysis.next_steps.clone()).unwrap_or_default()
}
