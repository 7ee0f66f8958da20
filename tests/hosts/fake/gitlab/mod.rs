//! The fake's GitLab face: an Enterprise Edition under a path prefix, with a nested group.

mod environments;
mod hooks;
mod merge;
mod notes;
mod pipelines;
mod webhooks;
mod wire;

use jiff::Timestamp;
use serde_json::json;

pub use self::environments::{environments, stop_environments};
pub use self::pipelines::Ci;
pub use self::webhooks::announce;
use super::super::site::Place;
use super::super::{BOT, On, Role};
use super::http::{Answer, Call, Outcome, find, not_found};
use super::model::Model;
use super::records::{Change, Membership, REPO_ID, login_of, user_id};

#[derive(Default)]
pub struct State {
    /// The lines of the bot's text that GitLab ran.
    pub quick_actions: Vec<String>,
    /// Sign webhooks with this key, besides sending the secret token.
    pub signing_key: Option<Vec<u8>>,
    /// What the token says of its own scope.
    pub token_only_reads: bool,
    pub external_users: Vec<String>,
    /// The other projects keep their repositories to their members.
    pub code_is_for_members: bool,
    /// It is a version without `approved_at`, signing tokens and skipped statuses.
    pub is_old: bool,
    /// The job that writes "approved this merge request" is behind.
    pub holds_notes: bool,
    pub merges_if_skipped: bool,
    pub has_security_policy: bool,
    /// Every merge request has "Squash commits" ticked.
    pub squashes: bool,
    /// The merge requests in the train.
    pub train: Vec<u64>,
    pub pipelines: Vec<pipelines::Pipeline>,
    environments: Vec<environments::Environment>,
}

pub fn answer(model: &mut Model, call: &Call) -> Outcome {
    let segments = call.segments(&format!("{}/api/", model.prefix()))?;
    let segments: Vec<&str> = segments.iter().map(String::as_str).collect();
    let caller = model.owner_of(call.bearer()).ok_or_else(|| Answer::error(401, "401 Unauthorized"))?;
    if segments == ["graphql"] {
        return Ok(notes::last_editor(model, call));
    }
    match segments.strip_prefix(&["v4"]).ok_or_else(not_found)? {
        ["user"] => Ok(Answer::ok(wire::user(caller))),
        ["version"] => {
            Ok(Answer::ok(json!({ "version": if model.gitlab.is_old { "17.11.2-ee" } else { "19.1.0-ee" } })))
        }
        ["personal_access_tokens", "self"] => {
            let scope = if model.gitlab.token_only_reads { "read_api" } else { "api" };
            Ok(Answer::ok(json!({ "scopes": [scope], "expires_at": model.token_expiry })))
        }
        _ if model.bot_role == Role::Stranger => Err(Answer::error(404, "404 Project Not Found")),
        ["groups", name, path @ ..] => group(model, name, path),
        ["projects", id, path @ ..] if id.parse() == Ok(REPO_ID) || *id == model.repo_path() => {
            in_project(model, call, path)
        }
        ["projects", name, path @ ..] => sibling(model, name, path),
        ["users"] => {
            let is_external = |login: &String| model.gitlab.external_users.contains(login);
            let known = call.query("username").filter(|login| user_id(login).is_some());
            let found = known.filter(|login| !(is_external(login) && call.query("exclude_external").is_some()));
            Ok(call.page(found.map(|login| wire::user(&login))))
        }
        _ => Err(Answer::error(404, "404 Project Not Found")),
    }
}

fn sibling(model: &Model, name: &str, path: &[&str]) -> Outcome {
    let project = model.sibling(name).ok_or_else(|| Answer::error(404, "404 Project Not Found"))?;
    match path {
        [] => Ok(Answer::ok(json!({
            "id": project.id,
            "path_with_namespace": name,
            "default_branch": "main",
            "visibility": if project.is_open { "internal" } else { "private" },
            "repository_access_level": if model.gitlab.code_is_for_members { "private" } else { "enabled" },
        }))),
        // Everyone is a guest through the group, and a guest cannot clone.
        ["members", "all", id] => {
            let login = login_of(id).ok_or_else(not_found)?;
            let level = if project.readers.iter().any(|reader| reader == login) { 20 } else { 10 };
            Ok(Answer::ok(json!({ "access_level": level, "state": "active" })))
        }
        _ => Err(not_found()),
    }
}

fn group<'a>(model: &Model, name: &'a str, path: &[&str]) -> Outcome {
    model.team(name).ok_or_else(|| Answer::error(404, "404 Group Not Found"))?;
    match path {
        [] => Ok(Answer::ok(json!({ "full_path": name }))),
        ["members", "all", id] | ["members", id] => {
            let login = login_of(id).ok_or_else(not_found)?;
            let parent = |name: &'a str| Some(name.rsplit_once('/').filter(|_| path[1] == "all")?.0);
            let mut lineage = std::iter::successors(Some(name), |name| parent(name));
            let membership = lineage.find_map(|name| model.team(name)?.members.get(login)).ok_or_else(not_found)?;
            let state = if *membership == Membership::Active { "active" } else { "awaiting" };
            Ok(Answer::ok(json!({ "access_level": 30, "state": "active", "membership_state": state })))
        }
        _ => Err(not_found()),
    }
}

fn in_project(model: &mut Model, call: &Call, path: &[&str]) -> Outcome {
    match (call.method(), path) {
        ("GET", []) => Ok(Answer::ok(wire::project(model))),
        // Everyone is a member through the group, and so is missing without `all`.
        ("GET", ["members", "all", id]) => {
            let level = match (login_of(id).ok_or_else(not_found)?, model.bot_role) {
                ("outsider", _) => return Err(not_found()),
                ("reader", _) | (BOT, Role::Reader) => 20,
                (BOT, Role::Admin) => 40,
                _ => 30,
            };
            Ok(Answer::ok(json!({ "access_level": level, "state": "active" })))
        }
        ("GET", ["merge_requests"]) => Ok(list_requests(model, call)),
        ("POST", ["merge_requests"]) => {
            let (head, base) = (call.text("source_branch"), call.text("target_branch"));
            require([head, base].iter().all(|name| model.branches.contains_key(*name)), "branch", "does not exist")?;
            let number = model.open_pull(model.owner_of(call.bearer()).unwrap(), Place::Origin, head, base);
            Ok(Answer::created(wire::request(model, model.pull(number))))
        }
        ("GET", ["pipelines", path @ ..]) => pipelines::answer(model, call, path),
        (_, ["merge_requests", iid, path @ ..]) => {
            let index = find(&model.pulls, |pull| pull.number, iid)?;
            merge_request(model, call, index, path)
        }
        (_, ["issues", path @ ..]) => issues(model, call, path),
        (_, ["hooks", path @ ..]) if model.bot_role == Role::Admin => hooks::answer(model, call, path),
        (_, ["hooks", ..]) => Err(Answer::error(403, "403 Forbidden")),
        ("POST", ["statuses", _]) if model.bot_role < Role::Writer => Err(Answer::error(403, "403 Forbidden")),
        ("GET", ["repository", "branches", name]) => {
            let tip = model.branches.get(*name).ok_or_else(not_found)?;
            Ok(Answer::ok(json!({ "protected": model.git.is_protected(name), "commit": { "id": tip } })))
        }
        ("DELETE", ["repository", "branches", name]) if model.branches.contains_key(*name) => {
            model.delete_branch(name);
            Ok(Answer::new(204, json!(null)))
        }
        (_, ["merge_trains", "merge_requests", iid]) if model.has_queue => {
            merge::train(model, call, iid.parse().unwrap())
        }
        ("GET", ["repository", "commits", sha]) if model.git.resolves(sha) => {
            let parents = model.git.run(&["log", "-1", "--format=%P", sha]);
            Ok(Answer::ok(json!({ "id": sha, "parent_ids": parents.split_whitespace().collect::<Vec<_>>() })))
        }
        ("POST", ["statuses", sha]) => pipelines::set_status(model, call, sha),
        ("GET", ["repository", "commits", sha, "statuses"]) => {
            let ci = model.gitlab.pipelines.iter().filter(|it| it.sha == *sha).filter_map(pipelines::Pipeline::job);
            Ok(call.page(model.latest_statuses(sha).into_iter().map(wire::status).chain(ci)))
        }
        _ => environments::answer(model, call, path),
    }
}

fn list_requests(model: &Model, call: &Call) -> Answer {
    let since = call.query("updated_after");
    let since = since.map_or(Timestamp::MIN, |time| time.parse().unwrap());
    let pulls = model.pulls.iter().rev();
    let listed = pulls.filter(|pull| {
        (call.allows("state", "all") || call.allows("state", wire::request_state(pull))) && pull.updated_at >= since
    });
    call.page(listed.map(|pull| wire::request(model, pull)))
}

fn merge_request(model: &mut Model, call: &Call, index: usize, path: &[&str]) -> Outcome {
    let pull = &model.pulls[index];
    match (call.method(), path) {
        ("GET", []) => {
            let request = wire::request_in_full(model, pull);
            model.work_out_mergeability(index);
            Ok(Answer::ok(request))
        }
        ("PUT", []) if call.text("state_event") == "close" => {
            model.change_pull(pull.number, Change::Closed, |pull| pull.open = false);
            Ok(Answer::ok(wire::request(model, &model.pulls[index])))
        }
        ("PUT", ["merge"]) => merge::merge(model, call, pull.number),
        ("GET", ["resource_label_events"]) => Ok(call.page(pull.label_events.iter().map(wire::label_event))),
        ("GET", ["versions"]) => {
            let heads = pull.heads.iter().rev();
            Ok(call.page(heads.map(|(sha, at)| json!({ "head_commit_sha": sha, "created_at": at }))))
        }
        ("GET", ["pipelines"]) => Ok(call.page(model.pipelines_of(pull).map(|it| wire::pipeline(model, it)))),
        ("GET", ["approvals"]) => {
            let left = model.approvals_left(pull);
            let approvers = pull.approvers().into_iter();
            let at = |login| pull.reviews.iter().rfind(|it| it.user == login && !model.gitlab.is_old).map(|it| it.at);
            let by =
                Vec::from_iter(approvers.map(|login| json!({ "user": wire::user(login), "approved_at": at(login) })));
            // Without rules, it counts as approved even if nobody has approved.
            Ok(Answer::ok(json!({ "approved": left == 0, "approvals_left": left, "approved_by": by })))
        }
        (_, ["notes", path @ ..]) => notes::answer(model, call, On::Pull(pull.number), path),
        _ => Err(not_found()),
    }
}

fn issues(model: &mut Model, call: &Call, path: &[&str]) -> Outcome {
    let index = |model: &Model, iid| find(&model.issues, |issue| issue.number, iid);
    match (call.method(), path) {
        ("GET", []) => {
            let listed = model.issues.iter().rev().filter(|issue| {
                call.allows("state", wire::state(issue.open))
                    && call.allows("author_id", &user_id(&issue.author).unwrap().to_string())
            });
            Ok(call.page(listed.map(wire::issue)))
        }
        ("GET", [iid]) => Ok(Answer::ok(wire::issue(&model.issues[index(model, iid)?]))),
        ("POST", []) => {
            let body = notes::accept(model, call.text("description"))?;
            Ok(Answer::created(wire::issue(model.open_issue(BOT, call.text("title"), &body))))
        }
        ("PUT", [iid]) => {
            let body = notes::accept(model, call.text("description"))?;
            let open = call.text("state_event") == "reopen";
            Ok(Answer::ok(wire::issue(model.edit_issue(index(model, iid)?, &body, open))))
        }
        (_, [iid, "notes", path @ ..]) => {
            let on = On::Issue(model.issues[index(model, iid)?].number);
            notes::answer(model, call, on, path)
        }
        _ => Err(not_found()),
    }
}

fn require(valid: bool, field: &str, otherwise: &str) -> Outcome<()> {
    let refusal = Answer::new(400, json!({ "message": { field: [otherwise] } }));
    valid.then_some(()).ok_or(refusal)
}
