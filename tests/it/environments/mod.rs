//! An environment from its first apply to its verified teardown.

mod dependants;
mod failures;
mod leaks;
mod limits;
mod operator;
mod parking;
mod pipelines;
mod requests;
mod survival;
mod verify;
mod visibility;

use serde_json::Value;

use crate::hosts::{Kind, until};
use crate::world::{Cloud, Pull, World};

const MANUAL: &str = "approve: manual";
const AUTO: &str = "approve: auto";
/// Goes up by itself, and comes down by comment.
const GUARDED: &str = "approve: auto, approve_teardown: manual";

const URL: &str = "output \"url\" {\n value = \"https://${terraform.workspace}.example.com\"\n}\n";
const CREATED: [&str; 1] = ["create/pr-1/web"];
const CREATED_AND_DESTROYED: [&str; 2] = ["create/pr-1/web", "destroy/pr-1/web"];
const NOTHING: [&str; 0] = [];
const VERIFIED: &str = "verified to be empty";

/// A `furrow.yaml` with one ephemeral project, `app`.
fn app(keys: &str) -> String {
    format!("projects:\n- {{name: app, dir: app, ephemeral: true, {keys}}}\n")
}

/// As [`app`], with its state in the cloud as `app-<pull>`.
fn app_over_http(cloud: &Cloud, keys: &str) -> String {
    app(&format!("workspace: default, backend_config: [\"address={}\"], {keys}", cloud.state_url("app-{pr}")))
}

/// A root for [`app_over_http`] that is logged as a workspace's would be.
fn root_over_http(cloud: &Cloud) -> String {
    "terraform {\n backend \"http\" {}\n}\nvariable \"furrow_pr\" {}\n".to_owned()
        + &cloud.resource_as("web", "pr-${var.furrow_pr}/web", "")
}

async fn world_with(projects: &str) -> World {
    World::start(Kind::GitHub, &[("furrow.yaml", projects)]).await
}

/// Opens a pull request that gives `app` this root, and waits for its rule to apply it.
async fn live<'a>(world: &'a World, root: &str) -> Pull<'a> {
    let pull = world.open("feature", &[("app/main.tf", root)]).await;
    pull.report_says("was applied automatically").await;
    pull
}

/// Comments as a writer, and waits for a later comment that holds `text`.
async fn answer(pull: &Pull<'_>, command: &str, text: &str) -> String {
    let before = pull.replies().await.len();
    pull.say(command).await;
    until(&format!("{command:?} is answered with {text:?}"), async || {
        pull.replies().await.into_iter().skip(before).find(|reply| reply.contains(text))
    })
    .await
}

/// The `furrow apply ID` that a comment asks for.
fn approval_in(comment: &str) -> String {
    let (_, rest) = comment.rsplit_once("`furrow apply ").unwrap_or_else(|| panic!("no id in:\n{comment}"));
    format!("furrow apply {}", &rest[..8])
}

async fn approve(pull: &Pull<'_>, comment: &str) -> String {
    answer(pull, &approval_in(comment), "**Applied** plan").await
}

/// The workspaces whose state furrow keeps, or on PostgreSQL the roots' backends.
async fn workspaces(world: &World) -> Vec<String> {
    let mut found = world.host.workspaces().await;
    let mut pending = vec![world.service.data_dir().join("state")];
    while let Some(dir) = pending.pop() {
        let entries = dir.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
        match dir.ends_with("workspaces") {
            true => found.extend(entries.map(|path| path.file_name().unwrap().to_str().unwrap().to_owned())),
            false => pending.extend(entries),
        }
    }
    found.sort();
    found
}

/// Changes the first pull request's state behind furrow's back.
fn tamper(cloud: &Cloud, change: impl FnOnce(&mut Value)) {
    let mut inner = cloud.lock();
    let mut state: Value = serde_json::from_slice(&inner.states["app-1"]).unwrap();
    state["serial"] = (state["serial"].as_u64().unwrap() + 1).into();
    change(&mut state);
    inner.states.insert("app-1".into(), state.to_string().into());
}

fn empty(state: &mut Value) {
    state["resources"] = Value::Array(Vec::new());
}
