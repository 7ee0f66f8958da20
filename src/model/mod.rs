//! The plain data that every other module speaks in. Nothing here does I/O.
//!
//! Types that derive `Deserialize` are stored as JSON, and what one release stored must open in
//! every later one: add fields with `#[serde(default)]`, and rename nothing.

mod checks;
mod conversation;
mod environment;
mod event;
mod finding;
mod forge;
mod ids;
mod keyword;
mod limit;
mod objects;
mod people;
mod progress;
mod project;
mod records;
mod rules;
mod run;
mod subject;
mod time;

pub use checks::*;
pub use conversation::*;
pub use environment::*;
pub use event::*;
pub use finding::*;
pub use forge::*;
pub use ids::*;
pub(crate) use keyword::keyword;
pub use limit::*;
pub use objects::*;
pub use people::*;
pub use progress::*;
pub use project::*;
pub use records::*;
pub use rules::*;
pub use run::*;
pub use subject::*;
pub use time::*;
