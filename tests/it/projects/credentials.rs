//! Credentials by a project's name and workspace, and a project's own `env`.

use super::resource;
use crate::hosts::Kind;
use crate::world::{Cloud, Settings, World, has, lacks};

const TABLES: &str = r#"allow_steps = true
[[repo.credentials]]
projects = ["*-prod"]
env = { ROLE = "prod-read" }
apply_env = { ROLE = "prod-write" }
[[repo.credentials]]
workspaces = ["staging"]
apply_env = { ROLE = "staging-write" }
"#;

fn projects(staging: &str, prod: &str) -> String {
    format!(
        "projects:\n- {{name: {staging}, dir: app, workspace: staging, env: {{ROLE: own}}}}\n\
         - {{name: {prod}, dir: app, workspace: prod}}\n"
    )
}

#[tokio::test]
async fn two_projects_in_one_directory_get_their_own_whatever_a_pull_request_calls_them() {
    let cloud = Cloud::start().await;
    let root = |name: &str| cloud.resource_as(name, "${terraform.workspace}/$ROLE", "");
    let file = projects("app-staging", "app-prod");
    let world =
        World::start_with(Kind::GitHub, &[("furrow.yaml", &file)], Settings { repo: TABLES, ..Settings::default() })
            .await;
    let swapped = projects("app-prod", "app-staging");
    let pull = world.open("swap", &[("furrow.yaml", &swapped), ("app/main.tf", &root("one"))]).await;
    pull.apply().await;
    let mut log = cloud.log();
    log.sort();
    assert_eq!(log, ["create/prod/prod-write", "create/staging/staging-write"]);

    let file = file + "- {name: new-prod, dir: new}\n- {dir: other, workspace: staging}\n- {dir: third, env: {A: b}}\n";
    let root = root("new");
    let files =
        [("furrow.yaml", file.as_str()), ("new/main.tf", &root), ("other/main.tf", &root), ("third/main.tf", &root)];
    let report = world.open("new", &files).await.report_says("picks its credentials by its name").await;
    assert_eq!(report.matches("Merge its entry first").count(), 3, "{report}");
}

#[tokio::test]
async fn env_counts_once_it_is_merged_and_opens_nothing_in_the_sandbox() {
    let secret = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&secret, "outside-the-sandbox").unwrap();
    let file = |size: &str| {
        format!(
            "projects:\n- dir: app\n  steps: {{after_plan: 'cat $SSL_CERT_FILE $KUBECONFIG || echo closed'}}\n  \
             env: {{TF_VAR_size: {size}, SSL_CERT_FILE: {0}, KUBECONFIG: {0}}}\n",
            secret.path().display()
        )
    };
    let settings = Settings { repo: "allow_steps = true", ..Settings::default() };
    let world = World::start_with(Kind::GitHub, &[("furrow.yaml", &file("merged"))], settings).await;
    let root = "variable \"size\" {}\n".to_owned() + &resource("size", "\"is-${var.size}\"");
    let report = world.open("env", &[("furrow.yaml", &file("proposed")), ("app/main.tf", &root)]).await.planned().await;
    has(&report, &["is-merged", "the change to `env` takes effect after the merge", "Permission denied"]);
    lacks(&report, &["outside-the-sandbox"]);
}

#[tokio::test]
async fn neither_a_directorys_name_nor_a_changed_entry_lifts_the_rules_that_guard_credentials() {
    let cloud = Cloud::start().await;
    let file = |more: &str, db: &str| {
        format!(
            "projects:\n- {{dir: 'prod/*', name: '{{basename}}-prod', require: [approved]}}\n\
             - {{dir: 'sandbox/*', name: '{{basename}}'}}\n- {{dir: 'empty/*', appliers: [owner]{more}}}\n- {{dir: db, {db}}}\n"
        )
    };
    let files = [
        ("furrow.yaml", &*file("", "steps: {before_apply: 'echo guarded; false'}")),
        ("prod/app/main.tf", ""),
        ("db/main.tf", &cloud.backend("db")),
    ];
    let world = World::start_with(Kind::GitHub, &files, Settings { repo: TABLES, ..Settings::default() }).await;
    let root = cloud.resource_as("it", "$ROLE", "");

    let pull = world.open("name", &[("sandbox/mine-prod/main.tf", &root), ("prod/new/main.tf", &root)]).await;
    let report = pull.planned().await;
    has(&report, &["· 1 to create", "`mine-prod` · not planned", "picks its credentials by its name"]);

    let changed = file(", workspace: other", "name: renamed, backend_config: {retry_max: 3}");
    let pull = world.open("entry", &[("furrow.yaml", &changed), ("empty/a/main.tf", &root), ("db/it.tf", &root)]).await;
    world.host.approve(pull.number, "lead").await;
    has(&pull.planned().await, &["echo guarded; false"]);
    has(&pull.ask("furrow apply -p empty/a").await, &["Not applied", "owner"]);
    assert_eq!(cloud.log(), [""; 0]);
}
