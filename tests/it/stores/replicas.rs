use crate::hosts::Kind;
use crate::world::{Cloud, Postgres, Settings, World};

#[tokio::test]
async fn a_plan_made_on_one_replica_is_applied_on_another_and_torn_down_on_a_third() {
    let projects = "projects: [{dir: app, ephemeral: true, approve_teardown: auto}]";
    let (cloud, server) = (Cloud::start().await, Postgres::new().await);
    let world =
        World::start_replicas(server.clone(), 3, Kind::GitHub, &[("furrow.yaml", projects)], Settings::default()).await;
    let pull = world.open("a", &[("app/main.tf", &cloud.resource("web"))]).await;
    pull.planned().await;
    world.at_rest().await;
    server.restart().await;
    pull.apply().await;
    pull.close().await;
    world.nothing_is_left().await;
    assert_eq!(cloud.log(), ["create/pr-1/web", "destroy/pr-1/web"]);
    assert!(!world.audit().await.is_empty());
}
