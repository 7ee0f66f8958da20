//! Reads the output of `graph -plan`, in which `A -> B` means that A waits for B.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::uses::Use;

pub struct Graph {
    waits_for: HashMap<String, Vec<String>>,
}

impl Graph {
    pub fn read(dot: &[u8]) -> Self {
        Self { waits_for: String::from_utf8_lossy(dot).lines().filter_map(edge).into_group_map() }
    }

    pub fn destroys_first(&self, Use { user, deleted }: &Use) -> bool {
        self.waits(&user.address, &format!("{} (destroy)", deleted.address))
    }

    pub fn updates_first(&self, Use { user, deleted }: &Use) -> bool {
        self.waits(&format!("{} (destroy)", deleted.address), &user.address)
    }

    /// Searches transitively, because the engine omits an edge that other edges imply.
    fn waits(&self, waiter: &str, awaited: &str) -> bool {
        let (mut pending, mut seen) = (vec![waiter], HashSet::new());
        while let Some(node) = pending.pop().filter(|_| !seen.contains(awaited)) {
            pending.extend(
                self.waits_for.get(node).into_iter().flatten().map(String::as_str).filter(|next| seen.insert(*next)),
            );
        }
        seen.contains(awaited)
    }
}

fn edge(line: &str) -> Option<(String, String)> {
    let (waiter, rest) = node(line.trim_start())?;
    Some((waiter, node(rest.strip_prefix(" -> ")?)?.0))
}

/// The name of the node that the text starts with, and what follows it. Names are quoted as in JSON.
fn node(text: &str) -> Option<(String, &str)> {
    let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
    let name = strings.next()?.ok()?.strip_prefix("[root] ")?.to_owned();
    Some((name, &text[strings.byte_offset()..]))
}
