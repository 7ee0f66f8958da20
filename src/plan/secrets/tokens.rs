//! Finds furrow's own identity tokens by their form, so that none has to be stored in order to be hidden.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

/// `{"kid":"furrow-` in base64.
const START: &str = "eyJraWQiOiJmdXJyb3ct";
/// A signature alone is longer.
const SHORTEST: usize = 300;

/// In order, and apart from one another.
pub fn identity_tokens(bytes: &[u8]) -> Vec<Range<usize>> {
    static STARTS: LazyLock<AhoCorasick> = LazyLock::new(|| AhoCorasick::new([START]).expect("one short pattern"));
    let (mut tokens, mut from) = (Vec::new(), 0);
    while let Some(found) = bytes.get(from..).filter(|rest| rest.len() >= SHORTEST).and_then(|rest| STARTS.find(rest)) {
        let start = from + found.start();
        from = start + bytes[start..].iter().take_while(|c| c.is_ascii_alphanumeric() || b"-_.".contains(c)).count();
        tokens.extend((from - start >= SHORTEST).then_some(start..from));
    }
    tokens
}
