//! Which projects must be applied before another.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use fixedbitset::FixedBitSet;
use itertools::Itertools;

use super::status::{Earlier, ProjectStatus};
use crate::decide::pass_state::PassState;
use crate::model::{Effect, ObjectChange, Purpose, Run};

pub fn places<'a>(projects: impl IntoIterator<Item = &'a ProjectStatus>) -> FixedBitSet {
    projects.into_iter().map(|project| project.place).collect()
}

/// It is worked out for all of the pass's `projects` at once, since a long chain would be walked again for each.
pub fn applied_before<'a>(pass: &PassState, projects: &[ProjectStatus], project: &'a ProjectStatus) -> &'a Earlier {
    if project.earlier.get().is_none() {
        projects.iter().zip(order(pass, projects)).for_each(|(project, earlier)| drop(project.earlier.set(earlier)));
    }
    project.earlier.get().expect("a project is among the pass's projects")
}

fn order(pass: &PassState, projects: &[ProjectStatus]) -> Vec<Earlier> {
    let depends_on = |name: &str| {
        let located = pass.facts.current_tree().and_then(|tree| tree.named(name));
        located.map_or(&[][..], |located| &located.depends_on)
    };
    let named: HashMap<&str, Vec<usize>> = projects.iter().map(|it| (&*it.desired.name, it.place)).into_group_map();
    let called = |name: &str| named.get(name).into_iter().flatten().copied();
    let forgets = |it| last_good_plan(pass, it).and_then(Run::changes).is_some_and(|it| it.counts.forget > 0);
    let takers = match projects.iter().any(forgets) {
        true => without_circles(takers(pass, projects), depends_on),
        false => BTreeMap::new(),
    };
    let mut reached = HashMap::new();
    let earlier = projects.iter().map(|project| {
        let located = project.desired.spec().and_then(|spec| spec.located.as_ref());
        let mut upstream = FixedBitSet::new();
        for name in located.filter(|_| pass.facts.current_tree().is_some()).iter().flat_map(|it| it.depends_on.iter()) {
            upstream.union_with(reach(name, &mut reached, depends_on, called));
        }
        let mut all = upstream.clone();
        all.extend(takers.get(project.desired.name.as_str()).into_iter().flatten().flat_map(|name| called(name)));
        Earlier { upstream, all }
    });
    earlier.collect()
}

/// The places of the project `start` and of all that it depends on. It uses no recursion, since a chain may be long.
fn reach<'a, 'known, Places: Iterator<Item = usize>>(
    start: &'a str,
    known: &'known mut HashMap<&'a str, FixedBitSet>,
    depends_on: impl Fn(&str) -> &'a [String],
    called: impl Fn(&'a str) -> Places,
) -> &'known FixedBitSet {
    let mut pending = vec![(start, false)];
    while let Some((name, has_its_upstream)) = pending.pop() {
        if has_its_upstream {
            let mut own = std::mem::take(known.entry(name).or_default());
            depends_on(name).iter().filter_map(|it| known.get(it.as_str())).for_each(|theirs| own.union_with(theirs));
            known.insert(name, own);
        } else if let Entry::Vacant(unvisited) = known.entry(name) {
            unvisited.insert(called(name).collect());
            pending.push((name, true));
            pending.extend(depends_on(name).iter().map(|upstream| (upstream.as_str(), false)));
        }
    }
    &known[start]
}

/// A project whose latest plan has failed may still mean to import what its last good one did.
fn last_good_plan<'a>(pass: &'a PassState, project: &ProjectStatus) -> Option<&'a Run> {
    let mut runs = pass.runs_on(project.desired.state_id.as_ref()?);
    runs.find(|run| run.as_plan().is_some() && run.succeeded()).map(AsRef::as_ref)
}

/// Pairs of a project that forgets an object and one that imports it. If the import then fails, the object is still
/// in a state.
fn takers<'a>(pass: &'a PassState, projects: &'a [ProjectStatus]) -> BTreeSet<(&'a str, &'a str)> {
    let changes = |test: fn(&ObjectChange) -> bool| {
        projects.iter().flat_map(move |project| {
            let changes = last_good_plan(pass, project).map_or(&[][..], Run::objects).iter().filter(move |it| test(it));
            changes.map(|change| ((change.type_name(), change.id.as_deref()), project.desired.name.as_str()))
        })
    };
    // A wrong import id fails the plan, and a failed plan does not show its imports. A rollback hands nothing over.
    let may_import = |project: &&ProjectStatus| {
        let hands_over = project.desired.spec().is_none_or(|spec| !spec.destroy && spec.purpose != Purpose::Rollback);
        project.desired.standing && hands_over && project.has_failed()
    };
    let unknown = Vec::from_iter(projects.iter().filter(may_import).map(|project| project.desired.name.as_str()));
    let (forgotten, imported) = (changes(|it| it.effect == Effect::Forget), changes(|it| it.imported));
    pairs(forgotten.collect(), imported.collect(), &unknown)
}

/// An object's type and id, and its project.
type Held<'a> = ((&'a str, Option<&'a str>), &'a str);

/// An id may be sensitive, or be spelt otherwise after an import. So what no id pairs up is paired by its type, and
/// with the projects whose imports are `unknown`.
fn pairs<'a>(
    forgotten: BTreeSet<Held<'a>>,
    imported: BTreeSet<Held<'a>>,
    unknown: &[&'a str],
) -> BTreeSet<(&'a str, &'a str)> {
    let objects = |all: &BTreeSet<Held<'a>>| all.iter().map(|(object, _)| *object).collect::<BTreeSet<_>>();
    let common = &objects(&forgotten) & &objects(&imported);
    let key = |(object, project): Held<'a>| (if common.contains(&object) { object } else { (object.0, None) }, project);
    let importers: HashMap<_, BTreeSet<&str>> = imported.into_iter().map(key).into_grouping_map().collect();
    let takers = |(object, giver)| {
        let unknown = if common.contains(&object) { &[] } else { unknown };
        importers.get(&object).into_iter().flatten().chain(unknown).map(move |taker| (giver, *taker))
    };
    forgotten.into_iter().map(key).unique().flat_map(takers).collect()
}

/// Each giver's takers. A pair that would close a circle sets no order: a dependency wins, since the taker may need the
/// giver's other changes, and forgetting first destroys nothing.
fn without_circles<'a>(
    pairs: BTreeSet<(&'a str, &'a str)>,
    depends_on: impl Fn(&str) -> &'a [String],
) -> BTreeMap<&'a str, Vec<&'a str>> {
    let mut takers: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (giver, taker) in pairs {
        let (mut pending, mut seen) = (vec![taker], BTreeSet::from([taker]));
        while let Some(name) = pending.pop() {
            let earlier = depends_on(name).iter().map(String::as_str);
            let earlier = earlier.chain(takers.get(name).into_iter().flatten().copied());
            pending.extend(earlier.filter(|name| seen.insert(name)));
        }
        if !seen.contains(giver) {
            takers.entry(giver).or_default().push(taker);
        }
    }
    takers
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn objects_are_paired_by_id_and_the_rest_by_type() {
        let forgotten = [(("vpc", Some("1")), "a"), (("vpc", Some("2")), "b"), (("ecs", Some("arn:1:x")), "c")];
        let imported = [(("vpc", Some("1")), "x"), (("ecs", Some("arn::x")), "y"), (("db", None), "z")];
        assert_eq!(pairs(forgotten.into(), imported.into(), &[]), [("a", "x"), ("c", "y")].into());
        let with_failed = [("a", "x"), ("b", "failed"), ("c", "failed"), ("c", "y")];
        assert_eq!(pairs(forgotten.into(), imported.into(), &["failed"]), with_failed.into());
    }

    #[test]
    fn a_handover_sets_no_order_that_would_close_a_circle() {
        // `app` depends on `db`, and that on `net`.
        let (of_app, of_db) = (["db".to_owned()], ["net".to_owned()]);
        let depends_on = |name: &str| match name {
            "app" => &of_app[..],
            "db" => &of_db[..],
            _ => &[],
        };
        for (pairs, expected) in [
            (&[("app", "net"), ("app", "x")][..], "app after net x"),
            (&[("net", "app")], ""),
            (&[("x", "y"), ("y", "x")], "x after y"),
            (&[("net", "x"), ("x", "app")], "net after x"),
            (&[("x", "x")], ""),
        ] {
            let order = without_circles(pairs.iter().copied().collect(), depends_on);
            let order = order.iter().map(|(giver, takers)| format!("{giver} after {}", takers.join(" "))).join(", ");
            assert_eq!(order, expected, "{pairs:?}");
        }
    }
}
