//! The first page, and an environment's own.

use super::{ADMIN, THING, items, word, words_on};
use crate::hosts::{Kind, until};
use crate::world::{Cloud, World, has, lacks};

#[tokio::test]
async fn what_needs_somebody_is_listed_until_it_is_dealt_with() {
    let projects = "projects:\n- {dir: net}\n- {dir: prod, depends_on: net}\n- {dir: web, depends_on: prod}\n\
                    - {dir: app, ephemeral: true, approve: auto, approve_teardown: auto, ttl: 1h}";
    let (cloud, world) =
        (Cloud::start().await, World::start_with(Kind::GitHub, &[("furrow.yaml", projects)], ADMIN).await);
    let service = &world.service;
    let home_says = async |words: &str| {
        until(&format!("the first page says {words:?}"), async || {
            Some(words_on(service, "/").await).filter(|it| it.contains(words))
        })
        .await
    };
    world.deploy("start", &[("net/main.tf", THING), ("prod/main.tf", THING), ("web/main.tf", THING)]).await;
    home_says("Nothing needs anybody").await;

    let pull = world.open("db", &[("prod/db.tf", &cloud.resource("db"))]).await;
    let id = pull.new_id().await;
    has(&home_says("Waiting for approval 1 prod").await, &[&format!("furrow apply {id}"), "acme/infra #2"]);
    cloud.refuse("create/default/db", "quota");
    pull.ask(&format!("furrow apply {id}")).await;
    has(&home_says("Failed applies 1 prod").await, &["It deletes or replaces something"]);
    let prod = items(service, "/environments?project=prod").await.remove(0);
    assert_eq!([&prod["state"], &prod["failed"]], ["live", "apply"]);
    has(&words_on(service, "/environments").await, &["prod apply failed", "net live"]);
    let page = words_on(service, &format!("/environments/{}", word(&prod, "id"))).await;
    has(
        &page,
        &["Locked by acme/infra #2", "net live prod apply failed web live", "terraform_data.db terraform_data.thing"],
    );

    pull.close().await;
    home_says("Locks held by closed pull requests 1 prod").await;
    has(&words_on(service, "/locks").await, &["acme/infra #2 closed"]);
    has(&words_on(service, "/pulls").await, &["acme/infra #2"]);
    pull.report_says("rolls the changes back").await;
    world.at_rest().await;
    pull.ask(&format!("furrow apply {}", pull.id().await.unwrap())).await;
    world.at_rest().await;
    lacks(&words_on(service, "/").await, &["Failed applies", "Locks held", "Waiting for approval"]);

    world.host.push("main", &[("web/more.tf", &cloud.resource("more"))]).await;
    has(&home_says("Drift 1 web").await, &["acme/infra issue", "furrow apply"]);

    let preview = world.open("app", &[("app/main.tf", &cloud.resource("app"))]).await;
    preview.report_says("was applied automatically").await;
    lacks(&words_on(service, "/").await, &["about to expire"]);
    has(&words_on(service, "/environments").await, &["in 59m"]);
    cloud.refuse("destroy/pr-4/app", "in use");
    preview.close().await;
    home_says("Failed teardowns 1 app/pr-4").await;
    has(&words_on(service, "/environments").await, &["app/pr-4 teardown failed"]);
    has(&words_on(service, "/?repository=shop").await, &["Nothing needs anybody"]);
}

#[tokio::test]
async fn a_preview_is_listed_until_it_expires() {
    let projects = "projects: [{dir: app, ephemeral: true, approve: auto, approve_teardown: manual, ttl: 12s}]";
    let world = World::start_with(Kind::GitHub, &[("furrow.yaml", projects)], ADMIN).await;
    world.open("app", &[("app/main.tf", THING)]).await;
    for words in ["Previews about to expire 1 app/pr-1 To keep it", "Waiting for approval 1 app It deletes"] {
        until(words, async || words_on(&world.service, "/").await.contains(words).then_some(())).await;
    }
    lacks(&words_on(&world.service, "/").await, &["about to expire"]);
}
