//! GitLab's notes, and the quick actions that it finds in the bot's text.

use serde_json::json;

use super::super::super::On;
use super::super::http::{Answer, Call, Outcome, find, not_found};
use super::super::model::Model;
use super::super::records::Comment;
use super::{require, wire};

const BODY_LIMIT: usize = 1_000_000;
const QUICK_ACTIONS: &str = "approve unapprove submit_review close reopen rebase draft ready target_branch label merge";

pub fn answer(model: &mut Model, call: &Call, on: On, path: &[&str]) -> Outcome {
    let index = |model: &Model, id| {
        let index = find(&model.comments, |note| note.id, id)?;
        (model.comments[index].on == on).then_some(index).ok_or_else(not_found)
    };
    match (call.method(), path) {
        ("GET", []) => {
            let mut notes: Vec<_> = model.comments.iter().filter(|it| it.on == on).collect();
            if call.query("sort").as_deref() != Some("asc") {
                notes.reverse();
            }
            Ok(call.page(notes.into_iter().map(wire::note)))
        }
        ("POST", []) => {
            let body = accept_note(model, call)?;
            Ok(Answer::created(wire::note(&model.comment(on, model.owner_of(call.bearer()).unwrap(), &body))))
        }
        ("PUT", [id]) => {
            let (index, body) = (index(model, id)?, accept_note(model, call)?);
            Ok(Answer::ok(wire::note(model.edit_comment(index, &body))))
        }
        ("POST", [id, "award_emoji"]) if call.text("name") == "eyes" => {
            let (index, now) = (index(model, id)?, model.now());
            let note = &mut model.comments[index];
            if note.reacted {
                return Err(Answer::error(404, "404 Award Emoji Name has already been taken"));
            }
            // A reaction makes a note look edited.
            (note.reacted, note.updated_at) = (true, now);
            Ok(Answer::created(call.json.clone()))
        }
        _ => Err(not_found()),
    }
}

/// GraphQL's `note`. Its `lastEditedAt` moves with a reaction too.
pub fn last_editor(model: &Model, call: &Call) -> Answer {
    let note = model.comments.iter().find(|it| call.json["variables"]["id"] == format!("gid://gitlab/Note/{}", it.id));
    let fields = |it: &Comment| json!({ "lastEditedAt": it.updated_at, "lastEditedBy": it.is_edited.then(|| wire::user("lead")) });
    Answer::ok(json!({ "data": { "note": note.map(fields) } }))
}

fn accept_note(model: &mut Model, call: &Call) -> Outcome<String> {
    require(!call.text("body").trim().is_empty(), "note", "can't be blank")?;
    let body = accept(model, call.text("body"))?;
    if body.is_empty() {
        return Err(Answer::new(202, json!({ "commands_changes": {} })));
    }
    Ok(body)
}

/// Records the quick actions in `text`, and returns what is left to store. Fences follow the older
/// and looser rule: any line of exactly three backticks ends one.
pub fn accept(model: &mut Model, text: &str) -> Outcome<String> {
    require(text.chars().count() <= BODY_LIMIT, "note", "is too long")?;
    let text = text.replace('\r', "");
    let mut fenced = false;
    let (actions, kept): (Vec<_>, Vec<_>) = text.lines().partition(|line| {
        fenced = if fenced { *line != "```" } else { line.starts_with("```") };
        !fenced && is_quick_action(line)
    });
    model.gitlab.quick_actions.extend(actions.into_iter().map(str::to_owned));
    Ok(kept.join("\n").trim_end().to_owned())
}

fn is_quick_action(line: &str) -> bool {
    let name = line.strip_prefix('/').and_then(|rest| rest.split(' ').next());
    name.is_some_and(|name| QUICK_ACTIONS.split(' ').any(|it| it.eq_ignore_ascii_case(name)))
}
