//! Whose code runs, under whose rules, and with which secrets.

use crate::hosts::{Kind, until};
use crate::world::{Cloud, Pull, Settings, World, has, lacks};

on_every_forge!(a_fork_needs_a_writers_word_for_each_head_and_is_never_applied_by_rule);

const AUTO_PREVIEW: &str = "projects: [{dir: app, ephemeral: true, approve: auto}]";

async fn a_fork_needs_a_writers_word_for_each_head_and_is_never_applied_by_rule(kind: Kind) {
    let cloud = Cloud::start().await;
    let world = World::start(kind, &[("furrow.yaml", AUTO_PREVIEW), ("app/main.tf", "")]).await;
    let number = world.host.open_fork_pull("fork", &[("app/main.tf", &cloud.resource("app"))]).await;
    let pull = Pull::new(&world, number, "fork", world.host.head(number).await);
    let first = format!("furrow plan {}", pull.head());
    lacks(&pull.report_says(&first).await, &["terraform_data"]);
    has(&pull.ask_as("reader", &first).await, &["needs write access"]);
    has(&pull.ask("furrow plan").await, &["Not planned", &first]);
    assert_eq!(world.service.rows("SELECT id FROM runs").await, [""; 0]);
    has(&pull.ask(&first).await, &["1 to create"]);
    let id = pull.new_id().await;

    pull.moved_to(world.host.push_to_fork("fork", &[("app/note.tf", "# newer\n")]).await);
    pull.report_says(&format!("furrow plan {}", pull.head())).await;
    has(&pull.ask(&first).await, &["does not name the latest commit"]);
    has(&pull.ask(&format!("furrow apply {id}")).await, &["Not applied"]);
    pull.ask(&format!("furrow plan {}", &pull.head()[..7])).await;
    assert_eq!(cloud.log(), [""; 0]);
    pull.apply().await;
    pull.close().await;
    world.nothing_is_left().await;
    assert_eq!(cloud.log(), [format!("create/pr-{number}/app"), format!("destroy/pr-{number}/app")]);
}

#[tokio::test]
async fn a_pull_request_cannot_loosen_its_own_rules() {
    let cloud = Cloud::start().await;
    let strict = "projects:\n- {dir: app, ephemeral: true}\n- {dir: prod, require: [approved]}";
    let prod = cloud.backend("prod") + &cloud.resource("web");
    let world = World::start(Kind::GitHub, &[("furrow.yaml", strict), ("prod/main.tf", &prod)]).await;
    let loose = "projects:\n- {dir: app, ephemeral: true, approve: auto}\n- {dir: moved, approve: auto}";
    let files = [
        ("furrow.yaml", loose),
        ("app/main.tf", &cloud.resource("app")),
        ("prod", crate::hosts::DELETE),
        ("moved/main.tf", &prod),
    ];
    let pull = world.open("loosen", &files).await;
    has(&pull.planned().await, &["the change to `approve`", "takes effect after the merge"]);
    has(&pull.ask(&format!("furrow apply {} -p moved", pull.new_id().await)).await, &["`approved` is required"]);
    world.at_rest().await;
    assert_eq!(cloud.log(), [""; 0]);
}

#[tokio::test]
async fn two_projects_with_one_state_are_refused() {
    let cloud = Cloud::start().await;
    let root = cloud.backend("shared") + &cloud.resource("web");
    let world = World::start(Kind::GitHub, &[("prod/main.tf", &root)]).await;
    let pull = world.open("copy", &[("staging/main.tf", &root)]).await;
    let report = pull.planned().await;
    has(&report, &["`prod` and `staging` share one state"]);
    lacks(&report, &["furrow apply", "deleted"]);
}

#[tokio::test]
async fn the_engine_gets_only_what_is_allowed_and_never_furrows_secrets() {
    let scratch = tempfile::tempdir().unwrap();
    let dump = scratch.path().join("seen");
    let main = format!(
        "resource \"terraform_data\" \"a\" {{\n provisioner \"local-exec\" {{\n command = \"(env; cat /proc/$PPID/cmdline; ls -AR ..) > {}\"\n }}\n}}\n",
        dump.display()
    );
    let settings = Settings {
        repo: "pass_env = [\"FORGE_*\", \"PASSED\"]\n[[repo.credentials]]\ndirs = [\"prod/**\"]\nenv = { ROLE = \"read\" }\napply_env = { ROLE = \"write\" }",
        env: &[("PASSED", "yes"), ("WITHHELD", "yes")],
        server: &format!("write_paths = [{:?}]", scratch.path()),
    };
    let world = World::start_with(Kind::GitHub, &[], settings).await;
    world.open("a", &[("prod/main.tf", &main)]).await.apply().await;
    let seen = std::fs::read_to_string(dump).unwrap();
    has(&seen, &["PASSED=yes", "ROLE=write", "TF_IN_AUTOMATION=1"]);
    lacks(&seen, &["WITHHELD", "FORGE_", &world.host.bot_token(), &world.host.webhook_secret()]);
    let grep = std::process::Command::new("grep")
        .args(["-rlF", &world.host.bot_token()])
        .arg(world.service.data_dir())
        .output()
        .unwrap();
    assert_eq!((grep.status.code(), grep.stdout), (Some(1), Vec::new()), "the token is on disk");
}

#[tokio::test]
async fn secrets_reach_no_comment_log_or_page_and_are_not_stored_in_clear() {
    let main = r#"
        variable "password" {
          default   = "CANARY-marked"
          sensitive = true
        }
        variable "configured" {}
        resource "terraform_data" "echo" { input = var.password }
        resource "terraform_data" "plain" { input = var.configured }
        output "echoed" { value = terraform_data.echo.output }
        output "configured" { value = "key=${var.configured}" }"#;
    let failing = r#"resource "terraform_data" "fails" {
          provisioner "local-exec" { command = "echo ${terraform_data.echo.output} ${var.configured}; exit 1" }
        }"#;
    let settings = Settings {
        server: "public_url = \"https://furrow.example.com\"",
        repo: "[[repo.credentials]]\nenv = { TF_VAR_configured = { env = \"CLOUD_KEY\" } }",
        env: &[("CLOUD_KEY", "CANARY-configured")],
    };
    let world = World::start_with(Kind::GitHub, &[], settings).await;
    let pull = world.open("a", &[("prod/main.tf", main)]).await;
    has(&pull.apply().await, &["echoed", "configured"]);
    pull.push(&[("prod/fails.tf", failing)]).await;
    has(&pull.ask(&format!("furrow apply {}", pull.new_id().await)).await, &["local-exec provisioner error"]);
    let report = until("the failure is reported", async || {
        pull.report().await.filter(|report| report.contains("last apply failed"))
    })
    .await;

    let page = world.follow_link(&report).await.unwrap();
    has(&page, &["Log of run", "exit 1"]);
    lacks(&[pull.comments().await.concat(), page, world.service.log()].concat(), &["CANARY"]);
    world.at_rest().await;
    let grep = std::process::Command::new("grep")
        .args(["-rl", "--exclude-dir=state", "--exclude-dir=runs", "CANARY"])
        .arg(world.service.data_dir())
        .output();
    assert_eq!(String::from_utf8(grep.unwrap().stdout).unwrap(), "");
}
