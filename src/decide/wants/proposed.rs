//! What an open pull request wants of the projects that it changes or deletes.

use std::collections::BTreeMap;

use super::take_back::is_reverted;
use super::{Goal, KEPT, Reason, Want, pursue};
use crate::decide::draft::Draft;
use crate::decide::inputs;
use crate::decide::speech::notes;
use crate::decide::target::{Approval, Target};
use crate::decide::tip::{Fate, Tip};
use crate::model::{Approve, Condition, Environment, Location, OnDelete, Purpose, Rules, Site, StateHome};

type Deletion<'a> = (&'a Site, &'a Location, Fate<'a>);

pub(super) fn of(draft: &Draft, merged: &Tip, base: &Tip) -> Vec<Want> {
    let mut wants = Vec::new();
    let gone = base.standing().filter(|(_, location)| merged.at(&location.address).is_none());
    let deletions: Vec<_> =
        gone.map(|(site, location)| (site, location, merged.fate_of(base, site, location))).collect();
    let mut reasons = reasons(draft, merged, base);
    wants.extend(merged.sites.iter().filter_map(|site| match reasons.remove(site.entry.name.as_str()) {
        Some(reason) => Some(Want { reason: Some(reason), ..proposal(draft, merged, base, site, &deletions) }),
        None => with_new_rules(draft, base, site),
    }));
    wants.extend(deletions.iter().filter_map(|(site, location, fate)| deletion(draft, base, site, location, *fate)));
    wants
}

/// The projects that an open pull request plans, by name.
fn reasons<'a>(draft: &Draft, merged: &'a Tip, base: &Tip) -> BTreeMap<&'a str, Reason> {
    let was_applied = |site: &Site, address| match site.entry.ephemeral {
        true => draft.last_apply(address).is_some(),
        false => draft.own_work(address).is_some(),
    };
    let reason = |site: &'a Site| match site.address() {
        _ if !base.has_unchanged(site) => Some(Reason::Changed),
        Some(address) if is_reverted(draft, address) => None,
        Some(address) if was_applied(site, address) => Some(Reason::AppliedHere),
        _ => has_new_inputs(draft, merged, site).map(|upstream| Reason::FedBy(upstream.to_owned())),
    };
    let mut reasons: BTreeMap<_, _> =
        merged.sites.iter().filter_map(|site| Some((site.entry.name.as_str(), reason(site)?))).collect();
    let ephemeral = reasons.keys().filter_map(|name| merged.named(name)).filter(|site| site.entry.ephemeral);
    for (name, dependant) in merged.ancestors(ephemeral) {
        if merged.named(name).is_some_and(|site| site.entry.ephemeral) {
            reasons.entry(name).or_insert_with(|| Reason::NeededBy(dependant.entry.name.clone()));
        }
    }
    reasons
}

/// The upstream project whose apply from here may have changed what a standing project takes from it.
pub(super) fn has_new_inputs<'a>(draft: &Draft, tip: &Tip, site: &'a Site) -> Option<&'a str> {
    let upstream =
        inputs::applied_upstream(draft, tip, site).filter(|_| !site.entry.ephemeral && !site.entry.destroy)?;
    let applied = draft.environments.get(site.address()?).and_then(|environment| environment.recipe.as_ref());
    let is_as_applied = |values| applied.is_some_and(|recipe| recipe.inputs == values);
    (!inputs::resolve(draft, tip, site, None).is_ok_and(is_as_applied)).then_some(upstream)
}

fn new_rules(draft: &Draft, base: &Tip, site: &Site) -> Option<String> {
    let defaults = Rules::defaults(site.entry.ephemeral);
    let before = base.entry_of(site).map_or(&defaults, |old| &old.rules);
    notes::new_rules(&site.entry.rules.differences(before), &draft.facts.default.branch)
}

/// A project of which an open pull request changes the rules alone.
fn with_new_rules(draft: &Draft, base: &Tip, site: &Site) -> Option<Want> {
    let known = &base.entry_of(site).filter(|old| old.rules != site.entry.rules)?.rules.unhonoured;
    let unhonoured = site.entry.rules.unhonoured.difference(known).map(notes::unhonoured);
    let notes: Vec<String> = new_rules(draft, base, site).into_iter().chain(unhonoured).collect();
    (!notes.is_empty()).then(|| Want::for_site(site, Goal::Rest("not planned")).noting(notes))
}

/// A project as an open pull request would have it.
fn proposal(draft: &Draft, merged: &Tip, base: &Tip, site: &Site, deletions: &[Deletion]) -> Want {
    let facts = draft.facts;
    let environment = site.address().and_then(|address| draft.environments.get(address));
    let location = match &site.location {
        Ok(location) => location,
        Err(fault) => return Want::for_site(site, Goal::Fault(fault.clone())),
    };
    if environment.is_some_and(|environment| environment.pull != facts.number().filter(|_| site.entry.ephemeral)) {
        return Want { address: None, ..Want::for_site(site, Goal::Fault(notes::taken_state())) };
    }
    if environment.is_some_and(|environment| environment.asleep) {
        return Want::for_site(site, Goal::Rest("parked")).noting([notes::asleep()]);
    }
    let mut target = Target::new(draft, merged, site, location, Purpose::Proposal);
    let mut notes: Vec<String> = new_rules(draft, base, site).into_iter().collect();
    let succeeds = |(.., fate): &&Deletion| matches!(fate, Fate::Readdressed(new) if new.entry.name == site.entry.name);
    let left_behind = match deletions.iter().find(succeeds) {
        Some((old, location, _)) => Some(notes::state_left_behind(&old.entry.name, location.home == StateHome::Kept)),
        None => unmanaged_twin(draft, site, location),
    };
    // What was left behind may be created a second time.
    target.needs_id = left_behind.is_some() || environment.is_some_and(|environment| !environment.leaks.is_empty());
    notes.extend(left_behind);
    target.approval = match target.rules.approve {
        _ if !site.entry.ephemeral && facts.default.branch_of(&target.rules) != base.branch => {
            notes.push(notes::other_branch(facts.default.branch_of(&target.rules)));
            Approval::Never
        }
        Approve::Auto if !facts.is_trusted() || target.needs_id => Approval::ByComment,
        Approve::Auto if site.entry.ephemeral => Approval::ByRule,
        Approve::Auto => Approval::AfterMerge,
        Approve::Manual => Approval::ByComment,
    };
    notes.extend(site.entry.destroy.then(notes::destroy_flag));
    notes.extend(
        environment
            .and_then(|environment| environment.steward.as_ref())
            .map(|steward| notes::unapplied(facts, steward)),
    );
    notes.extend(draft.other_holder(&location.address).map(|holder| notes::locked(facts, holder)));
    Want::for_site(site, pursue(draft, &location.address, target)).noting(notes)
}

/// A warning, if a project that was never applied looks like one whose state was left behind.
pub(super) fn unmanaged_twin(draft: &Draft, site: &Site, location: &Location) -> Option<String> {
    let is_applied = draft.environments.get(&location.address).is_some_and(|own| own.condition != Condition::Planned);
    let is_kept = |other: &Environment| other.recipe.as_ref().is_some_and(|recipe| recipe.home == StateHome::Kept);
    let is_declared = |address: &&String| {
        let declares = |block: &String| {
            address.strip_prefix(block).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        site.root.blocks.iter().any(declares)
    };
    let is_twin = |other: &&Environment| {
        let resources = &other.state.resources;
        other.project == site.entry.name
            || (is_kept(other) && resources.iter().filter(is_declared).count() * 2 > resources.len())
    };
    let mut left = draft.environments.values().filter(|other| other.unmanaged && other.address != location.address);
    let twin = left.find(is_twin).filter(|_| !is_applied && !site.entry.ephemeral)?;
    Some(notes::state_left_behind(&twin.project, is_kept(twin)))
}

/// A standing project that an open pull request takes away.
fn deletion(draft: &Draft, base: &Tip, site: &Site, location: &Location, fate: Fate) -> Option<Want> {
    let default = &draft.facts.default;
    match fate {
        Fate::Deleted => {}
        Fate::Misplaced(dir) => return Some(Want::for_site(site, Goal::Fault(notes::misplaced(&site.entry.dir, dir)))),
        Fate::Present | Fate::Readdressed(_) => return None,
    }
    let mut target = Target::new(draft, base, site, location, Purpose::Teardown);
    if target.rules.on_delete == OnDelete::Keep || default.branch_of(&target.rules) != base.branch {
        return Some(
            Want::for_site(site, Goal::Rest(KEPT))
                .noting([notes::kept_on_delete(draft.environments.get(&location.address))]),
        );
    }
    if target.rules.approve_teardown == Approve::Auto {
        target.approval = Approval::AfterMerge;
    }
    Some(Want::for_site(site, pursue(draft, &location.address, target)).noting([notes::destroyed_on_delete()]))
}
