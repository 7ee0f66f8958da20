//! Which state is whose.

use super::s3::S3;
use super::{STEPS, http_backend, value};
use crate::hosts::{DELETE, Kind, until};
use crate::world::{Cloud, Postgres, Settings, World, has, lacks};

fn credentials(dirs: &str, variables: &[(String, String)]) -> String {
    let lines: String = variables.iter().map(|(name, value)| format!("{name} = {value:?}\n")).collect();
    format!("[[repo.credentials]]\n{dirs}\n[repo.credentials.env]\n{lines}")
}

fn s3_backend(key: &str) -> String {
    format!("terraform {{\n backend \"s3\" {{\n bucket = \"states\"\n key = \"{key}\"\n }}\n}}\n")
}

#[tokio::test]
async fn the_same_backend_block_is_two_states_on_two_endpoints_or_two_databases() {
    let (one, two, server) = (S3::start().await, S3::start().await, Postgres::shared().await);
    let mut repo =
        credentials("dirs = [\"s3-one\"]", &one.variables()) + &credentials("dirs = [\"s3-two\"]", &two.variables());
    for dir in ["pg-one", "pg-two"] {
        let url = server.admin_url(&server.database().await);
        repo += &credentials(&format!("dirs = [{dir:?}]"), &[("PG_CONN_STR".into(), url)]);
    }
    let world = World::start_with(Kind::GitHub, &[], Settings { repo: &repo, ..Settings::default() }).await;
    let (s3, pg) =
        (s3_backend("app") + &value("a", "1"), "terraform {\n backend \"pg\" {}\n}\n".to_owned() + &value("a", "1"));
    let files = [("s3-one/main.tf", &*s3), ("s3-two/main.tf", &s3), ("pg-one/main.tf", &pg), ("pg-two/main.tf", &pg)];
    assert_eq!(world.open("a", &files).await.apply().await.matches("1 added").count(), 4);
    assert_eq!([one.keys(), two.keys()], [["app"]; 2]);
}

#[tokio::test]
async fn another_spelling_is_the_same_state() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[]).await;
    let url = cloud.state_url("app");
    world.deploy("first", &[("app/main.tf", &(http_backend(&url) + &cloud.resource("web")))]).await;
    let respelled = http_backend(&format!("{}?token=new", url.replace("//", "//me:password@")));
    let pull = world.open("a", &[("app/main.tf", &(respelled.clone() + &cloud.resource("web")))]).await;
    lacks(&pull.planned().await, &["left behind", "1 to create"]);
    pull.push(&[("app/main.tf", &http_backend(&url)), ("copy/main.tf", &respelled)]).await;
    has(&pull.planned().await, &["share one state"]);
}

#[tokio::test]
async fn a_copy_of_a_state_in_use_is_not_destroyed_as_left_over() {
    let cloud = Cloud::start().await;
    let world =
        World::start(Kind::GitHub, &[("furrow.yaml", "projects: [{dir: old, on_delete: destroy}, {dir: new}]")]).await;
    world.deploy("first", &[("old/main.tf", &(cloud.backend("old") + &cloud.resource("web")))]).await;
    // As `init -migrate-state` does.
    let copy = cloud.lock().states["old"].clone();
    cloud.lock().states.insert("new".into(), copy);

    let files = [("old", DELETE), ("new/main.tf", &(cloud.backend("new") + &cloud.resource("web")))];
    let pull = world.open("a", &files).await;
    has(&pull.planned().await, &["same lineage as that of `new`"]);
    pull.merge().await;
    world.envs_show("terminating").await;
    world.at_rest().await;
    let refused = world.cli(&["envs", "destroy", "old"]).await;
    has(&String::from_utf8_lossy(&refused.stderr), &["same lineage as that of new"]);
    assert_eq!(cloud.log(), ["create/default/web"]);
}

#[tokio::test]
async fn a_wrong_guess_leaves_no_record_and_loses_no_direct_push() {
    let cloud = Cloud::start().await;
    let projects = "projects: [{dir: app, steps: {before_plan: sed -i s/GUESS/real/ backend.tf}}]";
    let files = [("furrow.yaml", projects), ("app/backend.tf", &http_backend(&cloud.state_url("GUESS")))];
    let world = World::start_with(Kind::GitHub, &files, STEPS).await;
    world.open("first", &[("README.md", "")]).await.status_becomes("furrow/plan", "success").await;
    world.host.push("main", &[("app/main.tf", &cloud.resource("web"))]).await;
    let has_plan = |issue: &crate::hosts::SeenIssue| issue.open && issue.body.contains("1 to create");
    let issue = until("an issue has the plan", async || world.host.issues().await.into_iter().find(has_plan)).await;
    lacks(&issue.body, &["left behind"]);
    world.at_rest().await;
    assert_eq!(world.service.rows("SELECT address FROM environments").await.len(), 1);
    assert_eq!(world.host.issues().await.iter().filter(|issue| issue.open).count(), 1);
}

#[tokio::test]
async fn a_variable_that_moves_the_state_is_noticed_and_a_preview_of_it_is_torn_down() {
    let cloud = Cloud::start().await;
    let projects = "projects:
        - {dir: app, var_files: stage.tfvars}
        - {dir: web, ephemeral: true, approve_teardown: auto, backend_config: {username: 'pr-{pr}'}}";
    let root = |variable: &str| {
        format!("variable \"{variable}\" {{}}\n{}", http_backend(&cloud.state_url(&format!("${{var.{variable}}}"))))
    };
    let world = World::start(Kind::GitHub, &[("furrow.yaml", projects)]).await;
    let app = root("stage") + &cloud.resource("app");
    world.deploy("first", &[("app/main.tf", &app), ("app/stage.tfvars", "stage = \"dev\"")]).await;
    let pull = world.open("a", &[("app/stage.tfvars", "stage = \"prod\"")]).await;
    has(&pull.planned().await, &["The state of `app` is left behind", "1 to create"]);

    let pull = world.open("b", &[("web/main.tf", &(root("furrow_pr") + &cloud.resource("web")))]).await;
    pull.apply().await;
    pull.close().await;
    cloud.sees("delete-state/3").await;
    assert_eq!(cloud.log()[1..], ["create/default/web", "destroy/default/web", "delete-state/3"]);
}

#[tokio::test]
async fn a_default_workspace_that_cannot_be_read_stops_no_project_in_another() {
    let s3 = S3::start().await;
    s3.objects.lock().unwrap().insert("app".into(), "not a state".into());
    let projects = "projects: [{dir: app, ephemeral: true, approve_teardown: auto}]";
    let repo = credentials("ephemeral = true", &s3.variables());
    let settings = Settings { repo: &repo, ..Settings::default() };
    let world = World::start_with(Kind::GitHub, &[("furrow.yaml", projects)], settings).await;
    let main = s3_backend("app") + &value("a", "1");
    let first = world.open("a", &[("app/main.tf", &main)]).await;
    first.apply().await;
    world.open("b", &[("app/main.tf", &main)]).await.apply().await;
    let missing = "terraform {\n required_version = \"< 0.1\"\n}\n";
    has(&world.open("broken", &[("app/main.tf", &(main + missing))]).await.planned().await, &["Plan failed"]);
    first.close().await;
    first.report_says("and then deleted").await;
    assert_eq!(s3.keys(), ["app", "env:/pr-2/app"]);
}

#[tokio::test]
async fn a_root_whose_step_writes_its_backend_never_gets_a_local_state_when_it_moves_or_is_new() {
    let cloud = Cloud::start().await;
    let template = http_backend(&cloud.state_url("NAME"));
    let entry = |name: &str, dir: &str, sed: &str| {
        format!(
            "- {{name: {name}, dir: {dir}, steps: {{before_plan: '{sed} s/NAME/$FURROW_PROJECT/ ../template > backend.tf'}}}}\n"
        )
    };
    let projects = |entries: &[String]| format!("projects:\n{}", entries.concat());
    let files = [("furrow.yaml", &*projects(&[entry("web", "old", "sed")])), ("template", &template)];
    let world = World::start_on_sqlite(Kind::GitHub, &files, STEPS).await;
    world.deploy("first", &[("old/main.tf", &cloud.resource("web"))]).await;

    let listed = projects(&[entry("web", "new", "sed"), entry("db", "db", "sed"), entry("own", "own", "sed -e")]);
    let [web, db, own] = ["web", "db", "own"].map(|name| cloud.resource(name));
    let files =
        [("furrow.yaml", &*listed), ("old", DELETE), ("new/main.tf", &web), ("db/main.tf", &db), ("own/main.tf", &own)];
    let pull = world.open("a", &files).await;
    let report = pull.planned().await;
    has(&report, &["· 1 to create", "terraform_data.db", "run only once they are on the default branch"]);
    lacks(&report, &["stored on the furrow server", "left behind", "terraform_data.own"]);
    pull.apply().await;
    pull.status_becomes("furrow/apply", "success").await;
    pull.merge().await;
    lacks(&pull.report_says("terraform_data.own").await, &["rolls", "stored on the furrow server"]);
    pull.apply().await;
    assert_eq!(cloud.log(), ["create/default/web", "create/default/db", "create/default/own"]);
    assert!(["web", "db", "own"].iter().all(|name| cloud.lock().states.contains_key(*name)));
}
