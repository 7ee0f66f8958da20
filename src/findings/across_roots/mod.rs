//! `moved-across-roots`: one project's plan deletes an object that another's creates.
//!
//! No single plan shows it, so it is not among the detectors. Each analysis lists the types that leave and join its
//! state, and where those overlap a proof compares the plans. The *giver* then forgets what the *taker* imports.

mod forget;
mod import;
mod import_ids;
mod matching;

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

pub(super) use self::forget::forget;
pub(super) use self::import::import;
pub(super) use self::matching::{Side, handovers};
use super::Explained;
use super::sentences::{self, list, plural};
use crate::model::{Finding, FindingKind, Handover, Prose, StateId};
use crate::plan::{Change, Plan};

/// The types of the objects that may leave for another project, and of those that may come from one.
pub(super) fn types(plan: &Plan, explained: &Explained) -> [BTreeSet<String>; 2] {
    let types = |changes: Vec<&Change>| changes.into_iter().map(|it| &it.type_name).unique().cloned().collect();
    matching::candidates(plan, explained).map(types)
}

/// The finding for a project that gives or takes all of these. `name` gives a state's project.
pub fn finding<'a>(objects: &[&Handover], name: impl Fn(&StateId) -> &'a str) -> Option<Finding> {
    let routes = objects.iter().copied().into_group_map_by(|one| (name(&one.giver), name(&one.taker)));
    let routes = BTreeMap::from_iter(routes);
    let advice = say!(
        "Add an `import` block to the project that takes the object, and a `removed` block with \
         `lifecycle { destroy = false }` to the one that gives it up."
    );
    let cases = routes.iter().map(|((giver, taker), objects)| explain(giver, taker, objects));
    sentences::finding(FindingKind::MovedAcrossRoots, cases, advice)
}

/// The finding for a plan that destroys objects of these blocks, which `taker` has imported already.
pub fn imported_already(giver: &str, blocks_by_taker: &BTreeMap<&str, BTreeSet<String>>) -> Option<Finding> {
    let cases = blocks_by_taker.iter().map(|(taker, blocks)| {
        say!(
            "{} has imported what {} still destroys as {}. This plan is not applied automatically.",
            *taker,
            giver,
            list(blocks.iter().map(String::as_str)),
        )
    });
    let advice = say!("Add a `removed` block with `lifecycle { destroy = false }` to the project that gives it up.");
    sentences::finding(FindingKind::MovedAcrossRoots, cases, advice)
}

fn explain(giver: &str, taker: &str, objects: &[&Handover]) -> Prose {
    let them = || plural(objects.len(), "it", "them");
    let outcome = match objects {
        _ if objects.iter().all(|one| one.is_imported) => {
            say!("{} imports {}, but {} still destroys {}", taker, them(), giver, them())
        }
        _ if objects.iter().all(|one| one.is_forgotten) => {
            say!("{} forgets {}, but {} creates {} a second time", giver, them(), taker, them())
        }
        _ => say!(
            "Each project has its own state, so {} destroys {} and {} creates {} again",
            giver,
            them(),
            taker,
            them()
        ),
    };
    say!(
        "{} {} moved from {} to {}. {}. Neither plan is applied automatically.",
        list(objects.iter().map(|Handover { shown: (from, to), .. }| match from == to {
            true => say!("{}", from),
            false => say!("{} → {}", from, to),
        })),
        plural(objects.len(), "seems to have", "seem to have"),
        giver,
        taker,
        outcome,
    )
}

/// What the fix does, given the projects that get `import` blocks and those that get `removed` blocks.
pub fn summary(takers: &[&str], givers: &[&str]) -> Prose {
    match (takers, givers) {
        (_, []) => say!("Add `import` blocks to {}.", list(takers)),
        ([], _) => say!("Add `removed` blocks to {}.", list(givers)),
        _ => say!("Add `import` blocks to {}, and `removed` blocks to {}.", list(takers), list(givers)),
    }
}
