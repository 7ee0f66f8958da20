//! Runs hcl-edit on a stack that is sized for its input, since it recurses and the input is untrusted.

/// Text with more brackets and operators than this is not parsed.
pub const MOST_NESTING: usize = 100_000;
const STACK_FOR_EACH: usize = if cfg!(debug_assertions) { 48 << 10 } else { 12 << 10 };

/// The most times that the parser could recurse on this text.
pub fn nesting(text: &str) -> usize {
    text.bytes().filter(|byte| b"([{!?-+*/%&|<>=".contains(byte)).count()
}

/// `None` past [`MOST_NESTING`], or if the parser panics.
pub fn with_stack_for<T: Send>(nesting: usize, parse: impl FnOnce() -> T + Send) -> Option<T> {
    if nesting > MOST_NESTING {
        return None;
    }
    let thread = std::thread::Builder::new().stack_size((2 << 20) + nesting * STACK_FOR_EACH);
    std::thread::scope(|scope| thread.spawn_scoped(scope, parse).ok()?.join().ok())
}
