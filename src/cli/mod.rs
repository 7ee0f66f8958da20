//! The command line: parses arguments and hands over to one file for each subcommand.

mod render;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(name = "furrow", version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print the report on a plan JSON file
    Render(render::Args),
}

/// Runs the `furrow` program with this process's arguments.
pub fn run() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Render(args) => render::run(&args),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("furrow: {error:#}");
        ExitCode::FAILURE
    })
}
