//! `furrow init`: writes a `furrow.yaml` for the checkout.

use std::process::ExitCode;

use anyhow::{Result, bail};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result<ExitCode> {
    bail!("this version cannot do that")
}
