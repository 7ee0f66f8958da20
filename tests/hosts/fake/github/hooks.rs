//! A GitHub repository's webhooks, as its API manages them.

use serde_json::{Value, json};

use super::super::http::{Answer, Call, Outcome, find, not_found};
use super::super::model::Model;
use super::super::records::Hook;
use super::require;

pub fn answer(model: &mut Model, call: &Call, path: &[&str]) -> Outcome {
    match (call.method(), path) {
        ("GET", []) => Ok(call.page(model.hooks.iter().map(json))),
        ("POST", []) => {
            let id = model.next_id();
            save(model, call, id).map(Answer::created)
        }
        ("PATCH", [id]) => save(model, call, model.hooks[find(&model.hooks, |it| it.id, id)?].id).map(Answer::ok),
        ("DELETE", [id]) => {
            model.hooks.remove(find(&model.hooks, |it| it.id, id)?);
            Ok(Answer::new(204, Value::Null))
        }
        _ => Err(not_found()),
    }
}

fn save(model: &mut Model, call: &Call, id: u64) -> Outcome<Value> {
    let setting = |name: &str| call.json["config"][name].as_str().unwrap_or_default();
    let events = serde_json::from_value(call.json["events"].clone()).unwrap_or_else(|_| vec!["push".to_owned()]);
    let hook = Hook { id, url: setting("url").to_owned(), active: call.json["active"] != false, events, signs: true };
    require(model.hooks.iter().all(|it| it.id == id || it.url != hook.url), "Hook already exists on this repository")?;
    Ok(json(model.save_hook(hook, setting("secret"))))
}

fn json(hook: &Hook) -> Value {
    json!({ "id": hook.id, "active": hook.active, "events": hook.events, "config": { "url": hook.url } })
}
