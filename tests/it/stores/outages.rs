//! The database is away, or the disk takes no more.

use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

use super::*;
use crate::world::has;

/// An apply ends while nothing can be stored. `mend` ends the outage.
async fn only_delays_work(world: &World, cloud: &Cloud, pull: &Pull<'_>, mend: impl Future) {
    assert_eq!(announce(world, pull.number).await, 503);
    pull.say("furrow help").await;
    cloud.hold(false);
    let runs = world.service.data_dir().join("runs");
    let has_exited = || runs.read_dir().unwrap().any(|run| run.unwrap().path().join("exit.json").exists());
    until("the apply ends", async || has_exited().then_some(())).await;
    assert_eq!(announce(world, pull.number).await, 503);

    mend.await;
    pull.is_told("**Applied**").await;
    has(&world.envs().await, &["live"]);
    assert_eq!(announce(world, pull.number).await, 202);
    until("the comment is answered", async || (pull.replies().await.len() >= 2).then_some(())).await;
    world.at_rest().await;
    assert_eq!((cloud.log().len(), pull.comments().await.len()), (1, 3));
}

#[tokio::test]
async fn a_database_that_is_away_only_delays_work() {
    let (cloud, server) = (Cloud::start().await, Postgres::new().await);
    let world = World::start_replicas(server.clone(), 2, Kind::GitHub, &[], Settings::default()).await;
    stop(world.replicas()[1]).await;
    let pull = applying(&world, &cloud).await;
    world.replicas()[1].start().await;
    let ready = async || loopback_client().get(world.service.url() + "/readyz").send().await.unwrap().text().await;
    server.stop().await;
    assert_eq!(ready().await.unwrap(), "not ready: the store does not answer\n");
    only_delays_work(&world, &cloud, &pull, server.start()).await;
    assert_eq!(ready().await.unwrap(), "ready\n");
}

#[tokio::test]
async fn a_disk_that_takes_no_more_only_delays_work() {
    let (cloud, world) = (Cloud::start().await, World::start_on_sqlite(Kind::GitHub, &[], Settings::default()).await);
    let pull = applying(&world, &cloud).await;
    // Every write of the service's fails, its log's too. Filling a real disk would need root.
    let usual = getrlimit(Resource::Fsize);
    let limit = |limit| prlimit(Some(world.service.pid()), Resource::Fsize, limit).unwrap();
    limit(Rlimit { current: Some(0), ..usual });
    only_delays_work(&world, &cloud, &pull, async { limit(usual) }).await;
}

#[tokio::test]
async fn a_burst_of_acknowledged_webhooks_survives_a_kill() {
    let world = World::start(Kind::GitHub, &[]).await;
    let answers = futures_util::future::join_all((1..=50).map(|pull| announce(&world, pull))).await;
    world.service.kill();
    assert_eq!(answers, [202; 50]);
    assert_eq!(world.service.rows("SELECT subject FROM subjects WHERE subject LIKE '%/pull/%'").await.len(), 50);
}

#[tokio::test]
async fn a_second_service_is_refused_a_sqlite_file_by_any_path() {
    let world = World::start_on_sqlite(Kind::GitHub, &[], Settings::default()).await;
    let second = Service::new(&world.host, Settings::default());
    std::fs::create_dir(second.data_dir()).unwrap();
    for name in ["furrow.db", "key"] {
        std::os::unix::fs::symlink(world.service.data_dir().join(name), second.data_dir().join(name)).unwrap();
    }
    has(&refusal(&second, &["serve"]).await, &["another furrow is serving from"]);
}

#[tokio::test]
async fn a_plan_that_ends_while_the_database_is_away_stays_with_its_replica_and_has_its_findings() {
    let (turnstile, server) = (Turnstile::held().await, Postgres::new().await);
    let world = one_of(2, server.clone(), &[]).await;
    let [planner, other] = world.replicas()[..] else { unreachable!() };
    let protected = "resource \"terraform_data\" \"db\" {\n lifecycle {\n prevent_destroy = true\n }\n}\n";
    world.deploy("db", &[("prod/main.tf", protected)]).await;
    let pull = world.open("drop", &[("prod/main.tf", &turnstile.root("a"))]).await;
    turnstile.has_stopped(1).await;
    other.start().await;

    // As after an outage that is longer than a lease.
    world.replicas().into_iter().for_each(Service::pause);
    planner.lapse_leases().await;
    // The next pass queues a proof, which either replica may take, so it is held until the other has stopped.
    planner.execute(&format!("UPDATE subjects SET lease_until = {}", i64::MAX)).await;
    server.stop().await;
    world.replicas().into_iter().for_each(Service::resume);
    turnstile.open();
    logs(planner, "waiting to execute the run").await;
    logs(other, "cannot check for unreachable replicas").await;
    logs(other, "cannot read the queue of runs").await;

    server.start().await;
    has_row(planner, "SELECT id FROM runs WHERE subject LIKE '%/pull/2' AND status = 'finished'").await;
    stop(other).await;
    planner.execute("UPDATE subjects SET lease_until = 0").await;
    has(&pull.planned().await, &["lost-protection"]);
    let planners = format!("SELECT DISTINCT replica FROM runs WHERE subject LIKE '%/pull/{}'", pull.number);
    assert_eq!(planner.rows(&planners).await, [planner.name()]);
}
