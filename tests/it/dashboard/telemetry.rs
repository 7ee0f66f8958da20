//! Metrics, readiness and JSON logs.

use serde_json::Value;

use super::{THING, answer, get, text};
use crate::hosts::{Fault, Kind, until};
use crate::world::{Cloud, Service, Settings, World, has, lacks};

async fn metrics_say(service: &Service, line: &str) -> String {
    let scrape = async || Some(text(get(service, "/metrics")).await).filter(|all| all.contains(&format!("\n{line}\n")));
    until(line, scrape).await
}

#[tokio::test]
async fn metrics_name_no_repository_and_json_logs_do() {
    let cloud = Cloud::start().await;
    let settings = Settings { server: "log_format = \"JSON\"", ..Settings::default() };
    let world = World::start_with(Kind::GitHub, &[], settings).await;
    let service = &world.service;
    assert_eq!(text(get(service, "/readyz")).await, "ready\n");
    metrics_say(service, "furrow_forge_errors_total{forge=\"forge\",kind=\"unauthorized\"} 0").await;

    // Two applies hold both workers, so a plan has to wait.
    let roots = [("alpha/main.tf", &*cloud.resource("alpha")), ("omega/main.tf", &cloud.resource("omega"))];
    let pull = world.open("a", &roots).await;
    let id = pull.new_id().await;
    cloud.hold(true);
    world.host.fail_next("GET", "/comments", Fault::Before(401), 1);
    pull.say(&format!("furrow apply {id}")).await;
    cloud.sees("create/default/alpha").await;
    cloud.sees("create/default/omega").await;
    world.open("b", &[("sigma/main.tf", THING)]).await;
    let all = metrics_say(service, "furrow_runs_queued 1").await;
    has(&all, &["furrow_runs_running 2\n", "furrow_locks 2\n", "furrow_store_up 1\n", "kind=\"unauthorized\"} 1\n"]);
    has(&all, &["furrow_environments{state=\"applying\"} 2\n", "furrow_environments{state=\"parked\"} 0\n"]);
    has(&all, &["furrow_run_duration_seconds_count{kind=\"plan\",status=\"succeeded\"} 2\n"]);
    lacks(&all, &["acme", "alpha", "lead"]);
    let age = all.lines().find_map(|line| line.strip_prefix("furrow_queue_age_seconds ")).unwrap();
    assert!(age.parse::<f64>().unwrap() > 0.0, "{age}");
    let manual = include_str!("../../../docs/api.md");
    for name in all.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        has(manual, &[&format!("`{name}")]);
    }

    service.terminate();
    let stopping = (503, "not ready: it is stopping\n".to_owned());
    until("it is not ready", async || (answer(get(service, "/readyz")).await == stopping).then_some(())).await;
    assert_eq!(text(get(service, "/healthz")).await, "ok\n");
    cloud.hold(false);
    until("it ends", async || service.has_ended().then_some(())).await;

    let lines: Vec<Value> = service.log().lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    let of_apply = lines.iter().find(|line| line["task"] == "apply" && line["project"] == "alpha").unwrap();
    let of_pass = lines.iter().find(|line| line["level"] == "warn" && line["retry_in"].is_string()).unwrap();
    for line in [of_apply, of_pass] {
        assert_eq!((&line["repository"], &line["pull"]), (&world.host.repo_path().into(), &pull.number.into()));
    }
    assert!(service.rows("SELECT id FROM runs").await.iter().any(|id| of_apply["run"] == *id));
}
