//! furrow plans, applies and tears down OpenTofu and Terraform from pull requests.
//!
//! The product is the `furrow` binary; the library offers nothing but its entry point.
//! `ARCHITECTURE.md` is the map of the modules.

#![cfg_attr(fuzzing, allow(dead_code, unused_imports))]

mod cli;
mod command;
mod config;
mod daemon;
mod decide;
mod disk;
mod findings;
mod forge;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
mod identity;
mod model;
mod parser_stack;
mod paths;
mod plan;
mod pod;
mod reconcile;
mod report;
mod runner;
mod runs;
mod runtime;
mod service;
mod shallow_hcl;
mod source;
mod store;
mod suggest;
mod text;
mod web;

// Without it, a fuzz build compiles only what the targets reach.
#[cfg(not(fuzzing))]
pub use cli::run;
