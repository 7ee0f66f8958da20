//! Units that were applied before furrow came: their drift, and their teardown after a merge.

use serde_json::json;

use super::{borrowed, dependency, output, root, taking, unit};
use crate::hosts::{DELETE, Kind};
use crate::standing::issue_says;
use crate::world::{Cloud, Settings, World, has};

async fn adopted(cloud: &Cloud, repo: &str) -> World {
    let text = |value: &str| json!({ "value": value, "type": "string" });
    let object = json!({
        "mode": "managed", "type": "terraform_data", "name": "it", "provider": "provider[\"terraform.io/builtin/terraform\"]",
        "instances": [{ "schema_version": 0, "attributes": { "id": "a", "input": text("app-old"), "output": text("app-old") } }],
    });
    for (name, outputs, resources) in
        [("up", json!({ "id": text("real") }), json!([])), ("app", json!({}), json!([object]))]
    {
        let state = json!({ "version": 4, "terraform_version": "1.6.0", "serial": 1, "lineage": name, "outputs": outputs, "resources": resources });
        cloud.lock().states.insert(name.to_owned(), state.to_string().into());
    }
    let config = dependency("\"../up\"", "mock_outputs = { id = \"m\" }", "dependency.up.outputs.id");
    let mut files = [unit("up", "", &output("id", "\"real\"")), unit("app", &config, &taking(cloud, "app"))].concat();
    files.extend([
        ("root.hcl".into(), root(cloud)),
        ("furrow.yaml".into(), "projects: [{dir: app, on_delete: destroy}]".into()),
    ]);
    World::start_with(Kind::GitHub, &borrowed(&files), Settings { repo, ..Settings::default() }).await
}

#[tokio::test]
async fn drift_is_planned_with_the_upstreams_outputs() {
    let cloud = Cloud::start().await;
    let world = adopted(&cloud, "drift_interval = \"1h\"").await;
    has(&issue_says(&world, "furrow apply").await.body, &["\"app-old\" -> \"app-real\""]);
}

#[tokio::test]
async fn a_unit_that_is_deleted_unapplied_is_destroyed_from_stored_source() {
    let cloud = Cloud::start().await;
    let world = adopted(&cloud, "").await;
    let pull = world.open("gone", &[("app", DELETE)]).await;
    pull.new_id().await;
    pull.merge().await;
    pull.is_told("furrow apply").await;
    world.at_rest().await;
    has(&pull.ask(&format!("furrow apply {}", pull.id().await.unwrap())).await, &["Applied"]);
    assert_eq!(cloud.log()[0], "destroy/app-old");
}
