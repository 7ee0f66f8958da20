//! What an apply made and the state lacks is named, and keeps the record.

use super::operator::fails;
use super::*;
use crate::world::{has, lacks};

fn chain(cloud: &Cloud) -> String {
    cloud.resource("first")
        + &cloud.resource_with("second", "depends_on = [terraform_data.first]")
        + &cloud.resource_with("third", "depends_on = [terraform_data.second]")
}

/// The state is saved only when the engine ends, so this one never is.
async fn killed_halfway<'a>(world: &'a World, cloud: &Cloud, root: &str) -> (Pull<'a>, String) {
    let backend = "terraform {\n backend \"http\" {}\n}\n".to_owned();
    let pull = world.open("feature", &[("app/main.tf", &(backend + root))]).await;
    cloud.catch("create/default/second").await;
    world.service.kill_with_its_runs();
    cloud.hold(false);
    world.restart().await;
    let told = pull.is_told("failed").await;
    (pull, told)
}

#[tokio::test]
async fn after_a_killed_apply_closing_does_not_call_it_destroyed() {
    let cloud = Cloud::start().await;
    let world = world_with(&app_over_http(&cloud, AUTO)).await;
    let (pull, told) = killed_halfway(&world, &cloud, &chain(&cloud)).await;
    let lists = "- Finished: `terraform_data.first`\n- Failed: nothing\n- Outcome not known: `terraform_data.second`\n\
                 - Never began: `terraform_data.third`";
    has(&told, &[lists, "Created and never saved", "`terraform_data.first` (id `", "to = terraform_data.second"]);
    lacks(&told, &["to = terraform_data.third"]);

    pull.close().await;
    has(&pull.is_told("objects are left behind").await, &["@dev", "to = terraform_data.first", "`furrow forget`"]);
    world.at_rest().await;
    lacks(&pull.comments().await.concat(), &[VERIFIED, "### Destroyed"]);
    has(&world.envs().await, &["app/pr-1", "objects were left behind"]);
    has(&fails(&world, "envs destroy app/pr-1 --yes").await, &["the record stays", "terraform_data.first"]);

    has(&answer(&pull, "furrow forget", "Forgotten").await, &["terraform_data.first"]);
    world.nothing_is_left().await;
    lacks(&pull.comments().await.concat(), &[VERIFIED]);
}

#[tokio::test]
async fn a_secret_in_the_address_of_a_leak_is_hidden_from_the_pull_request_and_the_operator() {
    let cloud = Cloud::start().await;
    let world = world_with(&app_over_http(&cloud, AUTO)).await;
    let secret = "tenant-4f9c27e1b8";
    let root = format!("variable \"tenant\" {{\n default = \"{secret}\"\n sensitive = true\n}}\n")
        + &cloud.resource_with("first", "for_each = toset([nonsensitive(var.tenant)])")
        + &cloud.resource_with("second", "depends_on = [terraform_data.first]");
    let (pull, _) = killed_halfway(&world, &cloud, &root).await;
    pull.close().await;
    pull.is_told("objects are left behind").await;
    world.at_rest().await;
    for text in [fails(&world, "envs destroy app/pr-1 --yes").await, pull.comments().await.concat()] {
        has(&text, &["terraform_data.first["]);
        lacks(&text, &[secret]);
    }
}

#[tokio::test]
async fn once_they_are_imported_the_teardown_destroys_them() {
    let cloud = Cloud::start().await;
    let world = world_with(&app_over_http(&cloud, AUTO)).await;
    let (pull, told) = killed_halfway(&world, &cloud, &chain(&cloud)).await;
    world.at_rest().await;
    assert_eq!(cloud.log().len(), 2, "no rule creates them a second time");

    let blocks = told.split("```hcl\n").nth(1).unwrap().split("```").next().unwrap();
    pull.new_id().await;
    pull.push(&[("app/imports.tf", &blocks.replace("id = \"\"", "id = \"looked-up\""))]).await;
    pull.apply().await;
    lacks(&pull.report().await.unwrap(), &["never saved", "Perhaps created"]);
    pull.close().await;
    // Only a person can say that the object which they looked up is this pull request's.
    pull.report_says("1 object that this pull request did not create").await;
    pull.apply().await;
    pull.report_says(VERIFIED).await;
    let destroyed = cloud.log().into_iter().filter(|call| call.starts_with("destroy/"));
    assert_eq!(destroyed.count(), 3);
}

#[tokio::test]
async fn an_apply_that_fails_by_itself_lists_how_far_it_got_and_leaks_nothing() {
    let (cloud, world) = (Cloud::start().await, world_with(&app(AUTO)).await);
    cloud.refuse("create/pr-1/second", "quota exceeded");
    let pull = world.open("feature", &[("app/main.tf", &chain(&cloud))]).await;
    let told = pull.is_told("failed").await;
    let lists =
        "- Finished: `terraform_data.first`\n- Failed: `terraform_data.second`\n- Never began: `terraform_data.third`";
    has(&told, &[lists]);
    lacks(&told, &["import {"]);
}

#[tokio::test]
async fn a_tainted_object_whose_provisioner_had_finished_is_left_behind() {
    let (cloud, world) = (Cloud::start().await, world_with(&app(AUTO)).await);
    let root =
        cloud.resource("web").replace("  }\n}\n", "  }\n provisioner \"local-exec\" {\n command = \"false\"\n }\n}\n");
    let pull = world.open("feature", &[("app/main.tf", &root)]).await;
    pull.is_told("failed").await;
    pull.close().await;
    has(&pull.is_told("objects are left behind").await, &["Tainted while a provisioner ran"]);
    assert_eq!(cloud.log(), CREATED);
}

#[tokio::test]
async fn a_preview_that_imported_an_object_is_not_destroyed_by_its_rule() {
    let (cloud, world) = (Cloud::start().await, world_with(&app(AUTO)).await);
    let import = "import {\n to = terraform_data.shared\n id = \"there-before\"\n}\n";
    let pull = live(&world, &(cloud.resource("shared") + import)).await;
    pull.close().await;
    pull.is_told("waiting to be destroyed").await;
    has(&pull.report().await.unwrap(), &["1 object that this pull request did not create"]);
    world.at_rest().await;
    assert_eq!(cloud.log(), NOTHING);
}
