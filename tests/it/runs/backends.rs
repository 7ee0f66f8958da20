//! What the engine needs before it can read a state.

use sqlx::{Connection, Executor, PgConnection};

use super::plain;
use crate::hosts::{Kind, until};
use crate::world::{Postgres, World, has};

#[tokio::test]
async fn a_plan_outlasts_another_engine_that_sets_up_the_same_pg_backend() {
    let server = Postgres::shared().await;
    let url = server.admin_url(&server.database().await);
    let mut other = PgConnection::connect(&url).await.unwrap();
    // What Terraform holds while it makes a workspace, and its first step in an empty database.
    other.execute("SELECT pg_advisory_lock(-1); BEGIN; CREATE SCHEMA terraform_remote_state").await.unwrap();

    let projects = "projects: [{dir: app, ephemeral: true, engine: terraform}]";
    let world = World::start(Kind::GitHub, &[("furrow.yaml", projects)]).await;
    let root = format!("terraform {{\n backend \"pg\" {{\n conn_str = \"{url}\"\n }}\n}}\n");
    let pull = world.open("a", &[("app/main.tf", &(root + &plain("a")))]).await;
    let waiting = "SELECT 1 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))";
    until("`init` waits", async || sqlx::query(waiting).fetch_optional(&mut other).await.unwrap()).await;
    other.execute("COMMIT").await.unwrap();

    let runs = world.service.data_dir().join("runs");
    let errors = || std::fs::read_to_string(runs.read_dir().ok()?.next()?.ok()?.path().join("workspace.err")).ok();
    until("the workspace is refused", async || errors().filter(|errors| errors.contains("workspace creation"))).await;
    other.close().await.unwrap();
    has(&pull.planned().await, &["1 to create"]);
}

#[tokio::test]
async fn opentofu_gets_the_var_files_wherever_a_module_call_or_the_encryption_needs_them() {
    let projects = "projects: [{dir: app, ephemeral: true, approve_teardown: auto, var_files: [values.tfvars]}]";
    let root = r#"variable "flavour" {}
        variable "phrase" { sensitive = true }
        module "m" { source = "../modules/${var.flavour}" }
        terraform {
          encryption {
            key_provider "pbkdf2" "k" { passphrase = var.phrase }
            method "aes_gcm" "m" { keys = key_provider.pbkdf2.k }
            state { method = method.aes_gcm.m }
          }
        }
    "#;
    let files = [
        ("app/main.tf", root),
        ("app/values.tfvars", "flavour = \"plain\"\nphrase = \"sixteen letters or more\"\n"),
        ("modules/plain/main.tf", &plain("a")),
    ];
    let world = World::start(Kind::GitHub, &[("furrow.yaml", projects)]).await;
    let pull = world.open("a", &files).await;
    has(&pull.apply().await, &["1 added"]);
    pull.close().await;
    world.nothing_is_left().await;
}
