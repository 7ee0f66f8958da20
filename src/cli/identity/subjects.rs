//! Lists the subjects of repositories' projects, and the commands that make each cloud trust them.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use secrecy::ExposeSecret;

use crate::cli::repos;
use crate::config::ServerConfig;
use crate::identity::trust::Trust;
use crate::identity::{Phase, Principal};
use crate::model::{CredentialsKey, Project, Repo};
use crate::runtime::blocking;
use crate::source::Mirror;
use crate::{forge, runner};

/// What picks a project's credentials.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    name: String,
    ephemeral: bool,
    dir: String,
    workspace: String,
}

/// A shell script, whose first comments list the subjects.
pub(super) async fn script(config: &ServerConfig, issuer: &str, typed: &[String]) -> Result<String> {
    let (mut trust, mut lines, mut seen) = (Trust::default(), vec![format!("# Issuer: {issuer}")], BTreeSet::new());
    for (forge, path) in &repositories(config, typed).await? {
        let (repo, projects) =
            default_projects(config, forge, path).await.with_context(|| format!("cannot read {path}"))?;
        let Some(rules) = config.repo(forge, &repo.path).filter(|_| seen.insert((forge, repo.id))) else { continue };
        let mut listed = BTreeSet::new();
        for Place { name, ephemeral, dir, workspace } in &places(config, (forge, &repo), projects).await? {
            let key = CredentialsKey { dir, ephemeral: *ephemeral, known: Some((name, workspace)) };
            let (identity, is_first) = (rules.identity(key), listed.insert((name, ephemeral)));
            let lack = if identity.is_none() { " has no identity." } else { "" };
            lines.extend(is_first.then(|| format!("#\n# {name:?} in {}{lack}", repo.path)));
            let Some(identity) = identity else { continue };
            for phase in [Phase::Plan].into_iter().chain(rules.settings.apply.then_some(Phase::Apply)) {
                let principal =
                    Principal { forge, repo_path: &repo.path, project: Some(name), ephemeral: *ephemeral, phase };
                lines.extend(is_first.then(|| format!("#   {principal}")));
                let writes = phase == Phase::Apply;
                let (variables, limit) = (rules.credentials(key, writes), config.time_limit(Some(rules), writes));
                let variable = |name: &str| Some(variables.get(name)?.expose_secret().to_owned());
                trust.add(identity, &principal, runner::longest_run(limit.duration()), variable);
            }
        }
    }
    Ok(format!("{}\n\n{}", lines.join("\n"), trust.script(issuer)).trim_end().to_owned() + "\n")
}

async fn repositories(config: &ServerConfig, typed: &[String]) -> Result<BTreeSet<(String, String)>> {
    if !typed.is_empty() {
        return typed.iter().map(|typed| repos::named(config, typed)).collect();
    }
    let named = config.repos.iter().filter_map(|repo| repo.exact.clone());
    let mut all = BTreeSet::from_iter(named.chain(repos::stored(config).await?.unwrap_or_default()));
    all.retain(|(forge, path)| config.repo(forge, path).is_some_and(|repo| repo.has_identities()));
    ensure!(
        !all.is_empty(),
        "no repository with an `identity` is known yet; add one to a [[repo.credentials]], and name the repository, as \
         in `furrow identity acme/infra`"
    );
    Ok(all)
}

/// The default branch's projects, and the environments on record. A teardown runs under the name that its code had, which
/// that branch may no longer have.
async fn places(
    config: &ServerConfig,
    (forge, repo): (&str, &Repo),
    projects: Vec<Project>,
) -> Result<BTreeSet<Place>> {
    let place = |Project { entry, .. }: Project| {
        let workspace = entry.workspace.replace("{pr}", "1");
        Place { name: entry.name.clone(), ephemeral: entry.ephemeral, dir: entry.dir.clone(), workspace }
    };
    let mut places = BTreeSet::from_iter(projects.into_iter().map(place));
    let Some(store) = repos::store(config).await? else { return Ok(places) };
    for environment in store.environments().await?.iter().filter(|it| it.repo.forge == forge && it.repo.id == repo.id) {
        let key = environment.teardown_source().map(|source| source.credentials_key(&environment.project));
        if let Some(CredentialsKey { dir, ephemeral, known: Some((name, workspace)) }) =
            key.filter(|_| environment.is_live())
        {
            places.insert(Place { name: name.into(), ephemeral, dir: dir.into(), workspace: workspace.into() });
        }
    }
    Ok(places)
}

async fn default_projects(config: &ServerConfig, forge: &str, path: &str) -> Result<(Repo, Vec<Project>)> {
    let client = forge::connect(config.forge(forge).context("its forge is not in the server file")?)?;
    let repo = client.repo_by_path(path).await?;
    let rules = config.repo(forge, &repo.path).context("it has been renamed, and matches no [[repo]]")?;
    let (remote, mut settings) = (client.git_remote(&repo).await?, config.scan_settings(forge, &repo, rules));
    settings.engines.versions = runner::engine_versions(config, &settings.engines);
    blocking(move || {
        let scratch = tempfile::tempdir()?;
        let mirror = Mirror::new(scratch.path().to_owned());
        let scan = mirror.scan(&mirror.fetch_one(&remote, &repo.default_branch)?, &Arc::new(settings), None)?;
        Ok((repo, scan.projects.clone()?))
    })
    .await
}
