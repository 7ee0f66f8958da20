//! `furrow doctor`: checks all that the service depends on, and says how to mend what fails.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use super::{ConfigArg, print};
use crate::config::{ForgeConfig, ServerConfig};
use crate::forge::{self, Forge, ForgeError, Right};
use crate::model::Repo;
use crate::store::Store;
use crate::{engine, source};

/// Of those that the store knows, when none is named.
const MOST_REPOS: usize = 20;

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
    secrets: crate::plan::Secrets,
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
            forges(&config, &args, known, &mut checkup).await;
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
    for program in engine::programs(config) {
        checkup.judge("engine", program.and_then(|program| engine::version(&program)));
    }
    match engine::sandbox_shortfall(config.sandbox) {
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

async fn forges(config: &ServerConfig, args: &Args, known: Vec<(String, String)>, checkup: &mut Checkup) {
    let mut repos = BTreeSet::new();
    for typed in &args.repos {
        match named_repo(config, typed) {
            Ok(repo) => drop(repos.insert(repo)),
            Err(error) => checkup.fail("repository", error),
        }
    }
    if args.repos.is_empty() {
        repos.extend(config.repos.iter().filter_map(|repo| repo.exact.clone()));
        repos.extend(known.into_iter().filter(|(forge, path)| config.repo(forge, path).is_some()).take(MOST_REPOS));
    }
    for settings in &config.forges {
        let Some(forge) = signed_in(settings, checkup).await else { continue };
        for (_, path) in repos.iter().filter(|(forge, _)| *forge == settings.name) {
            let Some(repo) = repository(forge.as_ref(), path, checkup).await else { continue };
            if args.fix {
                let made = fix_webhook(forge.as_ref(), &repo, webhook_url(config, settings)).await;
                checkup.judge("webhook", made.context(repo.path));
            } else {
                webhook(forge.as_ref(), &repo, settings, config, checkup).await;
            }
        }
    }
    if repos.is_empty() && args.repos.is_empty() {
        checkup.warn("repository", "none is known yet; name one to check, as in `furrow doctor acme/infra`");
    }
}

/// A forge's name or URL in front comes before a bare path, which an earlier forge's `**` would match.
fn named_repo(config: &ServerConfig, typed: &str) -> Result<(String, String)> {
    let typed = typed.trim().trim_end_matches('/').trim_end_matches(".git");
    let with_forge = config.forges.iter().filter_map(|forge| {
        let starts = [forge.name.as_str(), forge.url.as_str().trim_end_matches('/')];
        Some((forge, starts.into_iter().find_map(|start| typed.strip_prefix(start)?.strip_prefix('/'))?))
    });
    let mut readings = with_forge.chain(config.forges.iter().map(|forge| (forge, typed)));
    let (forge, path) = readings.find(|(forge, path)| config.repo(&forge.name, path).is_some()).with_context(|| {
        format!("no [[repo]] matches {typed}, so it would be ignored; add one, or check the spelling")
    })?;
    Ok((forge.name.clone(), path.to_owned()))
}

async fn signed_in(settings: &ForgeConfig, checkup: &mut Checkup) -> Option<std::sync::Arc<dyn Forge>> {
    let attempt = async {
        let forge = forge::connect(settings)?;
        Ok((forge.identity().await?, forge))
    };
    match attempt.await {
        Ok((bot, forge)) => {
            checkup.say("ok", "token", format!("`{}` knows furrow as {}", settings.name, bot.login));
            return Some(forge);
        }
        Err(error @ (ForgeError::Unavailable(_) | ForgeError::NotFound(_) | ForgeError::RateLimited(_))) => checkup
            .fail("token", format!("`{}` cannot be asked: {error}; check its `url`, and the network", settings.name)),
        Err(error) => {
            checkup.fail("token", format!("`{}`: {error}; make a new token, as docs/forges.md says", settings.name))
        }
    }
    None
}

async fn repository(forge: &dyn Forge, path: &str, checkup: &mut Checkup) -> Option<Repo> {
    let attempt = async {
        let repo = forge.repo_by_path(path).await?;
        forge.lacks(&repo).await.map(|lacks| (repo, lacks))
    };
    let (repo, lacks) = match attempt.await {
        Ok(found) => found,
        Err(error) => {
            checkup.fail(
                "permissions",
                format!("{path}: {error}; check the name, and give furrow's account write access"),
            );
            return None;
        }
    };
    for lack in &lacks {
        let text = format!("{path}: furrow cannot {}; it needs {}", lack.right, lack.remedy);
        if lack.right == Right::Push { checkup.warn("permissions", text) } else { checkup.fail("permissions", text) }
    }
    if lacks.is_empty() {
        checkup.say("ok", "permissions", format!("{path}: furrow has all that it needs"));
    }
    Some(repo)
}

async fn fix_webhook(forge: &dyn Forge, repo: &Repo, url: Option<String>) -> Result<String> {
    let url = url.context("set `public_url`, which is where the webhook would lead")?;
    let remedy = "run this once with the token of an administrator of the repository, or add the webhook by hand";
    forge.ensure_webhook(repo, &url).await.map_err(|error| anyhow!("{error}; {remedy}"))?;
    Ok(format!("{}: it now leads to {url}, with furrow's secret and events", repo.path))
}

async fn webhook(forge: &dyn Forge, repo: &Repo, settings: &ForgeConfig, config: &ServerConfig, checkup: &mut Checkup) {
    let (path, route, url) = (&repo.path, webhook_route(settings), webhook_url(config, settings));
    let hooks = match forge.webhooks(repo).await {
        Ok(hooks) => hooks,
        Err(error) => {
            let text =
                format!("{path}: its webhooks cannot be read ({error}); see for yourself that one leads to {route}");
            return checkup.warn("webhook", text);
        }
    };
    let is_furrows = |hook: &&forge::Webhook| match url.as_ref().filter(|_| config.public_url.is_some()) {
        Some(url) => hook.leads_to(url),
        None => hook.url.trim_end_matches('/').ends_with(&route),
    };
    let fault = match hooks.iter().filter(is_furrows).min_by_key(|hook| (!hook.active, hook.missing_events.len())) {
        None => format!("none leads to {}, unless its organisation or group has one", url.unwrap_or(route)),
        Some(hook) if !hook.active => "its webhook is turned off".to_owned(),
        Some(hook) if !hook.missing_events.is_empty() => {
            format!("its webhook does not send {}", hook.missing_events.join(", "))
        }
        Some(_) => {
            return checkup.say(
                "ok",
                "webhook",
                format!("{path}: it is on, and sends every event; no forge shows its secret"),
            );
        }
    };
    checkup.fail("webhook", format!("{path}: {fault}; run `furrow doctor --fix {path}`"));
}

fn webhook_route(forge: &ForgeConfig) -> String {
    format!("/webhooks/{}", forge.name)
}

/// Without `public_url`, a forge on this machine reaches furrow where it listens.
fn webhook_url(config: &ServerConfig, forge: &ForgeConfig) -> Option<String> {
    let is_local =
        matches!(forge.url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) && config.listen.ip().is_loopback();
    let local = (is_local && config.listen.port() != 0).then(|| format!("http://{}", config.listen));
    Some(config.public_root().map(str::to_owned).or(local)? + &webhook_route(forge))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repository_is_on_the_forge_that_it_names() {
        let dir = tempfile::tempdir().unwrap();
        let secrets = "token = { file = 'secret' }\nwebhook_secret = { file = 'secret' }";
        let forges =
            ["gitlab", "github"].map(|kind| format!("[[forge]]\nname = '{kind}'\nkind = '{kind}'\n{secrets}\n"));
        let path = dir.path().join("furrow.toml");
        std::fs::write(&path, format!("data_dir = 'data'\n{}[[repo]]\nmatch = '**'", forges.concat())).unwrap();
        std::fs::write(dir.path().join("secret"), "hunter2").unwrap();
        let config = ServerConfig::load(&path).unwrap();
        for (typed, forge) in
            [("acme/infra", "gitlab"), ("github/acme/infra", "github"), ("https://github.com/acme/infra.git", "github")]
        {
            assert_eq!(named_repo(&config, typed).unwrap(), (forge.into(), "acme/infra".into()), "{typed}");
        }
    }
}
