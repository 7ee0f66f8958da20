//! `appliers`, and steps that the server does not allow.

use super::{repo, thing};
use crate::hosts::Kind;
use crate::world::{World, has};

on_every_forge!(only_appliers_apply_and_a_pull_request_cannot_add_one);

async fn only_appliers_apply_and_a_pull_request_cannot_add_one(kind: Kind) {
    let world = World::start(kind, &[]).await;
    let team = world.host.add_team("ops", &["lead"]).await;
    world.service.reconfigure("[[repo]]\n", &format!("[[repo]]\nappliers = [\"@{team}\", \"DEV\"]\n"));
    world.restart().await;
    let projects = |applier: &str| format!("projects:\n- {{dir: prod, appliers: [{applier}]}}\n- {{dir: test}}\n");
    world.host.push("main", &[("furrow.yaml", &projects(&team))]).await;

    let resource = thing("a", "1");
    let pull = world
        .open("a", &[("furrow.yaml", &projects("dev")), ("prod/main.tf", &resource), ("test/main.tf", &resource)])
        .await;
    let id = pull.new_id().await;
    let refusal = pull.ask_as("dev", &format!("furrow apply {id}")).await;
    has(&refusal, &["not one of the `appliers` of `prod`", &format!("Ask one of `{team}`")]);
    has(&pull.ask_as("dev", &format!("furrow apply {id} -p test")).await, &["**Applied a part**"]);
    has(&pull.ask(&format!("furrow apply {id}")).await, &["**Applied**", "`prod`"]);
}

#[tokio::test]
async fn a_team_that_cannot_be_read_has_no_members() {
    let world = World::start(Kind::GitHub, &[]).await;
    let team = world.host.add_hidden_team("ops", &["lead"]).await;
    world.host.push("main", &[("furrow.yaml", &format!("appliers: [{team}]\n"))]).await;
    let pull = world.open("a", &[("prod/main.tf", &thing("a", "1"))]).await;
    let refusal = pull.ask(&format!("furrow apply {}", pull.new_id().await)).await;
    has(&refusal, &["not one of the `appliers`", "does not let furrow read"]);
}

#[tokio::test]
async fn the_author_does_not_apply_under_not_author_and_furrows_statuses_do_not_count() {
    let world = World::start_with(Kind::GitHub, &[], repo("require = [\"not_author\", \"mergeable\"]")).await;
    world.host.protect_main(&["furrow/plan", "furrow/apply"], 1).await;
    let pull = world.open("a", &[("prod/main.tf", &thing("a", "1"))]).await;
    let apply = format!("furrow apply {}", pull.new_id().await);
    has(&pull.ask(&apply).await, &["`mergeable` is required"]);
    world.host.approve(pull.number, "lead").await;
    has(&pull.ask_as("dev", &apply).await, &["`not_author` is required"]);
    has(&pull.ask(&apply).await, &["**Applied**"]);
}

#[tokio::test]
async fn steps_that_the_server_does_not_allow_are_named_and_stop_the_apply() {
    let projects = "projects:\n- {dir: prod, steps: {before_apply: 'false'}}\n";
    let world = World::start(Kind::GitHub, &[("furrow.yaml", projects)]).await;
    let pull = world.open("a", &[("prod/main.tf", &thing("a", "1"))]).await;
    has(&pull.planned().await, &["`steps` were not run", "`allow_steps = true`"]);
    has(
        &pull.ask(&format!("furrow apply {}", pull.new_id().await)).await,
        &["**Not applied:** `prod` is blocked by `steps`"],
    );
}
