//! Replaces the Git LFS pointers of a checkout with their files. It needs no `git-lfs`, and runs no filter.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use globset::{Glob, GlobSet};
use itertools::Itertools;
use reqwest::Response;
use sha2::{Digest, Sha256};

use super::git::Git;
use crate::model::SOURCE_LIMIT;
use crate::runner::files::{entries, open_regular, remove_file};
use crate::runner::job::Job;
use crate::runner::lfs_client::{self, Pointer};
use crate::runner::module_proxy::TOKEN_HEADER;
use crate::runner::session::Runner;

const LONGEST_POINTER: u64 = 1024;
const DOWNLOADS_AT_ONCE: usize = 8;
/// A file that is left out becomes a link to this. Any use of it then fails, where a pointer would be taken for the file,
/// and a missing one for a deletion.
const LEFT_OUT: &str = "/dev/null/left-out-by-lfs.fetchexclude";

/// Returns the files that it has fetched.
pub async fn fetch(git: &mut Git<'_, '_>) -> Result<Vec<(PathBuf, Pointer)>> {
    let (job, top) = (git.runner.job, git.dir.clone());
    let files = git.files(&[":(attr:filter=lfs)"]).await?;
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let pointers = git.runner.sandboxed(|| Ok(files.iter().filter_map(|path| pointer_at(top.join(path))).collect()));
    let (pointers, settings): (Vec<_>, _) = (pointers?, git.settings(".lfsconfig").await?);
    let setting = |name: &str| settings.iter().rfind(|(key, _)| key == name).map(|(_, value)| value.as_str());

    // A partial checkout has only the project's inputs, so nothing is left out of it.
    let is_partial = job.origin.as_ref().is_some_and(|origin| origin.dir == top && !origin.is_whole);
    let excluded = patterns(setting("lfs.fetchexclude").filter(|_| !is_partial).unwrap_or_default())?;
    let (skipped, wanted): (Vec<_>, Vec<_>) = pointers.into_iter().partition(|(path, _): &(PathBuf, _)| {
        !path.starts_with(&job.dir) && excluded.is_match(path.strip_prefix(&top).unwrap_or(path))
    });
    let leave_out = |path: &Path| remove_file(path).and_then(|()| std::os::unix::fs::symlink(LEFT_OUT, path));
    git.runner.sandboxed(|| skipped.iter().try_for_each(|(path, _)| leave_out(path)))?;
    ensure!(
        wanted.iter().fold(0, |sum: u64, (_, pointer)| sum.saturating_add(pointer.size)) <= SOURCE_LIMIT,
        "The files in Git LFS are over the limit of {} MB\nList those that no project needs under `lfs.fetchexclude` in \
         `.lfsconfig`.",
        SOURCE_LIMIT >> 20
    );
    if !wanted.is_empty() {
        let endpoint = endpoint(git, setting("lfs.url").or(setting("remote.origin.lfsurl"))).await?;
        let downloaded = git.runner.unless_stopped(download_all(job, &endpoint, &wanted)).await;
        downloaded.context("The run was stopped")??;
    }
    // Without the filter, git would take each of them for changed.
    git.for_paths(&["update-index", "--assume-unchanged"], &files).await?;
    Ok(wanted)
}

/// As [`fetch`], in all of a repository's submodules.
pub async fn fetch_for_submodules(git: &mut Git<'_, '_>) -> Result<Vec<(PathBuf, Pointer)>> {
    let mut fetched = Vec::new();
    if git.has(Path::new(".gitmodules")) {
        let list = ["submodule", "--quiet", "foreach", "--recursive", r#"printf '%s\0' "$displaypath""#];
        for path in git.line(&list).await?.split_terminator('\0') {
            let dir = git.dir.join(path);
            fetched.extend(fetch(&mut Git { runner: git.runner, dir }).await?);
        }
    }
    Ok(fetched)
}

/// The engine clones a module with git alone, which leaves the pointers. A further call into the same repository gets a
/// copy of that clone, without `.git`.
pub async fn fetch_for_modules(runner: &mut Runner<'_>) -> Result<()> {
    let job = runner.job;
    if job.origin.as_ref().is_none_or(|origin| origin.has_bundle) {
        return Ok(());
    }
    let modules = || entries(&job.dir.join(".terraform/modules"));
    let (clones, copies): (Vec<_>, Vec<_>) =
        runner.sandboxed(|| Ok(modules().partition(|dir| dir.join(".git").is_dir())))?;
    for clone in clones {
        let mut git = Git { runner, dir: clone.clone() };
        let mut fetched = fetch(&mut git).await?;
        fetched.extend(fetch_for_submodules(&mut git).await?);
        runner.sandboxed(|| {
            for ((file, pointer), copy) in fetched.iter().cartesian_product(&copies) {
                let same_place = copy.join(file.strip_prefix(&clone).unwrap_or(file));
                if let Some((path, _)) = pointer_at(same_place).filter(|(_, other)| other == pointer) {
                    std::fs::copy(file, path)?;
                }
            }
            Ok(())
        })?;
    }
    Ok(())
}

fn pointer_at(path: PathBuf) -> Option<(PathBuf, Pointer)> {
    let mut text = String::new();
    path.symlink_metadata().ok().filter(|file| file.is_file() && file.len() <= LONGEST_POINTER)?;
    open_regular(&path).ok()?.read_to_string(&mut text).ok()?;
    Some((path, Pointer::parse(&text)?))
}

/// A list such as `media,*.psd`. As in `.gitignore`, a name without a slash matches at any depth.
pub fn patterns(list: &str) -> Result<GlobSet> {
    let items = list.split(',').map(|item| item.trim().trim_end_matches('/')).filter(|item| !item.is_empty());
    let anchored =
        items.map(|item| if item.contains('/') { item.trim_start_matches('/').into() } else { format!("**/{item}") });
    let globs = anchored.flat_map(|item: String| [Glob::new(&item), Glob::new(&format!("{item}/**"))]);
    Ok(GlobSet::new(globs.collect::<Result<Vec<_>, _>>().context("`lfs.fetchexclude` is not valid\npattern")?)?)
}

/// The LFS server's URL. git rewrites one on the run's own forge to the proxy's.
async fn endpoint(git: &mut Git<'_, '_>, configured: Option<&str>) -> Result<String> {
    let url = match configured {
        Some(url) => url.to_owned(),
        None => lfs_client::endpoint_of(&git.remote(&["ls-remote", "--get-url", "origin"]).await?),
    };
    git.remote(&["ls-remote", "--get-url", "--", url.trim_end_matches('/')]).await
}

async fn download_all(job: &Job, endpoint: &str, files: &[(PathBuf, Pointer)]) -> Result<()> {
    let proxy = job.origin.as_ref().and_then(|origin| origin.proxy.as_ref());
    let token = proxy.filter(|(url, _)| endpoint.starts_with(&format!("{url}/"))).map(|(_, token)| token);
    let client = if token.is_some() { lfs_client::builder().no_proxy() } else { lfs_client::builder() }.build()?;
    let open = async |pointer: &Pointer| match token {
        Some(token) => {
            let request = client.get(format!("{endpoint}/objects/{}/{}", pointer.oid, pointer.size));
            let reply = request.header(TOKEN_HEADER, token).send().await.map_err(reqwest::Error::without_url)?;
            ensure!(reply.status().is_success(), "{}", reply.text().await?);
            Ok(reply)
        }
        None => lfs_client::download(&client, endpoint, None, pointer).await,
    };
    let download = async |(path, pointer): &(PathBuf, Pointer)| {
        let saved = async { save(job, open(pointer).await?, path, pointer).await }.await;
        let name = job.origin.as_ref().and_then(|origin| path.strip_prefix(&origin.dir).ok()).unwrap_or(path);
        saved.with_context(|| {
            format!(
                "The Git LFS file {} cannot be fetched\nPush it with `git lfs push`, and plan again. If no project needs it, \
                 list it under `lfs.fetchexclude` in `.lfsconfig`. Cause",
                name.display()
            )
        })
    };
    stream::iter(files).map(download).buffer_unordered(DOWNLOADS_AT_ONCE).try_collect().await
}

async fn save(job: &Job, mut reply: Response, path: &Path, pointer: &Pointer) -> Result<()> {
    let mut file = job.project_sandbox().within(|| File::create(path))?;
    let (mut hash, mut size) = (Sha256::new(), 0);
    while let Some(chunk) = reply.chunk().await.map_err(reqwest::Error::without_url)? {
        size += chunk.len() as u64;
        ensure!(size <= pointer.size, "it is longer than its pointer says");
        hash.update(&chunk);
        file.write_all(&chunk)?;
    }
    ensure!(hex::encode(hash.finalize()) == pointer.oid, "its content does not match its pointer");
    Ok(())
}
