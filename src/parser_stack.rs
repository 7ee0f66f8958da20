//! Runs the recursive HCL parser on a large enough stack, so that deeply nested input cannot crash furrow.

/// Text with more brackets and operators than this is not parsed.
pub const MOST_NESTING: usize = 100_000;
const STACK_PER_LEVEL: usize = if cfg!(debug_assertions) { 48 << 10 } else { 12 << 10 };

/// An upper bound on the parser's recursion depth: the number of brackets and operators in the text.
pub fn nesting(text: &str) -> usize {
    text.bytes().filter(|byte| b"([{!?-+*/%&|<>=".contains(byte)).count()
}

/// Runs `parse`. `None` if `nesting` is over [`MOST_NESTING`], or if the parser panics.
pub fn with_stack_for<T: Send>(nesting: usize, parse: impl FnOnce() -> T + Send) -> Option<T> {
    if nesting > MOST_NESTING {
        return None;
    }
    let thread = std::thread::Builder::new().stack_size((2 << 20) + nesting * STACK_PER_LEVEL);
    std::thread::scope(|scope| thread.spawn_scoped(scope, parse).ok()?.join().ok())
}
