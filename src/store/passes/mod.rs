//! What a pass reads before it decides, and what it writes afterwards.

pub mod commit;
mod outbox;
pub mod records;
