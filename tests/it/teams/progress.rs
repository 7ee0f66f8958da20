//! A long run says how far it has got.

use crate::hosts::Kind;
use crate::world::{Cloud, World, has, lacks};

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
