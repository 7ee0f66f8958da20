//! The deliveries that GitLab makes of each event, and of its Test button.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::super::super::{Kind, On, signing};
use super::super::model::Model;
use super::super::records::{Change, Comment, CommentChange, Event, REPO_ID, Status, user_id};
use super::pipelines::Pipeline;
use super::wire;

pub fn announce(model: &Model, event: &Event) {
    match *event {
        Event::Push { branch, tip } => {
            let after = tip.map_or("0".repeat(40), str::to_owned);
            let push = json!({ "object_kind": "push", "ref": format!("refs/heads/{branch}"), "after": after });
            deliver(model, "Push Hook", push);
        }
        Event::Pull(number, change) => {
            let mut request = wire::request(model, model.pull(number));
            request["action"] = json!(match change {
                Change::Opened => "open",
                Change::Pushed | Change::Edited | Change::Labelled(_) => "update",
                Change::Reviewed => "approval",
                Change::Closed => "close",
                Change::Reopened => "reopen",
                Change::Merged => "merge",
            });
            let event = json!({ "object_kind": "merge_request", "object_attributes": request });
            deliver(model, "Merge Request Hook", event);
        }
        Event::Comment(note, CommentChange::Created) => deliver_note(model, note, "create", &note.author),
        // Whoever edits, the event names the author.
        Event::Comment(note, CommentChange::Edited) => deliver_note(model, note, "update", &note.author),
        Event::Comment(_, CommentChange::Deleted) => {}
    }
}

pub fn announce_pipeline(model: &Model, pipeline: &Pipeline) {
    let number = pipeline.git_ref.split('/').nth(2).and_then(|number| number.parse().ok());
    let mut attributes = wire::pipeline(model, pipeline);
    // It names the source branch even if it is a merge request's.
    number.iter().for_each(|number| attributes["ref"] = json!(model.pull(*number).branch));
    let request = number.map(|iid| json!({ "iid": iid, "target_project_id": REPO_ID }));
    let event = json!({ "object_kind": "pipeline", "object_attributes": attributes, "merge_request": request });
    if pipeline.project == REPO_ID {
        deliver(model, "Pipeline Hook", event);
    }
}

pub fn announce_job(model: &Model, job: &Status, git_ref: &str) {
    let event = json!({ "object_kind": "build", "ref": git_ref, "sha": job.sha, "build_name": job.context, "build_status": job.state });
    deliver(model, "Job Hook", event);
}

impl Model {
    /// Sends the newest note again as new, in the name of `user`.
    pub fn press_test_button(&self, user: &str) {
        deliver_note(self, self.comments.last().unwrap(), "create", user);
    }
}

fn deliver_note(model: &Model, note: &Comment, action: &str, user: &str) {
    let (noteable_type, field, iid) = match note.on {
        On::Pull(iid) => ("MergeRequest", "merge_request", iid),
        On::Issue(iid) => ("Issue", "issue", iid),
    };
    let event = json!({
        "object_kind": "note",
        "user": wire::user(user),
        "object_attributes": {
            "id": note.id,
            "note": note.body,
            "noteable_type": noteable_type,
            "author_id": user_id(&note.author),
            "action": action,
            "system": note.system,
        },
        field: { "id": 9000 + iid, "iid": iid },
    });
    deliver(model, "Note Hook", event);
}

fn deliver(model: &Model, name: &str, mut event: Value) {
    event["project"] = wire::project(model);
    let body = event.to_string();
    let mut headers = signing::headers(Kind::GitLab, name, body.as_bytes());
    if let Some(key) = &model.gitlab.signing_key {
        let now = Timestamp::now();
        let (id, time) = (now.as_nanosecond().to_string(), now.as_second().to_string());
        let mac = signing::hmac(key, format!("{id}.{time}.{body}").as_bytes());
        headers.extend(signing::header_map(&[
            ("webhook-id", &id),
            ("webhook-timestamp", &time),
            ("webhook-signature", &format!("v1,{}", BASE64_STANDARD.encode(mac))),
        ]));
    }
    model.relay.send(&headers, &body.into());
}
