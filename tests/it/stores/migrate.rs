//! `furrow migrate`.

use super::*;
use crate::world::has;

#[tokio::test]
async fn a_store_moves_to_postgres_with_its_environments_locks_and_plans() {
    let cloud = Cloud::start().await;
    let world = World::start_on_sqlite(Kind::GitHub, &[], Settings::default()).await;
    let service = &world.service;
    world.deploy("kept", &[("kept/main.tf", ONE_RESOURCE)]).await;
    let pull = world.open("a", &[("prod/main.tf", &(cloud.backend("prod") + &cloud.resource("web")))]).await;
    pull.apply().await;
    pull.push(&[("prod/more.tf", &cloud.resource("more"))]).await;
    let id = pull.new_id().await;
    world.at_rest().await;

    let migrate = async || refusal(service, &["migrate"]).await;
    has(&migrate().await, &["has no `database_url`"]);
    let server = Postgres::shared().await;
    let on_sqlite = std::fs::read(service.config_file()).unwrap();
    let audit = world.audit().await;
    let without_url = service.config_file().with_file_name("sqlite.toml");
    std::fs::write(&without_url, on_sqlite).unwrap();
    service.use_database((server.clone(), server.database().await));
    has(&migrate().await, &["the service must be stopped first"]);
    stop(service).await;
    has(&refusal(service, &["serve"]).await, &["holds a SQLite store", "`furrow migrate`"]);
    has(&migrate().await, &["is encrypted with the key in", "set `encryption_key` to that one"]);
    service.reconfigure("{ file = \"encryption_key\" }", "{ file = \"data/key\" }");
    has(&migrate().await, &["state under data_dir:\n  kept in forge/acme/infra\nWithout"]);
    let without_url = without_url.to_str().unwrap();
    assert!(world.cli(&["envs", "forget", "kept", "--config", without_url]).await.status.success());

    let (file, backup) = (service.data_dir().join("furrow.db"), service.data_dir().join("furrow.db.migrated"));
    // The second time is as after a crash between the copy and the rename.
    for _ in 0..2 {
        std::fs::rename(&backup, &file).ok();
        let output = world.cli(&["migrate"]).await;
        has(&format!("{output:?}"), &["rows to PostgreSQL, and verified them"]);
    }
    has(&refusal(service, &["serve", "--config", without_url]).await, &["has moved to PostgreSQL"]);
    assert_eq!(world.audit().await[..audit.len()], audit);
    assert_eq!(service.rows("SELECT address FROM locks").await.len(), 1);

    world.restart().await;
    has(&pull.ask(&format!("furrow apply {id}")).await, &["**Applied**"]);
    assert_eq!(cloud.log(), ["create/default/web", "create/default/more"]);
    stop(service).await;
    std::fs::rename(&backup, &file).unwrap();
    has(&migrate().await, &["holds a store already"]);

    let tables = "SELECT CAST(tablename AS TEXT) FROM pg_tables WHERE schemaname = 'public' AND tablename <> 'store'";
    let faulty =
        "CREATE FUNCTION spoil() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.since = 0; RETURN NEW; END $$;
         CREATE TRIGGER spoil BEFORE INSERT ON locks FOR EACH ROW EXECUTE FUNCTION spoil()";
    service.execute(&format!("TRUNCATE {}; {faulty}", service.rows(tables).await.join(", "))).await;
    has(&migrate().await, &["the copy of the table `locks` differs"]);
    assert!(file.exists() && service.rows("SELECT address FROM environments").await.is_empty());
}

#[tokio::test]
async fn a_store_stays_until_the_result_of_its_apply_is_collected() {
    let (cloud, world) = (Cloud::start().await, World::start_on_sqlite(Kind::GitHub, &[], Settings::default()).await);
    let (service, server) = (&world.service, Postgres::shared().await);
    applying(&world, &cloud).await;
    service.kill();
    cloud.hold(false);
    service.use_database((server.clone(), server.database().await));
    service.reconfigure("{ file = \"encryption_key\" }", "{ file = \"data/key\" }");
    has(&refusal(service, &["migrate"]).await, &["the result of an apply is not stored yet", "/pull/1"]);
}
