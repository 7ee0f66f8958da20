//! Where a run cannot be what it would be in a clone, it fails and names the cause.

use super::{STEPS, http_backend, value};
use crate::hosts::{Kind, SUBMODULE};
use crate::runs::Scratch;
use crate::world::{Cloud, Settings, World, has, lacks};

on_every_forge!(a_submodule_is_lent_as_a_private_module_is);

async fn a_submodule_is_lent_as_a_private_module_is(kind: Kind) {
    let world = World::start(kind, &[]).await;
    let commit = world.host.add_repository_at("payroll", &[("main.tf", &value("salaries", "1"))]).await;
    world.host.set_reader("payroll", "dev", false).await;
    let link = format!("{SUBMODULE}{commit}");
    let submodule = [(".gitmodules", "[submodule \"s\"]\npath = shared\nurl = ../payroll.git\n"), ("shared", &link)];
    let call = [("app/main.tf", "module \"m\" { source = \"../shared\" }")];
    let pull = world.open("a", &[&submodule[..], &call].concat()).await;
    let refused = pull.planned().await;
    has(&refused, &["The submodule shared cannot be fetched", "dev, who opened this pull request, cannot read"]);
    lacks(&refused, &["salaries"]);

    world.host.push("main", &submodule).await;
    pull.ask("furrow plan").await;
    pull.report_says("terraform_data.salaries").await;
}

#[tokio::test]
async fn a_missing_lfs_file_fails_the_plan_unless_it_is_excluded_and_no_pointer_is_left() {
    let pointer =
        |size| format!("version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize {size}\n", "a".repeat(64));
    let world = World::start(Kind::Gitea, &[(".gitattributes", "*.zip filter=lfs")]).await;
    let main = value("a", "jsondecode(\"1\")");
    let pull = world.open("a", &[("app/main.tf", &main), ("media/a.zip", &pointer(5))]).await;
    has(&pull.planned().await, &["The Git LFS file media/a.zip cannot be fetched"]);
    pull.push(&[("media/a.zip", &pointer(1_u64 << 40))]).await;
    has(&pull.planned().await, &["over the limit of 512 MB", "lfs.fetchexclude"]);
    pull.push(&[(".lfsconfig", "[lfs]\nfetchexclude = media")]).await;
    has(&pull.planned().await, &["1 to create"]);
    for reading in ["file(\"../media/a.zip\")", "fileset(\"../media\", \"*\")", "fileexists(\"../media/a.zip\")"] {
        for needs_the_whole_tree in ["", &main] {
            pull.push(&[("app/main.tf", &(value("b", reading) + needs_the_whole_tree)), ("media/a.zip", &pointer(5))])
                .await;
            has(&pull.planned().await, &["Plan failed", "a.zip"]);
        }
    }
}

#[tokio::test]
async fn steps_that_choose_another_workspace_or_a_new_state_each_time_plan_nothing() {
    let cloud = Cloud::start().await;
    let projects = "projects:
        - {dir: selects, steps: {before_plan: $FURROW_ENGINE workspace new prod}}
        - {dir: wanders, steps: {before_plan: sed -i s/NAME/$FURROW_RUN/ main.tf}}";
    let world = World::start_on_sqlite(Kind::GitHub, &[("furrow.yaml", projects)], STEPS).await;
    let wanders = http_backend(&cloud.state_url("NAME")) + &value("a", "1");
    let pull = world.open("a", &[("selects/main.tf", &value("a", "1")), ("wanders/main.tf", &wanders)]).await;
    has(&pull.planned().await, &["A step selected the workspace \"prod\"", "chooses another state each time"]);
    assert_eq!(world.service.rows("SELECT address FROM environments").await, [""; 0]);
}

#[tokio::test]
async fn an_apply_whose_credentials_lead_to_another_state_changes_nothing() {
    let cloud = Cloud::start().await;
    let [plans, applies] = ["one", "two"].map(|name| format!("{{ TF_HTTP_ADDRESS = {:?} }}", cloud.state_url(name)));
    let repo = format!("[[repo.credentials]]\nenv = {plans}\napply_env = {applies}");
    let world = World::start_with(Kind::GitHub, &[], Settings { repo: &repo, ..Settings::default() }).await;
    let main = "terraform {\n backend \"http\" {}\n}\n".to_owned() + &cloud.resource("web");
    let pull = world.open("a", &[("app/main.tf", &main)]).await;
    has(&pull.ask(&format!("furrow apply {}", pull.new_id().await)).await, &["chose another state"]);
    assert_eq!(cloud.log(), [""; 0]);
}

#[tokio::test]
async fn an_engine_that_is_too_old_is_named() {
    let scratch = Scratch::new();
    let old = scratch.write("terraform", "#!/bin/sh\n[ $1 = version ] && echo 'Terraform v0.12.31'\n");
    let server = format!("engines = {{ old = {old:?} }}");
    let settings = Settings { server: &server, repo: "engine = \"old\"", env: &[] };
    let world = World::start_with(Kind::GitHub, &[], settings).await;
    let report = world.open("a", &[("app/main.tf", &value("a", "1"))]).await.planned().await;
    has(&report, &["Terraform 0.12.31 is too old: furrow needs 1.4.0 or newer"]);
}

#[tokio::test]
async fn a_value_that_holds_the_runs_own_path_is_a_finding() {
    let world = World::start(Kind::GitHub, &[]).await;
    let relative = value("fine", "\"${path.module}/fn.zip\"");
    let pull = world.open("a", &[("app/main.tf", &relative)]).await;
    lacks(&pull.planned().await, &["absolute-path"]);
    pull.push(&[("app/main.tf", &(relative + &value("bad", "{ files = [abspath(\"fn.zip\")] }")))]).await;
    has(&pull.planned().await, &["absolute-path", "In `terraform_data.bad`, `input` holds the path"]);
}
