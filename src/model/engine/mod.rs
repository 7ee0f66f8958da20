//! OpenTofu and Terraform: which one a project gets, their versions, and their options.

mod choice;
mod option;
mod version;

pub use choice::*;
pub use option::*;
pub use version::*;
