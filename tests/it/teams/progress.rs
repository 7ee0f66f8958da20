//! A long run says how far it has got.

use crate::hosts::Kind;
use crate::runs::{Scratch, on_path};
use crate::world::{Cloud, Settings, World, has, lacks};

#[tokio::test]
async fn a_slow_plan_counts_the_projects_and_a_slow_apply_names_the_resource() {
    let (cloud, registry) = (Cloud::start().await, Cloud::start().await);
    let projects = format!(
        "projects:\n- {{dir: quick}}\n- {{dir: slow, steps: {{before_plan: 'curl -sS --noproxy 127.0.0.1 {}'}}}}\n",
        registry.state_url("x").replace("/state/", "/call/")
    );
    let world = World::start_with(Kind::GitHub, &[("furrow.yaml", &projects)], super::repo("allow_steps = true")).await;
    let applied = world.open("one", &[("quick/main.tf", &cloud.resource("web"))]).await;
    cloud.hold(true);
    applied.say(&format!("furrow apply {}", applied.new_id().await)).await;
    cloud.sees("create/default/web").await;

    registry.hold(true);
    let planned = world.open("two", &[("quick/main.tf", ""), ("slow/main.tf", "")]).await;
    has(&planned.report_says("1 of 2 planned").await, &["Planning"]);
    assert_eq!(planned.status("furrow/plan").await.unwrap(), "pending");
    applied.report_says("Now creating `terraform_data.web`").await;
    registry.hold(false);
    cloud.hold(false);
    lacks(&planned.planned().await, &["of 2 planned"]);
    lacks(&applied.report_says("was applied").await, &["Now creating"]);
}

#[tokio::test]
async fn a_slow_plan_is_outlined_while_its_diff_is_made() {
    let (cloud, scratch, tofu) = (Cloud::start().await, Scratch::new(), on_path("tofu").canonicalize().unwrap());
    // Its plan seems to have begun long ago, and its `show` waits for the test.
    let engine = format!(
        "#!/bin/sh\ncase $1 in\nplan) {tofu:?} \"$@\" | sed '1s/timestamp\":\"..../timestamp\":\"2000/'; exit ;;\n\
         show) curl -sS --noproxy 127.0.0.1 {} ;;\nesac\nexec {tofu:?} \"$@\"\n",
        cloud.state_url("show").replace("/state/", "/call/")
    );
    let server = format!("engines = {{ tofu = {:?} }}", scratch.write("tofu", &engine));
    let world = World::start_with(Kind::GitHub, &[], Settings { server: &server, ..Settings::default() }).await;
    cloud.hold(true);
    let keyed = "resource \"terraform_data\" \"web\" {\n for_each = toset([\"key-one\", \"key-two\"])\n}\n";
    let pull = world.open("new", &[("prod/main.tf", keyed)]).await;

    let outline = pull.report_says("- Creates 2: `terraform_data.web` (2)").await;
    lacks(&outline, &["key-one", "furrow apply"]);
    assert_eq!(pull.status("furrow/plan").await.unwrap(), "pending");
    cloud.hold(false);
    let report = pull.planned().await;
    has(&report, &["key-one", "furrow apply"]);
    lacks(&report, &["in outline"]);
}
