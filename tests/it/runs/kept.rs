//! States that furrow keeps in `data_dir`.

use super::{find, plain, provisioned};
use crate::hosts::{Kind, until};
use crate::world::processes::{family, is_running};
use crate::world::{Cloud, Disk, Settings, World, has, lacks};

const STEPS: Settings = Settings { server: "", repo: "allow_steps = true", env: &[] };
const EMPTY_THEM: &str = "for state in $(find $HOME/.. -name terraform.tfstate -path '*/state/*') $(cat paths); do \
     true > $state; done 2> /dev/null; true";

fn in_force(world: &World) -> (String, String) {
    let path = find(&world.service.data_dir().join("state"), "terraform.tfstate").remove(0);
    (std::fs::read_to_string(&path).unwrap(), path)
}

#[tokio::test]
async fn neither_a_plan_nor_an_apply_can_empty_one() {
    let projects = "projects: [{dir: prod, steps: {after_plan: sh plan.sh, after_apply: sh apply.sh}}]";
    let files = [("furrow.yaml", projects), ("prod/plan.sh", ""), ("prod/apply.sh", "")];
    let world = World::start_on_sqlite(Kind::GitHub, &files, STEPS).await;
    world.deploy("make", &[("prod/main.tf", &plain("db"))]).await;
    let (before, path) = in_force(&world);

    let pull = world.open("plan", &[("prod/plan.sh", EMPTY_THEM), ("prod/paths", &path)]).await;
    pull.planned().await;
    world.at_rest().await;
    assert_eq!(in_force(&world).0, before);

    pull.new_id().await;
    pull.push(&[("prod/plan.sh", ""), ("prod/apply.sh", EMPTY_THEM), ("prod/more.tf", &plain("more"))]).await;
    let reply = pull.ask(&format!("furrow apply {}", pull.new_id().await)).await;
    has(&reply, &["left no complete state", "Created and never saved", "`terraform_data.more` (id `"]);
    assert_eq!(in_force(&world).0, before);
}

#[tokio::test]
async fn an_earlier_version_is_listed_and_restored() {
    let world = World::start_on_sqlite(Kind::GitHub, &[], Settings::default()).await;
    world.deploy("make", &[("prod/main.tf", &(plain("db") + &plain("web")))]).await;
    world.at_rest().await;
    has(&world.succeeds("envs restore prod").await, &["no earlier versions"]);
    world.succeeds("envs exec prod -- state rm terraform_data.db").await;

    let list = world.succeeds("envs restore prod").await;
    let row: Vec<&str> = list.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!((list.lines().count(), row.last()), (2, Some(&"2")), "{list}");
    let refused = world.cli(&["envs", "restore", "prod", "../terraform.tfstate"]).await;
    has(&String::from_utf8_lossy(&refused.stderr), &["it has no version"]);
    world.succeeds(&format!("envs restore prod {}", row[0])).await;
    assert_eq!(world.succeeds("envs exec prod -- state list").await, "terraform_data.db\nterraform_data.web\n");
    assert_eq!(world.succeeds("envs restore prod").await.lines().count(), 3);
    assert!(world.audit().await.contains(&"operator restore prod: allowed".to_owned()));
}

#[tokio::test]
#[ignore = "it mounts a file system: scripts/test --disk"]
async fn a_disk_that_fills_during_an_apply_loses_no_object() {
    for (engine, room) in [("tofu", 0), ("tofu", 20_000), ("terraform", 0), ("terraform", 20_000)] {
        let cloud = Cloud::start().await;
        let settings = Settings { repo: &format!("engine = \"{engine}\""), ..Settings::default() };
        let world = World::start_on_sqlite(Kind::GitHub, &[], settings).await;
        let disk = Disk::under(&world).await;
        world.deploy("make", &[("prod/main.tf", &plain("db"))]).await;
        let large =
            "resource \"terraform_data\" \"large\" {\n input = format(\"%100000s\", terraform_data.web.id)\n}\n";
        let pull = world.open("a", &[("prod/web.tf", &(cloud.resource("web") + large))]).await;
        pull.say(&format!("furrow apply {}", pull.new_id().await)).await;
        cloud.catch("create/default/web").await;
        let engine = family(world.service.runners()[0])[1];

        disk.fill_but(room);
        cloud.hold(false);
        until("the engine ends", async || (!is_running(engine)).then_some(())).await;
        disk.clear();
        let reply = until("a reply", async || pull.replies().await.pop()).await;
        let state = in_force(&world).0;
        has(&state, &["\"db\""]);
        assert!(state.contains("\"web\"") || reply.contains("to = terraform_data.web"), "{reply}");
        assert_eq!(find(&world.service.data_dir().join("errored"), "*.tfstate"), [""; 0]);
    }
}

#[tokio::test]
#[ignore = "it mounts a file system: scripts/test --disk"]
async fn an_apply_waits_until_the_disk_has_room_for_its_state() {
    let world = World::start_on_sqlite(Kind::GitHub, &[], Settings::default()).await;
    let disk = Disk::under(&world).await;
    let many = "resource \"terraform_data\" \"many\" {\n count = 300\n}\n".to_owned() + &provisioned("last", "true");
    let pull = world.open("a", &[("prod/main.tf", &many)]).await;
    let id = pull.new_id().await;
    world.at_rest().await;
    disk.fill_but(6 << 20);
    pull.say(&format!("furrow apply {id}")).await;
    until("it waits", async || world.service.log().contains("waiting to").then_some(())).await;
    lacks(&pull.replies().await.concat(), &["Applied"]);
    disk.clear();
    pull.is_told("**Applied**").await;
}
