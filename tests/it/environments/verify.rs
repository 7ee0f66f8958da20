//! A destroy counts only when the recorded state has been seen to become empty.

use super::*;
use crate::world::{has, lacks};

const LOST: &str = "The state is lost";

#[tokio::test]
async fn an_emptied_state_is_lost_until_it_is_restored() {
    let cloud = Cloud::start().await;
    let world = world_with(&app_over_http(&cloud, AUTO)).await;
    let pull = live(&world, &root_over_http(&cloud)).await;
    let backup = cloud.lock().states["app-1"].clone();
    tamper(&cloud, empty);
    pull.close().await;
    has(&pull.is_told(LOST).await, &["@dev", "it is empty", "`terraform_data.web`", "`furrow forget`"]);
    has(&world.envs().await, &["terminating", "the state is lost"]);
    world.at_rest().await;

    let refused = world.cli(&["envs", "destroy", "app/pr-1", "--yes"]).await;
    has(&String::from_utf8_lossy(&refused.stderr), &["the state is lost"]);
    // To look at a lost state is not to accept it.
    for args in ["state list", "state rm -dry-run terraform_data.web", "state rm -help"] {
        world.cli(&format!("envs exec app/pr-1 -- {args}").split(' ').collect::<Vec<_>>()).await;
        world.at_rest().await;
    }
    assert_eq!(world.audit().await.iter().filter(|row| row.contains("exec app: allowed")).count(), 3);
    world.at_rest().await;
    has(&pull.report().await.unwrap(), &[LOST]);
    assert_eq!(cloud.log(), CREATED);

    cloud.lock().states.insert("app-1".into(), backup);
    pull.say("furrow destroy").await;
    pull.report_says(VERIFIED).await;
    assert_eq!(cloud.log()[1..], ["destroy/pr-1/web", "delete-state/app-1"]);
}

#[tokio::test]
async fn a_state_that_is_replaced_while_its_plan_waits_is_lost_and_untouched() {
    let cloud = Cloud::start().await;
    let world = world_with(&app_over_http(&cloud, GUARDED)).await;
    let pull = live(&world, &root_over_http(&cloud)).await;
    pull.close().await;
    let offer = pull.is_told("waiting to be destroyed").await;
    tamper(&cloud, |state| state["lineage"] = "00000000-0000-0000-0000-000000000000".into());
    answer(&pull, &approval_in(&offer), "changed from outside furrow").await;
    has(&pull.is_told(LOST).await, &["another lineage"]);
    lacks(&pull.report().await.unwrap(), &["furrow apply"]);

    answer(&pull, "furrow forget", "Forgotten").await;
    world.nothing_is_left().await;
    assert_eq!(cloud.log(), CREATED);
}

#[tokio::test]
async fn a_state_that_is_emptied_while_its_plan_waits_is_lost() {
    let cloud = Cloud::start().await;
    let world = world_with(&app_over_http(&cloud, &format!("{GUARDED}, engine: terraform"))).await;
    let pull = live(&world, &root_over_http(&cloud)).await;
    pull.close().await;
    let offer = pull.is_told("waiting to be destroyed").await;
    tamper(&cloud, empty);
    pull.say(&approval_in(&offer)).await;
    has(&pull.is_told(LOST).await, &["it is empty"]);
    has(&world.envs().await, &["terminating"]);
    assert_eq!(cloud.log(), CREATED);
}

#[tokio::test]
async fn saved_plans_go_with_the_record_and_the_state_only_if_asked() {
    for (keys, fate, left) in [("delete_state: true", "deleted", &[][..]), ("delete_state: false", "kept", &["pr-1"])] {
        let (cloud, world) = (Cloud::start().await, world_with(&app(&format!("{AUTO}, {keys}"))).await);
        // What an apply showed stays as history. What could be applied does not.
        let plans = "SELECT id FROM blobs WHERE id LIKE 'bundle/%' OR (id LIKE 'plan/%' AND id NOT IN \
             (SELECT 'plan/' || plan FROM runs WHERE plan IS NOT NULL))";
        let pull = live(&world, &(cloud.resource("web") + URL)).await;
        assert_ne!(world.service.rows(plans).await, NOTHING);
        pull.close().await;
        let report = pull.report_says(&format!("{VERIFIED}, and then {fate}")).await;
        lacks(&report, &["example.com"]);
        world.nothing_is_left().await;
        assert_eq!(world.service.rows(plans).await, NOTHING);
        assert_eq!(workspaces(&world).await, left);
        assert_eq!(cloud.log(), CREATED_AND_DESTROYED);
    }
}
