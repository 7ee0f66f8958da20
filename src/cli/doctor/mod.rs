//! `furrow doctor`: checks everything that the service depends on, and says how to fix each failure.

mod forges;
mod identity;
mod trial;

use std::fmt::Display;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};

use super::{ConfigArg, print, repos};
use crate::config::ServerConfig;
use crate::plan::Secrets;
use crate::runs::Cluster;
use crate::{runner, source};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigArg,
    /// Repositories to check, as OWNER/NAME or FORGE/OWNER/NAME
    #[arg(value_name = "REPOSITORY")]
    repos: Vec<String>,
    /// Create each repository's webhook, or replace a wrong one. The token needs permission to manage webhooks
    #[arg(long)]
    fix: bool,
    /// Then take a scratch pull request through a plan, an apply and a teardown. `furrow serve` must be running
    #[arg(long, requires = "repos")]
    trial: bool,
}

impl Args {
    pub(super) fn fixing(config: ConfigArg, repo: String) -> Self {
        Self { config, repos: vec![repo], fix: true, trial: false }
    }
}

/// Counts failures, and prints each result at once, because a forge may be slow to answer.
#[derive(Default)]
struct Checkup {
    failures: usize,
    secrets: Secrets,
}

impl Checkup {
    fn say(&self, verdict: &str, topic: &str, text: impl Display) {
        let text = self.secrets.redact(&format!("{text:#}")).replace(char::is_control, " ");
        print(format!("{verdict:<5} {topic:<12} {text}\n")).ok();
    }

    fn ok(&self, topic: &str, text: impl Display) {
        self.say("ok", topic, text);
    }

    fn warn(&self, topic: &str, text: impl Display) {
        self.say("warn", topic, text);
    }

    fn fail(&mut self, topic: &str, text: impl Display) {
        self.failures += 1;
        self.say("FAIL", topic, text);
    }

    /// The result's value. An error is a failed check.
    fn or_fail<T>(&mut self, topic: &str, result: Result<T, impl Display>) -> Option<T> {
        result.map_err(|error| self.fail(topic, error)).ok()
    }

    fn record(&mut self, topic: &str, result: Result<String>) {
        if let Some(text) = self.or_fail(topic, result) {
            self.ok(topic, text);
        }
    }
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let mut checkup = Checkup::default();
    if let Some(config) = checkup.or_fail("config", ServerConfig::load(&args.config.config)) {
        checkup.secrets = config.secrets.clone();
        checkup.ok("config", "the configuration is valid, and its secrets are set");
        let known = check_machine(&config, &mut checkup).await;
        forges::check(&config, &args, known, &mut checkup).await;
        public_url(&config, &checkup).await;
        identity::check(&config, &checkup).await;
        for typed in args.repos.iter().filter(|_| args.trial) {
            trial::run(&config, typed, &mut checkup).await;
        }
    }
    print(match checkup.failures {
        0 => "\nNothing failed.\n".to_owned(),
        1 => "\n1 check failed.\n".to_owned(),
        many => format!("\n{many} checks failed.\n"),
    })?;
    Ok(if checkup.failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Checks git, the engines, the sandbox and the store. Returns the store's repositories, by forge and path.
async fn check_machine(config: &ServerConfig, checkup: &mut Checkup) -> Vec<(String, String)> {
    checkup.record("git", source::check_version().map(|()| "the version is new enough".into()));
    for program in runner::programs(config) {
        checkup.record("engine", program.and_then(|program| runner::version(&program)));
    }
    match which::which("terragrunt") {
        Ok(_) => checkup.record("terragrunt", runner::terragrunt().and_then(|program| runner::version(&program))),
        Err(_) => checkup.ok("terragrunt", "it is not on PATH; install it there if a repository has Terragrunt units"),
    }
    match (&config.kubernetes, runner::sandbox_shortfall(config.sandbox)) {
        (Some(settings), _) => {
            let checked = Cluster::new(settings.clone()).check(&config.data_dir).await;
            let said = format!("the cluster would take a run's Job in {}; no pod was started", settings.namespace);
            checkup.record("kubernetes", checked.map(|()| said));
        }
        (None, Ok(None)) => checkup.ok("sandbox", "runs are confined by Landlock"),
        (None, Ok(Some(shortfall))) => checkup.warn("sandbox", shortfall),
        (None, Err(error)) => checkup.fail("sandbox", error),
    }
    checkup.record("data_dir", data_dir(config));
    let kind = if config.database_url.is_some() { "PostgreSQL" } else { "SQLite" };
    let known = checkup.or_fail("database", repos::stored(config).await);
    match known {
        Some(Some(_)) => checkup.ok("database", format!("{kind}, and the encryption key matches")),
        Some(None) => {
            checkup.ok("database", format!("{kind}, whose tables `furrow serve` creates or migrates when it starts"))
        }
        None => {}
    }
    known.flatten().unwrap_or_default()
}

fn data_dir(config: &ServerConfig) -> Result<String> {
    let dir = &config.data_dir;
    let nearest = dir.ancestors().find(|dir| dir.exists()).unwrap_or(dir);
    tempfile::tempfile_in(nearest).with_context(|| {
        format!(
            "make {} writable by furrow's user, or change `data_dir`: cannot write in {}",
            dir.display(),
            nearest.display()
        )
    })?;
    Ok(format!("{} can be written to", dir.display()))
}

async fn public_url(config: &ServerConfig, checkup: &Checkup) {
    let Some((url, root)) = config.public_url.as_ref().zip(config.public_root()) else { return };
    if answers(root).await {
        checkup.ok("public_url", format!("furrow answers at {url}"));
    } else {
        checkup.warn("public_url", format!("furrow does not answer at {url} from here; start it, and check the proxy"));
    }
}

async fn answers(root: &str) -> bool {
    let Ok(client) = reqwest::Client::builder().timeout(Duration::from_secs(5)).build() else { return false };
    client.get(format!("{root}/healthz")).send().await.is_ok_and(|answer| answer.status().is_success())
}
