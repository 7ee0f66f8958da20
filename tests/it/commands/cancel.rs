//! What is said while an apply runs, and when someone stops it.

use crate::hosts::Kind;
use crate::world::{Cloud, World, has, lacks};

#[tokio::test]
async fn an_apply_under_way_is_not_called_done_and_its_cancel_is_no_failure() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[]).await;
    let pull = world.open("feature", &[("app/main.tf", &cloud.resource("web"))]).await;
    let id = pull.new_id().await;
    cloud.hold(true);
    pull.say(&format!("furrow apply {id}")).await;
    cloud.sees("create/default/web").await;
    has(&pull.ask(&format!("furrow apply {id}")).await, &["the apply of `app` is under way"]);
    let status = async |name| world.host.status(&pull.head(), name).await.unwrap();
    assert_eq!(status("furrow/plan").await.1, "Planned: an apply is under way");

    pull.say("furrow cancel").await;
    let reply = pull.is_told("was cancelled by `lead`").await;
    let report = pull.report_says("**The last apply was cancelled by `lead`").await;
    lacks(&(reply + &report), &["failed", "Error"]);
    assert_eq!(status("furrow/apply").await, ("abandoned".into(), "Cancelled by lead".into()));
    assert!(world.audit().await.contains(&"user lead cancel app: allowed".to_owned()));
}
