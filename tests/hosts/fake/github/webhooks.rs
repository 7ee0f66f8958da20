//! The deliveries that GitHub makes of each event.

use serde_json::{Value, json};

use super::super::super::{Kind, On, signing};
use super::super::model::Model;
use super::super::records::{Change, CommentChange, Event};
use super::{transcript, wire};

pub fn announce(model: &Model, event: &Event) {
    match *event {
        Event::Push { branch, tip } => {
            let after = tip.map_or("0".repeat(40), str::to_owned);
            let git_ref = format!("refs/heads/{branch}");
            deliver(model, "push", json!({ "ref": git_ref, "after": after, "deleted": tip.is_none() }));
            if tip.is_none() {
                deliver(model, "delete", json!({ "ref": branch, "ref_type": "branch" }));
            }
        }
        Event::Pull(number, change) => {
            let (name, action) = match change {
                Change::Opened => ("pull_request", "opened"),
                Change::Pushed => ("pull_request", "synchronize"),
                Change::Edited => ("pull_request", "edited"),
                Change::Labelled(is_on) => ("pull_request", if is_on { "labeled" } else { "unlabeled" }),
                Change::Closed | Change::Merged => ("pull_request", "closed"),
                Change::Reopened => ("pull_request", "reopened"),
                Change::Reviewed => ("pull_request_review", "submitted"),
            };
            let pull = wire::pull(model, model.pull(number));
            deliver(model, name, json!({ "action": action, "pull_request": pull }));
        }
        Event::Comment(comment, change) => {
            let action = match change {
                CommentChange::Created => "created",
                CommentChange::Edited => "edited",
                CommentChange::Deleted => "deleted",
            };
            let issue = match comment.on {
                On::Pull(number) => json!({ "number": number, "pull_request": {} }),
                On::Issue(number) => json!({ "number": number }),
            };
            let body = json!({ "action": action, "issue": issue, "comment": wire::comment(comment) });
            deliver(model, "issue_comment", body);
        }
    }
}

pub fn deliver(model: &Model, name: &str, mut event: Value) {
    event["repository"] = wire::repo(model);
    transcript::record_delivery(name, &event);
    let (media_type, body) = if model.github.form_bodies {
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.append_pair("payload", &event.to_string());
        ("application/x-www-form-urlencoded", form.finish())
    } else {
        ("application/json", event.to_string())
    };
    let mut headers = signing::headers(Kind::GitHub, name, body.as_bytes());
    headers.insert("content-type", media_type.parse().unwrap());
    model.relay.send(&headers, &body.into());
}
