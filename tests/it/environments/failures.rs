//! A destroy that fails stays visible, and says what to do.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::http::StatusCode;

use super::*;
use crate::hosts::serve;
use crate::world::{has, lacks};

const FAILED: &str = "The teardown of `app` failed";
const NOT_EMPTY: &str = "BucketNotEmpty: The bucket you tried to delete is not empty";
pub const PROTECTED: &str = "lifecycle {\n prevent_destroy = true\n}";

#[tokio::test]
async fn prevent_destroy_is_not_retried_until_newer_source_lifts_it() {
    for (origin, branch) in [("head", "feature"), ("default", "main")] {
        let (cloud, world) = (Cloud::start().await, world_with(&app(AUTO)).await);
        let pull = live(&world, &cloud.resource_with("web", PROTECTED)).await;
        let retry = format!("furrow destroy --from {origin}");
        pull.close().await;
        let notice = pull.is_told(FAILED).await;
        has(&notice, &["@dev", "What remains of `app`: `terraform_data.web`", "Lift the rule", "`furrow forget`"]);
        lacks(&notice, &["tried again at"]);
        has(&world.envs().await, &["terminating", "the teardown failed"]);
        answer(&pull, "furrow destroy --from default", "the default branch has no project").await;
        assert_eq!(cloud.log(), CREATED);

        world.host.push(branch, &[("app/main.tf", &cloud.resource("web"))]).await;
        answer(&pull, &retry, VERIFIED).await;
        assert_eq!(cloud.log(), CREATED_AND_DESTROYED);
    }
}

#[tokio::test]
async fn a_leftover_object_is_retried_by_itself_under_one_comment() {
    let (cloud, world) = (Cloud::start().await, world_with(&app(AUTO)).await);
    let root = cloud.resource("bucket") + &cloud.resource_with("web", "depends_on = [terraform_data.bucket]");
    let pull = live(&world, &root).await;
    cloud.refuse("destroy/pr-1/bucket", NOT_EMPTY);
    pull.close().await;
    let notice = pull.is_told(FAILED).await;
    has(&notice, &["@dev", NOT_EMPTY, "What remains of `app`: `terraform_data.bucket`.", "made outside the code"]);
    has(&notice, &["`force_destroy`", "tried again at"]);
    has(&world.envs().await, &["terminating"]);
    assert_eq!(workspaces(&world).await, ["pr-1"]);

    cloud.allow("destroy/pr-1/bucket");
    pull.report_says(VERIFIED).await;
    assert_eq!(cloud.log()[2..], ["destroy/pr-1/web", "destroy/pr-1/bucket"]);
    assert_eq!(pull.replies().await, [notice]);
}

#[tokio::test]
async fn a_held_state_lock_is_named_and_a_writer_retries() {
    let cloud = Cloud::start().await;
    // The engine waits a minute for a lock whose holder it knows, and not at all for this one.
    let held = Arc::new(AtomicBool::new(false));
    let is_held = held.clone();
    let status = move || if is_held.load(Ordering::SeqCst) { StatusCode::LOCKED } else { StatusCode::OK };
    let locks = serve(Router::new().fallback(async move || (status(), "{}"))).await;
    let backend = format!("\"http\" {{\n lock_address = \"{locks}\"\n unlock_address = \"{locks}\"\n}}");
    let world = world_with(&app_over_http(&cloud, GUARDED)).await;
    let pull = live(&world, &root_over_http(&cloud).replace("\"http\" {}", &backend)).await;
    held.store(true, Ordering::SeqCst);
    pull.close().await;
    let offer = pull.is_told("waiting to be destroyed").await;
    let reply = answer(&pull, &approval_in(&offer), "failed").await;
    has(&reply, &["@dev", "Error acquiring the state lock", "`terraform_data.web`", "force-unlock"]);
    lacks(&reply, &["tried again at"]);
    assert_eq!(cloud.log(), CREATED);

    held.store(false, Ordering::SeqCst);
    approve(&pull, &answer(&pull, "furrow destroy", "destroy plan").await).await;
    world.nothing_is_left().await;
    assert_eq!(cloud.log()[1..], ["destroy/pr-1/web", "delete-state/app-1"]);
}

#[tokio::test]
async fn a_stuck_teardown_can_be_reopened_to_apply_what_unblocks_it() {
    let (cloud, world) = (Cloud::start().await, world_with(&app(GUARDED)).await);
    let pull = live(&world, &cloud.resource("web")).await;
    cloud.refuse("destroy/pr-1/web", NOT_EMPTY);
    pull.close().await;
    let offer = pull.is_told("waiting to be destroyed").await;
    has(&answer(&pull, &approval_in(&offer), "failed").await, &["reopen the pull request", "`furrow up`"]);

    world.host.reopen(pull.number).await;
    pull.push(&[("app/main.tf", &cloud.resource_as("web", "forced", ""))]).await;
    has(&pull.planned().await, &["Destroy plan"]);
    answer(&pull, "furrow up", "`app`: applied").await;
    pull.close().await;
    approve(&pull, &pull.report_says("Destroy plan").await).await;
    world.nothing_is_left().await;
    assert_eq!(cloud.log(), ["create/pr-1/web", "destroy/forced"]);
}

#[tokio::test]
async fn a_plan_that_failed_for_a_while_is_not_held_against_the_teardown() {
    let cloud = Cloud::start().await;
    let world = world_with(&app_over_http(&cloud, GUARDED)).await;
    let pull = live(&world, &root_over_http(&cloud)).await;
    let state = cloud.lock().states.insert("app-1".into(), "the server is unwell".into()).unwrap();
    pull.close().await;
    has(&pull.is_told(FAILED).await, &["tried again at"]);
    cloud.lock().states.insert("app-1".into(), state);
    pull.is_told("waiting to be destroyed").await;
    lacks(&pull.report().await.unwrap(), &["tried again", "furrow forget"]);
    has(&world.envs().await, &["approval of plan"]);
    assert_eq!(cloud.log(), CREATED);
}

#[tokio::test]
async fn forget_gives_up_only_a_teardown_and_leaves_the_state() {
    let (cloud, world) = (Cloud::start().await, world_with(&app(AUTO)).await);
    let pull = live(&world, &cloud.resource_with("web", PROTECTED)).await;
    has(&pull.ask("furrow forget").await, &["There is no teardown to give up"]);
    pull.close().await;
    pull.is_told(FAILED).await;
    has(&pull.ask_as("reader", "furrow forget").await, &["needs write access"]);
    has(&world.envs().await, &["terminating"]);

    has(&pull.ask("furrow forget").await, &["Forgotten: `app`", "`terraform_data.web`"]);
    world.nothing_is_left().await;
    assert_eq!(world.audit().await.last().unwrap(), "user lead forget app: allowed");
    assert_eq!(workspaces(&world).await, ["pr-1"]);
    assert_eq!(cloud.log(), CREATED);
}
