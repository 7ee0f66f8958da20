//! Two pull requests on one project.

use super::thing;
use crate::hosts::{Kind, until};
use crate::world::{Cloud, World, has, lacks};

on_every_forge!(a_push_to_the_base_or_a_retarget_plans_again);

#[tokio::test]
async fn after_unlock_the_holder_must_apply_again_and_the_other_is_warned() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[("prod/main.tf", "")]).await;
    let one = world.open("one", &[("prod/one.tf", &cloud.resource("one"))]).await;
    let two = world.open("two", &[("prod/two.tf", &cloud.resource("two"))]).await;
    one.apply().await;
    one.status_becomes("furrow/apply", "success").await;

    has(&one.ask("furrow unlock").await, &["Unlocked `prod`"]);
    assert_eq!(one.status("furrow/apply").await.unwrap(), "pending");
    lacks(&two.report_says("would undo work that #1 applied").await, &["locked by"]);
    one.report_says("to take the lock again").await;
    assert_eq!(one.status("furrow/apply").await.unwrap(), "pending");
    one.apply().await;
    one.status_becomes("furrow/apply", "success").await;
    two.report_says("locked by #1").await;

    one.ask("furrow unlock").await;
    two.report_says("would undo work that #1 applied").await;
    one.merge().await;
    let is_clear = |report: &String| report.contains("furrow apply") && !report.contains("undo");
    until("it is planned on the new base", async || two.report().await.filter(is_clear)).await;
    two.apply().await;
    assert_eq!(cloud.log(), ["create/default/one", "create/default/two"]);
}

#[tokio::test]
async fn a_lock_on_one_project_holds_back_the_standing_ones_and_no_preview() {
    let projects = "projects: [{dir: prod}, {dir: stage}, {dir: preview, ephemeral: true}]";
    let world = World::start(Kind::GitHub, &[("furrow.yaml", projects), ("prod/main.tf", "")]).await;
    let source = thing("it", "1");
    world.open("one", &[("prod/one.tf", &source)]).await.apply().await;
    let files = ["prod/two.tf", "stage/main.tf", "preview/main.tf"].map(|path| (path, source.as_str()));
    let two = world.open("two", &files).await;

    let id = two.new_id().await;
    has(&two.planned().await, &["while #1 has the lock on `prod`", &format!("`furrow apply {id} -p NAME`")]);
    has(&two.ask(&format!("furrow apply {id} -p stage")).await, &["`prod` is locked by #1"]);
    has(&two.ask(&format!("furrow apply {id} -p preview")).await, &["**Applied"]);
}

async fn a_push_to_the_base_or_a_retarget_plans_again(kind: Kind) {
    let world = World::start(kind, &[("prod/main.tf", "")]).await;
    world.host.push("release", &[("prod/release.tf", &thing("from_release", "1"))]).await;
    let pull = world.open("one", &[("prod/one.tf", &thing("one", "1"))]).await;
    has(&pull.planned().await, &["`prod/one.tf` changed"]);
    world.host.push("main", &[("prod/base.tf", &thing("from_base", "1"))]).await;
    pull.report_says("terraform_data.from_base").await;
    world.host.retarget(pull.number, "release").await;
    has(&pull.report_says("terraform_data.from_release").await, &["for reading only"]);
}
