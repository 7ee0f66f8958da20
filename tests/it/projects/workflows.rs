//! Atlantis's workflows: those of its server-side file, and those that run the engine themselves.

use super::{labels, resource, server_file};
use crate::hosts::Kind;
use crate::world::{Cloud, Settings, World, has, lacks};

const SERVER: &str = r#"
repos:
  - id: /.*/
    apply_requirements: [not_a_requirement]
  - id: /127\.0\.0\.1\/.*/
    apply_requirements: []
    workflow: usual
    pre_workflow_hooks:
      - run: test -f README.md
workflows:
  usual:
    plan:
      steps:
        - env: { name: TF_VAR_literal, value: literal-hunter2 }
        - env: { name: TF_HTTP_ADDRESS, command: 'echo "STATES$PROJECT_NAME"' }
        - init: { extra_args: [-upgrade] }
        - multienv: printf 'TF_VAR_first=first-%s,OTHER="other,%s"' hunter2 hunter2
        - run: test -d .terraform && printenv OTHER USER_NAME BASE_REPO_NAME BASE_BRANCH_NAME COMMENT_ARGS
        - run: terraform$ATLANTIS_TERRAFORM_VERSION validate -no-color && echo "$PULL_URL $ATLANTIS_PR_APPROVED"
        - plan: { extra_args: ["-var", "size=large", "-parallelism=2"] }
    apply:
      steps:
        - env: { name: TF_HTTP_ADDRESS, command: 'echo "STATES$PROJECT_NAME"' }
        - env: { name: ROLE, command: echo writer }
        - apply: { extra_args: [-lock-timeout=5m] }
"#;

#[tokio::test]
async fn the_servers_workflow_sets_secrets_and_arguments_and_the_list_sets_the_order() {
    let cloud = Cloud::start().await;
    let (_file, path) = server_file(&SERVER.replace("STATES", &cloud.state_url("")));
    let root = |name: &str| {
        "terraform {\n  backend \"http\" {}\n}\nvariable \"literal\" {}\nvariable \"first\" {}\nvariable \"size\" {}\n"
            .to_owned()
            + &cloud.resource_as(name, &format!("{name}-${{var.size}}-$ROLE"), "")
            + &resource("shown", "[var.literal, var.first]")
    };
    let file = "version: 3\nprojects: [dir: zone, dir: app, dir: more]\n";
    let server = format!("atlantis_config = {path}\ncommand_words = [\"atlantis\"]");
    let files = [("README.md", ""), ("atlantis.yaml", file)];
    let world = World::start_with(Kind::GitHub, &files, Settings { server: &server, ..Settings::default() }).await;
    let pull = world.open("all", &[("app/main.tf", &root("app")), ("zone/main.tf", &root("zone"))]).await;
    let report = pull.planned().await;
    has(&report, &["zone-large-", "\ndev\ninfra\nmain", "The configuration is valid", "/pull/1 false"]);
    lacks(&report, &["hunter2", "not supported", "Nothing is applied"]);

    has(
        &pull.ask("atlantis plan -d app -- -no-color -target='terraform_data.app'").await,
        &["partial plan", "1 to create"],
    );
    has(&pull.report().await.unwrap(), &["\nlead\n", r"\-\t\a\r\g\e\t\="]);
    pull.ask("atlantis plan").await;
    cloud.hold(true);
    pull.say(&format!("atlantis apply {}", pull.id().await.unwrap())).await;
    cloud.sees("create/zone-large-writer").await;
    let applies = "SELECT id FROM runs WHERE status <> 'finished'";
    assert_eq!(world.service.rows(applies).await.len(), 1);
    cloud.hold(false);
    pull.status_becomes("furrow/apply", "success").await;
    assert_eq!(cloud.log(), ["create/zone-large-writer", "create/app-large-writer"]);
    assert_eq!(Vec::from_iter(cloud.lock().states.keys()), ["app", "zone"]);
    lacks(&(pull.comments().await.concat() + &world.service.log()), &["hunter2"]);
}

const SCRIPTED: &str = r#"
version: 3
projects:
  - { dir: app, workspace: blue, workflow: wrapped, apply_requirements: [approved] }
workflows:
  wrapped:
    plan:
      steps:
        - run: terraform init -input=false >/dev/null
        - run: terraform workspace select -or-create "$WORKSPACE" >/dev/null
        - run: |
            export TF_VAR_stage=exported
            terraform plan -out=tfplan -var-file=large.tfvars -detailed-exitcode >plan.txt
            echo "exit code $?"
        - run: grep -c 'will be created' plan.txt | sed 's/$/ created/'
    apply:
      steps:
        - run: terraform show tfplan >/dev/null
        - run: ROLE=writer terraform apply -auto-approve tfplan && echo "now $(terraform output -raw stage)"
        - run: terraform apply tfplan || echo "only once"
        - run: curl -sS --noproxy 127.0.0.1 DEPLOYED
"#;

#[tokio::test]
async fn a_workflow_that_runs_the_engine_itself_goes_through_the_gate() {
    let cloud = Cloud::start().await;
    let settings = Settings { repo: "allow_steps = true", ..Settings::default() };
    let workflow = SCRIPTED.replace("DEPLOYED", &cloud.state_url("").replace("state/", "call/deployed"));
    let world = World::start_with(Kind::GitHub, &[("atlantis.yaml", &workflow)], settings).await;
    let root = "variable \"stage\" {}\nvariable \"size\" {}\noutput \"stage\" {\n  value = var.stage\n}\n".to_owned()
        + &cloud.resource_as("app", "${terraform.workspace}-${var.stage}-${var.size}-$ROLE", "");
    let pull = world.open("app", &[("app/main.tf", &root), ("app/large.tfvars", "size = 1\n")]).await;
    has(&pull.planned().await, &["blue-exported-1", "exit code 2", "1 created"]);
    pull.push(&[("app/large.tfvars", "size = 2\n")]).await;
    pull.report_says("blue-exported-2").await;

    has(&pull.ask("furrow apply").await, &["Not applied", "approv"]);
    world.host.approve(pull.number, "lead").await;
    has(&pull.apply().await, &["Applied"]);
    has(&pull.report_says("now exported").await, &["was not run", "only once"]);
    assert_eq!(cloud.log(), ["create/blue-exported-2-writer", "deployed"]);

    // What follows the script's `apply` does not follow a change to the state.
    pull.ask("furrow state rm terraform_data.app").await;
    has(&pull.apply().await, &["1 forgotten"]);
    assert_eq!(cloud.log(), ["create/blue-exported-2-writer", "deployed"]);
}

#[tokio::test]
async fn a_script_that_would_plan_or_apply_something_else_is_stopped_and_told_why() {
    let cloud = Cloud::start().await;
    let plans = [
        ("run: 'true'", "No step ran `plan`"),
        ("run: terraform plan -target=a.b", "It passes -target to `plan`"),
        ("run: cd .. && terraform plan", "in another directory"),
        ("run: terraform plan", "and the project's is \"w3\""),
        ("init, run: tofu workspace new other, plan", "changed the backend or the workspace"),
        ("env: {name: TF_WORKSPACE, value: prod}, init, plan", "to another workspace"),
        ("env: {name: TF_CLI_ARGS_plan, value: -destroy}, init, plan", "passes -destroy"),
        ("init, run: 'tofu $(echo state) rm a.b', plan", "this 'state rm' was not run"),
        ("env: {name: TF_WORKSPACE, value: w8}, run: 'echo in-$TF_WORKSPACE; false', plan", "in-w8"),
        ("multienv: echo hunter2-unparsed, init, plan", "must print its variables"),
    ];
    let (mut projects, mut workflows) = (String::new(), String::new());
    for (number, (steps, _)) in plans.iter().enumerate() {
        projects += &format!("- {{dir: app, workspace: w{number}, workflow: w{number}}}\n");
        workflows += &format!("  w{number}: {{plan: {{steps: [{steps}]}}}}\n");
    }
    let file = format!(
        "version: 3\nprojects:\n{projects}- {{dir: other, workflow: swap}}\nworkflows:\n{workflows}  \
         swap: {{apply: {{steps: [run: terraform plan -out=new && terraform apply new]}}}}\n"
    );
    let settings = Settings { repo: "allow_steps = true", ..Settings::default() };
    let world = World::start_with(Kind::GitHub, &[("atlantis.yaml", &file)], settings).await;
    let pull = world
        .open("all", &[("app/main.tf", &cloud.resource("app")), ("other/main.tf", &cloud.resource("other"))])
        .await;
    let report = pull.planned().await;
    has(&report, &plans.map(|(_, said)| said));
    assert_eq!(labels(&report), ["other"]);
    assert_eq!(report.matches("hunter2-unparsed").count(), 0, "{report}");

    has(&pull.ask("furrow apply -p other").await, &["before furrow had applied anything"]);
    pull.report_says("applies another file than the approved plan").await;
    assert_eq!(cloud.log(), [""; 0]);
}

#[tokio::test]
async fn no_other_name_or_file_gets_a_project_out_of_the_servers_workflow() {
    let cloud = Cloud::start().await;
    let (_file, path) = server_file(
        "repos: [{id: /.*/, workflow: guarded}]\nworkflows:\n  guarded:\n    \
         plan: {steps: [run: terraform init >/dev/null && terraform plan]}\n    apply: {steps: [run: 'false', apply]}\n",
    );
    let server = format!("atlantis_config = {path}");
    let files = [("live/main.tf", &*cloud.backend("live"))];
    let world = World::start_with(Kind::GitHub, &files, Settings { server: &server, ..Settings::default() }).await;
    let file = "projects: [{name: other, dir: live}]";
    let pull = world.open("own", &[("furrow.yaml", file), ("live/more.tf", &cloud.resource("more"))]).await;
    let report = pull.report_says("The server prescribes the workflow `guarded`").await;
    has(&report, &["1 to create"]);
    lacks(&report, &["Resource actions are indicated"]);
    has(&pull.ask("furrow apply").await, &["Not applied"]);
    assert_eq!(cloud.log(), [""; 0]);
}
