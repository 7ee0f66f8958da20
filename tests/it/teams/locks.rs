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
async fn an_apply_locks_only_what_it_applies_all_or_none_and_a_deadlock_is_told() {
    let world = World::start(Kind::GitHub, &[("prod/main.tf", ""), ("stage/main.tf", ""), ("dns/main.tf", "")]).await;
    let open = async |name: &str| {
        let (source, [prod, stage]) = (thing(name, "1"), ["prod", "stage"].map(|dir| format!("{dir}/{name}.tf")));
        world.open(name, &[(&prod, &source), (&stage, &source), ("dns/main.tf", &format!("# {name}"))]).await
    };
    let (one, two) = (open("one").await, open("two").await);
    has(&one.ask(&format!("furrow apply {} -p stage -p dns", one.new_id().await)).await, &["**Applied a part**"]);
    let locks = async || world.service.rows("SELECT address FROM locks").await.len();
    assert_eq!(locks().await, 1, "`dns` had no changes, and `prod` was not applied");

    two.report_says("`stage` is locked by #1").await;
    world.at_rest().await;
    let id = two.id().await.unwrap();
    lacks(&two.planned().await, &["looks like a rename"]);
    has(&two.planned().await, &[&format!("To apply the rest, comment `furrow apply {id} -p prod`")]);
    has(&two.ask(&format!("furrow apply {id}")).await, &["**Not applied:** `stage` is locked by #1"]);
    assert_eq!(locks().await, 1);
    let applied = two.ask(&format!("furrow apply {id} -p prod")).await;
    has(&applied, &["**Applied a part**"]);
    lacks(&applied, &["comment `furrow apply"]);

    has(&one.is_told("and #2 wait for each other").await, &["needs `prod`", "`furrow unlock -p stage`"]);
    has(&two.is_told("and #1 wait for each other").await, &["needs `stage`", "`furrow unlock -p prod`"]);
    two.ask("furrow unlock -p prod").await;
    let is_free = |report: &String| report.contains("To apply this plan") && !report.contains("each other");
    until("the other may go on", async || one.report().await.filter(is_free)).await;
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
