//! The fake's GitHub face, laid out as an Enterprise Server.

mod app;
mod checks;
mod deployments;
mod graphql;
mod hooks;
mod merge;
mod queue;
mod transcript;
mod webhooks;
mod wire;

use std::cmp::Reverse;

use jiff::Timestamp;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub use self::app::App;
pub use self::checks::CheckRun;
pub use self::deployments::environments;
pub use self::webhooks::announce;
use super::super::site::Place;
use super::super::{BOT, On, Role};
use super::http::{Answer, Call, Outcome, find, not_found};
use super::model::Model;
use super::records::{APP_BOT, Change, Membership, Pull, REPO_ID, Status, user_id};

const BODY_LIMIT: usize = 65_536;
const DESCRIPTION_LIMIT: usize = 140;

#[derive(Default)]
pub struct State {
    pub app: Option<App>,
    /// Deliver webhooks as a form, as a hook made through the API does by default.
    pub form_bodies: bool,
    /// Require checks and reviews through a ruleset instead of the branch's protection.
    pub rulesets: bool,
    /// Further rules of a ruleset, as the API lists them. Any that is not about merge methods blocks the merge.
    pub rules: Vec<Value>,
    /// The App that each required check must come from.
    pub required_app: Option<u64>,
    /// Oldest first.
    pub check_runs: Vec<CheckRun>,
    /// Check suites, as GraphQL lists them.
    pub suites: Vec<Value>,
    pub unresolved_threads: usize,
    /// It cannot read check runs.
    pub token_is_fine_grained: bool,
    /// The App that a browser has made from a manifest, and the code that hands it over.
    pub new_app: Option<(String, App)>,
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
    if let ["v3", "app-manifests", code, "conversions"] = &segments[..] {
        return app::hand_over(model, code);
    }
    if let ["v3", "app", ..] | ["v3", "repos", _, _, "installation"] = &segments[..] {
        return app::answer(model, call, &segments[1..]);
    }
    let caller = model.owner_of(call.bearer()).ok_or_else(|| Answer::error(401, "Bad credentials"))?;
    match (call.method(), &segments[..]) {
        ("POST", ["graphql"]) => Ok(graphql::answer(model, call)),
        ("GET", ["v3", "user"]) if caller == APP_BOT => {
            Err(Answer::error(403, "Resource not accessible by integration"))
        }
        ("GET", ["v3", "user"]) => Ok(model.token_expiry.iter().fold(Answer::ok(wire::user(caller)), |answer, at| {
            answer.with("github-authentication-token-expiration", at)
        })),
        ("GET", ["v3", "apps", slug]) if *slug == BOT => Ok(Answer::ok(json!({ "id": App::ID }))),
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
            let permission = if [APP_BOT, "outsider"].contains(login) {
                "none"
            } else if *login == "reader" {
                "read"
            } else {
                "write"
            };
            Ok(Answer::ok(json!({ "permission": permission, "user": wire::user(login) })))
        }
        (_, ["pulls", path @ ..]) => pulls(model, call, caller, path),
        (_, ["issues", "comments", id, path @ ..]) => comment(model, call, id, path),
        (_, ["issues", number, "comments"]) => thread(model, call, caller, number),
        ("GET", ["issues", number, "events"]) => {
            let pull = &model.pulls[find(&model.pulls, |pull| pull.number, number)?];
            Ok(call.page(pull.label_events.iter().map(wire::label_event)))
        }
        ("DELETE", ["git", "refs", "heads", name @ ..]) => merge::delete_branch(model, &name.join("/")),
        (_, ["issues", path @ ..]) => issues(model, call, caller, path),
        (_, ["deployments", path @ ..]) => deployments::answer(model, call, path),
        ("POST", ["statuses", sha]) => set_status(model, call, caller, sha),
        ("POST", ["check-runs"]) => checks::create_run(model, call, caller),
        ("GET", ["activity"]) => Ok(activity(model, call)),
        ("GET", _) => checks::answer(model, call, path),
        _ => Err(not_found()),
    }
}

fn pulls(model: &mut Model, call: &Call, caller: &str, path: &[&str]) -> Outcome {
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
            model.work_out_mergeability(index);
            Ok(Answer::ok(pull))
        }
        ("PUT", [number, "merge"]) => {
            let number = model.pulls[index(number)?].number;
            merge::merge(model, call, caller, number)
        }
        ("GET", [number, "reviews"]) => Ok(call.page(model.pulls[index(number)?].reviews.iter().map(wire::review))),
        ("GET", [number, "reviews", id]) => {
            let reviews = &model.pulls[index(number)?].reviews;
            Ok(Answer::ok(wire::review(&reviews[find(reviews, |review| review.id, id)?])))
        }
        ("POST", []) => {
            let (head, base) = (call.text("head"), call.text("base"));
            require([head, base].iter().all(|name| model.branches.contains_key(*name)), "no such branch")?;
            let number = model.open_pull(caller, Place::Origin, head, base);
            Ok(Answer::created(wire::pull(model, model.pull(number))))
        }
        ("PATCH", [number]) if call.text("state") == "closed" => {
            let number = model.pulls[index(number)?].number;
            model.change_pull(number, Change::Closed, |pull| pull.open = false);
            Ok(Answer::ok(wire::pull(model, model.pull(number))))
        }
        _ => Err(not_found()),
    }
}

fn is_listed(call: &Call, open: bool) -> bool {
    let state = call.query("state").unwrap_or("open".into());
    state == "all" || state == wire::state(open)
}

/// The pushes to a branch of the repository itself, newest first.
fn activity(model: &Model, call: &Call) -> Answer {
    let is_asked_for =
        |pull: &&Pull| pull.place == Place::Origin && call.allows("ref", &format!("refs/heads/{}", pull.branch));
    let heads = model.pulls.iter().filter(is_asked_for).flat_map(|pull| &pull.heads).rev();
    let second = |at: &Timestamp| Timestamp::from_second(at.as_second()).unwrap();
    Answer::ok(heads.map(|(sha, at)| json!({ "after": sha, "timestamp": second(at) })).collect())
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
        ("GET", []) => Ok(Answer::ok(wire::comment(&model.comments[index]))),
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
        ("POST", []) if !model.has_issues => Err(Answer::error(410, "Issues are disabled for this repo")),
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

fn set_status(model: &mut Model, call: &Call, caller: &str, sha: &str) -> Outcome {
    let (state, description) = (call.text("state"), call.text("description"));
    require(model.git.resolves(sha), "No commit found for SHA")?;
    require(["pending", "success", "failure", "error"].contains(&state), "state is not included in the list")?;
    require(description.chars().count() <= DESCRIPTION_LIMIT, "description is too long (maximum is 140 characters)")?;
    require(description.chars().all(|c| c <= '\u{ffff}'), "description doesn't accept 4-byte Unicode")?;
    require(call.is_link("target_url"), "target_url must use http(s) scheme")?;
    let status = model.new_status(caller, sha, call.text("context"), state);
    model.add_status(Status { description: description.into(), target_url: call.text("target_url").into(), ..status });
    Ok(Answer::created(call.json.clone()))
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
