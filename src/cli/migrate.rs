//! `furrow migrate`: copies a SQLite store into an empty PostgreSQL database.

use std::process::ExitCode;

use anyhow::{Result, bail};

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_: Args) -> Result<ExitCode> {
    bail!("this version cannot do that")
}
