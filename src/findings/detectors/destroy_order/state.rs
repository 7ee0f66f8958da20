//! Edits a copy of the state, for a trial that plans against it.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value as Json;

use crate::plan::{Secrets, State, block_address};

/// Simulates applying `create_before_destroy` to these blocks. Like the engine, it also sets the flag on everything
/// that they depend on.
pub fn with_create_before_destroy(state: &[u8], blocks: &BTreeSet<String>) -> Option<Vec<u8>> {
    let resources = State::read(state, &Secrets::default()).ok()?.managed;
    let chosen = resources.iter().filter(|resource| blocks.contains(&block_address(&resource.address)));
    let flagged: HashSet<&String> = chosen.flat_map(|resource| &resource.depends_on).chain(blocks).collect();
    let mut copy: Json = serde_json::from_slice(state).ok()?;
    let entries = copy.get_mut("resources")?.as_array_mut()?.iter_mut().filter(|entry| entry["mode"] == "managed");
    for (resource, entry) in resources.iter().zip(entries) {
        if flagged.contains(&block_address(&resource.address)) {
            for instance in entry.get_mut("instances")?.as_array_mut()? {
                instance.as_object_mut()?.insert("create_before_destroy".to_owned(), true.into());
            }
        }
    }
    serde_json::to_vec(&copy).ok()
}
