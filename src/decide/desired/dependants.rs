//! Finds the dependants that must be destroyed before an environment can be.

use std::collections::BTreeSet;

use crate::decide::lifecycle::Environment;
use crate::decide::pass_state::PassState;
use crate::model::{LocatedProject, StateId};

/// The names of the environments that depend on this state and may hold resources.
pub fn dependants(pass: &PassState, state_id: &StateId) -> Vec<String> {
    // A pull request can remove a `depends_on`, but deleting the upstream project does not count as that.
    let proposed = pass.facts.merged_tree().filter(|tree| tree.at(state_id).is_some());
    let depends = |own: &StateId, known: &[StateId]| match proposed.and_then(|tree| tree.at(own)) {
        Some((located, _)) if !located.entry.ephemeral => located.upstream.contains(state_id),
        _ => known.contains(state_id),
    };
    let was_never_applied = |environment: &Environment| !environment.is_ephemeral() && environment.is_only_planned();
    let holds = |environment: &&Environment| {
        environment.may_hold_resources() || (was_never_applied(environment) && environment.is_tearing_down())
    };
    let recorded = pass.environments.values().filter(holds).filter(|own| depends(&own.state_id, &own.depends_on));
    let mut names: BTreeSet<String> = recorded.map(Environment::label).collect();

    // A standing project that furrow has never applied was most likely applied some other way.
    if let Some(base) = &pass.facts.base {
        for (located, location) in base.standing().filter(|(located, _)| !located.depends_on.is_empty()) {
            let own = &location.state_id;
            if pass.environments.get(own).is_none_or(was_never_applied)
                && !is_destroyed(pass, located, own)
                && depends(own, &located.upstream)
            {
                names.insert(located.entry.name.clone());
            }
        }
    }
    names.into_iter().collect()
}

/// Whether its branch has `destroy: true` for it, or a run of this subject has found its state empty.
fn is_destroyed(pass: &PassState, located: &LocatedProject, state_id: &StateId) -> bool {
    located.entry.destroy
        || pass.runs_on(state_id).find_map(|run| run.state()).is_some_and(|state| state.resource_count == 0)
}
