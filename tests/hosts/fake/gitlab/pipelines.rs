//! GitLab's commit statuses: the pipeline that each joins, and the transitions that it allows.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::super::super::BOT;
use super::super::super::site::Place;
use super::super::http::{Answer, Call, Outcome, find, not_found};
use super::super::model::Model;
use super::super::records::{FORK_ID, Pull, REPO_ID, Status};
use super::{require, webhooks, wire};

const FIELD_LIMIT: usize = 255;

pub struct Pipeline {
    pub id: u64,
    pub sha: String,
    pub project: u64,
    pub git_ref: String,
    /// The head that it tests, which is `sha` unless that is a merge of GitLab's making.
    head: String,
    /// `None` if statuses have made it.
    pub ci: Option<Ci>,
    pub created_at: Timestamp,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ci {
    /// It has one job, which has passed.
    Passed,
    Skipped,
    Invalid,
}

impl Pipeline {
    pub fn job(&self) -> Option<Value> {
        (self.ci == Some(Ci::Passed))
            .then(|| json!({ "id": self.id, "name": "lint", "status": "success", "pipeline_id": self.id }))
    }
}

impl Model {
    /// Starts CI for a merge request's head, in the project that the head comes from.
    pub fn start_pipeline(&mut self, number: u64, ci: Ci) -> u64 {
        let pull = self.pull(number);
        let project = if pull.place == Place::Fork { FORK_ID } else { REPO_ID };
        let sha = pull.head().to_owned();
        self.add_pipeline(project, &sha, &sha, &format!("{}head", request_refs(number)), Some(ci))
    }

    /// As "Run pipeline" on a branch does.
    pub fn start_branch_pipeline(&mut self, branch: &str) {
        let sha = self.branches[branch].clone();
        self.add_pipeline(REPO_ID, &sha, &sha, branch, Some(Ci::Passed));
    }

    /// Puts it into the commit's newest pipeline, or into a new one for its branch.
    pub fn add_job(&mut self, mut job: Status) {
        if !self.gitlab.pipelines.iter().any(|it| it.sha == job.sha) {
            let branch =
                self.branches.iter().find(|(_, tip)| **tip == job.sha).map_or("gone", |(name, _)| name).to_owned();
            self.add_pipeline(REPO_ID, &job.sha, &job.sha, &branch, None);
        }
        let pipeline = self.gitlab.pipelines.iter().rfind(|it| it.sha == job.sha).unwrap();
        (job.pipeline, job.state) = (Some(pipeline.id), job.state.replace("failure", "failed"));
        webhooks::announce_job(self, &job, &pipeline.git_ref);
        self.statuses.push(job);
    }

    /// It is worked out anew from its jobs, as soon as it has any.
    pub fn state_of(&self, pipeline: &Pipeline) -> &'static str {
        let statuses = self.latest_statuses(&pipeline.sha).into_iter().filter(|it| it.pipeline == Some(pipeline.id));
        let states = Vec::from_iter(statuses.map(|it| &*it.state).chain(pipeline.job().map(|_| "success")));
        match ["pending", "failed", "canceled", "success", "skipped"].into_iter().find(|state| states.contains(state)) {
            Some("pending") => "running",
            Some(state) => state,
            None if pipeline.ci == Some(Ci::Invalid) => "failed",
            None => "skipped",
        }
    }

    /// Starts CI on a merge of the head into its base. `kind` is `merge` or `train`. Returns the merge.
    pub fn start_merged_pipeline(&mut self, number: u64, kind: &str) -> String {
        let (pull, git_ref) = (self.pull(number), format!("{}{kind}", request_refs(number)));
        let (head, merge) = (pull.head().to_owned(), self.git.test_merge(&pull.base, pull.head(), &git_ref));
        self.add_pipeline(REPO_ID, &merge, &head, &git_ref, Some(Ci::Passed));
        merge
    }

    /// Newest first.
    pub fn pipelines_of(&self, pull: &Pull) -> impl Iterator<Item = &Pipeline> {
        let is_its = |it: &&Pipeline| {
            (it.git_ref == pull.branch && pull.place == Place::Origin)
                || (it.git_ref.starts_with(&request_refs(pull.number)) && it.ci.is_some())
        };
        self.gitlab.pipelines.iter().rev().filter(is_its)
    }

    /// A merge request's own pipeline outranks its branch's.
    pub fn head_pipeline(&self, pull: &Pull) -> Option<&Pipeline> {
        self.pipelines_of(pull).filter(|it| it.head == pull.head()).max_by_key(|it| (it.git_ref != pull.branch, it.id))
    }

    fn add_pipeline(&mut self, project: u64, sha: &str, head: &str, git_ref: &str, ci: Option<Ci>) -> u64 {
        let id = self.next_id();
        let (sha, head, git_ref) = (sha.to_owned(), head.to_owned(), git_ref.to_owned());
        self.gitlab.pipelines.push(Pipeline { id, sha, project, git_ref, head, ci, created_at: self.now() });
        webhooks::announce_pipeline(self, self.gitlab.pipelines.last().unwrap());
        id
    }
}

fn request_refs(number: u64) -> String {
    format!("refs/merge-requests/{number}/")
}

pub fn answer(model: &Model, call: &Call, path: &[&str]) -> Outcome {
    let all = &model.gitlab.pipelines;
    let Some((id, path)) = path.split_first() else {
        let since: Timestamp = call.query("updated_after").unwrap().parse().unwrap();
        let recent = all.iter().rev().filter(|it| it.project == REPO_ID && it.created_at >= since);
        return Ok(call.page(recent.map(|it| wire::pipeline(model, it))));
    };
    let pipeline = &all[find(all, |it| it.id, id)?];
    match path {
        [] => Ok(Answer::ok(wire::pipeline(model, pipeline))),
        ["jobs"] => Ok(call.page(pipeline.job())),
        ["bridges"] => Ok(call.page([])),
        _ => Err(not_found()),
    }
}

pub fn set_status(model: &mut Model, call: &Call, sha: &str) -> Outcome {
    let state = call.text("state");
    let states = ["pending", "running", "success", "failed", "canceled", "skipped"];
    require(
        states.contains(&state) && !(model.gitlab.is_old && state == "skipped"),
        "state",
        "does not have a valid value",
    )?;
    for field in ["description", "target_url", "ref"] {
        require(call.text(field).chars().count() <= FIELD_LIMIT, field, "is too long")?;
    }
    require(call.is_link("target_url"), "target_url", "is blocked: Only allowed schemes are http, https")?;
    let status = Status {
        description: call.text("description").to_owned(),
        target_url: call.text("target_url").to_owned(),
        pipeline: Some(pipeline_to_join(model, call, sha)?),
        ..model.new_status(BOT, sha, call.text("name"), state)
    };

    let mut earlier = model.statuses.iter();
    let present = earlier.rfind(|it| it.pipeline == status.pipeline && it.context == status.context);
    let refused = match (state, present.map(|it| it.state.as_str())) {
        ("pending", Some(from @ ("pending" | "running"))) => Some(("enqueue", from)),
        ("running", Some(from @ "running")) => Some(("run", from)),
        ("skipped", Some(from @ "running")) => Some(("skip", from)),
        _ => None,
    };
    if let Some((event, from)) = refused {
        let message = format!("Cannot transition status via :{event} from :{from}");
        return Err(Answer::error(400, &message));
    }
    let answer = Answer::created(wire::status(&status));
    let index = model.gitlab.pipelines.iter().position(|it| Some(it.id) == status.pipeline).unwrap();
    let before = model.state_of(&model.gitlab.pipelines[index]);
    model.statuses.push(status);
    if model.state_of(&model.gitlab.pipelines[index]) != before {
        webhooks::announce_pipeline(model, &model.gitlab.pipelines[index]);
    }
    Ok(answer)
}

fn pipeline_to_join(model: &mut Model, call: &Call, sha: &str) -> Outcome<u64> {
    if !model.git.resolves(sha) {
        return Err(Answer::error(404, "404 Commit Not Found"));
    }
    let (id, git_ref) = (call.json["pipeline_id"].as_u64(), call.json["ref"].as_str());
    let newest = model.gitlab.pipelines.iter().rfind(|pipeline| {
        (pipeline.project, &*pipeline.sha) == (REPO_ID, sha)
            && id.is_none_or(|id| id == pipeline.id)
            && git_ref.is_none_or(|name| name == pipeline.git_ref)
    });
    match (newest, id, git_ref) {
        (Some(pipeline), ..) => Ok(pipeline.id),
        (None, None, Some(git_ref)) => Ok(model.add_pipeline(REPO_ID, sha, sha, git_ref, None)),
        (None, Some(_), _) => Err(Answer::error(404, "404 Pipeline for pipeline_id, sha and ref Not Found")),
        (None, None, None) => Err(Answer::error(404, "404 References for commit Not Found")),
    }
}
