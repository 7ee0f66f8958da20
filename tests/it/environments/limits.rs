//! How long an environment lives, and how many there may be.

use super::*;
use crate::world::{Settings, has};

#[tokio::test]
async fn an_expired_environment_is_parked_by_its_rule_and_its_author_is_told() {
    let (cloud, world) = (Cloud::start().await, world_with(&app(&format!("{AUTO}, ttl: 4s"))).await);
    let pull = world.open("feature", &[("app/main.tf", &cloud.resource("web"))]).await;
    has(&pull.is_told("The environment of `app` expire").await, &["@dev", "without further approval"]);
    pull.report_says("### Parked").await;
    assert_eq!(cloud.log(), CREATED_AND_DESTROYED);
    assert_eq!(pull.replies().await.len(), 1);
    has(&pull.ask("furrow extend 1d").await, &["`furrow up`"]);
    assert_eq!(workspaces(&world).await, ["pr-1"]);
}

#[tokio::test]
async fn an_expiry_that_waits_for_approval_is_approved_or_extended() {
    let (cloud, world) = (Cloud::start().await, world_with(&app(&format!("{GUARDED}, ttl: 2s"))).await);
    let approved = world.open("one", &[("app/main.tf", &cloud.resource("web"))]).await;
    let offer = approved.is_told("waiting to be destroyed").await;
    has(&offer, &["@dev", "`ttl` has passed", "`furrow extend 1d`"]);
    let extended = world.open("two", &[("app/main.tf", &cloud.resource("web"))]).await;
    approve(&approved, &offer).await;

    let offer = extended.is_told("waiting to be destroyed").await;
    answer(&extended, "furrow extend 2d", "Extended: `app` now expires at").await;
    answer(&extended, &approval_in(&offer), "Not applied").await;
    extended.report_says("This environment expires at").await;
    has(&world.envs_show("expiry at").await, &["parked", "live"]);
    let mut log = cloud.log();
    log.sort();
    assert_eq!(log, ["create/pr-1/web", "create/pr-2/web", "destroy/pr-1/web"]);
}

async fn room_for_one(keys: &str) -> World {
    let settings = Settings { repo: "max_environments = 1", ..Settings::default() };
    World::start_with(Kind::GitHub, &[("furrow.yaml", &app(keys))], settings).await
}

#[tokio::test]
async fn a_comment_is_refused_at_the_cap_and_parking_makes_room() {
    let (cloud, world) = (Cloud::start().await, room_for_one("approve_teardown: auto").await);
    let first = world.open("one", &[("app/main.tf", &cloud.resource("web"))]).await;
    let second = world.open("two", &[("app/main.tf", &cloud.resource("web"))]).await;
    first.apply().await;
    let offer = second.planned().await;
    has(&second.ask(&approval_in(&offer)).await, &["Not applied", "`max_environments = 1`", "`furrow destroy`"]);
    answer(&first, "furrow destroy", "parked").await;
    approve(&second, &offer).await;
    assert_eq!(cloud.log(), ["create/pr-1/web", "destroy/pr-1/web", "create/pr-2/web"]);
}

#[tokio::test]
async fn a_rule_waits_at_the_cap_and_goes_on_when_there_is_room() {
    let (cloud, world) = (Cloud::start().await, room_for_one(AUTO).await);
    let first = live(&world, &cloud.resource("web")).await;
    let second = world.open("two", &[("app/main.tf", &cloud.resource("web"))]).await;
    has(&second.planned().await, &["Not applied automatically yet", "`max_environments = 1`"]);
    has(&world.envs().await, &["room under max_environments"]);
    first.close().await;
    second.report_says("was applied automatically").await;
    assert_eq!(cloud.log(), ["create/pr-1/web", "destroy/pr-1/web", "create/pr-2/web"]);
}
