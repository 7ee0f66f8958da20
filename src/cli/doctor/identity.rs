//! The doctor's check of what clouds find at the issuer's URL.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::Value;

use super::Checkup;
use crate::cli::repos;
use crate::config::{RepoConfig, ServerConfig};
use crate::identity::documents;

/// A failure is only a warning, since clouds may reach what this machine cannot.
pub(super) async fn check(config: &ServerConfig, checkup: &Checkup) {
    let Some(issuer) = config.issuer().filter(|_| config.repos.iter().any(RepoConfig::has_identities)) else { return };
    match published(config, issuer).await {
        Ok(()) => checkup.ok("issuer", format!("{issuer} publishes every key that signs, or is about to")),
        Err(error) => {
            checkup.warn("issuer", format!("{error:#}; start furrow, or publish what `furrow identity export` writes"))
        }
    }
}

async fn published(config: &ServerConfig, issuer: &str) -> Result<()> {
    let client = reqwest::Client::builder().timeout(Duration::from_secs(5)).build()?;
    let get = async |path: &str| {
        let read =
            async { client.get(format!("{issuer}{path}")).send().await?.error_for_status()?.json::<Value>().await };
        read.await.ok().with_context(|| format!("there is no document at {issuer}{path}, from here"))
    };
    ensure!(get(documents::DISCOVERY).await?["issuer"] == issuer, "the document at {issuer} names another issuer");
    let store = repos::store(config).await?.with_context(|| format!("the keys at {issuer} are another store's"))?;
    let found = get(documents::KEYS).await?;
    let own = documents::keys(&store.signing_keys().await?, Timestamp::now());
    for key in own["keys"].as_array().into_iter().flatten() {
        ensure!(
            found["keys"].as_array().is_some_and(|found| found.contains(key)),
            "{issuer} lacks the key {}",
            key["kid"]
        );
    }
    Ok(())
}
