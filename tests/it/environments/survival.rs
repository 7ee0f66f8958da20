//! A teardown runs from what the last apply stored, whatever has become of the pull request.

use super::*;
use crate::world::has;

#[tokio::test]
async fn it_survives_a_force_push_that_does_not_parse_and_a_lost_mirror() {
    let (cloud, world) = (Cloud::start().await, world_with(&app(AUTO)).await);
    let pull = live(&world, &cloud.resource("web")).await;
    pull.moved_to(world.host.force_push("feature", &[("app/main.tf", "resource \"terraform_data\" {\n")]).await);
    pull.status_becomes("furrow/plan", "failure").await;
    pull.push(&[("furrow.yaml", "projects: [")]).await;
    pull.report_says("The projects file is not valid").await;
    world.at_rest().await;
    assert_eq!(cloud.log(), CREATED);

    world.service.kill();
    std::fs::remove_dir_all(world.service.data_dir().join("mirrors")).unwrap();
    world.host.delete_branch("feature").await;
    world.restart().await;
    pull.report_says(VERIFIED).await;
    assert_eq!(cloud.log(), CREATED_AND_DESTROYED);
    assert_eq!(workspaces(&world).await, NOTHING);
}

#[tokio::test]
async fn a_deleted_fork_is_torn_down_by_the_rule_that_would_not_apply_it() {
    let (cloud, world) = (Cloud::start().await, world_with(&app(AUTO)).await);
    let number = world.host.open_fork_pull("feature", &[("app/main.tf", &cloud.resource("web"))]).await;
    let pull = Pull::new(&world, number, "feature", world.host.head(number).await);
    approve(&pull, &answer(&pull, &format!("furrow plan {}", pull.head()), "furrow apply").await).await;

    let unread = cloud.resource_as("web", "unread", "");
    pull.moved_to(world.host.push_to_fork("feature", &[("app/main.tf", &unread)]).await);
    pull.report_says(&format!("furrow plan {}", pull.head())).await;
    world.host.delete_fork().await;
    pull.close().await;
    pull.report_says(VERIFIED).await;
    assert_eq!(cloud.log(), CREATED_AND_DESTROYED);
}

#[tokio::test]
async fn it_runs_with_the_variables_and_the_backend_of_the_last_apply() {
    let cloud = Cloud::start().await;
    let projects = app_over_http(&cloud, "var_files: [size.tfvars], approve_teardown: auto");
    let world = world_with(&projects).await;
    // Every plan, a destroy plan too, reads a state that exists only under the right values.
    let root = root_over_http(&cloud)
        + "variable \"size\" {}\nvariable \"furrow_branch\" {}\nvariable \"furrow_commit\" {}\n"
        + "data \"terraform_remote_state\" \"proof\" {\n backend = \"http\"\n config = { address = \""
        + &cloud.state_url("${var.size}-${var.furrow_branch}-${var.furrow_commit}")
        + "\" }\n}\n";
    let head = world.host.push("feature", &[("app/main.tf", &root), ("app/size.tfvars", "size = \"big\"\n")]).await;
    let proof = r#"{"version": 4, "serial": 1, "lineage": "proof", "outputs": {}, "resources": []}"#;
    cloud.lock().states.insert(format!("big-feature-{head}"), proof.into());
    let pull = Pull::new(&world, world.host.open_pull("feature", "main").await, "feature", head);
    pull.apply().await;

    pull.push(&[("app/size.tfvars", "size = \"small\"\n")]).await;
    pull.status_becomes("furrow/plan", "failure").await;
    pull.push(&[("furrow.yaml", &projects.replace("app-{pr}", "moved-{pr}"))]).await;
    has(&pull.planned().await, &["This environment is live"]);
    pull.close().await;
    world.nothing_is_left().await;
    let mut log = cloud.log();
    log.retain(|call| call != "delete-state/moved-1");
    assert_eq!(log, ["create/pr-1/web", "destroy/pr-1/web", "delete-state/app-1"]);
}

#[tokio::test]
async fn what_a_half_failed_first_apply_made_is_destroyed() {
    let (cloud, world) = (Cloud::start().await, world_with(&app(AUTO)).await);
    cloud.refuse("create/pr-1/db", "quota exceeded");
    let root = cloud.resource("web") + &cloud.resource_with("db", "depends_on = [terraform_data.web]");
    let pull = world.open("feature", &[("app/main.tf", &root)]).await;
    has(&pull.is_told("The automatic apply of `app` failed").await, &["@dev", "quota exceeded"]);
    pull.close().await;
    pull.report_says(VERIFIED).await;
    assert_eq!(cloud.log(), CREATED_AND_DESTROYED);
    assert_eq!(cloud.lock().refused, ["create/pr-1/db"]);
}

#[tokio::test]
async fn a_reopen_calls_off_a_teardown_that_has_not_started() {
    let (cloud, world) = (Cloud::start().await, world_with(&app(GUARDED)).await);
    let pull = live(&world, &cloud.resource("web")).await;
    pull.close().await;
    let offer = pull.is_told("waiting to be destroyed").await;
    world.host.reopen(pull.number).await;
    answer(&pull, &approval_in(&offer), "Not applied").await;
    world.envs_show("live").await;
    world.at_rest().await;
    assert_eq!(cloud.log(), CREATED);
}

#[tokio::test]
async fn a_reopen_during_the_destroy_gets_a_fresh_environment_after_it() {
    let cloud = Cloud::start().await;
    let world = world_with(&app_over_http(&cloud, AUTO)).await;
    let pull = live(&world, &root_over_http(&cloud)).await;
    cloud.hold(true);
    pull.close().await;
    cloud.sees("destroy/pr-1/web").await;
    world.host.reopen(pull.number).await;
    pull.ask("furrow help").await;
    cloud.hold(false);
    pull.report_says("1 added").await;
    assert_eq!(cloud.log(), ["create/pr-1/web", "destroy/pr-1/web", "delete-state/app-1", "create/pr-1/web"]);
    has(&world.envs().await, &["live"]);
}
