//! The fake's GitHub face, laid out as an Enterprise Server.

mod app;
mod deployments;
mod hooks;
mod queue;
mod transcript;
mod webhooks;
mod wire;

use std::cmp::Reverse;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub use self::app::App;
pub use self::deployments::environments;
pub use self::webhooks::announce;
use super::super::{BOT, On, Role};
use super::http::{Answer, Call, Outcome, find, not_found};
use super::model::Model;
use super::records::{APP_BOT, Membership, REPO_ID, Status, user_id};

const BODY_LIMIT: usize = 65_536;
const DESCRIPTION_LIMIT: usize = 140;

#[derive(Default)]
pub struct State {
    pub app: Option<App>,
    /// Deliver webhooks as a form, as a hook made through the API does by default.
    pub form_bodies: bool,
    /// Require the checks through a ruleset instead of the branch's protection.
    pub rulesets: bool,
    /// The name and conclusion of each, on every commit.
    pub check_runs: Vec<(&'static str, Option<&'static str>)>,
    /// How many reads were answered with "not modified".
    pub unchanged_reads: usize,
    queue: Vec<queue::Entry>,
}

pub fn answer(model: &mut Model, call: &Call) -> Answer {
    let answer = dispatch(model, call).unwrap_or_else(|refusal| refusal);
    transcript::record_exchange(call, &answer);
    if (call.method(), answer.status) != ("GET", 200) {
        return answer;
    }
    let etag = format!("W/\"{}\"", hex::encode(Sha256::digest(answer.body.to_string())));
    if call.header("if-none-match") == etag {
        model.github.unchanged_reads += 1;
        return Answer::new(304, Value::Null).with("etag", etag);
    }
    answer.with("etag", etag)
}

fn dispatch(model: &mut Model, call: &Call) -> Outcome {
    if call.header("user-agent").is_empty() {
        return Err(Answer::error(403, "Request forbidden by administrative rules"));
    }
    let segments = call.segments("/api/")?;
    let segments: Vec<&str> = segments.iter().map(String::as_str).collect();
    if let ["v3", "app", ..] | ["v3", "repos", _, _, "installation"] = &segments[..] {
        return app::answer(model, call, &segments[1..]);
    }
    let caller = match call.bearer() {
        token if token == model.bot_token => BOT,
        token if model.accepts(token) => APP_BOT,
        _ => return Err(Answer::error(401, "Bad credentials")),
    };
    match (call.method(), &segments[..]) {
        ("POST", ["graphql"]) if call.text("query").contains("mergeQueue") => Ok(queue::answer(model, call)),
        ("POST", ["graphql"]) => Ok(review_decision(model, call)),
        ("GET", ["v3", "user"]) if caller == BOT => Ok(Answer::ok(wire::user(caller))),
        ("GET", ["v3", "user"]) => Err(Answer::error(403, "Resource not accessible by integration")),
        ("GET", ["v3", "users", login]) => known(login).map(|()| Answer::ok(wire::user(login))),
        _ if model.bot_role == Role::Stranger => Err(not_found()),
        ("GET", ["v3", "repositories", id]) if id.parse() == Ok(REPO_ID) => Ok(Answer::ok(wire::repo(model))),
        ("GET", ["v3", "orgs", org, "teams", slug, path @ ..]) => team(model, &format!("{org}/{slug}"), path),
        (_, ["v3", "repos", "acme", name, path @ ..]) if *name == model.name => in_repo(model, call, caller, path),
        ("GET", ["v3", "repos", owner, name, path @ ..]) => sibling(model, &format!("{owner}/{name}"), path),
        _ => Err(not_found()),
    }
}

fn sibling(model: &Model, name: &str, path: &[&str]) -> Outcome {
    let repo = model.sibling(name).ok_or_else(not_found)?;
    match path {
        [] => Ok(Answer::ok(
            json!({ "id": repo.id, "full_name": name, "default_branch": "main", "private": !repo.is_open }),
        )),
        ["collaborators", ..] if repo.bot_role < Role::Writer => {
            Err(Answer::error(403, "Must have push access to view collaborator permission."))
        }
        ["collaborators", login, "permission"] => {
            known(login)?;
            let permission = if repo.is_open || repo.readers.iter().any(|it| it == login) { "read" } else { "none" };
            Ok(Answer::ok(json!({ "permission": permission, "user": wire::user(login) })))
        }
        _ => Err(not_found()),
    }
}

fn team(model: &Model, name: &str, path: &[&str]) -> Outcome {
    let team = model.team(name).ok_or_else(not_found)?;
    match path {
        [] => Ok(Answer::ok(json!({ "slug": name.split('/').next_back() }))),
        ["memberships", login] => {
            let active = *team.members.get(*login).ok_or_else(not_found)? == Membership::Active;
            Ok(Answer::ok(json!({ "role": "member", "state": if active { "active" } else { "pending" } })))
        }
        _ => Err(not_found()),
    }
}

fn in_repo(model: &mut Model, call: &Call, caller: &str, path: &[&str]) -> Outcome {
    match (call.method(), path) {
        ("GET", []) => Ok(Answer::ok(wire::repo(model))),
        ("GET", ["collaborators", ..]) if model.bot_role < Role::Writer => {
            Err(Answer::error(403, "Must have push access to view collaborator permission."))
        }
        ("POST", ["statuses", _]) if model.bot_role < Role::Writer => Err(not_found()),
        (_, ["hooks", path @ ..]) if model.bot_role == Role::Admin => hooks::answer(model, call, path),
        ("GET", ["collaborators", login, "permission"]) => {
            known(login)?;
            let permission = if *login == "reader" { "read" } else { "write" };
            Ok(Answer::ok(json!({ "permission": permission, "user": wire::user(login) })))
        }
        (_, ["pulls", path @ ..]) => pulls(model, call, path),
        (_, ["issues", "comments", id, path @ ..]) => comment(model, call, id, path),
        (_, ["issues", number, "comments"]) => thread(model, call, caller, number),
        (_, ["issues", path @ ..]) => issues(model, call, caller, path),
        (_, ["deployments", path @ ..]) => deployments::answer(model, call, path),
        ("POST", ["statuses", sha]) => set_status(model, call, sha),
        ("GET", _) => checks(model, call, path),
        _ => Err(not_found()),
    }
}

fn pulls(model: &mut Model, call: &Call, path: &[&str]) -> Outcome {
    let index = |number| find(&model.pulls, |pull| pull.number, number);
    match (call.method(), path) {
        ("GET", []) => {
            let mut pulls: Vec<_> = model.pulls.iter().rev().collect();
            pulls.retain(|pull| is_listed(call, pull.open));
            if call.query("sort").as_deref() == Some("updated") {
                pulls.sort_by_key(|pull| Reverse(pull.updated_at));
                if call.query("direction").as_deref() != Some("desc") {
                    pulls.reverse();
                }
            }
            Ok(call.page(pulls.into_iter().map(|pull| wire::pull(model, pull))))
        }
        ("GET", [number]) => {
            let index = index(number)?;
            let pull = wire::pull_in_full(model, &model.pulls[index]);
            model.pulls[index].checked = true;
            Ok(Answer::ok(pull))
        }
        ("GET", [number, "reviews"]) => Ok(call.page(model.pulls[index(number)?].reviews.iter().map(wire::review))),
        _ => Err(not_found()),
    }
}

fn is_listed(call: &Call, open: bool) -> bool {
    let state = call.query("state").unwrap_or("open".into());
    state == "all" || state == wire::state(open)
}

fn review_decision(model: &Model, call: &Call) -> Answer {
    let pull = model.pull(call.json["variables"]["number"].as_u64().unwrap());
    let decision = match (model.required_approvals, model.approvals_left(pull)) {
        (0, _) => None,
        (_, 0) => Some("APPROVED"),
        _ => Some("REVIEW_REQUIRED"),
    };
    let pull = json!({ "pullRequest": { "reviewDecision": decision } });
    Answer::ok(json!({ "data": { "repository": pull } }))
}

fn thread(model: &mut Model, call: &Call, caller: &str, number: &str) -> Outcome {
    let on = match find(&model.pulls, |pull| pull.number, number) {
        Ok(index) => On::Pull(model.pulls[index].number),
        Err(_) => On::Issue(model.issues[find(&model.issues, |issue| issue.number, number)?].number),
    };
    match call.method() {
        "GET" => Ok(call.page(model.comments.iter().filter(|it| it.on == on).map(wire::comment))),
        "POST" => Ok(Answer::created(wire::comment(&model.comment(on, caller, body(call)?)))),
        _ => Err(not_found()),
    }
}

fn comment(model: &mut Model, call: &Call, id: &str, path: &[&str]) -> Outcome {
    let index = find(&model.comments, |comment| comment.id, id)?;
    match (call.method(), path) {
        ("PATCH", []) => Ok(Answer::ok(wire::comment(model.edit_comment(index, body(call)?)))),
        ("POST", ["reactions"]) if call.text("content") == "eyes" => {
            let repeated = std::mem::replace(&mut model.comments[index].reacted, true);
            Ok(Answer::new(if repeated { 200 } else { 201 }, json!({ "content": "eyes" })))
        }
        _ => Err(not_found()),
    }
}

fn issues(model: &mut Model, call: &Call, caller: &str, path: &[&str]) -> Outcome {
    let index = |number| find(&model.issues, |issue| issue.number, number);
    match (call.method(), path) {
        ("GET", []) => {
            let issues = model.issues.iter().rev();
            let listed = issues.filter(|it| is_listed(call, it.open) && call.allows("creator", &it.author));
            Ok(call.page(listed.map(wire::issue)))
        }
        ("GET", [number]) => Ok(Answer::ok(wire::issue(&model.issues[index(number)?]))),
        ("POST", []) => {
            require(!call.text("title").is_empty(), "title can't be blank")?;
            let issue = model.open_issue(caller, call.text("title"), body(call)?);
            Ok(Answer::created(wire::issue(issue)))
        }
        ("PATCH", [number]) => {
            let issue = model.edit_issue(index(number)?, body(call)?, call.text("state") == "open");
            Ok(Answer::ok(wire::issue(issue)))
        }
        _ => Err(not_found()),
    }
}

fn set_status(model: &mut Model, call: &Call, sha: &str) -> Outcome {
    let (state, description) = (call.text("state"), call.text("description"));
    require(model.git.resolves(sha), "No commit found for SHA")?;
    require(["pending", "success", "failure", "error"].contains(&state), "state is not included in the list")?;
    require(description.chars().count() <= DESCRIPTION_LIMIT, "description is too long (maximum is 140 characters)")?;
    require(description.chars().all(|c| c <= '\u{ffff}'), "description doesn't accept 4-byte Unicode")?;
    model.statuses.push(Status {
        sha: sha.to_owned(),
        context: call.text("context").to_owned(),
        state: state.to_owned(),
        description: description.to_owned(),
        pipeline: None,
    });
    Ok(Answer::created(call.json.clone()))
}

/// The checks that a commit has, and those that a branch requires.
fn checks(model: &Model, call: &Call, path: &[&str]) -> Outcome {
    let required = |by_ruleset| {
        let checks = model.required_checks.iter();
        checks.filter(move |_| model.github.rulesets == by_ruleset)
    };
    match path {
        ["commits", sha, "status"] => {
            let statuses = model.latest_statuses(sha).into_iter().rev();
            let statuses = statuses.map(|it| json!({ "context": it.context, "state": it.state }));
            Ok(call.page(statuses).under("statuses"))
        }
        ["commits", _, "check-runs"] => {
            let runs = model.github.check_runs.iter();
            let runs = runs.map(|(name, conclusion)| json!({ "name": name, "conclusion": conclusion }));
            Ok(call.page(runs).under("check_runs"))
        }
        ["branches", name @ ..] => {
            let checks = json!({ "contexts": required(false).collect::<Vec<_>>() });
            let protected = model.git.is_protected(&name.join("/"));
            Ok(Answer::ok(json!({ "protected": protected, "protection": { "required_status_checks": checks } })))
        }
        ["rules", "branches", ..] => {
            let rules = required(true).map(|name| {
                let parameters = json!({ "required_status_checks": [{ "context": name }] });
                json!({ "type": "required_status_checks", "parameters": parameters })
            });
            Ok(call.page(rules.chain([json!({ "type": "deletion" })])))
        }
        _ => Err(not_found()),
    }
}

fn known(login: &str) -> Outcome<()> {
    user_id(login).map(drop).ok_or_else(not_found)
}

fn body(call: &Call) -> Outcome<&str> {
    let body = call.text("body");
    require(body.chars().count() <= BODY_LIMIT, "body is too long (maximum is 65536 characters)")?;
    Ok(body)
}

fn require(valid: bool, otherwise: &str) -> Outcome<()> {
    let errors = json!([{ "code": "custom", "message": otherwise }]);
    let refusal = json!({ "message": "Validation Failed", "errors": errors });
    valid.then_some(()).ok_or(Answer::new(422, refusal))
}
