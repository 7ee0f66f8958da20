//! Whether Gitea would merge a pull request. Its own flag covers conflicts only, so the base
//! branch's protection is checked here.

use globset::Glob;
use serde::Deserialize;

use crate::forge::checks::is_own;
use crate::forge::github_like::RepoApi;
use crate::forge::github_like::wire::{Check, Verdict};
use crate::forge::rest::encode_path;
use crate::forge::{Result, not_mergeable};
use crate::model::{Mergeability, Pull, PullNumber, PullState};

#[derive(Deserialize)]
struct Branch {
    protected: bool,
    required_approvals: usize,
    enable_status_check: bool,
    /// Glob patterns.
    status_check_contexts: Option<Vec<String>>,
}

pub async fn read(api: &RepoApi, number: PullNumber, own: &[&str]) -> Result<Mergeability> {
    let pull = api.pull(number).await?;
    let conflict_free = pull.mergeable == Some(true);
    let pull = Pull::from(pull);
    if pull.state != PullState::Open {
        Ok(not_mergeable::NOT_OPEN)
    } else if pull.draft {
        Ok(not_mergeable::DRAFT)
    } else if !conflict_free {
        Ok(Mergeability::No("it has conflicts, or the check for them is still running"))
    } else {
        by_protection(api, &pull, own).await
    }
}

async fn by_protection(api: &RepoApi, pull: &Pull, own: &[&str]) -> Result<Mergeability> {
    let path = format!("/branches/{}", encode_path(&pull.base_branch));
    let base: Branch = api.rest.get(&path).await?;
    if !base.protected {
        return Ok(Mergeability::Yes);
    }

    let reviews = api.verdicts(pull.number).await?;
    let count = |verdict| {
        let official = reviews.iter().filter(|review| review.official);
        official.filter(|review| review.verdict() == verdict).count()
    };
    if count(Verdict::RequestsChanges) > 0 {
        return Ok(not_mergeable::CHANGES_REQUESTED);
    }
    if count(Verdict::Approves) < base.required_approvals {
        return Ok(not_mergeable::APPROVAL);
    }

    if base.enable_status_check {
        let required = base.status_check_contexts.unwrap_or_default();
        if !checks_pass(&required, &api.checks(&pull.head).await?, own) {
            return Ok(not_mergeable::CHECK);
        }
    }
    Ok(Mergeability::Yes)
}

/// Each pattern must match some check, and only ones that passed. No pattern means all checks.
fn checks_pass(required: &[String], checks: &[Check], own: &[&str]) -> bool {
    let satisfied = |pattern: &str| {
        let Ok(glob) = Glob::new(pattern).map(|glob| glob.compile_matcher()) else {
            return false;
        };
        let mut matching = checks.iter().filter(|check| glob.is_match(&check.context)).peekable();
        let reported = matching.peek().is_some() || is_own(own, pattern) || own.iter().any(|name| glob.is_match(name));
        reported && matching.all(|check| check.passed() || is_own(own, &check.context))
    };
    match required {
        [] => satisfied("*"),
        patterns => patterns.iter().all(|pattern| satisfied(pattern)),
    }
}
