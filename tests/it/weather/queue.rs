//! GitHub's merge queue.

use super::SWEEPING;
use crate::hosts::{Kind, until};
use crate::world::{Cloud, Settings, World};

/// Waits for the status, and returns its description.
async fn becomes(world: &World, commit: &str, name: &str, state: &str) -> String {
    let status = async || world.host.status(commit, name).await.filter(|(now, _)| now == state);
    until(&format!("{name} of the group is {state}"), status).await.1
}

#[tokio::test]
async fn a_group_passes_waits_and_fails_as_its_members_do_and_is_never_planned() {
    let (cloud, world) = (Cloud::start().await, World::start(Kind::GitHub, &[]).await);
    let docs = world.open("docs", &[("README.md", "more\n")]).await;
    let web = world.open("web", &[("web/main.tf", &cloud.resource("web"))]).await;
    let broken = world.open("broken", &[("broken/main.tf", "output \"a\" { value = var.missing }\n")]).await;
    docs.status_becomes("furrow/apply", "success").await;
    web.planned().await;
    broken.planned().await;

    let [first, second, third] = [&docs, &web, &broken].map(|pull| world.host.fake().model().enqueue(pull.number));
    becomes(&world, &first, "furrow/plan", "success").await;
    becomes(&world, &first, "furrow/apply", "success").await;
    becomes(&world, &second, "furrow/plan", "success").await;
    assert_eq!(becomes(&world, &second, "furrow/apply", "pending").await, "Waiting for #2");
    assert_eq!(becomes(&world, &third, "furrow/plan", "failure").await, "Failed on #3");

    web.apply().await;
    becomes(&world, &second, "furrow/apply", "success").await;
    world.host.fake().model().clear_queue();
    becomes(&world, &third, "furrow/apply", "abandoned").await;
    assert_eq!(cloud.log(), ["create/default/web"]);
    assert_eq!(world.service.rows("SELECT id FROM runs WHERE subject NOT LIKE '%/pull/%'").await, [""; 0]);
}

#[tokio::test]
async fn the_sweep_finds_a_group_and_a_branch_that_only_looks_like_one_gains_nothing() {
    let server = format!("{}\nstatus_prefix = \"infra\"", SWEEPING.server);
    let settings = Settings { server: &server, repo: "apply_status = false", ..Settings::default() };
    let world = World::start_with(Kind::GitHub, &[], settings).await;
    let docs = world.open("docs", &[("README.md", "more\n")]).await;
    docs.status_becomes("infra/plan", "success").await;

    let like_a_group = format!("gh-readonly-queue/main/pr-{}-{}", docs.number, docs.head());
    let smuggled = world.host.push(&like_a_group, &[("web/main.tf", "resource \"terraform_data\" \"a\" {}\n")]).await;
    until("the queue is read", async || (world.host.fake().count("POST", "/graphql") > 0).then_some(())).await;
    world.host.delete_branch(&like_a_group).await;

    world.host.set_copies(0);
    let smuggled_too = world.host.push(&like_a_group, &[]).await;
    let group = world.host.fake().model().enqueue(docs.number);
    becomes(&world, &group, "infra/plan", "success").await;
    world.at_rest().await;
    let model = world.host.fake().model();
    let names = |commit| model.latest_statuses(commit).iter().map(|it| it.context.clone()).collect::<Vec<_>>();
    assert_eq!([names(&group), names(&smuggled), names(&smuggled_too)], [vec!["infra/plan"], vec![], vec![]]);
}
