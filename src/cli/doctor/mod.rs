//! `furrow doctor`: checks all that the service depends on, and says how to mend what fails.

mod forges;

use std::fmt::Display;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};

use super::{ConfigArg, print};
use crate::config::ServerConfig;
use crate::plan::Secrets;
use crate::store::Store;
use crate::{runner, source};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigArg,
    /// Repositories to check, as OWNER/NAME or FORGE/OWNER/NAME
    #[arg(value_name = "REPOSITORY")]
    repos: Vec<String>,
    /// Create each repository's webhook, or put a right one in its place. The token must be allowed to
    #[arg(long)]
    fix: bool,
}

/// Prints each verdict as it is reached, since a forge may take its time.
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

    fn warn(&self, topic: &str, text: impl Display) {
        self.say("warn", topic, text);
    }

    fn fail(&mut self, topic: &str, text: impl Display) {
        self.failures += 1;
        self.say("FAIL", topic, text);
    }

    fn judge(&mut self, topic: &str, result: Result<String>) {
        match result {
            Ok(finding) => self.say("ok", topic, finding),
            Err(error) => self.fail(topic, error),
        }
    }
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let mut checkup = Checkup::default();
    match ServerConfig::load(&args.config.config) {
        Ok(config) => {
            checkup.secrets = config.secrets.clone();
            checkup.say("ok", "config", "it is valid, and its secrets are set");
            let known = machine(&config, &mut checkup).await;
            forges::check(&config, &args, known, &mut checkup).await;
            public_url(&config, &checkup).await;
        }
        Err(error) => checkup.fail("config", error),
    }
    print(match checkup.failures {
        0 => "\nNothing failed.\n".to_owned(),
        1 => "\n1 check failed.\n".to_owned(),
        many => format!("\n{many} checks failed.\n"),
    })?;
    Ok(if checkup.failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Returns the repositories that the store knows, by forge and path.
async fn machine(config: &ServerConfig, checkup: &mut Checkup) -> Vec<(String, String)> {
    checkup.judge("git", source::check_version().map(|()| "it is new enough".into()));
    for program in runner::programs(config) {
        checkup.judge("engine", program.and_then(|program| runner::version(&program)));
    }
    match runner::sandbox_shortfall(config.sandbox) {
        Ok(None) => checkup.say("ok", "sandbox", "runs are confined by Landlock"),
        Ok(Some(shortfall)) => checkup.warn("sandbox", shortfall),
        Err(error) => checkup.fail("sandbox", error),
    }
    checkup.judge("data_dir", data_dir(config));
    if config.database_url.is_none() && !Store::exists(&config.data_dir) {
        checkup.say("ok", "database", "SQLite, which `furrow serve` makes when it first starts");
        return Vec::new();
    }
    let kind = if config.database_url.is_some() { "PostgreSQL" } else { "SQLite" };
    let mut known = Vec::new();
    let opened = async {
        let store = Store::of(config).await?;
        if !store.is_up_to_date().await? {
            return Ok(format!("{kind}, whose tables `furrow serve` makes or brings up to date when it starts"));
        }
        known.extend(store.repos().await?.into_iter().map(|repo| (repo.key.forge, repo.path)));
        Ok(format!("{kind}, and the key opens it"))
    };
    checkup.judge("database", opened.await);
    known
}

fn data_dir(config: &ServerConfig) -> Result<String> {
    let dir = &config.data_dir;
    let nearest = dir.ancestors().find(|dir| dir.exists()).unwrap_or(dir);
    tempfile::tempfile_in(nearest).with_context(|| {
        format!("give furrow's user {}, or change `data_dir`: it cannot write in {}", dir.display(), nearest.display())
    })?;
    Ok(format!("{} can be written to", dir.display()))
}

async fn public_url(config: &ServerConfig, checkup: &Checkup) {
    let Some((url, root)) = config.public_url.as_ref().zip(config.public_root()) else { return };
    if answers(root).await {
        checkup.say("ok", "public_url", format!("furrow answers at {url}"));
    } else {
        checkup.warn("public_url", format!("furrow does not answer at {url} from here; start it, and check the proxy"));
    }
}

async fn answers(root: &str) -> bool {
    let Ok(client) = reqwest::Client::builder().timeout(Duration::from_secs(5)).build() else { return false };
    client.get(format!("{root}/healthz")).send().await.is_ok_and(|answer| answer.status().is_success())
}
