//! Projects that read each other's states with `terraform_remote_state`.

use super::{http_backend, value};
use crate::hosts::{DELETE, Kind, until};
use crate::world::{Cloud, World, has, lacks};

fn network(cloud: &Cloud, subnet: &str, zone: &str) -> String {
    let outputs = format!("output \"subnet\" {{ value = \"{subnet}\" }}\noutput \"zone\" {{ value = \"{zone}\" }}\n");
    http_backend(&cloud.state_url("net")) + &outputs + &value("vpc", "1")
}

/// A root that creates an object named after the subnet. `state` is the end of the address that it reads.
fn reader(cloud: &Cloud, name: &str, state: &str) -> String {
    let subnet = "data.terraform_remote_state.net.outputs.subnet";
    format!(
        "{}variable \"from\" {{ default = \"net\" }}\n\
         data \"terraform_remote_state\" \"net\" {{\n backend = \"http\"\n config = {{ address = \"{}\" }}\n}}\n{}",
        http_backend(&cloud.state_url(name)),
        cloud.state_url(state),
        cloud.resource_as(name, &format!("{name}/${{{subnet}}}"), &format!("triggers_replace = {subnet}"))
    )
}

/// `net`, and `app`, which reads it, are applied and merged.
async fn deployed(cloud: &Cloud, projects: &str, state: &str) -> World {
    let world = World::start(Kind::GitHub, &[("furrow.yaml", projects)]).await;
    world.deploy("net", &[("net/main.tf", &network(cloud, "old", "a"))]).await;
    world.deploy("app", &[("app/main.tf", &reader(cloud, "app", state))]).await;
    cloud.lock().log.clear();
    world
}

#[tokio::test]
async fn a_reader_is_named_before_the_apply_and_planned_after_it() {
    for state in ["net", "${var.from}"] {
        let cloud = Cloud::start().await;
        let world = deployed(&cloud, "{}", state).await;
        let pull = world.open("a", &[("net/main.tf", &network(&cloud, "old", "b"))]).await;
        lacks(&pull.planned().await, &["`app`"]);
        pull.new_id().await;
        pull.push(&[("net/main.tf", &network(&cloud, "new", "b"))]).await;
        has(&pull.planned().await, &["outputs that `app` reads"]);

        pull.apply().await;
        has(&pull.report_says("app/new").await, &["takes outputs from"]);
        pull.status_becomes("furrow/apply", "pending").await;
        pull.apply().await;
        pull.status_becomes("furrow/apply", "success").await;
        assert_eq!(cloud.log(), ["destroy/app/old", "create/app/new"]);
        lacks(&pull.report().await.unwrap(), &["rolls"]);
    }
}

#[tokio::test]
async fn a_reader_that_furrow_has_never_planned_is_found_in_its_state() {
    let cloud = Cloud::start().await;
    let world = deployed(&cloud, "{}", "${var.from}").await;
    world.service.wipe().await;
    world.restart().await;
    let pull = world.open("a", &[("net/main.tf", &network(&cloud, "new", "a"))]).await;
    has(&pull.planned().await, &["outputs that `app` reads"]);
}

#[tokio::test]
async fn a_reader_in_the_same_pull_request_is_never_applied_with_the_old_value() {
    let cloud = Cloud::start().await;
    let world = deployed(&cloud, "{}", "net").await;
    let files =
        [("net/main.tf", &*network(&cloud, "new", "a")), ("web/main.tf", &reader(&cloud, "web", "${var.from}"))];
    let pull = world.open("a", &files).await;
    has(&pull.planned().await, &["web/old"]);
    has(&pull.ask("furrow apply -p web").await, &["Not applied", "`net`"]);
    pull.ask(&format!("furrow apply {}", pull.new_id().await)).await;
    pull.report_says("web/new").await;
    assert_eq!(cloud.log(), [""; 0]);
}

#[tokio::test]
async fn a_new_reader_of_a_new_state_is_planned_once_that_exists() {
    for state in ["net", "${var.from}"] {
        let cloud = Cloud::start().await;
        let world = World::start(Kind::GitHub, &[]).await;
        let files = [("net/main.tf", &*network(&cloud, "one", "a")), ("app/main.tf", &reader(&cloud, "app", state))];
        let pull = world.open("a", &files).await;
        pull.apply().await;
        pull.apply().await;
        assert_eq!(cloud.log(), ["create/app/one"]);
    }
}

#[tokio::test]
async fn another_pull_requests_apply_makes_a_readers_plan_stale_even_if_it_was_kept() {
    let cloud = Cloud::start().await;
    let world = deployed(&cloud, "{}", "net").await;
    let web = world.open("web", &[("web/main.tf", &reader(&cloud, "web", "net"))]).await;
    let id = web.new_id().await;
    web.push(&[("notes.md", "")]).await;
    web.report_says("kept from commit").await;

    world.open("grow", &[("net/main.tf", &network(&cloud, "new", "a"))]).await.apply().await;
    has(&web.ask(&format!("furrow apply {id}")).await, &["Not applied"]);
    web.report_says("web/new").await;
    assert_eq!(cloud.log(), [""; 0]);
}

#[tokio::test]
async fn after_a_merge_that_applies_by_itself_the_reader_is_planned_there() {
    let cloud = Cloud::start().await;
    let world = deployed(&cloud, "projects: [{dir: net}, {dir: app}]", "net").await;
    world.host.push("main", &[("furrow.yaml", "projects: [{dir: net, approve: auto}, {dir: app}]")]).await;
    let pull = world.open("a", &[("net/main.tf", &network(&cloud, "new", "a"))]).await;
    has(&pull.planned().await, &["outputs that `app` reads"]);
    pull.merge().await;
    pull.report_says("app/new").await;
    pull.say(&format!("furrow apply {}", until("an id", async || pull.id().await).await)).await;
    cloud.sees("create/app/new").await;
}

#[tokio::test]
async fn a_state_is_not_destroyed_while_another_project_reads_it() {
    let cloud = Cloud::start().await;
    let world = deployed(&cloud, "projects: [{dir: net, on_delete: destroy}, {dir: app}]", "${var.from}").await;
    has(&world.open("a", &[("net", DELETE)]).await.planned().await, &["blocked by `app`"]);
}

#[tokio::test]
async fn a_reader_inside_a_private_module_is_found_although_furrow_has_never_planned_it() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[]).await;
    let module = reader(&cloud, "app", "net").replace(&http_backend(&cloud.state_url("app")), "");
    let url = world.host.add_repository("modules", &[("main.tf", &module)]).await;
    let app = format!("{}module \"m\" {{ source = \"git::{url}\" }}", http_backend(&cloud.state_url("app")));
    world.deploy("net", &[("net/main.tf", &network(&cloud, "old", "a"))]).await;
    world.deploy("app", &[("app/main.tf", &app)]).await;
    world.service.wipe().await;
    world.restart().await;
    let pull = world.open("a", &[("net/main.tf", &network(&cloud, "new", "a"))]).await;
    has(&pull.planned().await, &["outputs that `app` reads"]);
}
