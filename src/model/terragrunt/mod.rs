//! Terragrunt's units: what their files say, and what a run of one needs.

mod term;
mod unit;

pub use term::*;
pub use unit::*;
