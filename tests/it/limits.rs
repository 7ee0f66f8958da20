//! An input that is over a limit is told on the pull request, and fails its status.

use crate::hosts::{Answer, DELETE, Kind};
use crate::world::{Cloud, World, has};

const ROOT: (&str, &str) = ("prod/main.tf", "resource \"terraform_data\" \"a\" {}\n");

#[tokio::test]
async fn each_limit_of_a_commit_is_named() {
    let world = World::start(Kind::GitHub, &[]).await;
    let call = "module \"m\" {\n source = \"./m\"\n}\n";
    let pull = world.open("a", &[ROOT, ("prod/call.tf", call), ("prod/m/main.tf", "")]).await;
    pull.planned().await;
    for (path, text, told) in [
        ("d/".repeat(201) + "file", String::new(), "200 deep"),
        ("furrow.yaml".into(), "# comment\n".repeat(110_000), "1 MB"),
        ("furrow.yaml".into(), format!("x-deep: {}{}", "[".repeat(70), "]".repeat(70)), "64"),
        ("furrow.yaml".into(), format!("projects: [{{dir: prod, name: {}}}]", "n".repeat(201)), "200"),
        ("prod/m/large.tf".into(), "# comment\n".repeat(900_000), "8 MB"),
        ("prod/deep.tf".into(), format!("locals {{\n a = 1{}\n}}\n", " + 1".repeat(100_001)), "100000 brackets"),
    ] {
        pull.push(&[(&path, &text)]).await;
        has(&pull.planned().await, &[told]);
        assert_eq!(pull.status("furrow/plan").await.unwrap(), "failure", "{told}");
        pull.push(&[(&path, DELETE)]).await;
        pull.status_becomes("furrow/plan", "success").await;
    }
}

#[tokio::test]
async fn a_base_that_is_over_a_limit_is_told_until_it_is_mended() {
    let deep = "d/".repeat(201) + "file";
    let world = World::start(Kind::GitHub, &[(&deep, "")]).await;
    let pull = world.open("a", &[ROOT]).await;
    has(&pull.is_told("Not planned").await, &["on the branch `main`", "200 deep"]);
    pull.status_becomes("furrow/plan", "failure").await;
    world.host.push("main", &[(&deep, DELETE)]).await;
    pull.status_becomes("furrow/plan", "success").await;
    assert_eq!(pull.replies().await.len(), 1);
}

#[tokio::test]
async fn a_list_without_end_is_told() {
    let world = World::start(Kind::GitHub, &[]).await;
    let page =
        Answer::ok(serde_json::json!([])).with("link", format!("<{}/next?page=2>; rel=\"next\"", world.host.url()));
    (0..1000).for_each(|_| world.host.fake().answer_next("GET", "/issues/1/comments", page.clone()));
    let pull = world.open("a", &[ROOT]).await;
    has(&pull.is_told("Not planned").await, &["1000 pages"]);
}

#[tokio::test]
async fn a_command_past_the_part_of_a_comment_that_is_read_gets_an_answer() {
    let world = World::start(Kind::Gitea, &[]).await;
    let pull = world.open("a", &[ROOT]).await;
    // The limit falls inside the command, whose first half would be one too.
    let comment = format!("{}\n\nfurrow apply {} -p nothing", "x".repeat(65_513), pull.new_id().await);
    has(&pull.ask(&comment).await, &["65536 bytes", "a comment of its own"]);
}

#[tokio::test]
async fn a_preview_is_torn_down_although_its_base_is_over_a_limit() {
    let projects = "projects: [{dir: app, ephemeral: true, approve: auto}]";
    let (cloud, world) = (Cloud::start().await, World::start(Kind::GitHub, &[("furrow.yaml", projects)]).await);
    let pull = world.open("a", &[("app/main.tf", &cloud.resource("web"))]).await;
    pull.report_says("was applied automatically").await;
    world.host.push("main", &[(&("d/".repeat(201) + "file"), "")]).await;
    pull.close().await;
    world.nothing_is_left().await;
    assert_eq!(cloud.log(), ["create/pr-1/web", "destroy/pr-1/web"]);
}
