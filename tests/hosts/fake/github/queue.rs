//! The merge queue of `main`: each entry has a branch that holds it and all the entries before it.

use serde_json::json;

use super::super::super::site::Place;
use super::super::http::{Answer, Call};
use super::super::model::Model;
use super::{webhooks, wire};

pub struct Entry {
    pull: u64,
    branch: String,
    group: String,
}

impl Model {
    /// Returns the commit of the new group.
    pub fn enqueue(&mut self, pull: u64) -> String {
        let base = self.github.queue.last().map_or(&self.branches["main"], |entry| &entry.group).clone();
        let branch = format!("gh-readonly-queue/main/pr-{pull}-{base}");
        let group = self.git.test_merge(&base, self.pull(pull).head(), &format!("refs/heads/{branch}"));
        let queued = json!({ "action": "enqueued", "pull_request": wire::pull(self, self.pull(pull)) });
        webhooks::deliver(self, "pull_request", queued);
        if self.github.app.is_some() {
            let made = json!({ "head_sha": group, "head_ref": format!("refs/heads/{branch}"), "base_sha": base });
            webhooks::deliver(self, "merge_group", json!({ "action": "checks_requested", "merge_group": made }));
        }
        self.github.queue.push(Entry { pull, branch, group: group.clone() });
        self.take_in_pushes(Place::Origin);
        group
    }

    pub(super) fn is_queued(&self, pull: u64) -> bool {
        self.github.queue.iter().any(|entry| entry.pull == pull)
    }

    pub fn clear_queue(&mut self) {
        for entry in std::mem::take(&mut self.github.queue) {
            self.git.run(&["branch", "-D", &entry.branch]);
        }
        self.take_in_pushes(Place::Origin);
    }
}

pub fn answer(model: &Model, call: &Call) -> Answer {
    let node = |(position, entry): (u64, &Entry)| {
        let pull = json!({ "number": entry.pull, "headRefOid": model.pull(entry.pull).head() });
        json!({ "position": position, "headCommit": { "oid": entry.group }, "pullRequest": pull })
    };
    let nodes: Vec<_> = (1..).zip(&model.github.queue).map(node).collect();
    let queue = (call.json["variables"]["base"] == "main").then(|| json!({ "entries": { "nodes": nodes } }));
    Answer::ok(json!({ "data": { "repository": { "mergeQueue": queue } } }))
}
