//! Sets and maps that keep a 64-bit hash in place of each key, so that indexing every value of a plan stays small.
//!
//! Two keys with one hash would count as one. That is unlikely even among millions, and could only sway a finding.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, Hash, Hasher, RandomState};
use std::sync::LazyLock;

pub type HashedMap<V> = HashMap<Hashed, V, BuildHasherDefault<Unchanged>>;
pub type HashedSet = HashSet<Hashed, BuildHasherDefault<Unchanged>>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Hashed(u64);

impl Hashed {
    pub fn of(key: impl Hash) -> Self {
        // Random, so that a plan cannot be written to make its values collide.
        static STATE: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self(STATE.hash_one(key))
    }
}

/// Uses a [`Hashed`] as its own hash.
#[derive(Default)]
pub struct Unchanged(u64);

impl Hasher for Unchanged {
    fn write(&mut self, _: &[u8]) {
        unreachable!("a `Hashed` is written as one `u64`");
    }

    fn write_u64(&mut self, hash: u64) {
        self.0 = hash;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
