//! Webhooks that never come, a forge that fails, and a service that dies.

use rustix::process::{Pid, Signal, kill_process_group};

use crate::hosts::{BOT, Fault, Kind, until};
use crate::world::{Cloud, Pull, Settings, World, has, lacks};

on_every_forge!(the_sweep_makes_good_an_open_a_push_a_comment_and_a_close);

const SWEEPING: Settings = Settings { server: "sweep_interval = \"1s\"", repo: "", env: &[] };

async fn the_sweep_makes_good_an_open_a_push_a_comment_and_a_close(kind: Kind) {
    let cloud = Cloud::start().await;
    let projects = "projects: [{dir: app, ephemeral: true, approve_teardown: auto}]";
    let world = World::start_with(kind, &[("furrow.yaml", projects)], SWEEPING).await;
    world.host.set_copies(0);
    let pull = world.open("unheard", &[("app/main.tf", "resource \"terraform_data\" \"a\" {}\n")]).await;
    pull.new_id().await;
    pull.push(&[("app/main.tf", &cloud.resource("app"))]).await;
    pull.apply().await;
    world.service.kill();
    pull.close().await;
    world.restart().await;
    world.nothing_is_left().await;
    assert_eq!(cloud.log(), ["create", "destroy"].map(|verb| format!("{verb}/pr-{}/app", pull.number)));
}

#[tokio::test]
async fn a_new_installation_plans_what_is_open_and_ignores_older_comments_and_merges() {
    let cloud = Cloud::start().await;
    let world = World::start_with(
        Kind::GitHub,
        &[("furrow.yaml", "projects: [{dir: old, approve: auto}, {dir: new}]")],
        SWEEPING,
    )
    .await;
    world.service.wipe().await;
    let merged = world.open("old", &[("old/main.tf", &cloud.resource("old"))]).await;
    merged.merge().await;
    let open = world.open("new", &[("new/main.tf", &cloud.resource("new"))]).await;
    open.say("furrow apply").await;
    crate::world::next_second().await;

    world.restart().await;
    open.planned().await;
    world.at_rest().await;
    assert_eq!((open.replies().await, merged.comments().await, cloud.log()), (vec![], vec![], vec![]));
}

#[tokio::test]
async fn a_plan_under_way_is_taken_up_after_a_crash() {
    let world = World::start(Kind::GitHub, &[]).await;
    let pull = world.open("a", &[("prod/main.tf", "resource \"terraform_data\" \"a\" {}\n")]).await;
    until("a run has begun", async || world.service.rows("SELECT id FROM runs WHERE status <> 'queued'").await.pop())
        .await;
    world.restart().await;
    has(&pull.planned().await, &["1 to add"]);
    assert_eq!(pull.comments().await.len(), 1);
}

/// Starts an apply, and returns while the engine is in the middle of it.
async fn applying<'a>(world: &'a World, cloud: &Cloud) -> Pull<'a> {
    let pull = world.open("slow", &[("prod/main.tf", &cloud.resource("web"))]).await;
    cloud.hold(true);
    pull.say(&format!("furrow apply {}", pull.new_id().await)).await;
    cloud.sees("create/default/web").await;
    pull
}

#[tokio::test]
async fn an_apply_outlives_the_service_and_its_result_is_collected() {
    let (cloud, world) = (Cloud::start().await, World::start(Kind::GitHub, &[]).await);
    let pull = applying(&world, &cloud).await;
    world.restart().await;
    cloud.hold(false);
    pull.is_told("**Applied**").await;
    assert_eq!((cloud.log().len(), pull.comments().await.len()), (1, 2));
}

#[tokio::test]
async fn an_apply_that_died_with_the_service_is_not_replayed() {
    let scratch = tempfile::tempdir().unwrap();
    let settings = Settings { server: &format!("write_paths = [{:?}]", scratch.path()), ..Settings::default() };
    let (cloud, world) = (Cloud::start().await, World::start_with(Kind::GitHub, &[], settings).await);
    let group = scratch.path().join("group");
    // The fifth field of `stat` is the process group, which the runner leads.
    let tell = format!(
        "provisioner \"local-exec\" {{\n command = \"cut -d ' ' -f 5 /proc/self/stat > {}\"\n}}",
        group.display()
    );
    let pull = world.open("slow", &[("prod/main.tf", &cloud.resource_with("web", &tell))]).await;
    cloud.hold(true);
    pull.say(&format!("furrow apply {}", pull.new_id().await)).await;
    cloud.sees("create/default/web").await;
    world.service.kill();
    let runner = Pid::from_raw(std::fs::read_to_string(group).unwrap().trim().parse().unwrap()).unwrap();
    assert!(world.service.runners().contains(&runner));
    kill_process_group(runner, Signal::KILL).unwrap();

    world.restart().await;
    has(
        &pull.is_told("failed").await,
        &["process was killed", "not run again", &format!("`furrow apply {}`", pull.new_id().await)],
    );
    assert_eq!(cloud.log().len(), 1);
}

#[tokio::test]
async fn a_terminated_service_lets_its_apply_finish() {
    let (cloud, world) = (Cloud::start().await, World::start(Kind::GitHub, &[]).await);
    let pull = applying(&world, &cloud).await;
    world.service.terminate();
    until("it drains", async || world.service.log().contains("stopping once").then_some(())).await;
    assert!(!world.service.has_ended());
    cloud.hold(false);
    until("it ends", async || world.service.has_ended().then_some(())).await;
    has(&world.envs().await, &["live"]);
    world.restart().await;
    pull.is_told("**Applied**").await;
}

#[tokio::test]
async fn a_post_that_fails_after_taking_effect_is_not_doubled() {
    let world = World::start(Kind::GitHub, &[]).await;
    world.host.fail_next("POST", "/issues/1/comments", Fault::After(502), 1);
    let pull = world.open("a", &[("prod/main.tf", "resource \"terraform_data\" \"a\" {}\n")]).await;
    pull.planned().await;
    world.host.fail_next("POST", "/issues/1/comments", Fault::After(502), 1);
    pull.ask("furrow help").await;
    until("the outbox is empty", async || {
        world.service.rows("SELECT key FROM messages WHERE data IS NOT NULL").await.is_empty().then_some(())
    })
    .await;
    assert_eq!(pull.comments().await.len(), 2);
}

#[tokio::test]
async fn a_permission_that_cannot_be_read_counts_as_a_no() {
    let (cloud, world) = (Cloud::start().await, World::start(Kind::GitHub, &[]).await);
    let pull = world.open("a", &[("prod/main.tf", &cloud.resource("web"))]).await;
    let id = pull.new_id().await;
    world.host.fail_next("GET", "/lead/permission", Fault::Before(403), 1);
    has(&pull.ask(&format!("furrow apply {id}")).await, &["Not applied", "does not let furrow read"]);
    assert_eq!(cloud.log(), [""; 0]);
}

#[tokio::test]
async fn a_report_that_someone_edited_or_deleted_is_put_back() {
    let world = World::start_with(Kind::GitHub, &[], SWEEPING).await;
    let pull = world.open("a", &[("prod/main.tf", "resource \"terraform_data\" \"real\" {}\n")]).await;
    let report = pull.planned().await;
    let comment = world.host.comments(pull.on()).await.into_iter().find(|said| said.author == BOT).unwrap();
    world.host.edit_comment(comment.id, &comment.body.replace("real", "fake")).await;
    assert_eq!(pull.report_says("terraform_data.real").await, report);
    world.host.delete_comment(comment.id).await;
    assert_eq!(pull.report_says("terraform_data.real").await, report);

    // As when a post lands after its replica has lost the pull request to another.
    world.host.say(pull.on(), BOT, &comment.body.replace("real", "stale")).await;
    pull.say("furrow help").await;
    pull.is_told("posted twice").await;
    lacks(&pull.comments().await.concat(), &["stale"]);
}

#[tokio::test]
async fn a_cancel_stops_an_approval_that_is_read_along_with_it() {
    let (cloud, world) = (Cloud::start().await, World::start(Kind::GitHub, &[]).await);
    let pull = world.open("a", &[("prod/main.tf", &cloud.resource("web"))]).await;
    let id = pull.new_id().await;
    world.host.set_copies(0);
    pull.say(&format!("furrow apply {id}")).await;
    world.host.set_copies(1);
    pull.say("furrow cancel").await;
    pull.is_told("what was approved will not start").await;
    world.at_rest().await;
    assert_eq!(cloud.log(), [""; 0]);
}

#[tokio::test]
async fn a_cancel_stops_a_destroy_that_waits_for_an_apply() {
    let cloud = Cloud::start().await;
    let world =
        World::start(Kind::GitHub, &[("furrow.yaml", "projects: [{dir: app, ephemeral: true, approve: auto}]")]).await;
    let main = cloud.resource("web") + &cloud.resource_with("db", "depends_on = [terraform_data.web]");
    let pull = world.open("a", &[("app/main.tf", &main)]).await;
    cloud.catch("create/pr-1/db").await;
    pull.say("furrow destroy").await;
    pull.say("furrow cancel").await;
    pull.is_told("**Not done:** `furrow cancel` came before").await;
    pull.report_says("The apply was cancelled").await;
    cloud.hold(false);
    world.at_rest().await;
    lacks(&cloud.log().concat(), &["destroy"]);
    has(&world.envs().await, &["live"]);
}

#[tokio::test]
async fn a_variable_that_the_plan_lacked_needs_a_new_approval_though_no_change_shows_it() {
    let cloud = Cloud::start().await;
    let settings = Settings { repo: "pass_env = []", env: &[("TF_VAR_size", "huge")], ..Settings::default() };
    let world = World::start_with(Kind::GitHub, &[], settings).await;
    let main = "variable \"size\" {\n default = \"small\"\n}\nresource \"terraform_data\" \"id\" {}\n".to_owned()
        + &cloud.resource_as("web", "${var.size}/${terraform_data.id.id}", "");
    let pull = world.open("a", &[("prod/main.tf", &main)]).await;
    let id = pull.new_id().await;
    world.service.reconfigure("pass_env = []", "pass_env = [\"TF_VAR_*\"]");
    world.restart().await;
    has(&pull.ask(&format!("furrow apply {id}")).await, &["is not the current plan"]);
    pull.apply().await;
    assert!(cloud.log()[0].starts_with("create/huge/"), "{:?}", cloud.log());
}

#[tokio::test]
async fn a_status_that_was_refused_is_posted_once_it_may_be() {
    let world = World::start(Kind::GitHub, &[]).await;
    world.host.fail_next("POST", "/statuses/", Fault::Before(403), 2);
    let pull = world.open("docs", &[("README.md", "more\n")]).await;
    until("both are refused", async || (world.service.log().matches("refused").count() >= 2).then_some(())).await;
    pull.ask("furrow help").await;
    assert_eq!(pull.status("furrow/plan").await.unwrap(), "success");
}
