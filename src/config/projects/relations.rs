//! Checks that project names are unique, and that `depends_on` names real projects and has no cycle.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::model::Entry;
use crate::suggest::did_you_mean;

/// Past this many, a missing project gets no suggestion, since each is a search of all the names.
const MOST_SUGGESTIONS: usize = 5;
const LONGEST_CYCLE_SHOWN: usize = 50;

/// The first fault. It carries the index of the entry at fault.
pub(super) fn check(entries: &[Entry]) -> Result<(), (usize, String)> {
    faults(entries).into_iter().next().map_or(Ok(()), Err)
}

/// Gives each entry at fault its error, and leaves the list with unique names and no cycle. This is for entries that
/// patterns made: a directory that one pull request adds must not make the file invalid for every project.
pub(super) fn isolate_faults(entries: &mut [Entry], worded: impl Fn(usize, &str) -> String) {
    for (index, why) in faults(entries) {
        entries[index].fault.get_or_insert_with(|| worded(index, &why));
        entries[index].depends_on.clear();
    }
    let mut uses: HashMap<String, usize> = HashMap::new();
    for entry in entries {
        let count = uses.entry(entry.name.clone()).or_default();
        *count += 1;
        if *count > 1 {
            entry.name = format!("{} ({count})", entry.name);
        }
    }
}

fn faults(entries: &[Entry]) -> Vec<(usize, String)> {
    let (mut by_name, mut faults) = (BTreeMap::new(), Vec::new());
    for (index, entry) in entries.iter().enumerate() {
        let first = *by_name.entry(entry.name.as_str()).or_insert(index);
        if first != index {
            let remedy = match entry.is_from_pattern || entries[first].is_from_pattern {
                true => "put `{dir}` or `{each}` in the pattern's `name`",
                false => "give one another `name`",
            };
            faults.extend([index, first].map(|at| (at, format!("two projects are named `{}`; {remedy}", entry.name))));
        }
    }
    let mut upstreams = vec![Vec::new(); entries.len()];
    for (index, entry) in entries.iter().enumerate() {
        for name in &entry.depends_on {
            let key = if entry.inputs.values().any(|input| input.project == *name) { "inputs" } else { "depends_on" };
            let why = match by_name.get(name.as_str()) {
                Some(&upstream) if entries[upstream].ephemeral && !entry.ephemeral => {
                    format!("a standing project cannot depend on the ephemeral `{name}`; remove it from `{key}`")
                }
                Some(&upstream) => {
                    upstreams[index].push(upstream);
                    continue;
                }
                None => {
                    let remedy =
                        did_you_mean(name, by_name.keys().copied().take_while(|_| faults.len() < MOST_SUGGESTIONS));
                    let remedy = remedy.as_deref().unwrap_or("add that project, or remove it from the list");
                    format!("`{key}` names `{name}`, which is not a project; {remedy}")
                }
            };
            faults.push((index, why));
            break;
        }
    }
    for cycle in cycles(&upstreams) {
        let names: Vec<&str> = cycle.iter().chain(&cycle[..1]).map(|index| entries[*index].name.as_str()).collect();
        faults.push((cycle[0], format!("`depends_on` has a cycle: {}; remove one dependency", names.join(" → "))));
    }
    faults
}

/// The members of each cycle that a depth-first walk meets, in order. Without the links of each one's first member, no
/// cycle is left.
fn cycles(upstreams: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut unvisited: Vec<_> = upstreams.iter().map(|links| links.iter()).collect();
    let mut place_on_path = vec![None; upstreams.len()];
    let (mut found, mut broken) = (Vec::new(), HashSet::new());
    for start in 0..upstreams.len() {
        let mut path = vec![start];
        while let Some(&here) = path.last() {
            place_on_path[here] = Some(path.len() - 1);
            match unvisited[here].next().map(|&next| (next, place_on_path[next])) {
                Some((next, Some(place))) if broken.insert(next) => {
                    found.push(path[place..].iter().copied().take(LONGEST_CYCLE_SHOWN).collect());
                }
                Some((_, Some(_))) => {}
                Some((next, None)) => path.push(next),
                None => {
                    place_on_path[here] = None;
                    path.pop();
                }
            }
        }
    }
    found
}
