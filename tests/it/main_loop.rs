//! Plan, approve, apply, merge.

use crate::hosts::{Kind, until};
use crate::world::{Cloud, Settings, World, has, lacks};

on_every_forge!(
    only_the_approved_plan_runs_and_only_once,
    a_pull_request_that_touches_no_project_passes_in_silence,
    a_bad_projects_file_fails_the_status
);

async fn only_the_approved_plan_runs_and_only_once(kind: Kind) {
    main_conversation(kind, Settings::default()).await;
}

#[tokio::test]
async fn terraform_has_the_same_conversation() {
    main_conversation(Kind::Gitea, Settings { repo: "engine = \"terraform\"", ..Settings::default() }).await;
}

async fn main_conversation(kind: Kind, settings: Settings<'_>) {
    let cloud = Cloud::start().await;
    let web = |image: &str| {
        cloud.resource_with("web", &format!("triggers_replace = \"{image}\""))
            + "output \"url\" {\n value = \"https://web.example.com\"\n}\n"
    };
    let world = World::start_with(kind, &[], settings).await;
    world.host.set_copies(2);

    let pull = world.open("add-web", &[("prod/main.tf", &web("v1"))]).await;
    has(&pull.planned().await, &["terraform_data.web", "(known after apply)", "1 to add, 0 to change, 0 to destroy"]);
    let is_kept = pull.planned().await.contains("stored on the furrow server");
    assert_eq!(is_kept, world.service.database().is_none() && world.cluster.is_none());
    pull.status_becomes("furrow/apply", "pending").await;
    let first = pull.new_id().await;
    has(&pull.ask_as("reader", &format!("furrow apply {first}")).await, &["Not applied", "needs write access"]);
    has(
        &pull.ask("furrow apply 0123abcd").await,
        &["`0123abcd` is not the current plan", &format!("`furrow apply {first}`")],
    );

    pull.push(&[("prod/db.tf", &cloud.resource_with("db", "depends_on = [terraform_data.web]"))]).await;
    let second = pull.new_id().await;
    has(
        &pull.ask(&format!("furrow apply {first}")).await,
        &["not the current plan", &format!("`furrow apply {second}`")],
    );
    assert_eq!(cloud.log(), [""; 0]);

    let approval = pull.say(&format!("furrow apply {second}")).await;
    has(&pull.is_told("**Applied**").await, &[&second, "2 added, 0 changed, 0 destroyed", "https://web.example.com"]);
    assert!(world.host.reacted(approval).await);
    assert_eq!(pull.status("furrow/apply").await.unwrap(), "success");
    has(&pull.ask(&format!("furrow apply {second}")).await, &["a plan runs only once"]);
    assert_eq!(cloud.log(), ["create/default/web", "create/default/db"]);
    assert_eq!(pull.comments().await.len(), 6, "one report, and one reply for each command");
    pull.merge().await;

    let pull = world.open("new-image", &[("prod/main.tf", &web("v2"))]).await;
    has(
        &pull.planned().await,
        &["1 replacement", "-/+", "# forces replacement", "1 to add, 0 to change, 1 to destroy"],
    );
    until("the merge frees the lock", async || {
        pull.report().await.filter(|report| report.contains("furrow apply") && !report.contains("locked"))
    })
    .await;
    has(&pull.ask("furrow apply").await, &["deletes or replaces something"]);
    has(&pull.apply().await, &["1 added, 0 changed, 1 destroyed, with 1 replacement"]);
    assert_eq!(cloud.log()[2..], ["destroy/default/web", "create/default/web"]);

    let audit = world.audit().await;
    assert_eq!(audit.iter().filter(|row| *row == "user lead apply prod: allowed").count(), 2, "{audit:#?}");
    assert_eq!(audit[0], "user reader apply prod: that needs write access to this repository");
}

async fn a_pull_request_that_touches_no_project_passes_in_silence(kind: Kind) {
    let world = World::start(kind, &[("prod/main.tf", "")]).await;
    let pull = world.open("docs", &[("README.md", "more\n"), ("prod/README.md", "more\n")]).await;
    pull.status_becomes("furrow/plan", "success").await;
    pull.status_becomes("furrow/apply", "success").await;
    assert_eq!(pull.comments().await, [""; 0]);

    has(&pull.ask("furrow apply").await, &["the report has no plan", "`furrow plan`"]);
    has(&pull.ask_as("reader", "/Furrow HELP").await, &["`furrow apply ID`"]);
    has(&pull.ask_as("reader", "furrow plan").await, &["needs write access"]);
    has(&pull.ask("furrow aply").await, &["Did you mean `furrow apply`?"]);
}

async fn a_bad_projects_file_fails_the_status(kind: Kind) {
    let world = World::start(kind, &[("prod/main.tf", "")]).await;
    let pull = world.open("typo", &[("furrow.yaml", "projects:\r\n  - dir: prod\r\n    aprove: auto\r\n")]).await;
    has(&pull.planned().await, &["furrow.yaml, line 3: unknown key `aprove`; did you mean `approve`?"]);
    assert_eq!(pull.status("furrow/plan").await.unwrap(), "failure");
    assert_eq!(pull.status("furrow/apply").await.unwrap(), "pending");

    pull.push(&[("furrow.yaml", "projects:\n  - dir: prod\n")]).await;
    lacks(&pull.planned().await, &["aprove"]);
    assert_eq!(pull.status("furrow/plan").await.unwrap(), "success");
}

#[tokio::test]
async fn a_failed_plan_shows_the_engines_errors_and_hides_no_other_project() {
    let world = World::start(Kind::GitHub, &[]).await;
    let files = [
        ("good/main.tf", "resource \"terraform_data\" \"a\" {}\n"),
        ("reference/main.tf", "output \"a\" {\n  value = var.missing\n}\n"),
        ("syntax/main.tf", ""),
        ("syntax/more.tf", "resource \"terraform_data\" \"a\" {\n"),
    ];
    let pull = world.open("broken", &files).await;
    has(&pull.planned().await, &["Reference to undeclared input variable", "Unclosed configuration block", "1 to add"]);
    assert_eq!(pull.status("furrow/plan").await.unwrap(), "failure");
}

#[tokio::test]
async fn the_merge_with_the_base_is_planned_and_a_conflict_is_reported() {
    let world = World::start(Kind::GitHub, &[("prod/main.tf", "")]).await;
    let pull = world.open("a", &[("prod/main.tf", "resource \"terraform_data\" \"own\" {}\n")]).await;
    let first = pull.new_id().await;
    world.host.push("main", &[("prod/base.tf", "resource \"terraform_data\" \"from_base\" {}\n")]).await;
    has(&pull.ask(&format!("furrow apply {first}")).await, &["not the current plan"]);
    has(&pull.planned().await, &["terraform_data.own", "terraform_data.from_base"]);

    world.host.push("main", &[("prod/main.tf", "# other\n")]).await;
    lacks(&pull.report_says("conflicts with its base in `prod/main.tf`").await, &["furrow apply"]);
    pull.status_becomes("furrow/plan", "failure").await;
}

#[tokio::test]
async fn a_failed_apply_fails_the_status_and_is_followed_by_a_plan_with_a_new_id() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[]).await;
    let both = cloud.resource("a") + &cloud.resource_with("b", "depends_on = [terraform_data.a]");
    cloud.refuse("create/default/b", "quota exceeded");
    let pull = world.open("two", &[("prod/main.tf", &both)]).await;
    let id = pull.new_id().await;
    has(&pull.ask(&format!("furrow apply {id}")).await, &["failed", "quota exceeded", "fresh plan"]);
    assert_eq!(pull.status("furrow/apply").await.unwrap(), "failure");

    cloud.allow("create/default/b");
    pull.apply().await;
    assert_eq!(cloud.log(), ["create/default/a", "create/default/b"]);
    assert_eq!(pull.status("furrow/apply").await.unwrap(), "success");
}

#[tokio::test]
async fn an_apply_gets_the_files_that_its_plan_wrote_and_the_variables_that_it_had() {
    let cloud = Cloud::start().await;
    let main = cloud.resource_as("a", "${var.size}/${basename(path.cwd)}/${module.name.value}", "")
        + "variable \"size\" {}\nmodule \"name\" {\n source = \"../modules/name\"\n}\n";
    let files = [
        ("furrow.yaml", "projects:\n- {name: web, dir: -my web, var_files: [big.tfvars], workspace: blue}"),
        ("modules/name/main.tf", "output \"value\" {\n value = \"x\"\n}\n"),
    ];
    let world = World::start(Kind::GitHub, &files).await;
    let pull = world
        .open(
            "größe/1",
            &[
                ("-my web/main.tf", &main.replace("basename(path.cwd)", "md5(path.cwd)")),
                ("-my web/big.tfvars", "size = \"big\"\r\n"),
            ],
        )
        .await;
    pull.apply().await;
    let call = cloud.log().concat();
    assert!(call.starts_with("create/big/") && call.ends_with("/x"), "{call}");
}
