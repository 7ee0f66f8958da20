//! The command line: parses arguments and hands over to one file for each subcommand.

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(name = "furrow", version, about)]
struct Cli {}

/// Runs the `furrow` program with this process's arguments.
pub fn run() -> ExitCode {
    Cli::parse();
    ExitCode::SUCCESS
}
