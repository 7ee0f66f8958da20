//! `furrow identity`: what clouds must trust, the public documents, and the rotation of the signing key.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use super::{ConfigArg, print, repos};
use crate::config::ServerConfig;
use crate::identity::trust::Trust;
use crate::identity::{KeyRing, Phase, Principal, documents};
use crate::model::{CredentialsKey, Period, Project};
use crate::runtime::blocking;
use crate::source::Mirror;
use crate::store::{KEY_NOTICE, Store};
use crate::{forge, runner};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigArg,
    /// Repositories, as OWNER/NAME or FORGE/OWNER/NAME [default: all that the server names or knows]
    #[arg(value_name = "REPOSITORY")]
    repos: Vec<String>,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Write the public documents, to be served at the issuer's URL
    Export { dir: PathBuf },
    /// Add a signing key. The old one stays published until its last token has expired
    Rotate {
        /// How long the new key is only published, so that every cloud has it before its first token
        #[arg(long, value_name = "TIME", default_value_t = KEY_NOTICE)]
        after: Period,
        /// For a key that has leaked: sign with the new one now, and withdraw all others. Running runs may fail
        #[arg(long, conflicts_with = "after")]
        revoke: bool,
    },
}

pub async fn run(args: Args) -> Result<()> {
    let config = ServerConfig::load(&args.config.config)?;
    let issuer = config.issuer().context("no project has an identity; add `identity` to a [[repo.credentials]]")?;
    let Some(action) = args.action else { return print(trust(&config, issuer, &args.repos).await?) };
    let store = args.config.open().await?.1;
    match action {
        Action::Export { dir } => export(&store, issuer, &dir).await,
        Action::Rotate { after, revoke } => {
            let now = Timestamp::now();
            let ring = store.rotate_key(if revoke { now } else { now + after }, revoke).await?;
            let is_copied = config.issuer.is_some() || ring.0.iter().any(|key| key.is_exported);
            let remind = "Export the documents again, and publish them before the new key signs.\n";
            print(format!("{}{}", listing(&ring), if is_copied { remind } else { "" }))
        }
    }
}

async fn export(store: &Store, issuer: &str, dir: &Path) -> Result<()> {
    let (ring, mut said) = (store.export_keys().await?, String::new());
    let keys = documents::keys(&ring, Timestamp::now());
    for (path, document) in [(documents::DISCOVERY, documents::discovery(issuer)), (documents::KEYS, keys)] {
        let file = dir.join(path.trim_start_matches('/'));
        let written = std::fs::create_dir_all(file.parent().unwrap_or(dir))
            .and_then(|()| std::fs::write(&file, format!("{document:#}\n")));
        written.with_context(|| format!("cannot write {}", file.display()))?;
        said += &format!("Serve {} as application/json at {issuer}{path}\n", file.display());
    }
    print(format!("{said}{}From now on the key changes only by `furrow identity rotate`.\n", listing(&ring)))
}

fn listing(ring: &KeyRing) -> String {
    let (now, time) = (Timestamp::now(), |at: Timestamp| at.strftime("%F %T UTC").to_string());
    let published = ring.0.iter().filter(|key| ring.is_published(key, now));
    let lines = published.map(|stored| match ring.withdrawn_at(stored) {
        _ if stored.key.id == ring.signer(now).key.id => format!("The key {} signs now.\n", stored.key.id),
        Some(at) if stored.signs_from <= now => format!("The key {} is published until {}.\n", stored.key.id, time(at)),
        _ => format!("The key {} signs from {}.\n", stored.key.id, time(stored.signs_from)),
    });
    lines.collect()
}

/// A shell script, whose first comments list the subjects.
async fn trust(config: &ServerConfig, issuer: &str, typed: &[String]) -> Result<String> {
    let mut all: BTreeSet<_> = typed.iter().map(|typed| repos::named(config, typed)).collect::<Result<_>>()?;
    if typed.is_empty() {
        all.extend(config.repos.iter().filter_map(|repo| repo.exact.clone()));
        all.extend(repos::stored(config).await?.unwrap_or_default());
        all.retain(|(forge, path)| config.repo(forge, path).is_some_and(|repo| repo.identities().next().is_some()));
        ensure!(
            !all.is_empty(),
            "no repository with an identity is known yet; name one, as in `furrow identity acme/infra`"
        );
    }
    let (mut trust, mut script, mut seen) = (Trust::default(), format!("# Issuer: {issuer}\n"), BTreeSet::new());
    for (forge, path) in &all {
        let (path, projects) =
            default_projects(config, forge, path).await.with_context(|| format!("cannot read {path}"))?;
        let Some(repo) = config.repo(forge, &path).filter(|_| seen.insert((forge, path.clone()))) else { continue };
        for Project { entry, .. } in &projects {
            let known = Some((entry.name.as_str(), entry.workspace.as_str()));
            let Some(identity) = repo.identity(CredentialsKey { dir: &entry.dir, ephemeral: entry.ephemeral, known })
            else {
                script += &format!("#\n# {:?} in {path} has no identity.\n", entry.name);
                continue;
            };
            script += &format!("#\n# {:?} in {path}\n", entry.name);
            for phase in [Phase::Plan].into_iter().chain(repo.settings.apply.then_some(Phase::Apply)) {
                let principal = Principal {
                    forge,
                    repo_path: &path,
                    project: Some(&entry.name),
                    ephemeral: entry.ephemeral,
                    phase,
                };
                script += &format!("#   {principal}\n");
                trust.add(identity, &principal);
            }
        }
    }
    Ok(format!("{}\n", format!("{script}\n{}", trust.script(issuer)).trim_end()))
}

/// The repository's path as the forge writes it, and the projects of its default branch.
async fn default_projects(config: &ServerConfig, forge: &str, path: &str) -> Result<(String, Vec<Project>)> {
    let client = forge::connect(config.forge(forge).context("its forge is not in the server file")?)?;
    let repo = client.repo_by_path(path).await?;
    let rules = config.repo(forge, &repo.path).context("it has been renamed, and matches no [[repo]]")?;
    let (remote, mut settings) = (client.git_remote(&repo).await?, config.scan_settings(forge, &repo, rules));
    settings.engines.versions = runner::engine_versions(config, &settings.engines);
    blocking(move || {
        let scratch = tempfile::tempdir()?;
        let mirror = Mirror::new(scratch.path().to_owned());
        let scan = mirror.scan(&mirror.fetch_one(&remote, &repo.default_branch)?, &Arc::new(settings), None)?;
        Ok((repo.path, scan.projects.clone()?))
    })
    .await
}
