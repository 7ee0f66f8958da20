//! Taking back unmerged work undoes what that pull request's applies did, and nothing else.

use std::collections::BTreeMap;

use crate::hosts::{DELETE, Kind, until};
use crate::plan_ids::thing;
use crate::world::{Cloud, Pull, Settings, World, has, lacks};

async fn deployed(cloud: &Cloud, repo: &str, things: &str) -> World {
    let settings = Settings { repo, ..Settings::default() };
    let world = World::start_with(Kind::GitHub, &[("prod/backend.tf", &cloud.backend("prod"))], settings).await;
    let pull = world.open("make", &[("prod/main.tf", things)]).await;
    world.host.approve(pull.number, "lead").await;
    pull.apply().await;
    pull.merge().await;
    drop(pull);
    is_unlocked(&world).await;
    world
}

async fn is_unlocked(world: &World) {
    until("the lock frees", async || world.service.rows("SELECT address FROM locks").await.is_empty().then_some(()))
        .await;
}

async fn closed(pull: &Pull<'_>) -> String {
    pull.close().await;
    pull.is_told("no longer matches").await;
    pull.report().await.unwrap()
}

#[tokio::test]
async fn an_import_is_forgotten_a_move_is_moved_back_and_anothers_object_is_left() {
    for engine in ["tofu", "terraform"] {
        let cloud = Cloud::start().await;
        let world =
            deployed(&cloud, &format!("engine = \"{engine}\""), &(thing("old", "") + &thing("let_go", ""))).await;
        let mut before = cloud.objects("prod");
        let main = thing("new", "")
            + "moved {\n from = terraform_data.old\n to = terraform_data.new\n}\n"
            + "removed {\n from = terraform_data.let_go\n lifecycle {\n destroy = false\n }\n}\n"
            + &thing("found", "")
            + "import {\n to = terraform_data.found\n id = \"there-before\"\n}\n"
            + &thing("keyed", "for_each = toset([\"a.b[0]\"])")
            + "import {\n to = terraform_data.keyed[\"a.b[0]\"]\n id = \"also-there\"\n}\n"
            + &thing("made", "");
        let pull = world.open("a", &[("prod/main.tf", &main)]).await;
        pull.apply().await;
        cloud.add_by_hand("prod", "colleague");

        let report = closed(&pull).await;
        has(&report, &["1 to destroy", "terraform_data.made", "is forgotten and not deleted", "did not touch"]);
        lacks(&report, &["colleague", "more than undo"]);
        pull.apply().await;
        before.insert("colleague".into(), "colleague".into());
        assert_eq!(cloud.objects("prod"), before, "{engine}");
        is_unlocked(&world).await;
    }
}

#[tokio::test]
async fn of_a_new_project_only_what_it_created_is_destroyed() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[]).await;
    let pull = world.open("a", &[("new/main.tf", &(cloud.backend("new") + &cloud.resource("made")))]).await;
    pull.apply().await;
    cloud.add_by_hand("new", "colleague");
    lacks(&closed(&pull).await, &["colleague"]);
    pull.apply().await;
    assert_eq!(cloud.objects("new"), BTreeMap::from([("colleague".into(), "colleague".into())]));
    is_unlocked(&world).await;
    has(&world.envs().await, &["new"]);
}

#[tokio::test]
async fn one_that_does_more_than_undo_has_every_requirement() {
    for is_exact in [true, false] {
        let cloud = Cloud::start().await;
        let world = deployed(&cloud, "require = [\"approved\"]", &thing("db", "input = 1")).await;
        let pull = world.open("a", &[("prod/main.tf", &thing("db", "input = 2"))]).await;
        world.host.approve(pull.number, "lead").await;
        pull.apply().await;
        pull.push(&[("README.md", "not approved\n")]).await;
        if !is_exact {
            world.host.push("main", &[("prod/main.tf", &thing("db", "input = 1\ntriggers_replace = 1"))]).await;
        }
        assert_eq!(closed(&pull).await.contains("more than undo"), !is_exact);
        let reply = pull.ask(&format!("furrow apply {}", pull.new_id().await)).await;
        has(&reply, &[if is_exact { "**Applied**" } else { "`approved` is required" }]);
    }
}

#[tokio::test]
async fn an_apply_that_the_engine_found_stale_takes_no_lock_and_owes_nothing() {
    let cloud = Cloud::start().await;
    let world = deployed(&cloud, "", &thing("db", "")).await;
    let pull = world.open("a", &[("prod/web.tf", &thing("web", ""))]).await;
    let id = pull.new_id().await;
    cloud.add_by_hand("prod", "colleague");
    let reply = pull.ask(&format!("furrow apply {id}")).await;
    has(&reply, &["**Nothing was changed:**"]);
    lacks(&reply, &["some of its changes"]);
    is_unlocked(&world).await;

    pull.close().await;
    pull.ask("furrow help").await;
    world.at_rest().await;
    lacks(&pull.report().await.unwrap(), &["furrow apply", "no longer matches"]);
    assert_eq!(cloud.objects("prod").len(), 2);
}

#[tokio::test]
async fn unmerged_work_stays_named_after_anothers_targeted_apply_until_it_is_undone() {
    let cloud = Cloud::start().await;
    let world = deployed(&cloud, "", &thing("svc", "input = 1")).await;
    let holder = world.open("db", &[("prod/db.tf", &thing("db", ""))]).await;
    holder.apply().await;
    holder.ask("furrow unlock").await;
    let other = world.open("fix", &[("prod/main.tf", &thing("svc", "input = 2"))]).await;
    other.new_id().await;
    other.ask("furrow plan -target=terraform_data.svc").await;
    lacks(&other.report().await.unwrap(), &["would undo"]);
    other.apply().await;

    has(&other.report_says("1 to destroy").await, &["would undo work that #2 applied"]);
    other.apply().await;
    other.push(&[("prod/db.tf", &thing("db", "input = 3"))]).await;
    lacks(&other.planned().await, &["would undo"]);
}

#[tokio::test]
async fn unmerged_work_stays_named_after_another_fails_to_delete_it() {
    let cloud = Cloud::start().await;
    let db = |count: u8| cloud.resource_as("db", "db/${count.index}", &format!("count = {count}"));
    let world = deployed(&cloud, "", &db(1)).await;
    let holder = world.open("more", &[("prod/main.tf", &db(2))]).await;
    holder.apply().await;
    holder.ask("furrow unlock").await;
    cloud.refuse("destroy/db/1", "in use");
    let other = world.open("other", &[("prod/web.tf", &thing("web", ""))]).await;
    has(&other.ask(&format!("furrow apply {}", other.new_id().await)).await, &["in use"]);
    other.new_id().await;
    has(&other.report().await.unwrap(), &["would undo work that #2 applied"]);
}

#[tokio::test]
async fn the_bases_own_moved_blocks_do_not_stop_it() {
    for engine in ["tofu", "terraform"] {
        let moved = |from, to| format!("moved {{\n from = terraform_data.{from}\n to = terraform_data.{to}\n}}\n");
        let history = moved("a0", "a") + &moved("a", "b");
        let cloud = Cloud::start().await;
        let world = deployed(&cloud, &format!("engine = \"{engine}\""), &(thing("b", "") + &history)).await;
        let before = cloud.objects("prod");
        let pull = world.open("a", &[("prod/main.tf", &(thing("c", "") + &history + &moved("b", "c")))]).await;
        pull.apply().await;
        cloud.add_by_hand("prod", "x");
        world.host.push("main", &[("prod/y.tf", &(thing("y", "") + &moved("x", "y")))]).await;

        has(&closed(&pull).await, &["more than undo"]);
        pull.apply().await;
        assert_eq!(cloud.objects("prod"), [("b".into(), before["b"].clone()), ("y".into(), "x".into())].into());
    }
}

#[tokio::test]
async fn a_revert_forgets_an_import_even_after_unlock_and_names_a_provisioner_that_it_skips() {
    let cloud = Cloud::start().await;
    let world = deployed(&cloud, "", &thing("db", "")).await;
    let import = thing("found", "") + "import {\n to = terraform_data.found\n id = \"there-before\"\n}\n";
    let pull = world.open("a", &[("prod/more.tf", &(import + &cloud.resource("made")))]).await;
    pull.apply().await;
    pull.ask("furrow unlock").await;
    pull.push(&[("prod/more.tf", DELETE), ("README.md", "never mind\n")]).await;
    let report = pull.report_says("**Deleted for good:** `terraform_data.made`").await;
    has(&report, &["is forgotten and not deleted", "1 object without running a destroy-time"]);
    lacks(&report, &["keeps its lock", "Since the previous plan"]);
    world.at_rest().await;
    has(&pull.ask(&format!("furrow apply {}", pull.id().await.unwrap())).await, &["**Applied**"]);
    assert_eq!(Vec::from_iter(cloud.objects("prod").into_keys()), ["db"]);
    is_unlocked(&world).await;
    pull.status_becomes("furrow/apply", "success").await;
}

#[tokio::test]
async fn an_object_that_it_only_replaced_is_not_its_to_delete() {
    let cloud = Cloud::start().await;
    deployed(&cloud, "", &thing("db", "")).await;
    let world = World::start(Kind::GitHub, &[]).await;
    let pull =
        world.open("a", &[("db/main.tf", &(cloud.backend("prod") + &thing("db", "triggers_replace = 1")))]).await;
    pull.apply().await;
    pull.close().await;
    world.envs_show("unmanaged").await;
    lacks(&pull.report_says("kept, unmanaged").await, &["furrow apply"]);
}
