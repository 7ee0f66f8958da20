//! Which runs get `apply_env`.

use std::collections::BTreeSet;

use super::{Scratch, on_path, plain};
use crate::hosts::Kind;
use crate::world::{Settings, World, has};

const ROLES: &str =
    "[[repo.credentials]]\nephemeral = true\nenv = { ROLE = \"read\" }\napply_env = { ROLE = \"write\" }";

/// Its engine notes each command with the role that it had. Any of them can start the project's code.
async fn watched(scratch: &Scratch, rules: &str, keys: &str) -> World {
    let (real, notes) = (on_path("tofu").canonicalize().unwrap(), scratch.path("notes/calls"));
    let engine = scratch.write("wrappers/tofu", &format!("#!/bin/sh\necho \"$ROLE:$1\" >> {notes}\n{real:?} \"$@\"\n"));
    let server = format!("engines = {{ tofu = {engine:?} }}\n{}", scratch.opened());
    let settings = Settings { server: &server, repo: &format!("{rules}\n{ROLES}"), env: &[] };
    let projects = format!("projects: [{{dir: app, ephemeral: true, {keys}}}]");
    World::start_with(Kind::GitHub, &[("furrow.yaml", &projects)], settings).await
}

/// Those of the commands since the last look.
fn roles(scratch: &Scratch) -> String {
    let calls = scratch.calls();
    let roles: BTreeSet<_> = calls.split(' ').filter_map(|call| Some(call.split_once(':')?.0)).collect();
    Vec::from_iter(roles.into_iter().filter(|role| !role.is_empty())).join(" ")
}

#[tokio::test]
async fn code_that_nobody_approved_never_gets_them() {
    let scratch = Scratch::new();
    let world = watched(&scratch, "", "approve_teardown: auto").await;
    let (closed, repaired) = (
        world.open("a", &[("app/main.tf", &plain("a"))]).await,
        world.open("b", &[("app/main.tf", &plain("b"))]).await,
    );
    tokio::join!(closed.planned(), repaired.planned());
    world.at_rest().await;
    scratch.calls();

    world.cli(&["envs", "exec", "app/pr-2", "--", "state", "list"]).await;
    assert_eq!(roles(&scratch), "read");
    tokio::join!(closed.close(), repaired.close());
    world.nothing_is_left().await;
    assert_eq!(roles(&scratch), "read");
}

#[tokio::test]
async fn under_apply_false_not_even_approved_code_gets_them() {
    let scratch = Scratch::new();
    let world = watched(&scratch, "apply = true", "approve_teardown: auto").await;
    let pull = world.open("a", &[("app/main.tf", &plain("a"))]).await;
    pull.apply().await;
    world.at_rest().await;
    assert_eq!(roles(&scratch), "read write");
    world.cli(&["envs", "exec", "app/pr-1", "--", "state", "list"]).await;
    assert_eq!(roles(&scratch), "write");

    world.service.reconfigure("apply = true", "apply = false");
    world.restart().await;
    world.cli(&["envs", "exec", "app/pr-1", "--", "state", "list"]).await;
    pull.close().await;
    pull.report_says("`apply = false`").await;
    world.at_rest().await;
    let refused = world.cli(&["envs", "destroy", "app/pr-1", "--yes"]).await;
    has(&String::from_utf8_lossy(&refused.stderr), &["`apply = false`"]);
    assert_eq!(roles(&scratch), "read");
}

#[tokio::test]
async fn a_destroy_from_a_head_that_was_never_applied_needs_that_heads_approval() {
    let scratch = Scratch::new();
    let world = watched(&scratch, "require_ephemeral = [\"approved\"]", "approve_teardown: manual").await;
    let pull = world.open("a", &[("app/main.tf", &plain("a"))]).await;
    world.host.approve(pull.number, "lead").await;
    pull.apply().await;
    pull.push(&[("app/main.tf", &plain("b"))]).await;
    pull.new_id().await;
    pull.say("furrow destroy --from head").await;
    pull.report_says("### Destroy plan").await;
    let id = pull.new_id().await;
    world.at_rest().await;
    scratch.calls();
    has(&pull.ask(&format!("furrow apply {id}")).await, &["Not applied", "`approved`"]);

    // An approval of a later commit says nothing of the one that is planned.
    pull.push(&[("app/main.tf", &plain("c"))]).await;
    world.host.approve(pull.number, "lead").await;
    pull.merge().await;
    pull.is_told("waiting to be destroyed").await;
    world.at_rest().await;
    has(&pull.ask(&format!("furrow apply {}", pull.id().await.unwrap())).await, &["Not applied", "another commit"]);
    assert!(!roles(&scratch).contains("write"));

    pull.ask("furrow destroy --from head").await;
    world.at_rest().await;
    has(&pull.ask(&format!("furrow apply {}", pull.id().await.unwrap())).await, &["**Applied**"]);
    world.nothing_is_left().await;
}
