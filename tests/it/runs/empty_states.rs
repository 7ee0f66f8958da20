//! What a teardown leaves of a state in the default workspace.

use super::plain;
use crate::fidelity::s3::{S3, UNDELETABLE};
use crate::hosts::Kind;
use crate::world::{Settings, World};

#[tokio::test]
async fn an_empty_s3_state_is_deleted_where_the_engine_can_and_reported_as_kept_elsewhere() {
    let s3 = S3::start().await;
    let bystanders = ["1.tfstate", "previews/2.tfstate"];
    s3.objects.lock().unwrap().extend(bystanders.map(|key| (key.to_owned(), "not a state".into())));
    let denied = format!("{UNDELETABLE}{{pr}}");
    let projects = [
        ("short", "tofu", "previews/{pr}.tfstate"),
        ("long", "terraform", "acme/pr-{pr}/app.tfstate"),
        ("flat", "tofu", "pr-{pr}.tfstate"),
        ("denied", "tofu", &denied),
    ];
    let entries = projects.map(|(name, engine, key)| {
        format!(
            "- {{name: {name}, dir: app, engine: {engine}, ephemeral: true, workspace: default, approve: auto, \
             backend_config: {{key: '{key}'}}}}\n"
        )
    });
    let variables: String = s3.variables().iter().map(|(name, value)| format!("env.{name} = {value:?}\n")).collect();
    let settings =
        Settings { repo: &format!("[[repo.credentials]]\nephemeral = true\n{variables}"), ..Settings::default() };
    let world =
        World::start_with(Kind::GitHub, &[("furrow.yaml", &format!("projects:\n{}", entries.concat()))], settings)
            .await;
    let root = "terraform {\n backend \"s3\" {\n bucket = \"states\"\n force_path_style = true\n }\n}\n".to_owned()
        + &plain("a");
    let pull = world.open("a", &[("app/main.tf", &root)]).await;
    pull.status_becomes("furrow/apply", "success").await;
    world.at_rest().await;
    assert_eq!(s3.keys().len(), bystanders.len() + projects.len());

    pull.close().await;
    world.nothing_is_left().await;
    world.at_rest().await;
    assert_eq!(s3.keys(), ["1.tfstate", "pr-1.tfstate", "previews/2.tfstate", "undeletable/1"]);
    let report = pull.report().await.unwrap();
    assert_eq!(
        ["and then deleted", "and then kept. furrow could not delete it"].map(|words| report.matches(words).count()),
        [2, 2],
        "{report}"
    );
}
