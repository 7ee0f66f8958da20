//! Who gets the workers, and what a sweep costs.

use super::*;

#[tokio::test]
async fn a_small_pull_request_does_not_wait_for_all_of_a_large_one() {
    let (turnstile, world) = (Turnstile::held().await, World::start(Kind::GitHub, &[]).await);
    world.service.reconfigure("workers = 2", "workers = 1");
    world.restart().await;
    let roots = ["a", "b", "c", "d", "e"].map(|name| (format!("{name}/main.tf"), turnstile.root(name)));
    let large = world.open("large", &roots.each_ref().map(|(path, text)| (path.as_str(), text.as_str()))).await;
    turnstile.has_stopped(1).await;
    let small = world.open("small", &[("small/main.tf", &turnstile.root("small"))]).await;
    has_row(&world.service, "SELECT id FROM runs WHERE subject LIKE '%/pull/2'").await;
    turnstile.open();
    tokio::join!(small.planned(), large.planned());
    let mut order = turnstile.seen.lock().unwrap().clone();
    order.dedup();
    assert_eq!(order, ["a", "b", "small", "c", "d", "e"]);
}

#[tokio::test]
async fn one_replica_sweeps_and_makes_a_pass_only_where_something_has_changed() {
    let world = World::start_replicas(Postgres::shared().await, 3, Kind::GitHub, &[PREVIEW], Settings::default()).await;
    let service = &world.service;
    for branch in ["a", "b"] {
        world.open(branch, &[("app/main.tf", ONE_RESOURCE)]).await.planned().await;
    }
    // Makes a sweep due, long after the last change, and returns how many passes each subject has had since.
    let sweep = async || {
        let passes = "SELECT subject || ' ' || fence FROM subjects";
        world.at_rest().await;
        let (before, lists) = (service.rows(passes).await, world.host.fake().count("GET", "/pulls"));
        service.execute("UPDATE repos SET sweep_ended_at = 0, swept_at = (SELECT now FROM clock) + 120000").await;
        has_row(service, "SELECT repo FROM repos WHERE sweep_ended_at > 0").await;
        world.at_rest().await;
        let mut visited = service.rows(passes).await;
        visited.retain(|row| !before.contains(row));
        (visited, world.host.fake().count("GET", "/pulls") - lists)
    };
    // One list of what has changed, and one of what is open.
    assert_eq!(sweep().await, (vec![], 2));

    world.host.set_copies(0);
    world.host.delete_branch("b").await;
    let (visited, _) = sweep().await;
    assert!(matches!(&visited[..], [only] if only.contains("/pull/2 ")), "{visited:?}");
    crate::world::lacks(&world.envs().await, &["pr-2"]);
}
