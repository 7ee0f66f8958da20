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
        static SEEDS: LazyLock<[u64; 2]> = LazyLock::new(|| [0, 1].map(|at| RandomState::new().hash_one(at)));
        let [state, factor] = *SEEDS;
        let mut hasher = Folding { state, factor };
        key.hash(&mut hasher);
        Self(hasher.finish())
    }
}

/// Mixes by multiplying, and folding the two halves of the product together. For short texts that is several times
/// faster than the standard hasher.
struct Folding {
    state: u64,
    factor: u64,
}

impl Hasher for Folding {
    fn write(&mut self, bytes: &[u8]) {
        self.write_usize(bytes.len());
        let (words, rest) = bytes.as_chunks();
        for word in words {
            self.write_u64(u64::from_le_bytes(*word));
        }
        self.write_u64(rest.iter().fold(0, |word, byte| word << 8 | u64::from(*byte)));
    }

    fn write_u8(&mut self, byte: u8) {
        self.write_u64(byte.into());
    }

    fn write_usize(&mut self, number: usize) {
        self.write_u64(number as u64);
    }

    fn write_u64(&mut self, word: u64) {
        let product = u128::from(self.state ^ word) * u128::from(self.factor);
        self.state = product as u64 ^ (product >> 64) as u64;
    }

    fn finish(&self) -> u64 {
        self.state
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
