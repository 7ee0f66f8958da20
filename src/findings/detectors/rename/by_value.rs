//! Finds the deletions that have a given value.

use std::iter::successors;

use crate::findings::flat_values::PackedValues;
use crate::findings::hashed::{Hashed, HashedMap};
use crate::findings::similarity::Object;
use crate::plan::Plan;

/// Every object is also listed under this path and text, so that the last resort is all deletions of the same type.
const ANY: (&str, &str) = ("", "");

/// A queue of deletions for each type, path and text. Most hold only one, so all are linked through one vector.
#[derive(Default)]
pub struct ByValue {
    queues: HashedMap<Queue>,
    links: Vec<Link>,
}

#[derive(Clone, Copy, Default)]
struct Queue {
    first: u32,
    length: u32,
}

#[derive(Clone, Copy)]
struct Link {
    object: u32,
    next: u32,
}

impl ByValue {
    /// A plan's size is limited, so its values can be counted in 32 bits.
    pub fn new(objects: &[Object<PackedValues>]) -> Self {
        let mut index = Self::default();
        for (at, object) in objects.iter().enumerate().rev() {
            let flat = object.flat.unpack();
            for value in flat.known().map(|(path, scalar)| (path, scalar.text)).chain([ANY]) {
                let queue = index.queues.entry(Hashed::of((&object.change.type_name, value))).or_default();
                index.links.push(Link { object: at as u32, next: queue.first });
                *queue = Queue { first: index.links.len() as u32 - 1, length: queue.length + 1 };
            }
        }
        index
    }

    /// The positions of the deletions that share a creation's rarest argument, from the first that is not taken.
    /// `lacking` is told the path of each argument whose value no deletion has.
    pub fn sharing_rarest(
        &mut self,
        plan: &Plan,
        planned: &Object,
        is_taken: &[bool],
        lacking: &mut dyn FnMut(&str),
    ) -> Option<impl Iterator<Item = usize> + use<'_>> {
        let queues = planned.arguments(plan).chain([ANY]).filter_map(|value @ (path, _)| {
            let key = Hashed::of((&planned.change.type_name, value));
            let Some(queue) = self.queues.get(&key) else {
                lacking(path);
                return None;
            };
            (queue.length > 0).then_some((queue.length, value, key))
        });
        let (.., key) = queues.min_by_key(|&(length, value, _)| (length, value))?;
        let (queue, links) = (self.queues.get_mut(&key)?, &self.links);
        while queue.length > 0 && is_taken[links[queue.first as usize].object as usize] {
            *queue = Queue { first: links[queue.first as usize].next, length: queue.length - 1 };
        }
        let members = successors(Some(links[queue.first as usize]), |link| Some(links[link.next as usize]));
        Some(members.take(queue.length as usize).map(|link| link.object as usize))
    }
}
