//! What must be destroyed before an environment may be.

use std::collections::BTreeSet;

use super::draft::Draft;
use crate::model::{Address, Condition, Environment, Site};

/// The names of the environments that depend on the one at `address`, and may hold resources.
pub(super) fn dependants(draft: &Draft, address: &Address) -> Vec<String> {
    // A pull request can drop a dependency, but not by deleting what is depended on.
    let proposed = draft.facts.merged_tree().filter(|tip| tip.at(address).is_some());
    let depends = |own: &Address, known: &[Address]| match proposed.and_then(|tip| Some((tip, tip.at(own)?.0))) {
        Some((tip, site)) if !site.entry.ephemeral => tip.upstream_of(site).contains(address),
        _ => known.contains(address),
    };
    let is_unread =
        |environment: &Environment| !environment.is_ephemeral() && environment.condition == Condition::Planned;
    let holds = |environment: &&Environment| {
        environment.may_hold_resources() || (is_unread(environment) && environment.ending.is_some())
    };
    let recorded = draft
        .environments
        .values()
        .filter(holds)
        .filter(|environment| depends(&environment.address, &environment.depends_on));
    let mut names: BTreeSet<String> = recorded.map(Environment::label).collect();

    // A standing project that furrow has never applied was most likely applied some other way.
    if let Some(base) = &draft.facts.base {
        for (site, location) in base.standing().filter(|(site, _)| !site.entry.depends_on.is_empty()) {
            let own = &location.address;
            if draft.environments.get(own).is_none_or(is_unread)
                && !is_down(draft, site, own)
                && depends(own, &base.upstream_of(site))
            {
                names.insert(site.entry.name.clone());
            }
        }
    }
    names.into_iter().collect()
}

/// Whether its branch has it parked, or a plan from here has found its state empty.
fn is_down(draft: &Draft, site: &Site, address: &Address) -> bool {
    site.entry.destroy
        || draft.runs_on(address).find_map(|run| run.state()).is_some_and(|state| state.resource_count == 0)
}
