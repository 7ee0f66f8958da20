//! A forge that is down, slow or throttling, and a repository that moves or breaks.

use std::time::Duration;

use super::SWEEPING;
use crate::hosts::{Answer, Fault, Health, Host, Kind, On, Role, until};
use crate::world::{Cloud, Pull, Settings, World, has, lacks};

on_every_forge!(a_renamed_repository_keeps_its_plan_and_its_environment);

const PREVIEW: &str = "projects: [{dir: app, ephemeral: true, approve_teardown: auto}]";
const ROOT: (&str, &str) = ("prod/main.tf", "resource \"terraform_data\" \"a\" {}\n");

pub(super) async fn log_says(world: &World, text: &str) {
    until(&format!("the log says {text:?}"), async || world.service.log().contains(text).then_some(())).await;
}

/// The report, and one reply to the one approval.
async fn was_applied_once(world: &World, pull: &Pull<'_>, cloud: &Cloud) {
    pull.is_told("**Applied**").await;
    pull.status_becomes("furrow/apply", "success").await;
    world.at_rest().await;
    assert_eq!((cloud.log().len(), pull.comments().await.len()), (1, 2));
}

#[tokio::test]
async fn work_waits_while_the_forge_is_down_and_an_apply_under_way_is_reported_afterwards() {
    let (cloud, world) = (Cloud::start().await, World::start(Kind::GitLab, &[]).await);
    let fake = world.host.fake();
    fake.set_health(Health::Down(503));
    let pull = world.open("a", &[("prod/main.tf", &cloud.resource("web"))]).await;
    log_says(&world, "503").await;
    fake.set_health(Health::Sound);

    cloud.hold(true);
    pull.say(&format!("furrow apply {}", pull.new_id().await)).await;
    cloud.sees("create/default/web").await;
    fake.set_health(Health::Down(502));
    cloud.hold(false);
    log_says(&world, ": 502").await;
    fake.set_health(Health::Sound);
    was_applied_once(&world, &pull, &cloud).await;
}

#[tokio::test]
async fn a_crash_while_a_slow_forge_owes_its_answer_doubles_nothing() {
    let (cloud, world) = (Cloud::start().await, World::start(Kind::GitHub, &[]).await);
    world.host.fake().set_health(Health::Slow(Duration::from_millis(300)));
    let pull = world.open("a", &[("prod/main.tf", &cloud.resource("web"))]).await;
    let id = pull.new_id().await;
    world.restart().await;
    pull.say(&format!("furrow apply {id}")).await;
    pull.is_told("**Applied**").await;
    world.restart().await;
    world.host.fake().set_health(Health::Sound);
    was_applied_once(&world, &pull, &cloud).await;
}

#[tokio::test]
async fn rate_limits_and_errors_after_the_act_only_delay_the_conversation() {
    let (cloud, world) = (Cloud::start().await, World::start(Kind::GitHub, &[]).await);
    let (host, limit) = (&world.host, Answer::error(403, "You have exceeded a secondary rate limit"));
    host.fake().answer_next("POST", "/statuses/", limit.clone().with("retry-after", 1));
    host.fail_next("POST", "/statuses/", Fault::After(502), 1);
    let pull = world.open("a", &[("prod/main.tf", &cloud.resource("web"))]).await;
    pull.planned().await;

    // A limit that GitHub answers with 403 must not pass for "you may not".
    host.fake().answer_next("GET", "/lead/permission", limit.with("retry-after", 1));
    host.fail_next("POST", "/reactions", Fault::After(500), 1);
    host.fail_next("POST", "/issues/1/comments", Fault::After(504), 1);
    pull.apply().await;
    was_applied_once(&world, &pull, &cloud).await;
}

#[tokio::test]
async fn a_status_that_landed_unconfirmed_is_not_left_pending() {
    let world = World::start(Kind::GitHub, &[]).await;
    world.host.fail_next("POST", "/statuses/", Fault::After(502), 1);
    let pull = world.open("a", &[ROOT]).await;
    log_says(&world, ": 502").await;
    world.service.kill();
    pull.close().await;
    world.restart().await;
    pull.ask("furrow help").await;
    for name in ["furrow/plan", "furrow/apply"] {
        assert_ne!(pull.status(name).await.as_deref(), Some("pending"), "{name}");
    }
}

#[tokio::test]
async fn webhooks_that_come_late_twice_and_backwards_leave_the_newest_state() {
    let (cloud, world) = (Cloud::start().await, World::start(Kind::GitLab, &[]).await);
    world.host.hold_webhooks();
    let pull = world.open("a", &[("prod/main.tf", &cloud.resource("old"))]).await;
    pull.close().await;
    world.host.reopen(pull.number).await;
    pull.push(&[("prod/main.tf", &cloud.resource("web"))]).await;
    world.host.set_copies(2);
    world.host.release_webhooks_newest_first();

    lacks(&pull.planned().await, &["terraform_data.old"]);
    pull.apply().await;
    was_applied_once(&world, &pull, &cloud).await;
}

async fn a_renamed_repository_keeps_its_plan_and_its_environment(kind: Kind) {
    let cloud = Cloud::start().await;
    let world = World::start(kind, &[("furrow.yaml", PREVIEW)]).await;
    world.service.reconfigure("/infra\"", "/*\"");
    world.restart().await;
    let pull = world.open("a", &[("app/main.tf", &cloud.resource("app"))]).await;
    let id = pull.new_id().await;

    world.host.rename("estate").await;
    has(&pull.ask(&format!("furrow apply {id}")).await, &["**Applied**"]);
    world.host.rename("grounds").await;
    pull.close().await;
    cloud.sees("destroy/pr-1/app").await;
    world.nothing_is_left().await;
    assert_eq!(cloud.log().len(), 2);
}

#[tokio::test]
async fn what_was_asked_while_the_token_was_revoked_is_done_under_the_next() {
    let (cloud, world) = (Cloud::start().await, World::start(Kind::GitHub, &[]).await);
    let pull = world.open("a", &[("prod/main.tf", &cloud.resource("web"))]).await;
    let (id, revoked) = (pull.new_id().await, world.host.bot_token());
    world.host.fake().model().bot_token = "bot-token-the-second".to_owned();
    pull.say(&format!("furrow apply {id}")).await;
    log_says(&world, "does not accept furrow's credentials").await;
    assert_eq!(cloud.log(), [""; 0]);

    std::fs::write(world.service.config_file().with_file_name("token"), world.host.bot_token()).unwrap();
    world.service.reconfigure("{ env = \"FORGE_TOKEN\" }", "{ file = \"token\" }");
    world.restart().await;
    was_applied_once(&world, &pull, &cloud).await;
    lacks(&world.service.log(), &[&revoked]);
}

#[tokio::test]
async fn a_repository_that_furrow_was_shut_out_of_holds_no_other_back_and_catches_up() {
    let broken = Host::start(Kind::Gitea, &[]).await;
    let server = format!("{}\n[[repo]]\nmatch = \"forge/{}\"", SWEEPING.server, broken.repo_path());
    let world = World::start_on_sqlite(Kind::Gitea, &[], Settings { server: &server, ..SWEEPING }).await;
    until("both are known", async || (world.service.rows("SELECT path FROM repos").await.len() == 2).then_some(()))
        .await;
    broken.set_bot_role(Role::Stranger).await;
    broken.push("a", &[ROOT]).await;
    let number = broken.open_pull("a", "main").await;
    log_says(&world, &format!("cannot sweep {}", broken.repo_path())).await;

    world.host.set_copies(0);
    has(&world.open("a", &[ROOT]).await.planned().await, &["1 to add"]);
    broken.set_bot_role(Role::Writer).await;
    until("it is planned too", async || broken.comments(On::Pull(number)).await.pop()).await;
}

#[tokio::test]
async fn a_repository_that_never_answers_holds_no_other_back() {
    let stuck = Host::start(Kind::GitHub, &[]).await;
    let server = stuck.forge_toml().replace("\"forge\"", "\"stuck\"") + "[[repo]]\nmatch = \"stuck/*/*\"";
    let world = World::start_on_sqlite(Kind::GitHub, &[], Settings { server: &server, ..Settings::default() }).await;
    stuck.deliver_to(&format!("{}/webhooks/stuck", world.service.url()));
    stuck.fake().set_health(Health::Hanging);
    stuck.push("a", &[]).await;
    for _ in 0..30 {
        stuck.open_pull("a", "main").await;
    }
    let queued = "SELECT subject FROM subjects WHERE subject LIKE 'stuck/%/pull/30'";
    until("all of them are heard of", async || world.service.rows(queued).await.pop()).await;

    has(&world.open("a", &[ROOT]).await.planned().await, &["1 to add"]);
    let timed_out = "SELECT subject FROM subjects WHERE failures > 0";
    assert_eq!(world.service.rows(timed_out).await, [""; 0], "it waited for the other's requests to time out");
}
