//! The plain data types that all other modules share. Nothing here does I/O.
//!
//! Types that derive `Deserialize` are stored as JSON, and what one release stored must open in
//! every later one: add fields with `#[serde(default)]`, keep a renamed field's stored name with `#[serde(rename)]`,
//! and make any other change in `store/upgrade.rs`.

mod backend;
mod changed_file;
mod check_run;
mod checks;
mod command_request;
mod engine;
mod finding;
mod forge;
mod ids;
mod keyword;
mod limit;
mod objects;
mod observed_root;
mod operation;
mod outbox;
mod outcome;
mod project;
mod report_view;
mod rules;
mod run;
mod run_source;
mod state_address;
mod state_edit;
mod subject;
mod subject_state;
mod terragrunt;
mod time;

pub use backend::*;
pub use changed_file::*;
pub use check_run::*;
pub use checks::*;
pub use command_request::*;
pub use engine::*;
pub use finding::*;
pub use forge::*;
pub use ids::*;
pub(crate) use keyword::keyword;
pub use limit::*;
pub use objects::*;
pub use observed_root::*;
pub use operation::*;
pub use outbox::*;
pub use outcome::*;
pub use project::*;
pub use report_view::*;
pub use rules::*;
pub use run::*;
pub use run_source::*;
pub use state_address::*;
pub use state_edit::*;
pub use subject::*;
pub use subject_state::*;
pub use terragrunt::*;
pub use time::*;
