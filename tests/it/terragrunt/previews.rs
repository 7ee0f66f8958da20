//! A stack as a pull request's preview.

use super::{borrowed, example};
use crate::hosts::{Kind, until};
use crate::world::{Cloud, Settings, World, has};

async fn a_stack_is_made_in_order_and_torn_down_once_its_branch_is_gone(engine: &str) {
    let cloud = Cloud::start().await;
    let entry = format!(
        "projects:\n- {{dir: preview, ephemeral: true, approve: auto, approve_teardown: auto, env: {{STATE_URL: '{}pr-{{pr}}'}}}}\n",
        cloud.state_url("")
    );
    let mut files = example();
    files.retain(|(name, _)| !name.starts_with("prod/") && !name.starts_with("preview/terragrunt"));
    files.push(("furrow.yaml".into(), entry));
    for (name, label) in
        [("network", "network"), ("app", "app-in-${var.network_id == \"mock-network\" ? \"mock\" : \"real\"}")]
    {
        files.push((format!("modules/{name}/logged.tf"), cloud.resource_as("logged", label, "")));
    }
    let repo = format!("engine = {engine:?}");
    let world =
        World::start_with(Kind::GitHub, &borrowed(&files), Settings { repo: &repo, ..Settings::default() }).await;
    let stack = Vec::from_iter(example().into_iter().filter(|(name, _)| name.starts_with("preview/terragrunt")));
    let pull = world.open("try", &borrowed(&stack)).await;
    cloud.sees("create/app-in-real").await;
    has(&world.envs_show("preview/app").await, &["preview/network"]);
    world.at_rest().await;
    assert!(cloud.lock().states.contains_key("pr-1/preview/.terragrunt-stack/app"));

    world.host.delete_branch("try").await;
    pull.close().await;
    until("both states are deleted", async || cloud.lock().states.is_empty().then_some(())).await;
    let log = Vec::from_iter(cloud.log().into_iter().filter(|call| !call.starts_with("delete-state")));
    assert_eq!(log, ["create/network", "create/app-in-real", "destroy/app-in-real", "destroy/network"]);
    world.nothing_is_left().await;
}

#[tokio::test]
async fn on_opentofu() {
    a_stack_is_made_in_order_and_torn_down_once_its_branch_is_gone("tofu").await;
}

#[tokio::test]
async fn on_terraform() {
    a_stack_is_made_in_order_and_torn_down_once_its_branch_is_gone("terraform").await;
}
