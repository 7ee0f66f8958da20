//! An id names one version of the code and one set of changes, and the report says what runs.

use crate::hosts::Kind;
use crate::world::{Cloud, World, has, lacks};

pub fn thing(name: &str, body: &str) -> String {
    format!("resource \"terraform_data\" \"{name}\" {{\n{body}\n}}\n")
}

fn runs(command: &str) -> String {
    format!("provisioner \"local-exec\" {{\n command = \"{command}\"\n}}")
}

#[tokio::test]
async fn any_push_to_a_projects_inputs_gives_a_new_id_and_says_what_differs() {
    let world = World::start(Kind::GitHub, &[]).await;
    let pull = world.open("a", &[("prod/main.tf", &thing("a", ""))]).await;
    let mut id = pull.new_id().await;
    lacks(&pull.planned().await, &["Runs at apply"]);
    for (path, text, news) in [
        ("prod/note.tf", "# a comment\n".to_owned(), "the code differs, and the changes are the same"),
        ("prod/main.tf", thing("a", &runs("sh ../bin/up.sh")), "the apply runs other commands"),
        ("bin/up.sh", "true\n".to_owned(), "the code differs"),
    ] {
        pull.push(&[(path, &text)]).await;
        let old = std::mem::replace(&mut id, pull.new_id().await);
        let report = pull.planned().await;
        has(&report, &[news]);
        lacks(&report, &["nothing differs"]);
        has(&pull.ask(&format!("furrow apply {old}")).await, &["not the current plan"]);
    }
    pull.push(&[("README.md", "words\n")]).await;
    let line = "**Runs at apply:** `sh ../bin/up.sh` (`local-exec`, when `terraform_data.a` is created)";
    has(&pull.planned().await, &[line, &id]);
}

#[tokio::test]
async fn only_the_commands_that_this_apply_starts_are_named() {
    let world = World::start(Kind::GitHub, &[]).await;
    let at_destroy = |command: &str| runs(command).replace("command", "when = destroy\n command");
    let both = |name: &str| runs(&format!("echo up-{name}")) + "\n" + &at_destroy(&format!("echo down-{name}"));
    let replaced = |version: u8| thing("replaced", &format!("triggers_replace = {version}\n{}", both("replaced")));
    let counted = |count: u8| thing("counted", &format!("count = {count}\n{}", both("counted")));
    let module = "module \"m\" {\n source = \"../modules/m\"\n}\n";
    let kept = thing("kept", &both("kept"));
    world.deploy("make", &[("prod/main.tf", &(replaced(1) + &counted(3) + &kept))]).await;

    let json =
        r#"{"resource": {"terraform_data": {"new": {"provisioner": [{"local-exec": {"command": "echo `json`"}}]}}}}"#;
    let files = [("prod/main.tf", &*(replaced(2) + &counted(1) + &kept + module)), ("modules/m/main.tf.json", json)];
    let report = world.open("a", &files).await.planned().await;
    has(&report, &["4 commands", "`echo up-replaced`", "`echo down-replaced`", "`echo down-counted`"]);
    has(&report, &["each of 2 instances", "echo `json`", "`module.m.terraform_data.new` is created"]);
    lacks(&report, &["up-counted", "-kept"]);
}

#[tokio::test]
async fn the_previous_plan_is_the_last_under_another_id_however_often_it_is_made_again() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[]).await;
    world.deploy("make", &[("prod/main.tf", &(cloud.backend("prod") + &thing("db", "")))]).await;
    let pull = world.open("a", &[("prod/web.tf", &thing("web", ""))]).await;
    pull.new_id().await;
    pull.planned().await;
    pull.push(&[("prod/main.tf", &cloud.backend("prod"))]).await;
    let id = pull.new_id().await;
    world.at_rest().await;

    // Any run that may write makes the plan stale.
    assert!(world.cli(&["envs", "exec", "prod", "--", "state", "list"]).await.status.success());
    world.at_rest().await;
    let report = pull.report_says(&format!("furrow apply {id}")).await;
    let since = report.split("Since the previous plan").nth(1).unwrap().split("\n\n").take(2).collect::<String>();
    has(&since, &["terraform_data.db"]);
    lacks(&report, &["nothing differs"]);
}
