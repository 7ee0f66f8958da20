//! furrow plans, applies and tears down OpenTofu and Terraform from pull requests.
//!
//! The product is the `furrow` binary; the library offers nothing but its entry point.
//! `docs/architecture.md` is the map of the modules.

mod cli;
mod config;
mod forge;
mod model;
mod plan;
mod report;

pub use cli::run;
