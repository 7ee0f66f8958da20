//! Merging through GitLab's API, directly or by the train.

use serde_json::json;

use super::super::super::{BOT, Merge, Role};
use super::super::http::{Answer, Call, Outcome, not_found};
use super::super::model::Model;
use super::wire;

/// A direct merge passes the train by.
pub fn merge(model: &mut Model, call: &Call, number: u64) -> Outcome {
    admit(model, call, number)?;
    // `squash: false` does not untick the merge request's own box.
    let squash = call.json["squash"] == true || model.gitlab.squashes;
    let how = match model.merge_method {
        Some(Merge::Squash) if !squash => return Err(Answer::error(422, "Branch cannot be merged")),
        Some(how) => how,
        None if squash => Merge::Squash,
        None => Merge::Commit,
    };
    model.merge(number, how, BOT);
    Ok(Answer::ok(wire::request(model, model.pull(number))))
}

pub fn train(model: &mut Model, call: &Call, number: u64) -> Outcome {
    let car = json!({ "status": "idle" });
    match (call.method(), model.gitlab.train.contains(&number)) {
        ("GET", true) => Ok(Answer::ok(car)),
        ("POST", true) => Err(Answer::error(409, "Merge request is already set to Auto-Merge")),
        ("POST", false) => {
            admit(model, call, number)?;
            model.gitlab.train.push(number);
            model.start_merged_pipeline(number, "train");
            Ok(Answer::created(json!([car])))
        }
        _ => Err(not_found()),
    }
}

fn admit(model: &Model, call: &Call, number: u64) -> Outcome<()> {
    let pull = model.pull(number);
    if model.bot_role < Role::Writer || model.git.is_protected(&pull.base) {
        Err(Answer::error(401, "401 Unauthorized"))
    } else if !model.lets_merge(number) || model.has_conflicts(pull) {
        Err(Answer::error(405, "405 Method Not Allowed"))
    } else if !["", pull.head()].contains(&call.text("sha")) {
        Err(Answer::error(409, &format!("SHA does not match HEAD of source branch: {}", pull.head())))
    } else {
        Ok(())
    }
}
