//! A commit's statuses and check runs, and whether it has those that its base branch requires, from the right Apps.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Deserialize;

use crate::forge::checks::{is_own, worst_by_name};
use crate::forge::github_like::RepoApi;
use crate::forge::github_like::wire::{Check, check_state, has_passed};
use crate::forge::rest::{Rest, encode, encode_path, if_allowed};
use crate::forge::{Result, not_mergeable};
use crate::model::{CheckState, Mergeability, Pull, Repo, Sha};

const UNREADABLE: Mergeability = Mergeability::No(
    "furrow cannot read its check runs. That takes an App with the permission Checks, or a classic token; a \
     fine-grained token never can",
);

#[derive(Deserialize)]
pub struct RequiredCheck {
    context: String,
    /// Only this App's report counts. -1 is any.
    #[serde(alias = "integration_id")]
    app_id: Option<i64>,
}

#[derive(Deserialize)]
struct CheckRuns {
    check_runs: Vec<CheckRun>,
}

#[derive(Deserialize)]
struct CheckRun {
    id: u64,
    name: String,
    conclusion: Option<String>,
    app: Option<App>,
}

#[derive(Deserialize)]
struct App {
    id: i64,
}

#[derive(Deserialize)]
struct Status {
    context: String,
    creator: Option<Creator>,
}

#[derive(Deserialize)]
struct Creator {
    login: String,
}

/// For a blocked pull request that has its reviews. `required` are the rulesets' checks, and `own` furrow's statuses.
pub async fn verdict(
    api: &Rest,
    repo: &Repo,
    pull: &Pull,
    mut required: Vec<RequiredCheck>,
    own: &[&str],
) -> Result<Mergeability> {
    let (in_repo, branch) = (RepoApi::new(api, &repo.path), format!("/branches/{}", encode_path(&pull.base_branch)));
    let protection: Option<Vec<RequiredCheck>> =
        in_repo.rest.get_field(&branch, "protection.required_status_checks.checks").await?;
    required.extend(protection.into_iter().flatten());
    let (ours, others): (Vec<_>, Vec<_>) = required.iter().partition(|check| is_own(own, &check.context));

    let statuses = in_repo.checks(&pull.head).await?;
    let status_of = |check: &RequiredCheck| statuses.iter().find(|it| it.context == check.context).map(Check::passed);
    if !others.is_empty() {
        let Some(runs) = if_allowed(newest_runs(&in_repo.rest, &pull.head).await)? else { return Ok(UNREADABLE) };
        for check in others {
            let app = check.app_id.filter(|id| *id > 0);
            let counts = |run: &&CheckRun| run.name == check.context && app.is_none_or(|id| run.app_id() == Some(id));
            let mut reports = Vec::from_iter(runs.iter().filter(counts).map(CheckRun::passed));
            if let Some(passed) = status_of(check)
                && (app.is_none() || app == app_behind(api, &in_repo.rest, &pull.head, &check.context).await?)
            {
                reports.push(passed);
            }
            if reports.is_empty() || reports.contains(&false) {
                return Ok(not_mergeable::CHECK);
            }
        }
    }
    let waits_for_furrow = ours.into_iter().any(|check| status_of(check) != Some(true));
    Ok(if waits_for_furrow { Mergeability::Yes } else { not_mergeable::OTHER_RULE })
}

/// A token that may not read check runs gets the statuses alone.
pub async fn states(api: &RepoApi, commit: &Sha) -> Result<BTreeMap<String, CheckState>> {
    let statuses = api.checks(commit).await?.into_iter().map(Check::into_named_state);
    let runs = if_allowed(newest_runs(&api.rest, commit).await)?.into_iter().flatten();
    let runs = runs.map(|run| (run.name, run.conclusion.as_deref().map_or(CheckState::Pending, check_state)));
    Ok(worst_by_name(statuses.chain(runs)))
}

/// The newest of each name from each App. GitHub's own filter keeps one for each suite, and so for each re-run.
async fn newest_runs(repo: &Rest, commit: &Sha) -> Result<Vec<CheckRun>> {
    let pages: Vec<CheckRuns> = repo.pages(&format!("/commits/{commit}/check-runs"), |_| true).await?;
    let newest_first = pages.into_iter().flat_map(|page| page.check_runs).sorted_by_key(|run| run.id).rev();
    Ok(newest_first.unique_by(|run| (run.name.clone(), run.app_id())).collect())
}

/// The App that last set a status. A status names only an account, and a private App cannot be looked up.
async fn app_behind(api: &Rest, repo: &Rest, commit: &Sha, context: &str) -> Result<Option<i64>> {
    let newest_first: Vec<Status> = repo.list(&format!("/commits/{commit}/statuses")).await?;
    let creator = newest_first.into_iter().find(|status| status.context == context).and_then(|status| status.creator);
    let Some(slug) = creator.as_ref().and_then(|creator| creator.login.strip_suffix("[bot]")) else { return Ok(None) };
    if_allowed(api.get_field(&format!("/apps/{}", encode(slug)), "id").await)
}

impl CheckRun {
    fn app_id(&self) -> Option<i64> {
        self.app.as_ref().map(|app| app.id)
    }

    fn passed(&self) -> bool {
        self.conclusion.as_deref().is_some_and(has_passed)
    }
}
