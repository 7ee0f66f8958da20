//! Makes the samples, by using a release as a team would.

use super::sample::{Installation, Store};
use crate::hosts::{DELETE, until};
use crate::stores::{ONE_RESOURCE, stop};
use crate::world::World;

const PROJECTS: &str = "projects:
- {dir: net}
- {dir: web, inputs: {range: net.range}}
- {dir: prod}
- {dir: app, ephemeral: true, approve_teardown: auto}
- {dir: clock, ephemeral: true, approve: auto}
- {dir: demo, ephemeral: true}
";
const NET: &str = r#"variable "range" {}
module "subnet" { source = "../modules/subnet" }
output "range" { value = var.range }
"#;
const WEB: &str = "variable \"range\" {}\nresource \"terraform_data\" \"web\" { input = var.range }\n";
/// Every plan of it has a change, so under `approve: auto` a needless plan ends in an apply.
const CLOCK: &str = "resource \"terraform_data\" \"now\" { input = timestamp() }\n";

/// `FURROW_RELEASE=path/to/furrow FURROW_SAMPLE=SCHEMA-COMMIT scripts/test --test it freeze_samples -- --ignored`
#[tokio::test]
#[ignore = "it makes samples, once for each release that changes what is stored"]
async fn freeze_samples() {
    for store in [Store::Sqlite, Store::Postgres] {
        let installation = Installation::new(store).await;
        let world = &installation.world;
        world.host.push("main", &[("furrow.yaml", &format!("{PROJECTS}- {{dir: old}}\n"))]).await;
        world.service.use_program(std::env::var("FURROW_RELEASE").unwrap().into());
        world.restart().await;

        merge_standing_projects(world, store).await;
        make_previews(world, store).await;
        let locking = world.open("locking", &[("prod/main.tf", &root(store, "prod", ONE_RESOURCE))]).await;
        locking.apply().await;
        locking.push(&[("prod/more.tf", "resource \"terraform_data\" \"more\" {}\n")]).await;
        locking.new_id().await;
        locking.planned().await;

        world.at_rest().await;
        assert_eq!(world.host.issues().await, []);
        stop(&world.service).await;
        installation.freeze(&std::env::var("FURROW_SAMPLE").unwrap()).await;
    }
}

/// A root's main file. With a PostgreSQL store furrow has no local state, so the root needs a backend.
pub fn root(store: Store, dir: &str, text: &str) -> String {
    match store {
        Store::Sqlite => text.to_owned(),
        Store::Postgres => format!("{text}terraform {{\n  backend \"pg\" {{ schema_name = \"{dir}\" }}\n}}\n"),
    }
}

async fn merge_standing_projects(world: &World, store: Store) {
    let files = [
        ("modules/subnet/main.tf", ONE_RESOURCE),
        ("net/main.tf", &root(store, "net", NET)),
        ("net/terraform.tfvars", "range = \"10.0.0.0/16\"\n"),
        ("web/main.tf", &root(store, "web", WEB)),
        ("old/main.tf", &root(store, "old", ONE_RESOURCE)),
    ];
    let deployed = world.open("deployed", &files).await;
    // `web` is planned once `net` has its output.
    deployed.apply().await;
    deployed.apply().await;
    deployed.merge().await;
    let checked = "SELECT DISTINCT subject FROM runs WHERE subject LIKE '%/drift/%' AND status = 'finished'";
    until("each is checked for drift", async || (world.service.rows(checked).await.len() == 3).then_some(())).await;

    let deleting = world.open("deleting", &[("old", DELETE), ("furrow.yaml", PROJECTS)]).await;
    deleting.planned().await;
    deleting.merge().await;
    world.envs_show("unmanaged").await;
}

async fn make_previews(world: &World, store: Store) {
    let app = root(store, "app", ONE_RESOURCE);
    world.open("approved", &[("app/main.tf", &app)]).await.apply().await;

    let automatic = world.open("automatic", &[("clock/main.tf", &root(store, "clock", CLOCK))]).await;
    automatic.report_says("applied automatically").await;

    let parked = world.open("parked", &[("app/main.tf", &app)]).await;
    parked.apply().await;
    parked.ask("furrow destroy").await;
    world.envs_show("parked").await;

    let closed = world.open("closed", &[("demo/main.tf", &root(store, "demo", ONE_RESOURCE))]).await;
    closed.apply().await;
    closed.close().await;
    closed.new_id().await;
}
