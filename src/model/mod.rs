//! The plain data that every other module speaks in. Nothing here does I/O.

mod forge;
mod ids;

pub use forge::*;
pub use ids::*;
