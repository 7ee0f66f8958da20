//! Destroyed on purpose, with the record and the state kept.

use super::*;
use crate::world::{has, lacks};

#[tokio::test]
async fn a_writer_parks_it_and_only_up_brings_it_back() {
    let (cloud, world) = (Cloud::start().await, world_with(&app(MANUAL)).await);
    let pull = world.open("feature", &[("app/main.tf", &(cloud.resource("web") + URL))]).await;
    pull.apply().await;
    has(&pull.ask_as("reader", "furrow destroy").await, &["needs write access"]);
    has(&pull.ask("furrow up").await, &["none was parked"]);

    let offer = answer(&pull, "furrow destroy", "destroy plan").await;
    has(&pull.report().await.unwrap(), &["Destroy plan", "1 to destroy", "`furrow up`"]);
    has(&world.envs().await, &["parking", "approval of plan"]);
    has(&pull.ask("furrow apply").await, &["deletes or replaces something"]);
    assert_eq!(cloud.log(), CREATED);
    has(&approve(&pull, &offer).await, &["1 destroyed"]);
    has(&pull.report_says("### Parked").await, &["https://pr-1.example.com", "from before it was parked"]);
    assert_eq!(workspaces(&world).await, ["pr-1"]);

    pull.push(&[("app/db.tf", &cloud.resource_with("db", "depends_on = [terraform_data.web]"))]).await;
    lacks(&pull.planned().await, &["furrow apply"]);
    world.at_rest().await;
    assert_eq!(cloud.log(), CREATED_AND_DESTROYED);
    has(&world.envs().await, &["parked"]);

    approve(&pull, &answer(&pull, "furrow up", "furrow apply").await).await;
    assert_eq!(cloud.log()[2..], ["create/pr-1/web", "create/pr-1/db"]);
    lacks(&pull.report().await.unwrap(), &["parked"]);
}

#[tokio::test]
async fn a_rule_parks_and_wakes_it_at_once_and_a_close_destroys_nothing_twice() {
    let (cloud, world) = (Cloud::start().await, world_with(&app(AUTO)).await);
    let pull = live(&world, &cloud.resource("web")).await;
    answer(&pull, "furrow destroy", "`app`: parked").await;
    pull.push(&[("app/more.tf", URL)]).await;
    pull.planned().await;
    world.at_rest().await;
    assert_eq!(cloud.log(), CREATED_AND_DESTROYED);

    answer(&pull, "furrow up", "`app`: applied").await;
    answer(&pull, "furrow destroy", "`app`: parked").await;
    pull.close().await;
    world.nothing_is_left().await;
    assert_eq!(cloud.log(), CREATED_AND_DESTROYED.repeat(2));
    assert_eq!(workspaces(&world).await, NOTHING);
    has(&pull.ask("furrow up").await, &["closed. Reopen it"]);
}

#[tokio::test]
async fn the_flag_parks_it_and_removing_the_flag_brings_it_back() {
    let (cloud, world) = (Cloud::start().await, world_with(&app(MANUAL)).await);
    let pull = world.open("feature", &[("app/main.tf", &(cloud.resource("web") + URL))]).await;
    pull.apply().await;
    pull.push(&[("furrow.yaml", &app("destroy: true"))]).await;
    has(&pull.report_says("Destroy plan").await, &["because of `destroy: true`", "1 to destroy"]);
    pull.apply().await;
    has(&pull.report().await.unwrap(), &["https://pr-1.example.com", "from before it was parked"]);

    pull.push(&[("app/more.tf", "# more\n")]).await;
    lacks(&pull.planned().await, &["1 to add"]);
    has(&world.envs().await, &["parked"]);
    has(&pull.ask("furrow up").await, &["`destroy: true` comes back when that is removed"]);
    assert_eq!(cloud.log(), CREATED_AND_DESTROYED);

    pull.push(&[("furrow.yaml", &app(MANUAL))]).await;
    approve(&pull, &pull.report_says("1 to add").await).await;
    assert_eq!(cloud.log()[2..], CREATED);
}

#[tokio::test]
async fn up_calls_off_a_park_that_waits_and_voids_its_plan() {
    let (cloud, world) = (Cloud::start().await, world_with(&app(GUARDED)).await);
    let pull = live(&world, &cloud.resource("web")).await;
    let offer = answer(&pull, "furrow destroy", "destroy plan").await;
    answer(&pull, "furrow up", "`app`").await;
    answer(&pull, &approval_in(&offer), "Not applied").await;
    has(&world.envs().await, &["live"]);
    assert_eq!(cloud.log(), CREATED);
}

#[tokio::test]
async fn one_that_was_only_planned_goes_with_its_workspace_and_needs_no_approval() {
    let (cloud, world) = (Cloud::start().await, world_with(&app(MANUAL)).await);
    let planned = world.open("good", &[("app/main.tf", &cloud.resource("web"))]).await;
    let failed = world.open("bad", &[("app/main.tf", "variable \"unset\" {}\n")]).await;
    let uninitialised = world.open("worse", &[("app/main.tf", "module \"a\" {\n source = \"./none\"\n}\n")]).await;
    for pull in [&planned, &failed, &uninitialised] {
        pull.planned().await;
    }
    // A plan makes a backend's workspace, but works on a copy of a kept one.
    let made = if world.service.database().is_some() { &["pr-1", "pr-2"][..] } else { &[] };
    assert_eq!(workspaces(&world).await, made);
    has(&world.envs().await, &["app/pr-1", "app/pr-2", "app/pr-3", "planned"]);

    for pull in [&planned, &failed, &uninitialised] {
        pull.close().await;
        lacks(&pull.report_says("### Closed").await, &["furrow apply"]);
        assert_eq!(pull.replies().await, NOTHING);
    }
    world.nothing_is_left().await;
    assert_eq!(workspaces(&world).await, NOTHING);
    assert_eq!(cloud.log(), NOTHING);
}

#[tokio::test]
async fn a_pull_request_that_deletes_its_own_project_tears_it_down_unless_it_is_put_back() {
    let (cloud, world) = (Cloud::start().await, world_with(&app(GUARDED)).await);
    let pull = live(&world, &cloud.resource("web")).await;
    pull.push(&[("app", crate::hosts::DELETE)]).await;
    let first = pull.is_told("waiting to be destroyed").await;
    has(&pull.report().await.unwrap(), &["The project was deleted"]);

    pull.push(&[("app/main.tf", &cloud.resource("web"))]).await;
    pull.report_says("was applied automatically").await;
    answer(&pull, &approval_in(&first), "Not applied").await;
    assert_eq!(cloud.log(), CREATED);

    pull.push(&[("furrow.yaml", "projects: []\n")]).await;
    approve(&pull, &pull.report_says("Destroy plan").await).await;
    pull.report_says(VERIFIED).await;
    world.nothing_is_left().await;
    assert_eq!(cloud.log(), CREATED_AND_DESTROYED);
}
