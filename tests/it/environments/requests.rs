//! Previews that wait to be asked for and for CI, and the status that a pipeline waits for in turn.

use super::{CREATED, CREATED_AND_DESTROYED, NOTHING, URL, app, workspaces};
use crate::hosts::{Kind, until};
use crate::world::{Cloud, World, has, lacks};

const STATUS: &str = "furrow/preview/app";

on_every_forge!(a_label_and_a_check_start_a_preview_whose_status_has_its_url);

async fn a_label_and_a_check_start_a_preview_whose_status_has_its_url(kind: Kind) {
    let cloud = Cloud::start().await;
    let projects = app("approve: auto, label: Preview, wait_for: ci/image");
    let world = World::start(kind, &[("furrow.yaml", &projects), ("app/url.tf", URL)]).await;
    let (host, pull) = (&world.host, world.open("feature", &[("app/main.tf", &cloud.resource("web"))]).await);
    has(&pull.planned().await, &["comment `furrow up`, or add the label `Preview`"]);
    assert_eq!((pull.status(STATUS).await, workspaces(&world).await.len()), (None, 0));

    host.post_status(&pull.head(), "ci/image", "pending").await;
    host.add_label(pull.number, "dev", "preview").await;
    pull.report_says("waiting for `ci/image` (running)").await;
    pull.status_becomes(STATUS, "pending").await;
    assert_eq!(world.service.rows("SELECT id FROM runs").await, NOTHING);
    host.post_status(&pull.head(), "ci/image", "success").await;
    pull.status_becomes(STATUS, "success").await;
    assert_eq!(host.status_url(&pull.head(), STATUS).await.unwrap(), "https://pr-1.example.com");
    assert_eq!(cloud.log(), CREATED);

    pull.push(&[("app/more.tf", "output \"more\" { value = 1 }")]).await;
    host.post_status(&pull.head(), "ci/image", "failure").await;
    pull.report_says("`ci/image` (**failed**").await;
    assert_eq!(pull.status(STATUS).await.unwrap(), "pending");
    host.post_status(&pull.head(), "ci/image", "success").await;
    pull.status_becomes(STATUS, "success").await;

    host.remove_label(pull.number, "dev", "preview").await;
    world.nothing_is_left().await;
    pull.status_becomes(STATUS, if kind == Kind::GitLab { "skipped" } else { "abandoned" }).await;
    pull.report_says("**Its environment has been destroyed.**").await;
    assert_eq!(cloud.log(), CREATED_AND_DESTROYED);
}

#[tokio::test]
async fn only_a_writer_starts_a_preview_and_a_pull_request_cannot_lift_the_wait() {
    let cloud = Cloud::start().await;
    let projects = |keys: &str| {
        format!(
            "projects:\n- {{dir: db, ephemeral: true, approve: auto}}\n\
             - {{dir: app, ephemeral: true, approve: auto, depends_on: db, {keys}}}\n"
        )
    };
    let guarded = projects("label: preview");
    let files = [("furrow.yaml", &*guarded), ("db/main.tf", &cloud.resource("db")), ("app/url.tf", URL)];
    let world = World::start(Kind::GitHub, &files).await;
    let pull = world.open("feature", &[("furrow.yaml", &projects("")), ("app/main.tf", &cloud.resource("web"))]).await;
    lacks(&pull.planned().await, &["`db`"]);
    world.host.add_label(pull.number, "reader", "preview").await;
    pull.report_says("`reader` put it on, who has no write access").await;
    has(&pull.ask_as("reader", "furrow up").await, &["needs write access"]);
    has(&pull.ask("furrow plan").await, &["- `app`: on request.", "`furrow up`"]);
    assert_eq!(cloud.log(), NOTHING);

    has(&pull.ask("furrow up").await, &["- `app`: applied."]);
    pull.push(&[("app/more.tf", &cloud.resource("more"))]).await;
    cloud.sees("create/pr-1/more").await;
    pull.status_becomes(STATUS, "success").await;

    world.host.remove_label(pull.number, "reader", "preview").await;
    pull.report_says("Applied").await;
    pull.ask("furrow why").await;
    world.host.add_label(pull.number, "dev", "preview").await;
    until("the label counts", async || world.audit().await.contains(&"user dev up -: allowed".into()).then_some(()))
        .await;
    assert_eq!(cloud.log(), ["create/pr-1/db", "create/pr-1/web", "create/pr-1/more"]);
    world.host.remove_label(pull.number, "dev", "preview").await;
    world.nothing_is_left().await;
    world.at_rest().await;
    assert_eq!(cloud.log().last().unwrap(), "destroy/pr-1/db");
}

#[tokio::test]
async fn up_starts_what_is_touched_and_a_status_stays_pending_behind_its_upstream() {
    let cloud = Cloud::start().await;
    let projects = "projects:\n- {dir: db, ephemeral: true, approve: auto}\n\
                    - {dir: app, ephemeral: true, approve: auto, depends_on: db, on_request: true}\n\
                    - {dir: other, ephemeral: true, approve: auto, on_request: true}\n";
    let (db, other) = (cloud.resource("db"), cloud.resource("other"));
    let files = [("furrow.yaml", projects), ("db/main.tf", &db), ("other/main.tf", &other), ("app/url.tf", URL)];
    let world = World::start(Kind::GitHub, &files).await;
    let pull = world.open("feature", &[("app/main.tf", &cloud.resource("web"))]).await;
    pull.ask("furrow plan -p db").await;
    cloud.hold(true);
    pull.say("furrow up").await;
    cloud.sees("create/pr-1/db").await;
    pull.status_becomes("furrow/apply", "pending").await;
    pull.ask("furrow help").await;
    assert_eq!(pull.status(STATUS).await.unwrap(), "pending");
    cloud.hold(false);
    pull.status_becomes(STATUS, "success").await;
    world.at_rest().await;

    has(&pull.ask("furrow up").await, &["`other`", "-p"]);
    pull.ask("furrow plan -p app -refresh-only").await;
    world.at_rest().await;
    assert_eq!(pull.status(STATUS).await.unwrap(), "success");
    assert_eq!(cloud.log(), ["create/pr-1/db", "create/pr-1/web"]);
}

#[tokio::test]
async fn a_check_that_no_webhook_announces_is_noticed_long_before_the_sweep() {
    let cloud = Cloud::start().await;
    let projects = app("approve: auto, require: mergeable");
    let world = World::start(Kind::Gitea, &[("furrow.yaml", &projects), ("app/url.tf", URL)]).await;
    world.host.protect_main(&["ci/image"], 0).await;
    let pull = world.open("feature", &[("app/main.tf", &cloud.resource("web"))]).await;
    pull.report_says("a required check has not passed").await;
    world.at_rest().await;
    assert_eq!(pull.status(STATUS).await.unwrap(), "pending");
    world.host.deliver_to(&format!("{}/lost", world.service.url()));
    world.host.post_status(&pull.head(), "ci/image", "success").await;
    pull.status_becomes(STATUS, "success").await;
}
