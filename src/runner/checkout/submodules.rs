//! Fetches a checkout's submodules. Those on the run's own forge go through the module proxy.

use anyhow::{Context, Result};

use super::git::Git;
use super::lfs;

pub async fn fetch(git: &mut Git<'_, '_>) -> Result<()> {
    let settings = git.settings(".gitmodules").await.context("`.gitmodules` cannot be read\ngit")?;
    let paths: Vec<&String> = settings.iter().filter(|(key, _)| key.ends_with(".path")).map(|(_, path)| path).collect();
    // An entry may outlive its submodule. One without an entry has no URL, and stays empty as it does in a clone.
    for path in &paths {
        let literal = format!(":(literal){path}");
        if git.files(&["--stage", &literal]).await?.iter().any(|entry| entry.to_string_lossy().starts_with("160000")) {
            let update = git.remote(&["submodule", "--quiet", "update", "--init", "--recursive", "--", &literal]).await;
            update.with_context(|| format!("The submodule {path} cannot be fetched\n{SKIP_IT}\n\ngit"))?;
        }
    }
    lfs::fetch_for_submodules(git).await.map(drop)
}

const SKIP_IT: &str =
    "Correct its URL or its commit. If no project needs it, give it `update = none` in `.gitmodules`.";
