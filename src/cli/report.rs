//! `furrow report`: prints a whole report, for when it was too long for its comment.

use anyhow::{Context, Result};

use super::{ConfigArg, print};
use crate::model::Subject;
use crate::service::reports::Reports;

#[derive(clap::Args)]
pub struct Args {
    /// The report's name, from the end of its comment, such as github/1234/pull/7
    subject: Subject,
    #[command(flatten)]
    config: ConfigArg,
}

pub async fn run(args: Args) -> Result<()> {
    let (config, store) = args.config.open().await?;
    let text = Reports { config: &config, store: &store, subject: &args.subject }.text(super::wants_colour()).await?;
    print(text.with_context(|| format!("there is no report for {}; copy the name from the comment", args.subject))?)
}
