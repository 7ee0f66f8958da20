//! `furrow validate`: checks the checkout's projects file, and lists its projects.

use std::process::ExitCode;

use anyhow::{Result, bail};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result<ExitCode> {
    bail!("this version cannot do that")
}
