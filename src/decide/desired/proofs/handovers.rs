//! `moved-across-roots`: which plans are compared, what that found, and the proof of the one fix for all of it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use itertools::Itertools;

use super::shared::{Combined, Offer};
use super::trials::{Held, Needs, Target, unless_pending};
use crate::decide::pass_state::PassState;
use crate::findings::{Layout, across_roots, harm};
use crate::model::{
    Analysis, Effect, Finding, FindingKind, Handover, MatchedPlan, Obstacle, Operation, ProofScope, ProofTask, Purpose,
    Run, RunId, StateId,
};
use crate::plan::block_address;

/// The objects that move between the current plans.
#[derive(Default)]
pub struct Handovers<'a> {
    /// The plans that are compared.
    plans: BTreeMap<&'a StateId, &'a Run>,
    /// The run that compared them.
    matched_by: RunId,
    /// All that it found, by taker, and those of them that are not in doubt or no longer.
    suspected: BTreeMap<&'a StateId, Vec<&'a Handover>>,
    objects: Vec<&'a Handover>,
    pub is_pending: bool,
    /// A run failed or was cancelled, so there may be more.
    pub is_unchecked: bool,
}

fn may_move_objects(plan: &Run) -> bool {
    let has_candidates = plan.analysis().is_some_and(|it| !it.leaving.is_empty() || !it.arriving.is_empty());
    // A preview's teardown would destroy what it imported.
    has_candidates && !plan.source.ephemeral && plan.as_plan().is_some_and(|it| it.purpose != Purpose::Rollback)
}

/// The current plans that give up objects of a type which another root takes on, or the reverse.
fn plans_to_compare<'a>(pass: &'a PassState) -> BTreeMap<&'a StateId, &'a Run> {
    let listed = pass.subject_state.plan_set.iter().flat_map(|plan_set| &plan_set.plans);
    let plans = listed.filter_map(|(state_id, listed)| pass.run(state_id, &listed.run));
    let plans = plans.filter(|plan| may_move_objects(plan) && !pass.was_started(&plan.state_id, &plan.id));
    let plans: Vec<(&Run, &Analysis, String)> =
        plans.filter_map(|plan| Some((&**plan, plan.analysis()?, Layout::from(&plan.source).root))).collect();
    let roots_by_type = |types: fn(&Analysis) -> &BTreeSet<String>| -> HashMap<&String, HashSet<&String>> {
        let all = plans.iter().flat_map(|(_, own, root)| types(own).iter().map(move |name| (name, root)));
        all.into_grouping_map().collect()
    };
    let (givers, takers) = (roots_by_type(|it| &it.leaving), roots_by_type(|it| &it.arriving));
    let has_counterpart = |(_, own, root): &&(&Run, &Analysis, String)| {
        let others = own.leaving.iter().map(|it| takers.get(it)).chain(own.arriving.iter().map(|it| givers.get(it)));
        others.flatten().flatten().any(|other| *other != root)
    };
    plans.iter().filter(has_counterpart).map(|(plan, ..)| (&plan.state_id, *plan)).collect()
}

impl<'a> Handovers<'a> {
    /// As [`Self::all`], but empty unless this plan is among those that are compared.
    pub fn around(pass: &'a PassState, plan: &Run) -> Self {
        // This is asked about every project, and the answer is nearly always no.
        let has_counterpart = |own: &Analysis| {
            let mut others =
                pass.all_runs().filter(|run| run.state_id != plan.state_id).filter_map(|run| run.analysis());
            others.any(|it| !own.leaving.is_disjoint(&it.arriving) || !own.arriving.is_disjoint(&it.leaving))
        };
        let is_likely = may_move_objects(plan) && plan.analysis().is_some_and(has_counterpart);
        let all = is_likely.then(|| Self::all(pass, &mut Needs::default()));
        all.filter(|all| all.compares(plan)).unwrap_or_default()
    }

    pub fn all(pass: &'a PassState, needs: &mut Needs) -> Self {
        let mut all = Self { plans: plans_to_compare(pass), ..Self::default() };
        let Some(first) = all.plans.values().next() else { return all };
        let matched = all.plans.values().map(|plan| MatchedPlan {
            run: plan.id.clone(),
            state_id: plan.state_id.clone(),
            root: Layout::from(&plan.source).root,
        });
        let scope = ProofScope { task: Some(ProofTask::Match(matched.collect())), serves: first.id.clone() };
        let result = needs.result(pass, &Target::of_plan(first), scope);
        let Some((run, found)) = all.note(result) else { return all };
        all.matched_by = run.id.clone();
        all.suspected = found.handovers.iter().into_group_map_by(|one| &one.taker).into_iter().collect();
        // A doubtful object counts once the taker's provider has imported it without a replacement.
        for (taker, objects) in all.suspected.clone() {
            let result = objects.iter().any(|one| one.is_in_doubt).then(|| {
                needs.result(pass, &Target::of_plan(all.plans[taker]), all.imports_of(taker)).map(|(_, result)| result)
            });
            let result =
                result.and_then(|result| all.note(result)).filter(|it| matches!(it.part.as_deref(), Some(Ok(_))));
            let counts = |one: &&Handover| !one.is_in_doubt || result.is_some_and(|it| !it.refuted.contains(&one.to));
            all.objects.extend(objects.into_iter().filter(counts));
        }
        all
    }

    fn note<T>(&mut self, result: Result<T, Held>) -> Option<T> {
        self.is_pending |= matches!(result, Err(Held::Pending));
        self.is_unchecked |= matches!(result, Err(Held::Stopped(..)));
        result.ok()
    }

    fn imports_of(&self, taker: &StateId) -> ProofScope {
        let objects = self.suspected[taker].iter().filter(|one| !one.is_imported).map(|one| Handover::clone(one));
        ProofScope { task: Some(ProofTask::Import(objects.collect())), serves: self.matched_by.clone() }
    }

    pub fn compares(&self, plan: &Run) -> bool {
        self.plans.get(&plan.state_id).is_some_and(|own| own.id == plan.id)
    }

    fn of(&self, plan: &Run) -> impl Iterator<Item = &'a Handover> {
        self.objects.iter().copied().filter(move |one| [&one.giver, &one.taker].contains(&&plan.state_id))
    }

    pub fn concern(&self, plan: &Run) -> bool {
        self.compares(plan) && self.of(plan).next().is_some()
    }

    pub fn finding(&self, plan: &Run) -> Option<Finding> {
        across_roots::finding(&self.of(plan).collect_vec(), |state_id| &self.plans[state_id].project)
    }

    /// The plan under which the fix is shown: the first by name of those that need an edit.
    pub fn leader(&self) -> Option<&'a Run> {
        let edited = self.objects.iter().map(|one| if one.is_forgotten { &one.taker } else { &one.giver });
        edited.map(|state_id| self.plans[state_id]).min_by_key(|plan| &plan.project)
    }

    /// The fix for all the objects. `None` if there are none.
    pub fn offer(&self, pass: &PassState, needs: &mut Needs) -> Option<Result<Offer, Held>> {
        let leader = self.leader()?;
        Some(if self.is_pending { Err(Held::Pending) } else { needs.until_stopped(|it| self.prove(pass, it, leader)) })
    }

    fn prove(&self, pass: &PassState, needs: &mut Needs, leader: &Run) -> Result<Offer, Held> {
        let mut combined = Combined::new(FindingKind::MovedAcrossRoots, &self.matched_by);
        let takers: BTreeSet<_> = self.objects.iter().filter(|one| !one.is_imported).map(|one| &one.taker).collect();
        let givers = self.objects.iter().filter(|one| !one.is_forgotten).map(|one| (&one.giver, one.from.clone()));
        let givers = BTreeMap::from_iter(givers.into_group_map());
        let names = |state_id: &&StateId| self.plans[state_id].project.as_str();
        let summary =
            across_roots::summary(&takers.iter().map(names).collect_vec(), &givers.keys().map(names).collect_vec());
        if pass.facts.is_open() && !pass.may_plan_head() {
            return Err(Held::Stopped(leader.project.clone(), Obstacle::Untrusted));
        }
        let mut is_pending = false;
        for taker in takers {
            let target = Target::of_plan(self.plans[taker]);
            if let Some(part) = unless_pending(needs.part(pass, &target, self.imports_of(taker)), &mut is_pending)? {
                combined.add(target, &[], part)?;
            }
        }
        // A giver may be a taker too, and then adds to its own imports.
        if is_pending {
            return Err(Held::Pending);
        }
        for (giver, addresses) in &givers {
            let (target, edits) = (Target::of_plan(self.plans[giver]), combined.planned_by(giver));
            let scope = combined.scope(ProofTask::Forget { edits: edits.clone(), addresses: addresses.clone() });
            if let Some(part) = unless_pending(needs.part(pass, &target, scope), &mut is_pending)? {
                combined.add(target, &edits, part)?;
            }
        }
        if is_pending {
            return Err(Held::Pending);
        }
        combined.extend(pass, needs, &[])?;
        // Another project on a giver's directory reads the `removed` blocks too, and nobody imports its objects.
        if let Some(other) = combined.forgetting().find(|target| !givers.contains_key(&target.state_id)) {
            let blocks = givers.values().flatten().map(|address| block_address(address)).unique();
            return Err(other.stopped(Obstacle::Harms(blocks.take(harm::NAMED).collect())));
        }
        Ok(combined.into_offer(&leader.state_id, summary))
    }
}

/// The comparison from before the merge. After it, one plan of a pair may fail or wait, and leave the other alone.
pub fn match_before_merge<'a>(pass: &'a PassState) -> Option<&'a Rc<Run>> {
    let is_it = |run: &&Rc<Run>| {
        matches!(&run.operation, Operation::Prove { planned, scope: ProofScope { task: Some(ProofTask::Match(_)), .. }, .. }
            if planned.purpose != Purpose::CatchUp && run.succeeded())
    };
    pass.facts.is_merged().then(|| pass.all_runs().filter(is_it).min_by_key(|run| run.sequence)).flatten()
}

/// The finding for a plan that destroys what this subject's apply of another project has imported. That project's plan
/// is used up, so no comparison of plans shows it.
pub fn imported_already(pass: &PassState, plan: &Run) -> Option<Finding> {
    let deletions = plan.objects().iter().filter(|change| change.effect == Effect::Delete);
    let deletions: HashMap<_, _> = deletions.filter_map(|it| Some(((it.type_name(), it.id.as_ref()?), it))).collect();
    let is_ignored = plan.as_plan()?.ignore_findings.contains(&FindingKind::MovedAcrossRoots);
    if deletions.is_empty() || is_ignored {
        return None;
    }
    let root = |run: &Run| Layout::from(&run.source).root;
    let mut blocks: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    for apply in pass.last_applies().filter(|apply| !apply.changed_nothing() && !apply.source.ephemeral) {
        let imports = apply.as_apply().into_iter().flat_map(|it| &it.objects).filter(|change| change.imported);
        let taken = imports.filter_map(|it| deletions.get(&(it.type_name(), it.id.as_ref()?)));
        for change in taken.filter(|_| root(apply) != root(plan)) {
            blocks.entry(&apply.project).or_default().insert(block_address(&change.address));
        }
    }
    across_roots::imported_already(&plan.project, &blocks)
}

/// Whether a plan destroys or creates an object that seems only to move, or furrow could not check that.
pub fn needs_a_person(pass: &PassState, plan: &Run) -> bool {
    let earlier = may_move_objects(plan).then(|| match_before_merge(pass)?.analysis()).flatten();
    let earlier = earlier.iter().flat_map(|it| &it.handovers).filter(|one| !one.is_in_doubt);
    let ends = earlier.flat_map(|one| [(&one.giver, &one.from, true), (&one.taker, &one.to, false)]);
    let ends: HashSet<_> = ends.filter(|(state_id, ..)| **state_id == plan.state_id).map(|it| (it.1, it.2)).collect();
    let mut changes = plan.objects().iter().filter(|change| matches!(change.effect, Effect::Delete | Effect::Create));
    let now = Handovers::around(pass, plan);
    now.is_unchecked
        || now.concern(plan)
        || imported_already(pass, plan).is_some()
        || changes.any(|change| ends.contains(&(&change.address, change.effect == Effect::Delete)))
}
