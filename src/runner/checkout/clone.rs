//! Turns an unpacked source archive into what `git clone --recurse-submodules` would have made.
//!
//! The history is borrowed from furrow's mirror, which a run may read but not write. A partial checkout needs git only
//! if it has attributes, or if a downloaded module turns out to need the rest of the repository.

use anyhow::{Context, Result};

use super::git::Git;
use super::{lfs, local_state, rollback, submodules};
use crate::model::Sha;
use crate::runner::files::{remove_tree, replace};
use crate::runner::job::Origin;
use crate::runner::run_dir::ERRORED_FILE;
use crate::runner::session::Runner;
use crate::source::Mirror;

/// `is_whole` also brings the files and submodules that the archive lacks.
pub async fn complete(runner: &mut Runner<'_>, is_whole: bool) -> Result<()> {
    let Some(origin) = &runner.job.origin else { return Ok(()) };
    let mut git = Git { runner, dir: origin.dir.clone() };
    match add_history(&mut git, origin).await {
        // An environment must still be torn down after its commit is gone. `HEAD` names it all the same.
        Err(_) if origin.has_bundle => return Ok(()),
        added => added.with_context(|| format!("The commit {} cannot be checked out\ngit", origin.commit.short()))?,
    }
    if !origin.has_bundle {
        if is_whole {
            let mut missing = git.files(&["--deleted"]).await?;
            missing.retain(|path| path.iter().all(|part| part != ".terraform") && !path.ends_with(ERRORED_FILE));
            git.for_paths(&["checkout-index"], &missing).await?;
        }
        if origin.has_attributes {
            convert(&mut git).await?;
        }
    }
    if origin.has_attributes || is_whole != origin.is_whole {
        lfs::fetch(&mut git).await?;
    }
    if is_whole {
        git.local(&["update-index", "-q", "--ignore-submodules", "--unmerged", "--refresh"]).await?;
        if !origin.has_bundle {
            submodules::fetch(&mut git).await?;
        }
    }
    Ok(())
}

/// Writes `.git`, and its index.
async fn add_history(git: &mut Git<'_, '_>, origin: &Origin) -> Result<()> {
    let (dir, branch) = (origin.dir.join(".git"), format!("refs/heads/{}", origin.branch));
    let format = if origin.commit.as_str().len() == 64 { "sha256" } else { "sha1" };
    let config = format!(
        "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = {format}\n[remote \"origin\"]\nurl = {}\n\
         fetch = +refs/heads/*:refs/remotes/origin/*\n",
        origin.url
    );
    let objects = origin.mirror.join("objects");
    // The sandbox cannot open a mirror that is made only after git has started.
    let (refs, borrowed) = match objects.is_dir() {
        true => (Mirror::new(origin.mirror.clone()).refs_of_a_clone().unwrap_or_default(), objects),
        false => Default::default(),
    };
    let files = [
        ("HEAD", format!("ref: {branch}\n")),
        (&branch, format!("{}\n", origin.commit)),
        ("config", config),
        ("packed-refs", refs),
        ("info/exclude", format!("{}\n{}\n", local_state::OVERRIDE_FILE, rollback::FILE)),
        ("objects/info/alternates", format!("{}\n", borrowed.display())),
    ];
    git.runner.sandboxed(|| files.iter().try_for_each(|(name, text)| replace(&dir.join(name), text.as_bytes())))?;
    if check_out(git, origin).await.is_ok() {
        return Ok(());
    }
    // The pass ran on another replica, so this mirror is behind. A ref to a missing commit would stop the fetch.
    git.runner.sandboxed(|| remove_tree(&dir.join("refs/heads")))?;
    let wanted = origin.base.iter().chain([&origin.commit]).map(Sha::as_str);
    let fetch = ["fetch", "--quiet", "--tags", "--force", "origin", "+refs/heads/*:refs/remotes/origin/*"];
    let fetched = git.remote(&Vec::from_iter(fetch.into_iter().chain(wanted))).await;
    git.runner.sandboxed(|| replace(&dir.join(&branch), origin.commit.as_str().as_bytes()))?;
    fetched?;
    check_out(git, origin).await
}

/// Moves the branch on to the merge if the base has moved, and reads the tree into the index.
async fn check_out(git: &mut Git<'_, '_>, origin: &Origin) -> Result<()> {
    let head = origin.commit.as_str();
    if let Some(base) = origin.base.as_ref().map(Sha::as_str)
        && !git.line(&["rev-list", "--max-count=1", base, "--not", head]).await?.is_empty()
    {
        // As in the mirror, no attribute has a say in the merge.
        let merge = ["-C", ".git", "--bare", "merge-tree", "--write-tree", "--allow-unrelated-histories", base, head];
        let tree = git.line(&merge).await?;
        // It has the head's time, so that the apply makes the same commit as the plan did.
        let person =
            format!("furrow <furrow@localhost> {} +0000", git.line(&["log", "-1", "--format=%ct", head]).await?);
        let text = format!(
            "tree {tree}\nparent {base}\nparent {head}\nauthor {person}\ncommitter {person}\n\nMerge {}\n",
            origin.branch
        );
        let file = origin.dir.join(".git/MERGE_COMMIT");
        git.runner.sandboxed(|| replace(&file, text.as_bytes()))?;
        let commit = git.line(&["hash-object", "-w", "-t", "commit", ".git/MERGE_COMMIT"]).await?;
        git.local(&["update-ref", "HEAD", &commit]).await?;
    }
    git.local(&["read-tree", "HEAD"]).await.map(drop)
}

/// Writes again the files whose attributes change their line ends, their encoding or their `$Id$`.
async fn convert(git: &mut Git<'_, '_>) -> Result<()> {
    let mut files = git.files(&[":(attr:eol=crlf)"]).await?;
    files.extend(git.files(&[":(exclude,attr:!ident !working-tree-encoding)"]).await?);
    files.retain(|path| git.has(path));
    git.for_paths(&["checkout-index", "--force"], &files).await
}
