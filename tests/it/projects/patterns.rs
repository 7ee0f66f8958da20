//! Entries that stand for many projects, in the repository's file or the server's.

use super::{labels, resource, server_file};
use crate::hosts::{DELETE, Kind};
use crate::world::{Cloud, Settings, World, has, lacks};

const EMPTY_BACKEND: &str = "terraform {\n  backend \"http\" {}\n}\n";

#[tokio::test]
async fn a_repository_that_a_wrapper_drives_needs_only_a_file_on_the_server() {
    let cloud = Cloud::start().await;
    let root = |name: &str| {
        format!("{EMPTY_BACKEND}variable \"stage\" {{}}\nvariable \"size\" {{}}\nvariable \"region\" {{}}\n")
            + &cloud.resource_as(name, &format!("{name}-${{var.stage}}-${{var.size}}-${{var.region}}"), "")
    };
    let (_file, path) = server_file(&format!(
        r#"
projects:
  - dir: "stacks/*"
    for_each: "envs/{{each}}.tfvars"
    name: "{{basename}}-{{each}}"
    var_files: "envs/{{each}}.tfvars"
    backend_config: {{ address: "{}" }}
    vars: {{ stage: "{{each}}" }}
    env: {{ TF_VAR_region: eu }}
    depends_on: "zone-{{each}}"
"#,
        cloud.state_url("{basename}-{each}")
    ));
    let repo = format!("projects_file = {path}");
    let world =
        World::start_with(Kind::Gitea, &[("README.md", "")], Settings { repo: &repo, ..Settings::default() }).await;
    let (app, zone) = (root("app"), root("zone"));
    let files = [
        ("stacks/app/main.tf", app.as_str()),
        ("stacks/app/envs/dev.tfvars", "size = 1\nstage = \"loses\"\n"),
        ("stacks/zone/main.tf", &zone),
        ("stacks/zone/envs/dev.tfvars", "size = 2\n"),
    ];
    let first = world.deploy("first", &files).await;
    lacks(&first.report().await.unwrap(), &["after the merge"]);
    assert_eq!(cloud.log(), ["create/zone-dev-2-eu", "create/app-dev-1-eu"]);

    let files = [("stacks/zone/envs/prod.tfvars", "size = 3\n"), ("stacks/app/envs/qa.tfvars", "size = 4\n")];
    let pull = world.open("more", &files).await;
    has(&pull.report_says("zone-prod-3-eu").await, &["`depends_on` names `zone-qa`, which is not a project"]);
    pull.push(&[("stacks/app/envs/qa.tfvars", DELETE)]).await;
    pull.status_becomes("furrow/plan", "success").await;
    pull.apply().await;
    assert_eq!(Vec::from_iter(cloud.lock().states.keys()), ["app-dev", "zone-dev", "zone-prod"]);
}

#[tokio::test]
async fn a_new_directory_has_the_patterns_rules_unless_it_takes_anothers_state() {
    let cloud = Cloud::start().await;
    let file = "projects:\n- {dir: 'sandboxes/*', steps: {after_plan: 'echo checked {basename}'}}\n\
                - {dir: prod, require: [approved]}\n- {dir: old}\n";
    let root = |state: &str| cloud.backend(state) + &cloud.resource(state);
    let files = [("furrow.yaml", file), ("prod/main.tf", &root("prod")), ("old/main.tf", &root("old"))];
    let world =
        World::start_with(Kind::GitHub, &files, Settings { repo: "allow_steps = true", ..Settings::default() }).await;

    let pull = world.open("new", &[("sandboxes/maya/main.tf", &root("maya"))]).await;
    has(&pull.planned().await, &["checked maya"]);
    has(&pull.apply().await, &["Applied"]);

    let retire = world.open("retire", &[("old/main.tf", DELETE)]).await;
    retire.report_says("deleted").await;
    retire.merge().await;
    world.envs_show("unmanaged").await;
    for (state, also) in [("prod", ("prod/main.tf", DELETE)), ("old", ("README.md", ""))] {
        let (path, files) = (format!("sandboxes/{state}/main.tf"), root(state));
        let pull = world.open(state, &[(&path, &files), also]).await;
        pull.planned().await;
        has(&pull.ask(&format!("furrow apply {}", pull.id().await.unwrap())).await, &["Not applied", "approv"]);
    }
    assert_eq!(cloud.log(), ["create/default/maya"]);
}

#[tokio::test]
async fn without_autoplan_a_project_is_planned_by_comment_and_still_holds_the_merge() {
    let file = "projects:\n- {dir: slow, autoplan: false}\n- {dir: quick}\n";
    let world = World::start(Kind::GitLab, &[("furrow.yaml", file)]).await;
    let pull = world
        .open("both", &[("slow/main.tf", &resource("slow", "1")), ("quick/main.tf", &resource("quick", "1"))])
        .await;
    let report = pull.planned().await;
    assert_eq!(labels(&report), ["quick"]);
    has(&report, &["not planned automatically"]);
    pull.apply().await;
    world.at_rest().await;
    pull.status_becomes("furrow/apply", "pending").await;

    has(&pull.ask("furrow plan -p slow").await, &["1 to create"]);
    pull.push(&[("slow/main.tf", &resource("slower", "2"))]).await;
    lacks(&pull.report_says("not planned automatically").await, &["slower"]);
    has(&pull.ask("furrow plan -p slow").await, &["1 to create"]);
    pull.apply().await;
    pull.status_becomes("furrow/apply", "success").await;
}

#[tokio::test]
async fn a_failure_names_what_the_entry_lacks() {
    let s3 = "terraform {\n  backend \"s3\" {\n    region = \"eu-west-1\"\n  }\n}\n";
    let tags = |tag: &str| {
        format!(
            "terraform {{\n  cloud {{\n    hostname = \"127.0.0.1:9\"\n    organization = \"acme\"\n    workspaces {{\n      tags = [\"{tag}\"]\n    }}\n  }}\n}}\n"
        )
    };
    let env = [("AWS_EC2_METADATA_DISABLED", "true"), ("AWS_ENDPOINT_URL", "http://127.0.0.1:9")];
    let settings = Settings { repo: "pass_env = [\"AWS_*\"]", env: &env, ..Settings::default() };
    let world = World::start_with(Kind::GitHub, &[("furrow.yaml", "")], settings).await;
    let files = [
        ("furrow.yaml", "projects:\n- dir: '*'\n- dir: 'nowhere/*'\n"),
        ("a/main.tf", s3),
        ("b/main.tf", s3),
        ("c/main.tf", &tags("c")),
        ("d/main.tf", &tags("d")),
        ("e/main.tf", "variable \"size\" {}\n"),
    ];
    let report = world.open("wrapped", &files).await.report_says("Plan failed").await;
    let causes =
        ["it lacks `bucket`, `key`", "the project names none", "`var_files` or `vars`", "matches no root module"];
    has(&report, &causes);
    lacks(&report, &["share one state"]);
}
