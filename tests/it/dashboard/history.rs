//! What stays when an environment has gone, and how it is found again.

use serde_json::json;

use super::{ADMIN, TOKEN, answer, api, get, items, link_in, text, word, words_on};
use crate::hosts::{Kind, until};
use crate::world::{Cloud, Service, World, has, lacks};

const PROJECTS: &str = "projects: [{dir: über}, {dir: app, ephemeral: true, approve_teardown: auto}]";
const LOGS: &str = r#"variable "password" {
  default   = "CANARY-key"
  sensitive = true
}
resource "terraform_data" "logs" {
  for_each = toset(["ÄRGER", "CANARY-key"])
  input    = "plainvalue"
}
output "url" { value = "https://shop.example.com" }
"#;

async fn found(service: &Service, query: &str) -> Vec<String> {
    let runs = items(service, &format!("/runs?{query}")).await;
    runs.iter().map(|run| format!("{} {}", word(run, "kind"), word(run, "project"))).collect()
}

async fn age(world: &World, days: i64) {
    world.at_rest().await;
    world.service.kill();
    for (table, column) in [("subjects", "passed_at"), ("runs", "created_at"), ("blobs", "keep_until")] {
        world.service.execute(&format!("UPDATE {table} SET {column} = {column} - {}", days * 86_400_000)).await;
    }
    world.service.execute("UPDATE repos SET swept_at = swept_at + 120000").await;
    world.restart().await;
}

#[tokio::test]
async fn an_apply_is_found_and_read_after_its_environment_and_its_pull_request_have_gone() {
    let (cloud, world) =
        (Cloud::start().await, World::start_with(Kind::GitHub, &[("furrow.yaml", PROJECTS)], ADMIN).await);
    let service = &world.service;
    let pull = world.open("shop", &[("app/main.tf", LOGS), ("über/main.tf", &cloud.resource("web"))]).await;
    let id = pull.new_id().await;
    pull.ask_as("reader", &format!("furrow apply {id}")).await;
    pull.ask(&format!("furrow apply {id}")).await;
    let preview = word(&items(service, "/environments?name=APP/pr").await[0], "id");
    has(&words_on(service, &format!("/environments/{preview}")).await, &["Resources terraform_data.logs[", "ÄRGER"]);
    pull.merge().await;
    until("the preview goes", async || items(service, "/environments?project=app").await.is_empty().then_some(()))
        .await;
    world.at_rest().await;
    until("all is indexed", async || (found(service, "q=cleanup").await.len() == 1).then_some(())).await;

    for (query, expected) in [
        ("q=terraform_data.logs", &["destroy app", "plan app", "apply app", "plan app"][..]),
        ("q=%C3%A4rger+LEAD", &["apply app"]),
        ("q=%C3%9Cber+apply&repository=infra&pull=PR+1", &["apply über"]),
        (&format!("q={id}+we"), &["apply über"]),
        ("q=plainvalue", &[]),
        ("q=canary", &[]),
        ("q=shop.example.com", &[]),
        ("q=logs&stage=running", &[]),
        ("q=%22+OR+%27*%27:+NEAR(", &[]),
    ] {
        assert_eq!(found(service, query).await, expected, "{query}");
    }
    let first = api(service, "/runs?q=logs&limit=3").await;
    assert_eq!(
        first["items"][2]["matches"]["first"][1],
        json!({ "address": "terraform_data.logs[\"ÄRGER\"]", "action": "create" })
    );
    assert_eq!(found(service, &format!("q=logs&after={}", word(&first, "next"))).await, ["plan app"]);

    let entries = items(service, "/audit?project=APP&person=@Lead").await;
    let [entry] = &entries[..] else { panic!("{entries:?}") };
    assert_eq!([&entry["action"], &entry["run_status"]], ["apply", "succeeded"]);
    assert_eq!(items(service, "/audit?project=%C3%9CBER&person=reader").await[0]["run"], json!(null));
    let apply = words_on(service, &format!("/runs/{}", word(entry, "run"))).await;
    has(&apply, &["will be created", "plainvalue", "Creation complete", "Approved by lead"]);
    let plan = words_on(service, &format!("/runs/{}", word(entry, "plan_run"))).await;
    has(&plan, &["will be created", "Plan to create"]);
    let gone = words_on(service, &format!("/environments/{preview}")).await;
    has(&gone, &["app/pr-1 gone", "Destroy app succeeded", "a rule destroy app"]);
    let trail = words_on(service, &format!("/audit?environment={preview}&person=lead")).await;
    has(&trail, &["Person: lead", "Environment: app/pr-1", "succeeded its run"]);
    lacks(&[apply, plan, gone, trail].concat(), &["CANARY"]);
    let page = text(get(service, &link_in(&pull.report().await.unwrap())).header("accept", "text/html")).await;
    assert_eq!(page.matches("href=\"../runs/").count(), items(service, "/runs").await.len());
    let (status, page) = answer(get(service, "/runs?pull=shop&q=web").bearer_auth(TOKEN)).await;
    assert_eq!(status, 400);
    has(&page, &["Pull request must be a number", "value=\"shop\"", "value=\"web\""]);

    // The index is made again wherever it is missing, as after an upgrade or a move to PostgreSQL.
    service.execute("UPDATE search_runs SET run = 'lost'").await;
    age(&world, 40).await;
    until("the preview's runs go", async || (found(service, "limit=9").await.len() == 2).then_some(())).await;
    assert_eq!(found(service, "q=web").await, ["apply über", "plan über"]);
    let standing = format!("/runs/{}", word(&items(service, "/audit?project=%C3%BCber&person=lead").await[0], "run"));
    has(&words_on(service, &standing).await, &["will be created", "Creation complete"]);
    has(&words_on(service, &format!("/environments/{preview}")).await, &["app gone", "lead apply app", "succeeded"]);

    age(&world, 330).await;
    let left = "SELECT id FROM runs UNION SELECT run FROM search_runs UNION SELECT id FROM blobs WHERE id LIKE 'log/%'";
    until("the rest goes", async || service.rows(left).await.is_empty().then_some(())).await;
    let entry = items(service, "/audit?project=%C3%BCber&person=lead").await.remove(0);
    assert_eq!(
        [&entry["run"], &entry["plan_run"], &entry["run_status"]],
        [&json!(null), &json!(null), &json!("succeeded")]
    );
}

#[tokio::test]
async fn a_pull_request_that_gets_a_run_does_not_move_between_pages() {
    let world = World::start_with(Kind::GitHub, &[], ADMIN).await;
    let (service, one) = (&world.service, world.open("one", &[("README.md", "1")]).await);
    one.status_becomes("furrow/plan", "success").await;
    world.open("two", &[("b/main.tf", "")]).await.planned().await;
    let first = api(service, "/pulls?limit=1").await;
    one.push(&[("a/main.tf", "")]).await;
    one.planned().await;
    let second = items(service, &format!("/pulls?after={}", word(&first, "next"))).await;
    assert_eq!([&first["items"][0]["pull"], &second[0]["pull"]], [2, 1]);
}
