//! What differs from the previous plan, so that nobody has to read a report twice.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::diff::differing_attributes;
use super::fit::{Node, Omission, Priority};
use super::page::{Writer, item};
use super::wording::{self, count, first_few, verb};
use crate::plan::{Change, Kind, Plan, Values};

const NAMED_ATTRIBUTES: usize = 5;

pub fn previous_plan<'a>(plan: &Plan, previous: &Plan, writer: &mut Writer) -> Node<'a> {
    let identity = |change: &'_ Change| (change.address.clone(), change.deposed.clone());
    let fingerprints = |plan: &Plan| plan.work().map(|change| change.fingerprint).collect::<HashSet<_>>();
    let (before, now) = (fingerprints(previous), fingerprints(plan));
    let gone = || previous.work().filter(|change| !now.contains(&change.fingerprint));
    let mut unmatched: HashMap<_, _> = gone().map(|change| (identity(change), change)).collect();

    let mut differences = Vec::new();
    for change in plan.work().filter(|change| !before.contains(&change.fingerprint)) {
        let what = match unmatched.remove(&identity(change)) {
            None => format!("new in this plan ({})", action(change, writer)),
            Some(old) if (&old.action, old.drift) != (&change.action, change.drift) => {
                format!("now {}, was {}", action(change, writer), action(old, writer))
            }
            Some(old) => other_values(change, old, writer),
        };
        differences.push((change, what));
    }
    let same = plan.work().count() - differences.len();
    differences.sort_by_key(|(change, _)| !change.is_destructive());
    let dropped = gone().filter(|old| unmatched.contains_key(&identity(old)));
    differences.extend(dropped.map(|old| (old, format!("no longer in the plan (was {})", action(old, writer)))));

    let mut summary = writer.style.strong("Since the previous plan:") + " ";
    summary += &match (differences.len(), same) {
        (0, _) => "nothing differs.".to_owned(),
        (differing, 0) => format!("{}.", count(differing, "difference")),
        (differing, _) => format!("{}; {} as before.", count(differing, "difference"), count(same, "change")),
    };
    if differences.is_empty() {
        return writer.parts.optional(Priority::Note, Omission::Note, summary + "\n\n");
    }
    let items = differences.into_iter().map(|(change, what)| {
        let subject = writer.style.code(&wording::subject(change, writer.secrets));
        writer.parts.optional(Priority::Name, Omission::Difference, item(&format!("{subject}: {what}"), false))
    });
    let items = items.collect();
    writer.labelled(&summary, items, false)
}

fn action(change: &Change, writer: &Writer) -> String {
    if change.drift.is_some() {
        return "record in the state".to_owned();
    }
    let mut words = verb(change).to_owned();
    if change.is_destructive() {
        words = writer.style.alarm(&words);
    }
    if change.action.is_replacement() {
        words = words + " " + &writer.style.code(change.action.symbol());
    }
    words
}

fn other_values(change: &Change, old: &Change, writer: &Writer) -> String {
    if change.kind == Kind::Output {
        return "a different value".to_owned();
    }
    let (new, old) = (change.values(), old.values());
    let names: BTreeSet<String> = [(old.before, new.before), (old.after, new.after)]
        .into_iter()
        .flat_map(|(before, after)| differing_attributes(&Values { before, after }))
        .collect();
    if names.is_empty() {
        return "the same action, with different details".to_owned();
    }
    format!("differs in {}", first_few(names.iter().map(|name| writer.code(name)), NAMED_ATTRIBUTES))
}
