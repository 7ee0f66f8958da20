//! One project's secret, where another project has it unmarked.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::routing::post;

use super::{ADMIN, TOKEN, everything, get, ids, value};
use crate::hosts::{Kind, serve, until};
use crate::world::{Cloud, Settings, World, has, lacks};

/// The source does not hold it, so only a plan can tell.
const SECRET: &str = "upper(\"canary-4f1d\")";

fn marks() -> String {
    value("marked", &format!("sensitive({SECRET})"))
}

#[tokio::test]
async fn a_copy_is_hidden_everywhere_after_the_project_that_marked_it_is_gone() {
    let (cloud, events) = (Cloud::start().await, Arc::new(Mutex::new(String::new())));
    let received = events.clone();
    let url =
        serve(Router::new().route("/", post(async move |body: String| received.lock().unwrap().push_str(&body)))).await;
    let repo = format!("[[webhook]]\nname = \"ci\"\nurl = \"{url}\"\nsecret = {{ env = \"SIGNING\" }}");
    let settings = Settings { repo: &repo, env: &[("ADMIN", TOKEN), ("SIGNING", "signing-key")], ..ADMIN };
    let projects = "projects: [{dir: marks, ephemeral: true, approve: auto}, {dir: copies, ephemeral: true}]";
    let files = [("furrow.yaml", projects), ("marks/main.tf", ""), ("copies/main.tf", "")];
    let world = World::start_with(Kind::GitHub, &files, settings).await;
    let first = world.open("marks", &[("marks/main.tf", &marks())]).await;
    first.report_says("was applied automatically").await;
    first.close().await;
    world.nothing_is_left().await;
    world.at_rest().await;
    world.restart().await;

    let main = cloud.resource_with("copy", &format!("for_each = toset([{SECRET}])"))
        + &format!("output \"url\" {{ value = \"https://app.test/${{{SECRET}}}\" }}\n");
    let pull = world.open("copies", &[("copies/main.tf", &main)]).await;
    let id = pull.new_id().await;
    cloud.hold(true);
    pull.say(&format!("furrow apply {id}")).await;
    cloud.sees(&format!("create/pr-{}/copy", pull.number)).await;
    let log = format!("/runs/{}/log", ids(&world, "runs?stage=running").await[0]);
    let running =
        until("progress", async || Some(get(&world, &log).await).filter(|log| log.contains("Creating"))).await;
    has(&running, &["terraform_data.copy[\"(sensitive value)\"]: Creating..."]);
    cloud.hold(false);
    has(&pull.is_told("**Applied**").await, &["https://app.test/(sensitive value)"]);
    until("the receiver hears", async || events.lock().unwrap().contains("app.test").then_some(())).await;
    world.at_rest().await;

    let elsewhere = format!("{} {:?}", events.lock().unwrap(), world.host.deployments());
    lacks(&(everything(&world, &pull).await + &elsewhere), &["CANARY", "cannot collect"]);
}

#[tokio::test]
async fn a_plan_that_ends_first_shows_no_value_until_the_others_have_ended() {
    let registry = Cloud::start().await;
    let call = registry.state_url("x").replace("/state/", "/call/");
    let projects = format!(
        "projects: [{{dir: copies}}, {{dir: marks, steps: {{before_plan: 'curl -sS --noproxy 127.0.0.1 {call}'}}}}]"
    );
    let world = World::start_with(Kind::GitHub, &[("furrow.yaml", &projects)], ADMIN).await;
    registry.hold(true);
    let copy =
        value("copy", SECRET) + &format!("resource \"terraform_data\" \"keyed\" {{ for_each = toset([{SECRET}]) }}\n");
    let pull = world.open("a", &[("copies/main.tf", &copy), ("marks/main.tf", &marks())]).await;
    has(&pull.report_says("1 of 2 planned").await, &["2 to create", "once every project is planned"]);
    lacks(&everything(&world, &pull).await, &["CANARY"]);

    registry.hold(false);
    has(&pull.planned().await, &["terraform_data.keyed[\"(sensitive value)\"]"]);
    lacks(&everything(&world, &pull).await, &["CANARY", "once every project is planned"]);
}

#[tokio::test]
async fn marks_elsewhere_neither_blank_a_report_out_nor_change_its_id() {
    let world = World::start_with(Kind::GitHub, &[], ADMIN).await;
    let main = value("orders_v2", &format!("[\"0.0.0.0/0\", \"production\", \"gardening\", {SECRET}]"));
    let pull = world.open("a", &[("shop-eu7/main.tf", &main)]).await;
    let id = pull.new_id().await;

    let words = ["terraform_data", "ta.orders_v2", "shop-eu7", "0.0.0.0/0", "production", "gardening", "Applied", &id];
    let other =
        world.open("b", &[("other/main.tf", &(marks() + &value("words", &format!("sensitive({words:?})"))))]).await;
    other.planned().await;
    let reply = pull.ask(&format!("furrow apply {id}")).await;
    has(&reply, &[&format!("**Applied** plan `{id}`")]);
    let report = pull.report_says("was applied").await;
    has(&report, &["terraform_data.orders_v2", "shop-eu7", "\"0.0.0.0/0\"", "\"production\"", "\"gardening\""]);
    lacks(&report, &["CANARY"]);
}

#[tokio::test]
async fn a_credential_from_a_state_that_furrow_has_never_run_is_hidden_by_its_name() {
    let (cloud, world) = (Cloud::start().await, World::start_with(Kind::GitHub, &[], ADMIN).await);
    let output = |value: &str| serde_json::json!({ "value": value, "type": "string" });
    let outputs = serde_json::json!({ "db_password": output("CANARY-far"), "vpc": output("vpc-1234567") });
    let state = serde_json::json!({ "version": 4, "serial": 1, "lineage": "a", "outputs": outputs, "resources": [] });
    cloud.lock().states.insert("far".into(), state.to_string().into());
    let main = format!(
        "data \"terraform_remote_state\" \"far\" {{\n backend = \"http\"\n config = {{ address = {:?} }}\n}}\n",
        cloud.state_url("far")
    ) + &value("copy", "values(data.terraform_remote_state.far.outputs)");
    let pull = world.open("a", &[("app/main.tf", &main)]).await;
    has(&pull.planned().await, &["vpc-1234567"]);
    lacks(&everything(&world, &pull).await, &["CANARY"]);
}
