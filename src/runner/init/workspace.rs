//! Selects the project's workspace before `init`, and creates it afterwards if it does not exist.
//!
//! `init` reads the selected workspace's state. In the default one it could fail on a state that is none of the
//! project's business, and some backends have no default workspace at all. Only a new workspace needs an `init` in
//! another, and the failure of that one does not count.

use std::io;
use std::path::Path;

use anyhow::{Result, ensure};
use itertools::Itertools;
use serde_json::Value;

use super::{backend, collisions};
use crate::model::DEFAULT_WORKSPACE;
use crate::runner::files::{read, read_text, remove_file, replace};
use crate::runner::invocation::{Invocation, Stage};
use crate::runner::session::Runner;
use crate::runner::tool;

pub const FILE: &str = ".terraform/environment";
/// What the engines say when the selected workspace does not exist, and they may not ask for another.
const NOT_AMONG_THEM: &str = "Currently selected workspace";
const NONE_AT_ALL: &str = "No existing workspaces";

pub fn selected(root: &Path) -> String {
    read_text(&root.join(FILE)).map_or(DEFAULT_WORKSPACE.into(), |name| name.trim().to_owned())
}

/// Writes the file that `workspace select` writes, which needs no backend yet.
pub fn select(root: &Path, name: &str) -> io::Result<()> {
    if name == DEFAULT_WORKSPACE { remove_file(&root.join(FILE)) } else { replace(&root.join(FILE), name.as_bytes()) }
}

/// Fails if a step has selected another workspace, since it means the plan to be of that one.
pub fn check_steps(runner: &Runner<'_>) -> Result<()> {
    let (root, own) = (&runner.job.dir, runner.job.init.workspace.as_str());
    let (chosen, backend) = runner.sandboxed(|| Ok((selected(root), backend::recorded(root))))?;
    let only_one = backend.as_ref().and_then(|backend| backend.get("workspaces.name"));
    ensure!(
        [Some(DEFAULT_WORKSPACE), Some(own), only_one].contains(&Some(&chosen)),
        "A step selected the workspace {chosen:?}, and the project's is {own:?}\nSet the project's `workspace`, and \
         remove that step."
    );
    Ok(())
}

/// Runs `init`, even if the project's workspace is missing.
///
/// The engine records no backend until it has selected a workspace that exists, and cannot create one before that. If
/// there is just one it selects that without a word, and otherwise it has to be asked to ask.
pub async fn init(runner: &mut Runner<'_>, init: &Invocation) -> Result<bool> {
    let (root, own) = (&runner.job.dir, runner.job.init.workspace.as_str());
    let mut succeeded = collisions::run_with_retries(runner, init).await?;
    let errors = Stage::Init.file(runner.control, "err");
    let said = String::from_utf8_lossy(&read(&errors)).split_whitespace().join(" ");
    let answers = [(NOT_AMONG_THEM, "1"), (NONE_AT_ALL, own)];
    let answer = answers.into_iter().find(|(phrase, _)| own != DEFAULT_WORKSPACE && said.contains(phrase));
    if let Some((_, answer)) = answer
        && runner.sandboxed(|| Ok(backend::recorded(root)))?.is_none()
    {
        remove_file(&errors)?;
        succeeded = runner.engine_answering(&tool::asking(init), Some(answer)).await?;
    }
    runner.lacks_workspace = answer.is_some();
    Ok(succeeded)
}

/// Whether `init`, or the cached one, has ended up in another workspace than the project's.
pub fn has_moved(runner: &Runner<'_>) -> Result<bool> {
    let (root, own) = (&runner.job.dir, &runner.job.init.workspace);
    Ok(own != DEFAULT_WORKSPACE && runner.sandboxed(|| Ok(selected(root)))? != *own)
}

/// Creates the workspace if it is missing, and finishes an `init` that failed without it.
pub async fn create(runner: &mut Runner<'_>, invocation: &Invocation) -> Result<bool> {
    let job = runner.job;
    if !runner.lacks_workspace {
        return Ok(true);
    }
    // `workspace select` creates nothing if it is given the selected one.
    runner.sandboxed(|| select(&job.dir, DEFAULT_WORKSPACE))?;
    if !collisions::run_with_retries(runner, invocation).await? {
        return Ok(false);
    }
    runner.lacks_workspace = false;
    let unfinished = job.steps.iter().find(|step| step.stage == Stage::Init).filter(|_| runner.is_init_unfinished);
    let Some(init) = unfinished else { return Ok(true) };
    let succeeded = runner.engine(&Invocation { args: init.args.clone(), ..*invocation }).await?;
    if !succeeded {
        // No later run of this source could get far enough to delete it.
        delete(runner, &tool::delete_workspace(&job.init.workspace)).await?;
    }
    Ok(succeeded)
}

/// Has the engine delete the project's state, which it refuses unless that is empty.
pub async fn delete(runner: &mut Runner<'_>, invocation: &Invocation) -> Result<bool> {
    let job = runner.job;
    if job.init.workspace == DEFAULT_WORKSPACE {
        return delete_default(runner).await;
    }
    // The selected workspace cannot be deleted, and the backend may have no default one for `workspace select` to accept.
    runner.sandboxed(|| select(&job.dir, DEFAULT_WORKSPACE))?;
    runner.engine(invocation).await
}

/// No engine deletes a default workspace. But on S3 the same object is also a named workspace of other settings, and
/// deleting that one goes by the backend's own login, lock and digest.
async fn delete_default(runner: &mut Runner<'_>) -> Result<bool> {
    let path = runner.job.dir.join(backend::BACKEND_FILE);
    let record = runner.sandboxed(|| read_text(&path))?;
    let Some((changed, name)) = as_named_workspace(&record) else { return Ok(false) };
    runner.sandboxed(|| replace(&path, changed.as_bytes()))?;
    let deleted = runner.engine(&tool::delete_workspace(&name)).await;
    runner.sandboxed(|| replace(&path, record.as_bytes()))?;
    deleted
}

/// Changes the backend that `init` recorded so that its default state is a named workspace's, and gives that name. The
/// object `a/b/c` is the workspace `b` of the key `c`, under the prefix `a`.
pub fn as_named_workspace(record: &str) -> Option<(String, String)> {
    let mut record: Value = serde_json::from_str(record).ok()?;
    let backend = record.get_mut("backend").filter(|backend| backend["type"] == "s3")?;
    let config = backend.get_mut("config")?.as_object_mut()?;
    let object = config.get("key")?.as_str()?.to_owned();
    let parts = Vec::from_iter(object.split('/'));
    // The engine tidies a workspace's path, which would then be another object's.
    if parts.iter().any(|part| matches!(*part, "" | "." | "..")) {
        return None;
    }
    let is_name = |part: &&str| {
        let is_plain = part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        is_plain && !part.starts_with('-') && *part != DEFAULT_WORKSPACE
    };
    let at = parts[..parts.len() - 1].iter().rposition(is_name)?;
    config.insert("workspace_key_prefix".into(), parts[..at].join("/").into());
    config.insert("key".into(), parts[at + 1..].join("/").into());
    Some((record.to_string(), parts[at].to_owned()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_default_state_is_a_named_one_only_where_that_is_the_very_same_object() {
        for (kind, key, expected) in [
            ("s3", "previews/7.tfstate", Some(["", "previews", "7.tfstate"])),
            ("s3", "a/b/pr-7/state", Some(["a/b", "pr-7", "state"])),
            ("s3", "a/default/-b/c d/state", Some(["", "a", "default/-b/c d/state"])),
            ("s3", "7.tfstate", None),
            ("s3", "a//7.tfstate", None),
            ("s3", "a/../b/7.tfstate", None),
            ("azurerm", "previews/7.tfstate", None),
        ] {
            let record =
                |config: Value| json!({ "backend": { "type": kind, "config": config, "hash": 7 } }).to_string();
            let expected = expected.map(|[prefix, name, key]| {
                (record(json!({ "bucket": "b", "key": key, "workspace_key_prefix": prefix })), name.to_owned())
            });
            assert_eq!(as_named_workspace(&record(json!({ "bucket": "b", "key": key }))), expected, "{key}");
        }
    }
}
