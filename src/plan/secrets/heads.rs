//! Tells where in a text a secret may start, from the first bytes of each.
//!
//! It takes a few bytes for each secret. An automaton of many secrets would take several times the memory of the plan.

/// No spelling is shorter.
const LENGTH: usize = super::SHORTEST_CONFIGURED;
/// One offset in this many is a false candidate, at worst.
const BITS_PER_SECRET: usize = 64;
const FEWEST_BITS: usize = 1 << 15;

/// A bit for the hash of each head.
pub struct Heads(Vec<u64>);

impl Heads {
    pub fn new<'a>(spellings: impl ExactSizeIterator<Item = &'a [u8]>) -> Self {
        let mut heads = Self(vec![0; (spellings.len() * BITS_PER_SECRET).max(FEWEST_BITS) / 64]);
        for head in spellings.filter_map(<[u8]>::first_chunk) {
            let (word, bit) = heads.place(head);
            heads.0[word] |= bit;
        }
        heads
    }

    fn place(&self, head: &[u8; LENGTH]) -> (usize, u64) {
        let hash = u64::from(u32::from_le_bytes(*head)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((((hash >> 32) * self.0.len() as u64) >> 32) as usize, 1 << (hash >> 26 & 63))
    }

    /// Every offset at which a spelling starts, and a few others, in order.
    pub fn candidates(&self, text: &[u8]) -> Vec<usize> {
        let mut offsets = Vec::new();
        for (offset, head) in text.array_windows().enumerate() {
            let (word, bit) = self.place(head);
            if self.0[word] & bit != 0 {
                offsets.push(offset);
            }
        }
        offsets
    }
}
