//! Whether GitHub would merge a pull request, were it not for furrow's own statuses.
//!
//! GitHub only says `blocked`, not by what. So the rules for reviews, workflows and checks are read one by one.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::connection::Connection;
use super::required_checks::{self, RequiredCheck};
use crate::forge::rest::{Rest, encode_path, if_found, or_refuse};
use crate::forge::{Result, not_mergeable};
use crate::model::{Mergeability, Pull, PullNumber, PullState, Repo};

const REVIEWS: &str = "query($owner: String!, $name: String!, $number: Int!) {
    repository(owner: $owner, name: $name) { pullRequest(number: $number) {
        reviewDecision
        latestOpinionatedReviews(first: 100, writersOnly: true) { nodes { state } }
        reviewThreads(first: 100) { pageInfo { hasNextPage } nodes { isResolved } }
    } }
}";

const WORKFLOWS: &str = "query($owner: String!, $name: String!, $commit: GitObjectID!) {
    repository(owner: $owner, name: $name) { object(oid: $commit) { ... on Commit {
        checkSuites(last: 100) { nodes { conclusion workflowRun { file { path repositoryName } } } }
    } } }
}";

const UNTOLD_REVIEW: Mergeability = Mergeability::No(
    "a ruleset asks for particular reviewers, such as code owners, and GitHub does not say whether they have approved",
);

/// The parameters of one rule of a ruleset, of whichever kind.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Rule {
    required_status_checks: Vec<RequiredCheck>,
    workflows: Vec<Workflow>,
    required_approving_review_count: usize,
    require_code_owner_review: bool,
    require_last_push_approval: bool,
    required_reviewers: Vec<Value>,
    required_review_thread_resolution: bool,
}

#[derive(Deserialize)]
struct Workflow {
    path: String,
    repository_id: u64,
}

pub async fn read(connection: &Connection, repo: &Repo, number: PullNumber, own: &[&str]) -> Result<Mergeability> {
    let mut pull = connection.repo_api(&repo.path).await?.pull(number).await?;
    let state = pull.mergeable_state.take();
    let pull = Pull::from(pull);
    Ok(match state.as_deref() {
        _ if pull.state != PullState::Open => not_mergeable::NOT_OPEN,
        _ if pull.draft => not_mergeable::DRAFT,
        None | Some("unknown") => Mergeability::Unknown,
        Some("clean" | "unstable" | "has_hooks") => Mergeability::Yes,
        Some("dirty") => not_mergeable::CONFLICTS,
        Some("behind") => not_mergeable::BEHIND,
        Some("blocked") => by_rules(connection, repo, &pull, own).await?,
        Some(_) => not_mergeable::OTHER_RULE,
    })
}

async fn by_rules(connection: &Connection, repo: &Repo, pull: &Pull, own: &[&str]) -> Result<Mergeability> {
    #[derive(Deserialize)]
    struct Listed {
        parameters: Option<Rule>,
    }
    let api = connection.api_for(&repo.path).await?;
    let listed: Vec<Listed> = rules_of(&api, repo, &pull.base_branch).await?;
    let rules: Vec<Rule> = listed.into_iter().filter_map(|rule| rule.parameters).collect();

    let reviews = connection.query_repo(repo, REVIEWS, json!({ "number": pull.number })).await?;
    if let Some(obstacle) = review_obstacle(&reviews["pullRequest"], &rules) {
        return Ok(obstacle);
    }
    if rules.iter().any(|rule| !rule.workflows.is_empty()) {
        let suites = connection.query_repo(repo, WORKFLOWS, json!({ "commit": pull.head })).await;
        let suites = or_refuse(suites, || "a required workflow needs the permission Actions (read)".into())?;
        let has_passed = |workflow| has_passed(workflow, repo, nodes(&suites["object"]["checkSuites"]));
        if !rules.iter().flat_map(|rule| &rule.workflows).all(has_passed) {
            return Ok(Mergeability::No("a required workflow has not passed"));
        }
    }
    let required = rules.into_iter().flat_map(|rule| rule.required_status_checks).collect();
    required_checks::verdict(&api, repo, pull, required, own).await
}

/// The rules of all rulesets that cover a branch. An older Enterprise Server has none.
pub async fn rules_of<T: DeserializeOwned>(api: &Rest, repo: &Repo, branch: &str) -> Result<Vec<T>> {
    let path = format!("/repos/{}/rules/branches/{}", encode_path(&repo.path), encode_path(branch));
    Ok(if_found(api.list(&path).await)?.unwrap_or_default())
}

/// `reviewDecision` can be null although a ruleset demands reviews, so a ruleset's count is checked here too.
fn review_obstacle(pull: &Value, rules: &[Rule]) -> Option<Mergeability> {
    let count = |state| nodes(&pull["latestOpinionatedReviews"]).iter().filter(|it| it["state"] == state).count();
    let needed = rules.iter().map(|rule| rule.required_approving_review_count).max().unwrap_or(0);
    let names_reviewers = |rule: &Rule| {
        rule.require_code_owner_review
            || rule.require_last_push_approval
            || rule.required_reviewers.iter().any(|reviewer| reviewer["minimum_approvals"] != 0)
    };
    let threads = &pull["reviewThreads"];
    let is_resolved =
        threads["pageInfo"]["hasNextPage"] == false && nodes(threads).iter().all(|it| it["isResolved"] == true);
    match pull["reviewDecision"].as_str() {
        Some("CHANGES_REQUESTED") => Some(not_mergeable::CHANGES_REQUESTED),
        None if needed > 0 && count("CHANGES_REQUESTED") > 0 => Some(not_mergeable::CHANGES_REQUESTED),
        Some("REVIEW_REQUIRED") => Some(not_mergeable::APPROVAL),
        _ if count("APPROVED") < needed => Some(not_mergeable::APPROVAL),
        None if rules.iter().any(names_reviewers) => Some(UNTOLD_REVIEW),
        _ => (!is_resolved && rules.iter().any(|rule| rule.required_review_thread_resolution))
            .then_some(not_mergeable::DISCUSSIONS),
    }
}

/// A pull request can add a workflow with the same path, but only to its own repository.
fn has_passed(workflow: &Workflow, repo: &Repo, suites: &[Value]) -> bool {
    let is_its_run = |suite: &&Value| {
        let file = &suite["workflowRun"]["file"];
        let is_own = file["repositoryName"].as_str().is_some_and(|name| name.eq_ignore_ascii_case(&repo.path));
        file["path"] == *workflow.path && is_own == (workflow.repository_id == repo.id.0)
    };
    let conclusion = suites.iter().rfind(is_its_run).and_then(|suite| suite["conclusion"].as_str());
    matches!(conclusion, Some("SUCCESS" | "NEUTRAL" | "SKIPPED"))
}

fn nodes(connection: &Value) -> &[Value] {
    connection["nodes"].as_array().map_or(&[], Vec::as_slice)
}
