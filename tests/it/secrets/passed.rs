//! What the operator hands to the engine: variables and credential files.

use super::{ADMIN, TOKEN, everything, value};
use crate::hosts::Kind;
use crate::world::{Settings, World, has, lacks, shared_with_runs};

#[tokio::test]
async fn passed_values_and_credential_files_are_hidden_and_settings_are_not() {
    let dir = tempfile::tempdir_in(shared_with_runs()).unwrap();
    let file = dir.path().join("credentials");
    std::fs::write(&file, "[default]\nregion = ap-south-1\naws_secret_access_key = CANARY-file\n").unwrap();
    let repo = format!(
        "pass_env = [\"TF_VAR_*\"]\nread_paths = [{:?}]\n[[repo.credentials]]\nenv = {{ TF_VAR_plain = \"plain-value\", \
         TF_VAR_zone = {{ env = \"Z\" }}, TF_VAR_on = {{ env = \"ON\" }}, TF_VAR_dsn = {{ env = \"DSN\" }} }}",
        dir.path()
    );
    let env = [
        ("ADMIN", TOKEN),
        ("TF_VAR_db_pass", "CANARY-passed"),
        ("TF_VAR_map", "{ inner = \"CANARY-leaf\" }"),
        ("TF_VAR_region", "eu-north-1"),
        ("Z", "zone-b"),
        ("ON", "true"),
        ("DSN", "postgres://app:CANARY-url@db.test/app"),
        ("https_proxy", "http://me:CANARY-proxy@127.0.0.1:9"),
    ];
    let world = World::start_with(Kind::GitHub, &[], Settings { repo: &repo, env: &env, ..ADMIN }).await;
    let declared =
        ["db_pass", "region", "plain", "zone", "on", "dsn"].map(|name| format!("variable \"{name}\" {{}}\n"));
    let main = declared.concat()
        + "variable \"map\" { type = map(string) }\n"
        + &value("secret", "[var.db_pass, var.map.inner, regex(\"app:(.*)@\", var.dsn)[0], \"CANARY-proxy\"]")
        + &value("file", &format!("file({file:?})"))
        + &value("settings", "[var.region, var.plain, var.zone, var.on]");
    let pull = world.open("a", &[("prod/main.tf", &main)]).await;
    let report = pull.planned().await;
    has(&report, &["\"eu-north-1\"", "\"plain-value\"", "\"zone-b\"", "\"true\"", "region = ap-south-1"]);
    lacks(&everything(&world, &pull).await, &["CANARY"]);

    // The stored plan outlives the credentials that it was made with.
    std::fs::remove_file(&file).unwrap();
    world.service.reconfigure("pass_env", "# pass_env");
    world.restart().await;
    lacks(&everything(&world, &pull).await, &["CANARY"]);
}
