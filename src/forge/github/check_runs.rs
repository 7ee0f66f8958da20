//! An App's check runs, and the clicks on their buttons.
//!
//! A run is never updated, since an update adds its annotations to the old ones. GitHub shows the newest of a name.

use serde_json::json;

use crate::forge::github_like::wire;
use crate::forge::json::field;
use crate::forge::rest::{Rest, shorten};
use crate::forge::{About, CheckRun, Result};
use crate::model::{Annotation, CommentId, PlanId, Pull, PullNumber};

/// In characters. GitHub takes 65,535 bytes.
pub const TEXT_LIMIT: usize = 60_000;
const TEXT_BYTES: usize = 65_535;
const MOST_ANNOTATIONS: usize = 50;
const TITLE_LIMIT: usize = 255;
const MESSAGE_LIMIT: usize = 4_000;

pub async fn create(repo: &Rest, pull: &Pull, CheckRun { name, check, text, url }: &CheckRun<'_>) -> Result<()> {
    let annotation = |Annotation { path, line, is_error, title, message }: &Annotation| {
        json!({
            "path": path,
            "start_line": line,
            "end_line": line,
            "annotation_level": if *is_error { "failure" } else { "warning" },
            "title": shorten(title, TITLE_LIMIT),
            "message": shorten(message, MESSAGE_LIMIT),
        })
    };
    let button = |id: &PlanId| json!({ "label": format!("Apply {id}"), "description": "Apply this plan to this project", "identifier": id });
    let mut run = json!({
        "name": name,
        "head_sha": pull.head,
        // A click on a fork's commit names no pull request.
        "external_id": format!("{}/{}", pull.number, check.project),
        "conclusion": check.conclusion,
        "actions": Vec::from_iter(check.offer.iter().map(button)),
        "output": {
            "title": shorten(&check.title, TITLE_LIMIT),
            "summary": if text.markdown.len() <= TEXT_BYTES { &text.markdown } else { "The report has the diff." },
            "annotations": Vec::from_iter(text.annotations.iter().take(MOST_ANNOTATIONS).map(annotation)),
        },
    });
    if let Some(url) = url {
        run["details_url"] = json!(url);
    }
    repo.post("/check-runs", run).await?.check()
}

pub fn read_event(body: &[u8]) -> serde_json::Result<Option<About>> {
    if field::<String>(body, "action")? != "completed" {
        return click(body);
    }
    let (name, target): (String, Option<String>) =
        (field(body, "check_run.name")?, field(body, "check_run.external_id")?);
    // furrow's own runs come back too, and must not start another pass.
    let target = target.as_deref().and_then(|target| target.split_once('/'));
    if target.is_some_and(|(number, project)| number.parse::<u64>().is_ok() && name.ends_with(project)) {
        return Ok(None);
    }
    Ok(Some(About::Check { commit: field(body, "check_run.head_sha")?, name }))
}

/// The command that a `check_run` event stands for. GitHub sends these two only to the App that owns the run.
fn click(body: &[u8]) -> serde_json::Result<Option<About>> {
    let verb = match field::<String>(body, "action")?.as_str() {
        "requested_action" => vec!["apply".to_owned(), field(body, "requested_action.identifier")?],
        "rerequested" => vec!["plan".to_owned()],
        _ => return Ok(None),
    };
    let (run, target): (u64, Option<String>) = (field(body, "check_run.id")?, field(body, "check_run.external_id")?);
    let target = target.as_deref().and_then(|target| target.split_once('/'));
    let Some(((number, project), user)) = target.zip(field::<wire::User>(body, "sender")?.account()) else {
        return Ok(None);
    };
    let line = shell_words::join(verb.into_iter().chain([format!("--project={project}")]));
    let id = CommentId::of_webhook(&(run, user.id, &line));
    Ok(number.parse().ok().map(|number| About::Click { pull: PullNumber(number), id, user, line }))
}
