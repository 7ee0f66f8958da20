//! Whether GitHub would merge a pull request, were it not for furrow's own statuses.
//!
//! GitHub only says `blocked`, not by what. So the reviews and required checks are read one by one.

use serde::Deserialize;
use serde_json::json;

use super::connection::Connection;
use crate::forge::github_like::RepoApi;
use crate::forge::github_like::wire::Check;
use crate::forge::rest::{Rest, encode_path, if_found};
use crate::forge::{Result, not_mergeable};
use crate::model::{Mergeability, Pull, PullNumber, PullState, Repo, Sha};

const REVIEW_DECISION: &str = "query($owner: String!, $name: String!, $number: Int!) {
    repository(owner: $owner, name: $name) { pullRequest(number: $number) { reviewDecision } }
}";

pub async fn read(connection: &Connection, repo: &Repo, number: PullNumber, own: &[&str]) -> Result<Mergeability> {
    let api = connection.repo_api(&repo.path).await?;
    let mut pull = api.pull(number).await?;
    let state = pull.mergeable_state.take();
    let pull = Pull::from(pull);
    Ok(match state.as_deref() {
        _ if pull.state != PullState::Open => not_mergeable::NOT_OPEN,
        _ if pull.draft => not_mergeable::DRAFT,
        None | Some("unknown") => Mergeability::Unknown,
        Some("clean" | "unstable" | "has_hooks") => Mergeability::Yes,
        Some("dirty") => not_mergeable::CONFLICTS,
        Some("behind") => not_mergeable::BEHIND,
        Some("blocked") => match review_decision(connection, repo, number).await?.as_str() {
            "CHANGES_REQUESTED" => not_mergeable::CHANGES_REQUESTED,
            "REVIEW_REQUIRED" => not_mergeable::APPROVAL,
            _ => by_checks(&api, &pull, own).await?,
        },
        Some(_) => not_mergeable::OTHER_RULE,
    })
}

async fn review_decision(connection: &Connection, repo: &Repo, number: PullNumber) -> Result<String> {
    let repository = connection.query_repo(repo, REVIEW_DECISION, json!({ "number": number })).await?;
    let decision = repository["pullRequest"]["reviewDecision"].as_str();
    Ok(decision.unwrap_or_default().to_owned())
}

async fn by_checks(api: &RepoApi, pull: &Pull, own: &[&str]) -> Result<Mergeability> {
    let required = required_checks(&api.rest, &pull.base_branch).await?;
    let (ours, others): (Vec<_>, Vec<_>) = required.iter().map(String::as_str).partition(|name| own.contains(name));
    let mut checks = api.checks(&pull.head).await?;
    if !others.is_empty() {
        checks.extend(check_runs(&api.rest, &pull.head).await?);
    }
    let passed = |name: &&str| {
        let mut reports = checks.iter().filter(|it| it.context == *name).peekable();
        reports.peek().is_some() && reports.all(Check::passed)
    };
    Ok(if !others.iter().all(passed) {
        not_mergeable::CHECK
    } else if ours.iter().all(passed) {
        not_mergeable::OTHER_RULE
    } else {
        Mergeability::Yes
    })
}

/// Those of the branch's protection and of its rulesets.
async fn required_checks(repo: &Rest, branch: &str) -> Result<Vec<String>> {
    let branch = encode_path(branch);
    let by_protection: Option<Vec<String>> =
        repo.get_field(&format!("/branches/{branch}"), "protection.required_status_checks.contexts").await?;
    // An older Enterprise Server has no rulesets.
    let rules = repo.list(&format!("/rules/branches/{branch}")).await;
    let rules: Vec<Rule> = if_found(rules)?.unwrap_or_default();

    let by_rules = rules.into_iter().flat_map(|rule| rule.parameters.required_status_checks).map(|check| check.context);
    Ok(by_protection.into_iter().flatten().chain(by_rules).collect())
}

async fn check_runs(repo: &Rest, commit: &Sha) -> Result<Vec<Check>> {
    let path = format!("/commits/{commit}/check-runs");
    let pages: Vec<CheckRuns> = repo.pages(&path, |_| true).await?;
    let as_check = |run: CheckRun| Check { context: run.name, state: run.conclusion.unwrap_or_default() };
    let runs = pages.into_iter().flat_map(|page| page.check_runs);
    Ok(runs.map(as_check).collect())
}

#[derive(Deserialize)]
struct Rule {
    #[serde(default)]
    parameters: RuleParameters,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RuleParameters {
    required_status_checks: Vec<RequiredCheck>,
}

#[derive(Deserialize)]
struct RequiredCheck {
    context: String,
}

#[derive(Deserialize)]
struct CheckRuns {
    check_runs: Vec<CheckRun>,
}

#[derive(Deserialize)]
struct CheckRun {
    name: String,
    conclusion: Option<String>,
}
