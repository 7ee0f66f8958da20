//! `furrow fix` where it cannot commit, and what findings mean for `approve: auto`.

use crate::hosts::{DELETE, Kind};
use crate::world::{Cloud, Pull, World, has, lacks};

on_every_forge!(a_fix_is_committed_once_and_only_where_it_may_be);

fn named(name: &str) -> String {
    format!("# Ours.\r\nresource \"terraform_data\" \"{name}\" {{\r\n  input = \"shop-frontend\"\r\n}}\r\n")
}

async fn a_fix_is_committed_once_and_only_where_it_may_be(kind: Kind) {
    let world = World::start(kind, &[]).await;
    world.deploy("old", &[("prod/main.tf", &named("old"))]).await;
    let renamed = [("prod/main.tf", named("new"))];
    let renamed = renamed.each_ref().map(|(path, text)| (*path, text.as_str()));

    let number = world.host.open_fork_pull("forked", &renamed).await;
    let fork = Pull::new(&world, number, "forked", world.host.head(number).await);
    fork.ask(&format!("furrow plan {}", fork.head())).await;
    has(&fork.ask("furrow fix").await, &["Not committed", "from a fork", "+moved {"]);

    let protected = world.open("protected", &renamed).await;
    world.host.protect_branch("protected").await;
    protected.report_says("furrow fix rename").await;
    has(&protected.ask("furrow fix").await, &["Not committed", "commits to no protected branch", "+moved {"]);

    let pull = world.open("rename", &renamed).await;
    pull.report_says("furrow fix rename").await;
    has(&pull.ask_as("reader", "furrow fix").await, &["needs write access"]);
    has(&pull.ask("furrow fix index-shift").await, &["no finding named `index-shift`"]);
    world.host.set_copies(0);
    pull.push(&[("notes.txt", "")]).await;
    world.host.set_copies(1);
    has(&pull.ask("furrow fix").await, &["the head has moved"]);
    pull.report_says("furrow fix rename").await;

    has(&pull.ask("furrow fix rename").await, &["**Committed** the fix for `rename`"]);
    assert_eq!(world.host.describe_tip("rename", "%P %s").await.trim(), format!("{} Fix rename", pull.head()));
    let fixed = world.host.file("rename", "prod/main.tf").await.unwrap();
    assert!(fixed.starts_with(&named("new")) && fixed.contains("moved {\r\n"), "{fixed:?}");
    pull.moved_to(world.host.tip("rename").await);
    lacks(&pull.planned().await, &["furrow fix", "deletion"]);
    has(&pull.ask("furrow fix").await, &["nothing to fix"]);
}

#[tokio::test]
async fn what_was_protected_is_never_destroyed_by_a_rule() {
    let cloud = Cloud::start().await;
    let database = cloud.resource_with("db", "lifecycle {\n prevent_destroy = true\n}");
    let files = [("furrow.yaml", "projects:\n- {dir: prod, approve: auto}\n"), ("prod/main.tf", "")];
    let world = World::start_with(Kind::GitHub, &files, super::repo("require_plan_id = \"never\"")).await;
    let pull = world.open("db", &[("prod/db.tf", &database)]).await;
    pull.planned().await;
    pull.merge().await;
    pull.report_says("was applied automatically").await;

    let pull = world.open("drop", &[("prod/db.tf", DELETE)]).await;
    has(&pull.planned().await, &["lost-protection", "never automatically"]);
    has(&pull.ask("furrow apply").await, &["`prevent_destroy` protected"]);
    pull.merge().await;
    pull.is_told("has merged changes that are not applied").await;

    // The base no longer tells of the protection, and the next merge takes the catch-up over.
    let next = world.open("next", &[("prod/web.tf", &cloud.resource("web"))]).await;
    has(&next.planned().await, &["lost-protection"]);
    next.merge().await;
    next.is_told("has merged changes that are not applied").await;
    world.at_rest().await;
    assert_eq!(cloud.log(), ["create/default/db"]);
    has(&next.apply().await, &["1 added, 0 changed, 1 destroyed"]);
}

#[tokio::test]
async fn a_rule_waits_for_the_proof() {
    let world =
        World::start(Kind::GitHub, &[("furrow.yaml", "projects:\n- {dir: app, ephemeral: true, approve: auto}\n")])
            .await;
    let pull = world.open("app", &[("app/main.tf", &named("old"))]).await;
    pull.report_says("1 added, 0 changed, 0 destroyed").await;
    pull.push(&[("app/main.tf", &named("new"))]).await;
    pull.report_says("1 added, 0 changed, 1 destroyed").await;
    assert_eq!(
        world.audit().await[1..],
        ["rule apply app: the findings of `app` are still being checked", "rule apply app: allowed"]
    );
}

#[tokio::test]
async fn no_fix_is_pushed_to_a_branch_that_projects_are_applied_from() {
    let projects = "projects: [{dir: prod}, {dir: stage, branch: next}]";
    let world = World::start(Kind::GitHub, &[("furrow.yaml", projects)]).await;
    world.deploy("old", &[("prod/main.tf", &named("old"))]).await;
    let pull = world.open("next", &[("prod/main.tf", &named("new"))]).await;
    pull.report_says("furrow fix rename").await;
    has(&pull.ask("furrow fix").await, &["projects are applied from this branch", "+moved {"]);
    assert_eq!(world.host.tip("next").await, pull.head());
}
