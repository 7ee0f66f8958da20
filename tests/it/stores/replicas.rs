//! Several replicas that share nothing but PostgreSQL.

use std::collections::BTreeSet;

use super::*;
use crate::world::{DATABASE_PASSWORD, has, lacks};

#[tokio::test]
async fn a_plan_made_on_one_replica_is_applied_on_another_and_torn_down_on_a_third() {
    let (cloud, world) = (Cloud::start().await, one_of(3, Postgres::shared().await, &[PREVIEW]).await);
    let [planner, applier, destroyer] = world.replicas()[..] else { unreachable!() };
    let output = "output \"note\" {\n value = \"CANARY\"\n}\n";
    let pull = world.open("a", &[("app/main.tf", &(cloud.resource("web") + output))]).await;
    pull.planned().await;
    stop(planner).await;
    applier.start().await;
    has(&pull.apply().await, &["CANARY"]);
    world.at_rest().await;
    stop(applier).await;

    let blobs = world.service.rows("SELECT DISTINCT split_part(id, '/', 1) FROM blobs").await.join(" ");
    has(&blobs, &["plan", "bundle", "log"]);
    let sealed = "SELECT encode(data, 'hex') FROM (SELECT data FROM blobs UNION ALL SELECT data FROM runs \
         UNION ALL SELECT data FROM environments UNION ALL SELECT memory FROM subjects) AS stored WHERE data IS NOT NULL";
    for value in world.service.rows(sealed).await {
        let is_only_compressed = value.starts_with("1f8b08");
        assert!(!is_only_compressed && !value.contains(&hex::encode("CANARY")), "a value is stored in clear");
    }

    pull.close().await;
    world.host.delete_branch("a").await;
    std::fs::remove_dir_all(destroyer.data_dir()).unwrap();
    destroyer.start().await;
    pull.report_says("### Destroyed").await;
    assert_eq!(cloud.log(), ["create/pr-1/web", "destroy/pr-1/web"]);
    let runners = "SELECT DISTINCT replica FROM runs";
    assert_eq!(world.service.rows(runners).await.len(), 3);
}

#[tokio::test]
async fn a_plan_moves_at_once_from_a_replica_that_stops_and_by_its_lease_from_one_that_dies() {
    let (turnstile, world) = (Turnstile::held().await, one_of(2, Postgres::shared().await, &[]).await);
    let [first, second] = world.replicas()[..] else { unreachable!() };
    let pull = world.open("a", &[("prod/main.tf", &turnstile.root("a"))]).await;
    turnstile.has_stopped(1).await;
    stop(first).await;
    assert_eq!(first.rows("SELECT status FROM runs").await, ["queued"]);

    second.start().await;
    turnstile.has_stopped(2).await;
    second.kill();
    turnstile.open();
    first.start().await;
    has(&pull.planned().await, &["1 to add"]);
    assert_eq!(first.rows("SELECT replica FROM runs WHERE is_plan = 1").await, [first.name()]);

    second.start().await;
    world.at_rest().await;
    for replica in world.replicas() {
        let left = |name: &str| replica.data_dir().join(name).read_dir().unwrap().count();
        until("the lost run's files are gone", async || (left("runs") + left("work") == 0).then_some(())).await;
    }
    assert_eq!(pull.comments().await.len(), 1);
}

#[tokio::test]
async fn another_replica_shows_an_applys_progress_and_cancels_it() {
    let (cloud, world) = (Cloud::start().await, one_of(2, Postgres::shared().await, &[]).await);
    let [runner, other] = world.replicas()[..] else { unreachable!() };
    let pull = applying(&world, &cloud).await;
    other.start().await;
    let subject = has_row(other, "SELECT subject FROM runs").await;
    let page = until("the log shows the step", async || {
        let page = String::from_utf8(other.cli(&["report", &subject]).await.stdout).unwrap();
        page.contains("terraform_data.web: Creating...").then_some(page)
    })
    .await;
    has(&page, &["The run is under way"]);

    runner.pause();
    runner.execute("UPDATE subjects SET lease_until = 0 WHERE lease_until IS NOT NULL").await;
    pull.say("furrow cancel").await;
    has_row(other, "SELECT id FROM runs WHERE cancelled = 1").await;
    runner.resume();
    has_row(other, "SELECT id FROM runs WHERE cancelled = 1 AND status = 'finished'").await;
    assert_eq!(other.rows("SELECT run FROM progress").await, NOTHING);
}

#[tokio::test]
async fn a_replica_that_is_restarted_finishes_its_apply_while_another_answers() {
    let (cloud, world) = (Cloud::start().await, one_of(2, Postgres::shared().await, &[]).await);
    let [old, new] = world.replicas()[..] else { unreachable!() };
    let pull = applying(&world, &cloud).await;
    new.start().await;
    old.terminate();
    logs(old, "stopping once").await;
    has(&pull.ask("furrow help").await, &["furrow apply"]);
    assert!(!old.has_ended());

    cloud.hold(false);
    pull.is_told("**Applied**").await;
    until("it stops", async || old.has_ended().then_some(())).await;
    assert_eq!((cloud.log().len(), pull.replies().await.len()), (1, 2));
}

#[tokio::test]
async fn leases_and_timers_go_by_the_databases_clock_and_a_timer_fires_once() {
    let projects = "projects: [{dir: app, ephemeral: true, approve: auto, ttl: 2s}]";
    let (cloud, server) = (Cloud::start().await, Postgres::shared().await);
    let world = World::start_replicas(server, 2, Kind::GitHub, &[("furrow.yaml", projects)], Settings::default()).await;
    let an_hour_ahead = "CREATE OR REPLACE VIEW clock AS
         SELECT CAST(EXTRACT(EPOCH FROM statement_timestamp() + interval '1 hour') * 1000 AS BIGINT) AS now";
    world.service.execute(an_hour_ahead).await;
    cloud.hold(true);
    let pull = world.open("a", &[("app/main.tf", &cloud.resource("web"))]).await;
    cloud.sees("create/pr-1/web").await;
    let held = "SELECT id FROM runs, clock WHERE writes = 1 AND lease_until - now BETWEEN 0 AND 30000";
    assert_eq!(world.service.rows(held).await.len(), 1);

    cloud.hold(false);
    pull.report_says("### Parked").await;
    world.at_rest().await;
    assert_eq!(cloud.log(), ["create/pr-1/web", "destroy/pr-1/web"]);
    let replies = pull.replies().await;
    assert_eq!(replies.iter().collect::<BTreeSet<_>>().len(), replies.len(), "{replies:?}");
}

#[tokio::test]
async fn a_replica_listens_for_work_and_goes_on_when_that_is_cut() {
    let world = one_of(1, Postgres::shared().await, &[]).await;
    let listeners = "SELECT CAST(pid AS TEXT) FROM pg_stat_activity
         WHERE datname = current_database() AND query LIKE 'LISTEN%'";
    let cut = has_row(&world.service, listeners).await;
    world.service.execute(&format!("SELECT pg_terminate_backend({cut})")).await;
    has(&world.open("a", &[("prod/main.tf", ONE_RESOURCE)]).await.planned().await, &["1 to add"]);
    has_row(&world.service, &format!("{listeners} AND pid <> {cut}")).await;
}

#[tokio::test]
async fn tls_is_verified_and_what_stops_the_start_is_named_without_the_password() {
    let server = Postgres::new().await;
    let world = World::start_replicas(server.clone(), 1, Kind::GitHub, &[], Settings::default()).await;
    let service = &world.service;
    service.kill();
    let certificate = server.require_tls().await;
    let url = server.url(&service.database().unwrap().1);
    let set = |name: &str, value: &str| std::fs::write(service.config_file().with_file_name(name), value).unwrap();
    for (url, cause) in [
        (format!("{url}?sslmode=disable"), "no encryption"),
        (format!("{url}?sslmode=verify-full"), "invalid peer certificate"),
        (url.replace(DATABASE_PASSWORD, &format!("{DATABASE_PASSWORD}x")), "password authentication failed"),
        (url.replace(DATABASE_PASSWORD, &format!("12/{DATABASE_PASSWORD}")), "percent-encoded"),
        (url.replace("postgres:", "mysql:"), "expected a URL such as postgres://"),
        (format!("{url}x"), "does not exist"),
    ] {
        set("database_url", &url);
        let said = refusal(service, &["serve"]).await;
        has(&said, &[cause]);
        lacks(&said, &[DATABASE_PASSWORD]);
    }

    set("database_url", &format!("{url}?sslmode=verify-full&sslrootcert={}", certificate.display()));
    world.restart().await;
    // Pushed as it is, without the backend that the world would add.
    let head = (*world.host).push("local", &[("prod/main.tf", ONE_RESOURCE)]).await;
    let pull = Pull::new(&world, world.host.open_pull("local", "main").await, "local", head);
    has(&pull.planned().await, &["This root has local state", "Add a `backend` block"]);
    assert_eq!(service.rows("SELECT id FROM runs").await, NOTHING);

    service.kill();
    set("encryption_key", &"ab".repeat(32));
    has(&refusal(service, &["serve"]).await, &["written with another encryption key"]);
    server.stop().await;
    let said = refusal(service, &["serve"]).await;
    has(&said, &["cannot connect to the PostgreSQL database \"db0\" at 127.0.0.1:", "Connection refused"]);
    service.reconfigure("encryption_key =", "# encryption_key =");
    has(&refusal(service, &["serve"]).await, &["PostgreSQL needs an `encryption_key`"]);
    lacks(&(said + &service.log()), &[DATABASE_PASSWORD]);
}
