//! Policies at the gate, and `furrow override`.

use super::{repo, thing};
use crate::hosts::{DELETE, Kind};
use crate::world::{Cloud, World, has, lacks};

const NO_PUBLIC: &str = r#"package main
import rego.v1
deny contains message if {
    some change in input.resource_changes
    startswith(change.name, "public")
    message := sprintf("%s must not be public", [change.address])
}
"#;

#[tokio::test]
async fn a_failure_stops_the_apply_until_an_approver_overrides_that_id() {
    let files = [("furrow.yaml", "policies: [policy]\n"), ("policy/main.rego", NO_PUBLIC)];
    let world = World::start_with(Kind::GitHub, &files, repo("policy_approvers = [\"lead\"]")).await;
    let loosened = [("furrow.yaml", ""), ("policy/main.rego", DELETE), ("prod/main.tf", &thing("public", "1"))];
    let pull = world.open("a", &loosened).await;
    let report = pull.planned().await;
    let first = pull.new_id().await;
    has(&report, &["terraform_data.public must not be public", &format!("`furrow override {first}`")]);
    assert_eq!(pull.status("furrow/plan").await.unwrap(), "failure");
    has(&pull.ask(&format!("furrow apply {first}")).await, &["has not passed its policies"]);
    has(&pull.ask_as("dev", &format!("furrow override {first}")).await, &["Not overridden", "Ask one of `lead`"]);
    has(&pull.ask(&format!("furrow override {first}")).await, &["**Overridden:**"]);
    assert_eq!(pull.status("furrow/plan").await.unwrap(), "success");

    pull.push(&[("prod/main.tf", &thing("public", "2"))]).await;
    let second = pull.new_id().await;
    has(&pull.ask(&format!("furrow apply {second}")).await, &["has not passed its policies"]);
    has(&pull.ask(&format!("furrow override {first}")).await, &["not the current plan"]);
    pull.ask(&format!("furrow override {second}")).await;

    // The same changes fail another policy now, which nobody has accepted.
    world.host.push("main", &[("policy/more.rego", &NO_PUBLIC.replace("must not be", "is far too"))]).await;
    let third = pull.new_id().await;
    has(&pull.ask(&format!("furrow apply {third}")).await, &["has not passed its policies"]);
    pull.ask(&format!("furrow override {third}")).await;
    has(&pull.ask(&format!("furrow apply {third}")).await, &["**Applied**"]);
    let audit = world.audit().await;
    assert_eq!(audit.iter().filter(|row| *row == "user lead override prod: allowed").count(), 3, "{audit:#?}");
    assert!(audit.iter().any(|row| row.starts_with("user dev override prod: that needs")), "{audit:#?}");
}

#[tokio::test]
async fn a_rule_applies_only_what_passes_and_no_policy_stops_a_teardown() {
    let cloud = Cloud::start().await;
    let projects = "policies: [policy]\nprojects:\n- {dir: app, ephemeral: true, approve: auto}\n";
    let world = World::start(Kind::GitHub, &[("furrow.yaml", projects), ("policy/main.rego", NO_PUBLIC)]).await;
    let pull = world.open("a", &[("app/main.tf", &cloud.resource("public"))]).await;
    lacks(&pull.report_says("Not applied automatically yet").await, &["furrow override"]);
    has(&pull.ask(&format!("furrow override {}", pull.new_id().await)).await, &["names no `policy_approvers`"]);
    pull.push(&[("app/main.tf", &cloud.resource("private"))]).await;
    pull.report_says("was applied automatically").await;

    world.host.push("main", &[("policy/main.rego", &NO_PUBLIC.replace("\"public\"", "\"private\""))]).await;
    pull.close().await;
    world.nothing_is_left().await;
    assert_eq!(cloud.log(), ["create/pr-1/private", "destroy/pr-1/private"]);
}

#[tokio::test]
async fn a_plan_for_reading_only_shows_its_failure_and_holds_no_merge_back() {
    let files = [("furrow.yaml", "policies: [policy]\n"), ("policy/main.rego", NO_PUBLIC)];
    let world = World::start_with(Kind::GitHub, &files, repo("apply = false")).await;
    let pull = world.open("a", &[("prod/main.tf", &thing("public", "1"))]).await;
    has(&pull.planned().await, &["for reading only", "must not be public"]);
    assert_eq!(pull.status("furrow/plan").await.unwrap(), "success");
}
