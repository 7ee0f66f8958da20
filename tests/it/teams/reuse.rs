//! Which plans a push keeps.

use super::{repo, thing};
use crate::hosts::Kind;
use crate::world::{Cloud, Pull, World, has, lacks, next_second};

/// The projects whose plans the head's report says were kept.
async fn kept(pull: &Pull<'_>) -> Vec<String> {
    let report = pull.planned().await;
    let sections = report.split("#### `").skip(1).filter(|section| section.contains("is kept from commit"));
    sections.map(|section| section.split('`').next().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn a_push_plans_again_exactly_the_projects_whose_inputs_it_changes() {
    let projects = "projects:\n- {dir: own}\n- {dir: caller}\n- {dir: reader}\n- {dir: vars, var_files: [../all.tfvars]}\n\
         - {dir: watcher, watch: [src/**]}\n- {dir: stamped, ephemeral: true}\n";
    let world = World::start(Kind::GitHub, &[("furrow.yaml", projects)]).await;
    let files = [
        ("own/main.tf", thing("a", "1")),
        ("caller/main.tf", "module \"m\" {\n source = \"../modules/m\"\n}\n".into()),
        ("modules/m/main.tf", thing("a", "1")),
        ("reader/main.tf", thing("a", "file(\"../data/a.txt\")")),
        ("data/a.txt", "1".into()),
        ("vars/main.tf", format!("variable \"a\" {{}}\n{}", thing("a", "var.a"))),
        ("all.tfvars", "a = 1\n".into()),
        ("watcher/main.tf", thing("a", "1")),
        ("stamped/main.tf", format!("variable \"furrow_commit\" {{}}\n{}", thing("a", "var.furrow_commit"))),
    ];
    let pull = world.open("all", &files.each_ref().map(|(path, text)| (*path, text.as_str()))).await;
    assert_eq!(kept(&pull).await, [""; 0]);
    has(&pull.planned().await, &["Planned because", "it is new"]);
    let first = pull.head();

    pull.push(&[("own/main.tf", &thing("a", "\"second\"")), ("data/a.txt", "second")]).await;
    assert_eq!(kept(&pull).await, ["caller", "vars", "watcher"]);
    has(&pull.planned().await, &[&format!("kept from commit `{}", &first[..7]), &pull.head()]);
    pull.push(&[("modules/m/main.tf", &thing("a", "3")), ("all.tfvars", "a = 3\n"), ("src/app.js", "3")]).await;
    assert_eq!(kept(&pull).await, ["own", "reader"]);
    pull.ask("furrow plan -p own").await;
    assert_eq!(kept(&pull).await, ["reader"]);
    pull.apply().await;
    pull.status_becomes("furrow/apply", "success").await;

    pull.push(&[("notes.txt", "")]).await;
    lacks(&pull.planned().await, &["is kept from commit"]);
}

#[tokio::test]
async fn a_kept_plan_keeps_its_id_and_its_failure_fails_the_new_head() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[]).await;
    let pull = world.open("a", &[("prod/main.tf", &cloud.resource("a"))]).await;
    let id = pull.new_id().await;
    pull.push(&[("README.md", "")]).await;
    has(&pull.planned().await, &["is kept from commit", &id]);
    cloud.refuse("create/default/a", "no room");
    has(&pull.ask(&format!("furrow apply {id}")).await, &["no room"]);
    assert_eq!(pull.status("furrow/apply").await.unwrap(), "failure");
}

#[tokio::test]
async fn a_plan_past_its_age_is_made_again() {
    let world = World::start_with(Kind::GitHub, &[], repo("plan_max_age = \"1s\"")).await;
    let pull = world.open("a", &[("prod/main.tf", &thing("a", "1"))]).await;
    pull.planned().await;
    next_second().await;
    next_second().await;
    pull.push(&[("README.md", "")]).await;
    lacks(&pull.planned().await, &["is kept from commit"]);
}
