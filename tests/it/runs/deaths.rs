//! A runner that dies while its engine works.

use super::{Scratch, plain, provisioned};
use crate::hosts::{Kind, until};
use crate::world::processes::{family, is_running, kill};
use crate::world::{Cloud, Settings, World, has};

#[tokio::test]
async fn its_engine_is_interrupted_saves_its_state_and_leaves_no_process() {
    for (engine, with_the_service) in [("tofu", false), ("terraform", true)] {
        let cloud = Cloud::start().await;
        let settings = Settings { repo: &format!("engine = \"{engine}\""), ..Settings::default() };
        let world = World::start_with(Kind::GitHub, &[], settings).await;
        let main = cloud.backend("prod")
            + &plain("first")
            + &cloud.resource_with("held", "depends_on = [terraform_data.first]");
        let pull = world.open("a", &[("prod/main.tf", &main)]).await;
        pull.say(&format!("furrow apply {}", pull.new_id().await)).await;
        cloud.catch("create/default/held").await;

        let run = family(world.service.runners()[0]);
        if with_the_service {
            world.service.kill();
        }
        kill(&run[..1]);
        if with_the_service {
            world.restart().await;
        }
        has(&pull.is_told("failed").await, &["- Finished: `terraform_data.first`"]);
        assert!(!run.into_iter().any(is_running));
        assert!(cloud.objects("prod").contains_key("first") && cloud.lock().locked.is_empty());
    }
}

#[tokio::test]
async fn a_process_that_it_leaves_behind_does_not_keep_the_run_going() {
    let scratch = Scratch::new();
    let world =
        World::start_with(Kind::GitHub, &[], Settings { server: &scratch.opened(), ..Settings::default() }).await;
    let command = format!("env -i sleep 600 & echo > {}; wait", scratch.path("notes/begun"));
    let pull = world.open("a", &[("prod/main.tf", &provisioned("slow", &command))]).await;
    pull.say(&format!("furrow apply {}", pull.new_id().await)).await;
    until("the provisioner runs", async || (!scratch.note("begun").is_empty()).then_some(())).await;

    let run = family(world.service.runners()[0]);
    kill(&run[..2]);
    pull.is_told("process was killed").await;
    assert!(!run.into_iter().any(is_running));
}
