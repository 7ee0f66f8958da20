//! A repository that still has its `atlantis.yaml`.

use super::{labels, resource};
use crate::hosts::{DELETE, Kind};
use crate::world::{Cloud, Settings, World, has, lacks};

const FILE: &str = r#"
version: 3
projects:
  - &app
    name: app
    dir: app
    workspace: staging
    workflow: checked
    terraform_version: v1.5.7
    execution_order_group: 2
    autoplan:
      when_modified: ["../config/*.json"]
  - <<: *app
    name: zone
    dir: zone
    execution_order_group: 1
workflows:
  checked:
    plan:
      steps:
        - init
        - plan:
            extra_args: ["-var-file", "../common.tfvars"]
        - run: test -s "$PLANFILE" && echo "checked $PROJECT_NAME in $WORKSPACE"
"#;

#[tokio::test]
async fn its_projects_are_planned_and_applied_as_atlantis_would() {
    let cloud = Cloud::start().await;
    let root = |name: &str| {
        "variable \"size\" {}\n".to_owned()
            + &cloud.resource(name)
            + &resource("size", &format!("\"{name}-${{var.size}}\""))
    };
    let files = [
        ("atlantis.yaml", FILE),
        ("common.tfvars", "size = \"common\"\n"),
        ("app/main.tf", &root("app")),
        ("app/env/staging.tfvars", "size = \"own\"\n"),
        ("zone/main.tf", &root("zone")),
    ];
    let server = "engines = { \"terraform-1.5.7\" = \"terraform\" }";
    let world =
        World::start_with(Kind::GitHub, &files, Settings { server, repo: "allow_steps = true", env: &[] }).await;
    let pull = world.open("config", &[("config/app.json", "{}")]).await;
    let report = pull.planned().await;
    has(&report, &["app-own", "zone-common", "checked app in staging"]);
    lacks(&report, &["terraform_version"]);
    pull.apply().await;
    cloud.sees("create/staging/app").await;
    assert_eq!(cloud.log(), ["create/staging/zone", "create/staging/app"]);
}

#[tokio::test]
async fn its_restrictions_hold_whatever_a_pull_request_does_to_the_file() {
    let file = "version: 3\nprojects:\n- {dir: custom, workflow: on-the-server}\n- {dir: guarded, apply_requirements: [approved]}\n";
    let world = World::start(Kind::GitHub, &[("atlantis.yaml", file)]).await;
    let files = [
        ("atlantis.yaml", DELETE),
        ("custom/main.tf", &resource("custom", "1")),
        ("guarded/main.tf", &resource("guarded", "1")),
    ];
    let pull = world.open("loosen", &files).await;
    let report = pull.planned().await;
    assert_eq!(labels(&report), ["custom", "guarded"]);
    has(&report, &["because of `workflow`", "`on-the-server`"]);
    let refusals = async || {
        has(&pull.ask("furrow apply -p custom").await, &["Not applied", "`workflow`"]);
        has(&pull.ask("furrow apply -p guarded").await, &["Not applied", "approv"]);
    };
    refusals().await;

    // The last valid file is remembered as Atlantis's.
    pull.push(&[("atlantis.yaml", "projects: ["), ("furrow.yaml", "")]).await;
    world.host.push("main", &[("atlantis.yaml", "projects: [")]).await;
    pull.push(&[("guarded/more.tf", &resource("more", "1"))]).await;
    pull.planned().await;
    world.at_rest().await;
    refusals().await;
}
