//! Checks that project names are unique, and that `depends_on` names real projects and has no cycle.

use std::collections::BTreeMap;

use crate::model::Entry;
use crate::suggest::did_you_mean;

/// An error carries the index of the entry at fault.
pub(super) fn check(entries: &[Entry]) -> Result<(), (usize, String)> {
    let mut by_name = BTreeMap::new();
    for (index, entry) in entries.iter().enumerate() {
        if by_name.insert(entry.name.as_str(), index).is_some() {
            return Err((index, format!("two projects are named `{}`; give one another `name`", entry.name)));
        }
    }
    let upstream_of = |entry: &Entry, name: &String| {
        let key = if entry.inputs.values().any(|input| input.project == *name) { "inputs" } else { "depends_on" };
        let Some(&upstream) = by_name.get(name.as_str()) else {
            let remedy = did_you_mean(name, by_name.keys().copied());
            let remedy = remedy.as_deref().unwrap_or("add that project, or remove it from the list");
            return Err(format!("`{key}` names `{name}`, which is not a project; {remedy}"));
        };
        match entries[upstream].ephemeral && !entry.ephemeral {
            true => Err(format!("a standing project cannot depend on the ephemeral `{name}`; remove it from `{key}`")),
            false => Ok(upstream),
        }
    };
    let mut upstreams = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        let found = entry.depends_on.iter().map(|name| upstream_of(entry, name));
        upstreams.push(found.collect::<Result<Vec<_>, _>>().map_err(|why| (index, why))?);
    }
    let Some(cycle) = cycle(&upstreams) else { return Ok(()) };
    let names: Vec<&str> = cycle.iter().chain(&cycle[..1]).map(|index| entries[*index].name.as_str()).collect();
    Err((cycle[0], format!("`depends_on` has a cycle: {}; remove one dependency", names.join(" → "))))
}

/// The members of the first cycle that a depth-first walk meets, in order.
fn cycle(upstreams: &[Vec<usize>]) -> Option<Vec<usize>> {
    let mut unvisited: Vec<_> = upstreams.iter().map(|links| links.iter()).collect();
    let mut place_on_path = vec![None; upstreams.len()];
    for start in 0..upstreams.len() {
        let mut path = vec![start];
        while let Some(&here) = path.last() {
            place_on_path[here] = Some(path.len() - 1);
            match unvisited[here].next().map(|&next| (next, place_on_path[next])) {
                Some((_, Some(place))) => return Some(path.split_off(place)),
                Some((next, None)) => path.push(next),
                None => {
                    place_on_path[here] = None;
                    path.pop();
                }
            }
        }
    }
    None
}
