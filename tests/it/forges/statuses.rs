//! Statuses that the forge loses, or gets out of order.

use crate::hosts::{Ci, Fault, Kind, until};
use crate::world::{Cloud, Settings, World};

const MAIN: (&str, &str) = ("prod/main.tf", "resource \"terraform_data\" \"a\" {}");

#[tokio::test]
async fn a_new_pipeline_gets_the_statuses_again_with_or_without_its_webhook() {
    for (server, copies) in [("", 1), ("sweep_interval = \"1s\"", 0)] {
        let world = World::start_with(Kind::GitLab, &[], Settings { server, ..Settings::default() }).await;
        world.host.protect_main(&["furrow/apply"], 0).await;
        let (fake, pull) = (world.host.fake(), world.open("a", &[MAIN]).await);
        pull.planned().await;
        world.host.set_copies(copies);
        // So that only the pipeline can be what the sweep finds.
        fake.model().pulls[0].updated_at -= std::time::Duration::from_secs(600);
        for is_of_branch in [true, false] {
            world.at_rest().await;
            let before = fake.model().statuses.len();
            {
                let mut model = fake.model();
                if is_of_branch {
                    model.start_branch_pipeline("a")
                } else {
                    _ = model.start_pipeline(1, Ci::Passed)
                }
                assert!(model.lets_merge(1));
            }
            until("the merge is held again", async || (!fake.model().lets_merge(1)).then_some(())).await;
            world.at_rest().await;
            assert_eq!(fake.model().statuses.len(), before + 2);
        }
        world.host.set_copies(1);
        pull.apply().await;
        until("it can merge", async || fake.model().lets_merge(1).then_some(())).await;
    }
}

#[tokio::test]
async fn a_status_that_lands_late_on_a_closed_pull_request_is_put_right() {
    let world = World::start(Kind::GitHub, &[]).await;
    world.host.fail_next("POST", "/statuses/", Fault::Late(504), 1);
    let pull = world.open("a", &[MAIN]).await;
    pull.planned().await;
    pull.close().await;
    pull.status_becomes("furrow/apply", "success").await;
    world.at_rest().await;

    assert_eq!(world.host.fake().land_late_requests().await, 1);
    assert_eq!(pull.status("furrow/apply").await.unwrap(), "pending");
    pull.status_becomes("furrow/apply", "success").await;
    assert_eq!(pull.status("furrow/plan").await.unwrap(), "success");
}

#[tokio::test]
async fn a_preview_lives_and_dies_once_although_reads_lag_and_webhooks_come_backwards() {
    for kind in [Kind::GitHub, Kind::GitLab] {
        let cloud = Cloud::start().await;
        let projects = ("furrow.yaml", "projects: [{dir: app, ephemeral: true, approve_teardown: auto}]");
        let settings = Settings { server: "sweep_interval = \"1s\"", ..Settings::default() };
        let world = World::start_with(kind, &[projects], settings).await;
        world.host.fake().model().weather.lag = 2;
        world.host.hold_webhooks();
        let pull = world.open("a", &[("app/main.tf", &cloud.resource("old"))]).await;
        pull.push(&[("app/main.tf", &cloud.resource("web"))]).await;
        world.host.release_webhooks_newest_first();
        pull.planned().await;
        pull.apply().await;
        pull.close().await;
        pull.report_says("### Destroyed").await;
        assert_eq!(cloud.log(), ["create/pr-1/web", "destroy/pr-1/web"]);
    }
}
