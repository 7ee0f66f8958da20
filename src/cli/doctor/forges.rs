//! The doctor's checks of each forge: the token, its permissions in each repository, and the webhook.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;
use jiff::tz::Offset;

use super::{Args, Checkup};
use crate::cli::repos;
use crate::config::{ForgeAuth, ForgeConfig, ServerConfig};
use crate::forge::{self, Concern, Forge, ForgeError};
use crate::model::Repo;
use crate::runtime::blocking;
use crate::source::Mirror;

/// How many of the store's repositories are checked when the command line names none.
const MOST_REPOS: usize = 20;
const WARNING_DAYS: i32 = 30;

/// `known` are the store's repositories, by forge and path.
pub(super) async fn check(config: &ServerConfig, args: &Args, known: Vec<(String, String)>, checkup: &mut Checkup) {
    let mut repos: BTreeSet<_> =
        args.repos.iter().filter_map(|typed| checkup.or_fail("repository", repos::named(config, typed))).collect();
    if args.repos.is_empty() {
        repos.extend(config.repos.iter().filter_map(|repo| repo.exact.clone()));
        repos.extend(known.into_iter().filter(|(forge, path)| config.repo(forge, path).is_some()).take(MOST_REPOS));
    }
    for settings in &config.forges {
        let Some(forge) = signed_in(settings, checkup).await else { continue };
        concerns(forge.as_ref(), &settings.name, checkup).await;
        for (_, path) in repos.iter().filter(|(forge, _)| *forge == settings.name) {
            let Some(repo) = repository(forge.as_ref(), path, checkup).await else { continue };
            fetch(forge.as_ref(), &repo, checkup).await;
            if args.fix {
                let made = fix_webhook(settings, &repo, webhook_url(config, settings)).await;
                checkup.record("webhook", made.context(repo.path));
            } else {
                webhook(forge.as_ref(), &repo, settings, config, args.trial, checkup).await;
            }
        }
    }
    if repos.is_empty() && args.repos.is_empty() {
        checkup.warn("repository", "none is known yet; name one to check, as in `furrow doctor acme/infra`");
    }
}

async fn signed_in(settings: &ForgeConfig, checkup: &mut Checkup) -> Option<Arc<dyn Forge>> {
    let attempt = async {
        let forge = forge::connect(settings)?;
        Ok((forge.identity().await?, forge))
    };
    let name = &settings.name;
    let with_remedy = |error| match error {
        ForgeError::Unavailable(_) | ForgeError::NotFound(_) | ForgeError::RateLimited(_) => {
            format!(
                "cannot reach `{name}`: {error}; check its `url` and the network, and put a private CA in SSL_CERT_FILE"
            )
        }
        _ => format!("`{name}`: {error}; make a new token, as docs/forges.md says"),
    };
    let (bot, forge) = checkup.or_fail("token", attempt.await.map_err(with_remedy))?;
    checkup.ok("token", format!("furrow signs in to `{name}` as {}", bot.login));
    Some(forge)
}

async fn concerns(forge: &dyn Forge, name: &str, checkup: &mut Checkup) {
    let today = Offset::UTC.to_datetime(Timestamp::now()).date();
    for concern in checkup.or_fail("token", forge.concerns().await).unwrap_or_default() {
        match concern {
            Concern::TokenExpires(day) if day.since(today).is_ok_and(|left| left.get_days() > WARNING_DAYS) => {
                checkup.ok("token", format!("that of `{name}` is valid until {day}"));
            }
            Concern::TokenExpires(day) => checkup.warn("token", format!("that of `{name}` expires on {day}; replace it")),
            Concern::CannotSign(version) => checkup.fail(
                "webhook",
                format!(
                    "`webhook_secret` is a signing token, and GitLab {version} signs nothing, so every webhook would be \
                     refused; use a secret that does not start with `whsec_`"
                ),
            ),
        }
    }
}

/// git has a TLS library and proxy settings of its own, so it can fail where the API works.
async fn fetch(forge: &dyn Forge, repo: &Repo, checkup: &mut Checkup) {
    let attempt = async {
        let (remote, branch) = (forge.git_remote(repo).await?, repo.default_branch.clone());
        blocking(move || {
            let scratch = tempfile::tempdir()?;
            Mirror::new(scratch.path().to_owned()).fetch_one(&remote, &branch)
        })
        .await
    };
    let Repo { path, default_branch, .. } = repo;
    match attempt.await {
        Ok(_) => checkup.ok("fetch", format!("{path}: git fetches {default_branch}")),
        Err(error) if error.to_string().contains("couldn't find remote ref") => {
            checkup.warn("fetch", format!("{path}: {default_branch} has no commit; push one before a pull request"));
        }
        Err(error) => checkup.fail("fetch", format!("{path}: {error:#}; for a private CA, set SSL_CERT_FILE")),
    }
}

async fn repository(forge: &dyn Forge, path: &str, checkup: &mut Checkup) -> Option<Repo> {
    let attempt = async {
        let repo = forge.repo_by_path(path).await?;
        forge.lacks(&repo).await.map(|lacks| (repo, lacks))
    };
    let with_remedy = |error| format!("{path}: {error}; check the name, and give furrow's account write access");
    let (repo, lacks) = checkup.or_fail("permissions", attempt.await.map_err(with_remedy))?;
    for lack in &lacks {
        let text = format!("{path}: furrow cannot {}; it needs {}", lack.right, lack.remedy);
        if lack.right.is_optional() { checkup.warn("permissions", text) } else { checkup.fail("permissions", text) }
    }
    if lacks.is_empty() {
        checkup.ok("permissions", format!("{path}: furrow has all the permissions that it needs"));
    }
    Some(repo)
}

async fn fix_webhook(settings: &ForgeConfig, repo: &Repo, url: Option<String>) -> Result<String> {
    let url = url.context("set `public_url`, which is the address that the webhook needs")?;
    let (mut settings, variable) = (settings.clone(), format!("{:?}_ADMIN_TOKEN", settings.kind).to_uppercase());
    if let (ForgeAuth::Token(token), Ok(admins)) = (&mut settings.auth, std::env::var(&variable)) {
        *token = admins.trim().into();
    }
    let remedy = format!(
        "run `furrow doctor --fix` with the token of an administrator of the repository in {variable}, or add a webhook \
         to {url} by hand"
    );
    forge::connect(&settings)?.ensure_webhook(repo, &url).await.map_err(|error| anyhow!("{error}; {remedy}"))?;
    Ok(format!("{}: the webhook now points to {url}, with furrow's secret and events", repo.path))
}

async fn webhook(
    forge: &dyn Forge,
    repo: &Repo,
    settings: &ForgeConfig,
    config: &ServerConfig,
    is_trial: bool,
    checkup: &mut Checkup,
) {
    let (path, route, url) = (&repo.path, webhook_route(settings), webhook_url(config, settings));
    let hooks = match forge.webhooks(repo).await {
        Ok(hooks) => hooks,
        Err(error) => {
            let text = format!("{path}: cannot read its webhooks ({error}); check by hand that one points to {route}");
            return checkup.warn("webhook", text);
        }
    };
    let is_furrows = |hook: &&forge::Webhook| match url.as_ref().filter(|_| config.public_url.is_some()) {
        Some(url) => hook.leads_to(url),
        None => hook.url.trim_end_matches('/').ends_with(&route),
    };
    let fault = match hooks.iter().filter(is_furrows).min_by_key(|hook| (!hook.active, hook.missing_events.len())) {
        None if is_trial => {
            return checkup
                .warn("webhook", format!("{path} has none of its own; the trial shows whether its owner has"));
        }
        None => format!("no webhook points to {}, unless its organisation or group has one", url.unwrap_or(route)),
        Some(hook) if !hook.active => "its webhook is turned off".to_owned(),
        Some(hook) if !hook.missing_events.is_empty() => {
            format!("its webhook does not send {}", hook.missing_events.join(", "))
        }
        Some(hook) if !hook.missing_optional_events.is_empty() => {
            let events = hook.missing_optional_events.join(", ");
            let text = format!(
                "{path}: its webhook does not send {events}, so labels or checks are noticed late; run \
                 `furrow doctor --fix {path}`"
            );
            return checkup.warn("webhook", text);
        }
        Some(_) => {
            return checkup.ok("webhook", format!("{path}: active, with every event; its secret cannot be checked"));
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
