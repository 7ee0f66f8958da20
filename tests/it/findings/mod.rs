//! From a finding in the report to its fix applied. `src/findings/tests` has the many cases.

mod across_roots;
mod shared;

use crate::hosts::{Kind, loopback_client};
use crate::world::{Cloud, Pull, Settings, World, has, lacks};

/// Commits a proven fix, and returns the report that offered it.
async fn fix(world: &World, pull: &Pull<'_>, name: &str) -> String {
    let offer = pull.report_says(&format!("`furrow fix {name}`")).await;
    if pull.id().await.is_some() {
        pull.new_id().await;
    }
    has(&pull.ask(&format!("furrow fix {name}")).await, &["**Committed**"]);
    pull.moved_to(world.host.tip(&pull.branch).await);
    offer
}

#[tokio::test]
async fn a_shift_is_fixed_and_only_the_leaver_is_destroyed() {
    let cloud = Cloud::start().await;
    let nodes = |names: &str| {
        let arguments = "count = length(local.names)\n  triggers_replace = [local.names[count.index], var.token]";
        let resource = cloud.resource_as("node", "${local.names[count.index]}", arguments);
        format!("locals {{\n  names = {names}\n}}\n{resource}variable \"token\" {{ default = \"CANARY-1\" }}\n")
    };
    let secret = ("prod/secret.tf", "output \"token\" {\n  value     = var.token\n  sensitive = true\n}\n");
    let settings = Settings { server: "public_url = \"https://furrow.example.com\"", ..Settings::default() };
    let world = World::start_with(Kind::GitHub, &[], settings).await;
    world.deploy("nodes", &[("prod/main.tf", &nodes(r#"["alpha", "bravo", "charlie", "delta"]"#)), secret]).await;

    let pull = world.open("drop-bravo", &[("prod/main.tf", &nodes(r#"["alpha", "charlie", "delta"]"#))]).await;
    let offer = fix(&world, &pull, "index-shift").await;
    has(
        &offer,
        &[
            "https://furrow.example.com/manual/findings#index-shift",
            "`bravo` was removed from the `count` list",
            "Without the fix: 2 replaced, 1 deleted. With it: 1 deleted.",
            "+  to   = terraform_data.node[\"charlie\"]",
            " variable \"token\" { default = \"(sensitive value)\" }",
        ],
    );
    lacks(&offer, &["CANARY", "not tested)"]);
    assert_eq!(cloud.log().len(), 4, "a proof changes nothing");
    pull.apply().await;
    assert_eq!(cloud.log()[4..], ["destroy/bravo"]);

    let page = loopback_client().get(format!("{}/manual/findings", world.service.url())).send().await.unwrap();
    let page = page.error_for_status().unwrap().text().await.unwrap();
    has(&page, &["<h2 id=\"index-shift\">", "<table>"]);
    assert_eq!(page.matches("<h2 id=").count(), 10);
}

#[tokio::test]
async fn a_scale_down_takes_two_steps_on_a_kept_state() {
    scale_down("", false).await;
}

#[tokio::test]
async fn a_scale_down_takes_two_steps_on_terraform_with_a_backend() {
    scale_down("engine = \"terraform\"", true).await;
}

async fn scale_down(repo: &str, has_backend: bool) {
    let cloud = Cloud::start().await;
    let machines = |count: usize| {
        cloud.resource_as("vm", "vm-${count.index}", &format!("count = {count}"))
            + "resource \"terraform_data\" \"cluster\" {\n  input = terraform_data.vm[*].id\n}\n"
    };
    let place = if has_backend { "" } else { ", workspace: blue" };
    let projects = format!("projects: [{{ name: prod, dir: prod{place} }}]\n");
    let backend = if has_backend { cloud.backend("prod") } else { String::new() };
    let settings = Settings { repo, server: "public_url = \"https://furrow.example.com\"", ..Settings::default() };
    let world = World::start_with(Kind::GitLab, &[("furrow.yaml", &projects)], settings).await;
    world.deploy("machines", &[("prod/main.tf", &machines(3)), ("prod/backend.tf", &backend)]).await;
    let states = cloud.lock().states.clone();

    let pull = world.open("fewer", &[("prod/main.tf", &machines(2))]).await;
    has(
        &fix(&world, &pull, "destroy-order").await,
        &["destroys `terraform_data.vm[2]` first", "Without the fix: 1 updated, 1 deleted. With it: no changes."],
    );
    assert_eq!(cloud.lock().states, states, "a proof changes nothing");
    pull.report_says("although it shows no changes").await;
    pull.apply().await;
    pull.report_says("push it now and keep that setting").await;

    let first_step = world.host.file("fewer", "prod/main.tf").await.unwrap();
    pull.push(&[("prod/main.tf", &first_step.replace("count = 3", "count = 2"))]).await;
    pull.report_says("1 deletion for good").await;
    world.at_rest().await;
    lacks(&pull.report().await.unwrap(), &["destroy-order"]);
    pull.apply().await;
    assert_eq!(cloud.log()[3..], ["destroy/vm-2"]);
    let log = world.follow_link(&pull.report_says("1 deleted for good").await).await.unwrap();
    let place = |event: &str| log.find(event).unwrap_or_else(|| panic!("no {event:?} in:\n{log}"));
    assert!(place("terraform_data.cluster: Modifications complete") < place("terraform_data.vm[2]: Destroying"));
}

#[tokio::test]
async fn an_empty_plan_asks_for_no_apply_to_record_a_flag_that_orders_nothing() {
    let lone = |flag| {
        format!("resource \"terraform_data\" \"lone\" {{\n  lifecycle {{ create_before_destroy = {flag} }}\n}}\n")
    };
    let world = World::start(Kind::GitHub, &[]).await;
    world.deploy("lone", &[("prod/main.tf", &lone(false))]).await;
    let pull = world.open("flag", &[("prod/main.tf", &lone(true))]).await;
    lacks(&pull.planned().await, &["records `create_before_destroy`"]);
    pull.status_becomes("furrow/apply", "success").await;
}

#[tokio::test]
async fn a_removed_module_is_kept_as_a_stub_until_its_objects_are_gone() {
    let cloud = Cloud::start().await;
    let network = cloud.resource("network");
    let call = "module \"store\" {\n  source = \"../modules/store\"\n}\n";
    let module = "provider \"terraform\" {}\n\nresource \"terraform_data\" \"database\" {}\n";
    let projects = ("furrow.yaml", "projects: [{ name: prod, dir: prod }]\n");
    let world = World::start(Kind::GitHub, &[projects]).await;
    let first =
        world.open("store", &[("prod/main.tf", &(network.clone() + call)), ("modules/store/main.tf", module)]).await;
    has(&first.planned().await, &["`provider-in-module`", "docs/findings.md#provider-in-module"]);
    first.apply().await;
    first.merge().await;
    world.at_rest().await;

    let pull = world.open("no-store", &[("prod/main.tf", &network)]).await;
    has(
        &fix(&world, &pull, "missing-provider").await,
        &[
            "`module.store.terraform_data.database`",
            "Without the fix: the plan fails. With it: 1 deleted.",
            "+++ b/prod/stubs/store/main.tf",
        ],
    );
    lacks(
        &pull.report_says("Once this plan is applied, and not before, remove the stub").await,
        &["provider-in-module"],
    );
    pull.apply().await;
    pull.report_says("you can remove it now").await;
}
