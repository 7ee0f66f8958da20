//! An apply whose replica no longer answers.

use super::*;
use crate::world::has;

const UNKNOWN: &str = "The outcome of the apply of `prod` is not known";

/// Leaves the second replica to find that the first, which is dead or paused, has gone silent.
async fn goes_silent(world: &World, pull: &Pull<'_>) {
    world.service.lapse_leases().await;
    world.replicas()[1].start().await;
    has(&pull.is_told(UNKNOWN).await, &["`furrow unlock`"]);
}

#[tokio::test]
async fn it_blocks_its_state_until_its_replica_brings_the_outcome() {
    let (cloud, world) = (Cloud::start().await, one_of(2, Postgres::shared().await, &[]).await);
    let pull = applying(&world, &cloud).await;
    world.service.pause();
    goes_silent(&world, &pull).await;
    has(&world.envs().await, &["applying"]);
    has(&refusal(world.replicas()[1], &["envs", "forget", "prod"]).await, &["the engine is at work"]);
    assert_eq!(pull.status("furrow/apply").await.unwrap(), "pending");

    cloud.hold(false);
    world.service.resume();
    pull.is_told("**Applied**").await;
    pull.status_becomes("furrow/apply", "success").await;
    assert_eq!(cloud.log(), ["create/default/web"]);
}

#[tokio::test]
async fn a_result_that_comes_after_unlock_makes_the_plans_since_stale() {
    let (cloud, world) = (Cloud::start().await, one_of(2, Postgres::shared().await, &[]).await);
    let pull = applying(&world, &cloud).await;
    world.service.kill();
    goes_silent(&world, &pull).await;
    pull.say("furrow unlock").await;
    pull.is_told("now counts as interrupted").await;
    let stale = pull.new_id().await;

    cloud.hold(false);
    world.restart().await;
    logs(&world.service, "had been abandoned").await;
    until("the plan is withdrawn", async || (pull.id().await.as_ref() != Some(&stale)).then_some(())).await;
    has(&pull.ask(&format!("furrow apply {stale}")).await, &["Not applied"]);
    assert_eq!(cloud.log(), ["create/default/web"]);
    has(&world.audit().await.join("\n"), &["user lead abandon prod: allowed"]);
}

#[tokio::test]
async fn a_preview_that_was_given_up_on_meanwhile_is_torn_down_after_all() {
    tokio::join!(give_up_on_a_preview(false), give_up_on_a_preview(true));
}

async fn give_up_on_a_preview(is_forgotten: bool) {
    let cloud = Cloud::start().await;
    let address = cloud.state_url("app-{pr}");
    let projects = format!(
        "projects: [{{dir: app, ephemeral: true, approve: auto, workspace: default, backend_config: [\"address={address}\"]}}]"
    );
    let world = one_of(2, Postgres::shared().await, &[("furrow.yaml", &projects)]).await;
    let other = world.replicas()[1];
    cloud.hold(true);
    let pull =
        world.open("a", &[("app/main.tf", &(cloud.resource("web") + "terraform {\n backend \"http\" {}\n}\n"))]).await;
    cloud.sees("create/default/web").await;
    world.service.pause();
    world.service.lapse_leases().await;
    other.start().await;
    pull.close().await;
    pull.is_told("is not known").await;
    assert!(other.cli(&["envs", "unlock", "app/pr-1"]).await.status.success());
    has(&pull.is_told("objects are left behind").await, &["Perhaps created", "`terraform_data.web`"]);
    if is_forgotten {
        pull.say("furrow forget").await;
        world.nothing_is_left().await;
    }
    assert_eq!(cloud.log(), ["create/default/web"]);

    cloud.hold(false);
    world.service.resume();
    cloud.sees("destroy/default/web").await;
    world.nothing_is_left().await;
}

/// Approves a plan, and holds the replica at its last step: the run is claimed and laid out, and only leave is missing.
async fn about_to_apply<'a>(world: &'a World, cloud: &Cloud) -> Pull<'a> {
    let pull = world.open("a", &[("prod/main.tf", &cloud.resource("web"))]).await;
    let id = pull.new_id().await;
    let away = "CREATE FUNCTION away() RETURNS trigger LANGUAGE plpgsql AS
             $$ BEGIN RAISE 'the database is away' USING ERRCODE = '57P03'; END $$;
         CREATE TRIGGER away BEFORE UPDATE OF started ON runs EXECUTE FUNCTION away()";
    world.service.execute(away).await;
    pull.say(&format!("furrow apply {id}")).await;
    logs(&world.service, "the database is away").await;
    pull
}

#[tokio::test]
async fn one_that_had_not_begun_moves_and_its_replica_does_not_start_it_on_waking() {
    let (cloud, world) = (Cloud::start().await, one_of(2, Postgres::shared().await, &[]).await);
    let pull = about_to_apply(&world, &cloud).await;
    world.service.pause();
    world.service.execute("DROP TRIGGER away ON runs").await;
    world.service.lapse_leases().await;
    cloud.hold(true);
    world.replicas()[1].start().await;
    cloud.sees("create/default/web").await;

    world.service.resume();
    logs(&world.service, "task=\"apply\" verdict=Cancelled").await;
    cloud.hold(false);
    pull.is_told("**Applied**").await;
    assert_eq!((cloud.log().len(), pull.replies().await.len()), (1, 1));
}

#[tokio::test]
async fn an_apply_that_goes_stale_before_its_runner_starts_is_called_off() {
    for had_leave in [0, 1] {
        let (cloud, world) = (Cloud::start().await, one_of(1, Postgres::shared().await, &[]).await);
        let pull = about_to_apply(&world, &cloud).await;
        // The setting lets this one statement past the trigger.
        let leave = format!("SET session_replication_role = replica; UPDATE runs SET started = {had_leave} * writes");
        world.service.execute(&leave).await;
        pull.push(&[("prod/main.tf", &cloud.resource("other"))]).await;
        has_row(&world.service, "SELECT id FROM runs WHERE withdrawn = 1").await;
        world.service.execute("DROP TRIGGER away ON runs").await;
        pull.is_told("cancelled before it changed anything").await;
        assert_eq!(cloud.log(), NOTHING);
    }
}
