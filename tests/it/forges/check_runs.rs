//! A GitHub App's check runs, with their annotations and their button.

use serde_json::{Value, json};

use super::world_with_app;
use crate::hosts::{CheckRun, until};
use crate::world::{Cloud, Pull, Settings, World, has, lacks};

/// Waits for the project's check run on the head to be one that `is_wanted`.
async fn shown(world: &World, pull: &Pull<'_>, project: &str, is_wanted: impl Fn(&CheckRun) -> bool) -> CheckRun {
    let name = format!("furrow: {project}");
    until(&name, async || world.host.fake().model().check_run(&pull.head(), &name).cloned().filter(&is_wanted)).await
}

fn places(run: &CheckRun) -> Vec<Value> {
    let annotations = run.fields["output"]["annotations"].as_array().unwrap().iter();
    annotations.map(|it| json!([it["path"], it["start_line"], it["annotation_level"], it["title"]])).collect()
}

#[tokio::test]
async fn the_button_applies_its_own_plan_and_project_as_the_person_who_clicks() {
    let cloud = Cloud::start().await;
    let world = world_with_app(&[], Settings { repo: "require = [\"approved\"]", ..Settings::default() }).await;
    let files = [("my web/main.tf", &*cloud.resource("web")), ("db/main.tf", &cloud.resource("db"))];
    let (fake, pull) = (world.host.fake(), world.open("a", &files).await);
    let (id, mut run) = (pull.new_id().await, shown(&world, &pull, "my web", |_| true).await);
    assert_eq!(
        (&run.fields["conclusion"], &run.fields["output"]["title"]),
        (&json!("action_required"), &json!("1 to create"))
    );
    assert_eq!(run.fields["actions"][0]["label"], format!("Apply {id}"));
    has(run.fields["output"]["summary"].as_str().unwrap(), &["terraform_data.web will be created"]);
    lacks(run.fields["output"]["summary"].as_str().unwrap(), &["terraform_data.db"]);

    let first = run.clone();
    for (user, reply) in [("reader", "needs write access"), ("lead", "`approved` is required")] {
        fake.model().click(&run, user);
        pull.is_told(reply).await;
        run = shown(&world, &pull, "my web", |new| new.id != run.id).await;
    }
    world.host.approve(pull.number, "lead").await;
    // The same delivery again is no second try.
    fake.model().click(&first, "reader");
    fake.model().click(&run, "lead");
    has(&pull.is_told("**Applied a part**").await, &["Still waiting: `db`"]);
    let applied = shown(&world, &pull, "my web", |run| run.fields["conclusion"] == "success").await;
    assert_eq!((&applied.fields["actions"], pull.replies().await.len()), (&json!([]), 3));
    assert!(world.audit().await.contains(&"user lead apply my web: allowed".to_owned()));

    let outdated = shown(&world, &pull, "db", |_| true).await;
    pull.push(&[("db/main.tf", &cloud.resource("other"))]).await;
    pull.new_id().await;
    fake.model().click(&outdated, "lead");
    pull.is_told(&format!("`{id}` is not the current plan")).await;
    assert_eq!(cloud.log(), ["create/default/web"]);
    pull.status_becomes("furrow/apply", "pending").await;
}

#[tokio::test]
async fn errors_and_findings_are_on_their_lines_and_no_project_shows_anothers_secret() {
    let resource =
        |name: &str| format!("# A queue.\n\nresource \"terraform_data\" \"{name}\" {{\n input = \"jobs\"\n}}\n");
    let world = world_with_app(&[], Settings::default()).await;
    world.deploy("first", &[("app/main.tf", &resource("old"))]).await;
    let files = [
        ("app/main.tf", &*resource("new")),
        ("broken/main.tf", "module \"m\" { source = \"../modules/m\" }"),
        ("modules/m/main.tf", "\noutput \"a\" { value = tonumber(\"CANARY-hunter2-77\") }"),
        ("copies/main.tf", "resource \"terraform_data\" \"a\" { input = \"CANARY-hunter2-77\" }"),
        ("marks/main.tf", "resource \"terraform_data\" \"a\" { input = sensitive(\"CANARY-hunter2-77\") }"),
    ];
    let pull = world.open("a", &files).await;
    let app = shown(&world, &pull, "app", |run| run.fields.to_string().contains("`furrow fix rename` commits")).await;
    assert_eq!(places(&app), [json!(["app/main.tf", 3, "warning", "rename"])]);
    let broken = shown(&world, &pull, "broken", |run| run.fields["conclusion"] == "failure").await;
    assert_eq!(places(&broken), [json!(["modules/m/main.tf", 2, "failure", "Invalid function argument"])]);
    shown(&world, &pull, "marks", |_| true).await;
    lacks(
        &String::from_iter(world.host.fake().model().github.check_runs.iter().map(|it| it.fields.to_string())),
        &["CANARY"],
    );

    world.host.fake().model().click(&broken, "lead");
    pull.is_told("broken").await;
}

#[tokio::test]
async fn an_app_that_may_not_write_checks_does_without() {
    let world = world_with_app(&[], Settings::default()).await;
    world.host.fake().model().github.app.as_mut().unwrap().writes_checks = false;
    world.deploy("a", &[("app/main.tf", "resource \"terraform_data\" \"a\" {}")]).await;
    let said = String::from_utf8(world.cli(&["doctor"]).await.stdout).unwrap();
    has(
        &said,
        &["warn  permissions  acme/infra: furrow cannot post check runs; it needs the permission Checks (write)"],
    );
}
