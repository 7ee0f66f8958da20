//! Atlantis's workflows that call Terragrunt, and what else a unit has in common with any root.

use super::{INCLUDE, borrowed, root, taking, unit};
use crate::hosts::Kind;
use crate::world::{Cloud, Settings, World, has, lacks};

const FILE: &str = r#"
version: 3
projects: [{dir: usual, workflow: usual}, {dir: piped, workflow: piped}]
workflows:
  usual:
    plan:
      steps:
        - env: {name: TERRAGRUNT_TFPATH, command: 'echo "terraform${ATLANTIS_TERRAFORM_VERSION}"'}
        - run: terragrunt plan -input=false $(printf '%s' $COMMENT_ARGS | sed 's/,/ /g' | tr -d '\\') -out $PLANFILE
        - run: terragrunt show -json $PLANFILE > $SHOWFILE
    apply:
      steps: [run: terragrunt apply -input=false $PLANFILE]
  piped:
    plan:
      steps:
        - run: terragrunt init && FROM=script terragrunt run --non-interactive -- plan -out $PLANFILE | grep -c 'be created'
        - run: terragrunt show -json $PLANFILE | grep -o format_version
    apply:
      steps: [run: terragrunt apply $PLANFILE && echo all-done]
"#;

#[tokio::test]
async fn a_workflow_that_calls_terragrunt_runs_the_unit_as_furrow_does() {
    let cloud = Cloud::start().await;
    let settings = Settings { repo: "allow_steps = true", ..Settings::default() };
    let world =
        World::start_with(Kind::GitHub, &[("root.hcl", &root(&cloud)), ("atlantis.yaml", FILE)], settings).await;
    let config = "inputs = { given = get_env(\"FROM\", get_env(\"PROJECT_NAME\")) }";
    let files = ["usual", "piped"].map(|name| unit(name, config, &taking(&cloud, name))).concat();
    let pull = world.open("both", &borrowed(&files)).await;
    let report = pull.planned().await;
    has(&report, &["usual-usual", "piped-script", "format_version"]);
    lacks(&report, &["COMMENT_ARGS"]);
    pull.apply().await;
    pull.report_says("all-done").await;
    assert_eq!(cloud.log(), ["create/usual-usual", "create/piped-script"]);
}

#[tokio::test]
async fn a_units_module_gets_findings_and_a_proven_fix() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[("root.hcl", &root(&cloud))]).await;
    let config = format!("{INCLUDE}terraform {{\n source = \"../modules//db\"\n}}\ninputs = {{ size = \"large\" }}\n");
    let module = |name: &str| {
        format!("variable \"size\" {{}}\nresource \"terraform_data\" \"{name}\" {{\n input = var.size\n}}\n")
    };
    world.deploy("db", &[("db/terragrunt.hcl", &config), ("modules/db/main.tf", &module("old"))]).await;
    let pull = world.open("rename", &[("modules/db/main.tf", &module("new"))]).await;
    has(&pull.report_says("furrow fix").await, &["moved", "modules/db/"]);
}
