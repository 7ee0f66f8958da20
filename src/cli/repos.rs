//! The repositories that a subcommand is about.

use anyhow::{Context, Result};

use crate::config::ServerConfig;
use crate::store::Store;

/// Resolves `FORGE/OWNER/NAME`, a URL, or `OWNER/NAME`. The last is tried last, because any forge's `**` matches it.
pub(super) fn named(config: &ServerConfig, typed: &str) -> Result<(String, String)> {
    let typed = typed.trim().trim_end_matches('/').trim_end_matches(".git");
    let with_forge = config.forges.iter().filter_map(|forge| {
        let starts = [forge.name.as_str(), forge.url.as_str().trim_end_matches('/')];
        Some((forge, starts.into_iter().find_map(|start| typed.strip_prefix(start)?.strip_prefix('/'))?))
    });
    let mut readings = with_forge.chain(config.forges.iter().map(|forge| (forge, typed)));
    let (forge, path) = readings.find(|(forge, path)| config.repo(&forge.name, path).is_some()).with_context(|| {
        format!("no [[repo]] or FURROW_REPOS matches {typed}, so it would be ignored; add it, or check the spelling")
    })?;
    Ok((forge.name.clone(), path.to_owned()))
}

/// `None` until `furrow serve` has made or migrated it.
pub(super) async fn store(config: &ServerConfig) -> Result<Option<Store>> {
    if config.database_url.is_none() && !Store::exists(&config.data_dir) {
        return Ok(None);
    }
    let store = Store::of(config).await?;
    Ok(store.is_up_to_date().await?.then_some(store))
}

/// That store's repositories, by forge and path.
pub(super) async fn stored(config: &ServerConfig) -> Result<Option<Vec<(String, String)>>> {
    let Some(store) = store(config).await? else { return Ok(None) };
    Ok(Some(store.repos().await?.into_iter().map(|repo| (repo.key.forge, repo.path)).collect()))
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
            assert_eq!(named(&config, typed).unwrap(), (forge.into(), "acme/infra".into()), "{typed}");
        }
    }
}
