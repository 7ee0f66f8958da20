//! The command line: parses arguments and hands over to one file for each subcommand.

mod doctor;
mod envs;
mod examples;
mod identity;
mod init;
mod layouts;
mod listing;
mod logs;
mod migrate;
mod render;
mod report;
mod repos;
mod serve;
mod setup;
mod terminal;
mod validate;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{CommandFactory, Parser};

use self::terminal::{print, wants_colour};
use crate::config::ServerConfig;
use crate::store::{Store, take_data_dir};

#[derive(Parser)]
#[command(name = "furrow", version, about, after_help = examples::FURROW)]
enum Command {
    /// Connect a forge, and write a first server file
    #[command(after_help = examples::SETUP)]
    Setup(setup::Args),
    /// Run the service
    #[command(after_help = examples::SERVE)]
    Serve(ConfigArg),
    /// Print the report on a plan JSON file
    #[command(after_help = examples::RENDER)]
    Render(render::Args),
    /// List environments, or destroy, forget, unlock, restore or repair one
    #[command(after_help = examples::ENVS)]
    Envs(envs::Args),
    /// Print a pull request's whole report and its logs
    #[command(after_help = examples::REPORT)]
    Report(report::Args),
    /// Check a checkout's furrow.yaml or atlantis.yaml, and list its projects
    #[command(after_help = examples::VALIDATE)]
    Validate(validate::Args),
    /// Write a furrow.yaml, from atlantis.yaml or from the roots of a checkout
    #[command(after_help = examples::INIT)]
    Init(init::Args),
    /// Copy a SQLite store into an empty PostgreSQL database
    #[command(after_help = examples::MIGRATE)]
    Migrate(ConfigArg),
    /// Check the server's set-up and a repository's, and say how to fix each problem
    #[command(after_help = examples::DOCTOR)]
    Doctor(doctor::Args),
    /// Print what each cloud must trust for runs' identities, export the public keys, or rotate them
    #[command(after_help = examples::IDENTITY)]
    Identity(identity::Args),
    /// Print completions for a shell
    #[command(after_help = examples::COMPLETIONS)]
    Completions { shell: clap_complete::Shell },
    /// Run the engine once. Only `serve` starts this
    #[command(hide = true)]
    Runner { run_dir: PathBuf },
    /// Carry out one run in a Kubernetes pod. Only its Job starts this
    #[command(hide = true)]
    Pod,
}

#[derive(clap::Args)]
struct ConfigArg {
    /// The server's configuration file
    #[arg(long, value_name = "FILE", env = "FURROW_CONFIG", default_value = "furrow.toml", global = true)]
    config: PathBuf,
}

impl ConfigArg {
    /// Loads the server file and opens its existing store. This works while the service is running.
    async fn open(&self) -> Result<(ServerConfig, Store)> {
        let config = ServerConfig::load(&self.config)?;
        ensure!(
            config.database_url.is_some() || Store::exists(&config.data_dir),
            "there is no store in {}; `furrow serve` makes it",
            config.data_dir.display()
        );
        let store = Store::of(&config).await?;
        if store.is_up_to_date().await? {
            return Ok((config, store));
        }
        let data_dir_lock = config.database_url.is_none().then(|| take_data_dir(&config.data_dir).ok()).flatten();
        ensure!(
            data_dir_lock.is_some(),
            "the store is not in this version's format yet; start this version's `furrow serve` first"
        );
        Ok((config, store.upgraded().await?))
    }
}

/// Runs `work`, then returns without waiting for the threads that watch runners, since a runner can outlive furrow.
fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    // Few threads are needed, because the engine and git do the heavy work, and each thread costs memory.
    let threads = std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 4));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}

/// Runs the `furrow` program with this process's arguments.
pub fn run() -> ExitCode {
    let outcome = match Command::try_parse() {
        Ok(command) => execute(command),
        // clap would exit with 2 on a usage error, but for `render --detailed-exitcode` 2 means "changes".
        Err(error) if error.use_stderr() => {
            error.print().ok();
            return ExitCode::FAILURE;
        }
        Err(help) => help.exit(),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("furrow: {error:#}");
        ExitCode::FAILURE
    })
}

fn execute(command: Command) -> Result<ExitCode> {
    match command {
        Command::Render(args) => return render::run(&args),
        Command::Validate(args) => return validate::run(args),
        Command::Doctor(args) => return block_on(doctor::run(args)),
        Command::Setup(args) => return block_on(setup::run(args)),
        Command::Serve(arg) => block_on(serve::run(&arg.config))?,
        Command::Envs(args) => block_on(envs::run(args))?,
        Command::Report(args) => block_on(report::run(args))?,
        Command::Identity(args) => block_on(identity::run(args))?,
        Command::Pod => block_on(crate::pod::run())?,
        Command::Init(args) => init::run(args)?,
        Command::Migrate(arg) => block_on(migrate::run(&arg.config))?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "furrow", &mut script);
            print(script)?;
        }
        Command::Runner { run_dir } => crate::runner::run_as_runner(&run_dir)?,
    }
    Ok(ExitCode::SUCCESS)
}
