//! A GitLab project's webhooks, as its API manages them.

use serde_json::{Value, json};

use super::super::http::{Answer, Call, Outcome, find, not_found};
use super::super::model::Model;
use super::super::records::Hook;

const EVENTS: [&str; 6] =
    ["job_events", "pipeline_events", "push_events", "merge_requests_events", "note_events", "issues_events"];

pub fn answer(model: &mut Model, call: &Call, path: &[&str]) -> Outcome {
    match (call.method(), path) {
        ("GET", []) => Ok(call.page(model.hooks.iter().map(json))),
        ("POST", []) => {
            let events = EVENTS.into_iter().filter(|name| call.json[name] == true).map(str::to_owned).collect();
            let signs = !model.gitlab.is_old && call.json.get("signing_token").is_some();
            let hook = Hook { id: model.next_id(), url: call.text("url").to_owned(), active: true, events, signs };
            Ok(Answer::created(json(model.save_hook(hook, call.text("token")))))
        }
        ("DELETE", [id]) => {
            model.hooks.remove(find(&model.hooks, |it| it.id, id)?);
            Ok(Answer::new(204, Value::Null))
        }
        _ => Err(not_found()),
    }
}

fn json(hook: &Hook) -> Value {
    let alert_status = if hook.active { "executable" } else { "disabled" };
    let mut shown =
        json!({ "id": hook.id, "url": hook.url, "alert_status": alert_status, "signing_token_present": hook.signs });
    for name in EVENTS {
        shown[name] = json!(hook.events.iter().any(|event| event == name));
    }
    shown
}
