//! `/api/v1`, on each store. With replicas, what one runs is read and cancelled through the other.

use reqwest::Method;
use serde_json::{Value, json};

use super::schema::holds;
use super::{ADMIN, PAGES, THING, TOKEN, answer, api, get, items, request, run_at, send, text, word};
use crate::hosts::{DELETE, Kind, until};
use crate::world::{Cloud, Postgres, Service, Settings, World, has, lacks};

const SETTINGS: Settings = Settings {
    repo: "allow_steps = true\n[[repo.credentials]]\nenv = { TF_VAR_configured = { env = \"CLOUD_KEY\" } }",
    env: &[("ADMIN", TOKEN), ("CLOUD_KEY", "CANARY-configured")],
    ..ADMIN
};
const PROJECTS: [(&str, &str); 2] = [
    (
        "furrow.yaml",
        "projects:
- {dir: net}
- {dir: app, depends_on: [net], inputs: {password: net.password}}
- {dir: late, steps: {before_plan: ['test ! -e slow || sleep 100']}}
",
    ),
    ("late/main.tf", ""),
];
const NET: &str = r#"variable "configured" {}
output "password" {
  value     = "CANARY-output"
  sensitive = true
}
output "copy" { value = { key = var.configured, port = 443 } }
"#;
const APP: &str = "variable \"password\" {}\nresource \"terraform_data\" \"app\" {\n input = var.password\n}\n";

#[tokio::test]
async fn on_sqlite() {
    converse(&World::start_on_sqlite(Kind::GitHub, &PROJECTS, SETTINGS).await).await;
}

#[tokio::test]
async fn on_two_replicas() {
    converse(&World::start_replicas(Postgres::shared().await, 2, Kind::GitHub, &PROJECTS, SETTINGS).await).await;
}

async fn converse(world: &World) {
    let (cloud, replicas) = (Cloud::start().await, world.replicas());
    let service = replicas[replicas.len() - 1];
    let pull = world.open("a", &[("net/main.tf", &(cloud.resource("net") + NET))]).await;
    let id = pull.new_id().await;
    pull.ask_as("reader", "furrow apply").await;
    cloud.hold(true);
    pull.say(&format!("furrow apply {id}")).await;
    let apply = run_at(service, pull.number, "running").await;
    cloud.sees("create/default/net").await;
    for replica in &replicas {
        let log = async || text(get(replica, &format!("/api/v1/runs/{apply}/log")).bearer_auth(TOKEN)).await;
        until("the live log", async || log().await.contains("terraform_data.net: Creating...").then_some(())).await;
    }
    let running = api(service, &format!("/runs/{apply}")).await;
    assert_eq!([&running["kind"], &running["approved_by"], &running["plan_id"]], ["apply", "user lead", &id]);
    cloud.hold(false);
    pull.is_told("**Applied**").await;
    pull.push(&[("app/main.tf", APP)]).await;
    pull.report_says("terraform_data.app").await;
    world.at_rest().await;

    let net = items(service, "/environments?project=net&state=LIVE").await.remove(0);
    let outputs = items(service, &format!("/environments/{}/outputs", word(&net, "id"))).await;
    let copy = json!({ "name": "copy", "sensitive": false, "value": { "key": "(sensitive value)", "port": 443 } });
    assert_eq!(outputs, [copy, json!({ "name": "password", "sensitive": true, "value": null })]);
    let audit = items(service, "/audit").await;
    let verdicts: Vec<_> = audit.iter().map(|entry| (word(entry, "actor"), entry["allowed"] == true)).collect();
    assert_eq!(verdicts, [("user lead".into(), true), ("user reader".into(), false)]);
    assert_eq!((&audit[0]["commit"], &audit[0]["plan_id"]), (&running["commit"], &running["plan_id"]));

    let seen = read_everything(service).await;
    has(&seen, &["terraform_data.app", "(sensitive value)"]);
    lacks(&seen, &["CANARY", TOKEN, "digest", "basis", "bundle/"]);
    page_and_narrow(world, service).await;
    cancel_a_plan(world, service).await;
}

/// Every route that the description has, for every run and environment, and every page.
async fn read_everything(service: &Service) -> String {
    let (description, mut seen) = (api(service, "/openapi.json").await, String::new());
    let paths = description["paths"].as_object().unwrap();
    assert_eq!(paths.len(), 11);
    for (path, methods) in paths {
        let (method, operation) = methods.as_object().unwrap().iter().next().unwrap();
        let ids = match path.trim_start_matches("/api/v1").split_once("/{id}") {
            Some((list, _)) => {
                items(service, list).await.iter().map(|item| word(item, "id")).chain(["no%00ne".into()]).collect()
            }
            None => vec![String::new()],
        };
        for id in ids {
            let ask = request(service, method.to_uppercase().parse().unwrap(), &path.replace("{id}", &id));
            let reply = send(ask.bearer_auth(TOKEN)).await;
            let expected = if id == "no%00ne" {
                404
            } else if method == "post" {
                409
            } else {
                200
            };
            assert_eq!(reply.status(), expected, "{path}");
            let kind = reply.headers()["content-type"].to_str().unwrap().split(';').next().unwrap().to_owned();
            let described = &operation["responses"][if expected == 200 { "200" } else { "default" }];
            let body = reply.text().await.unwrap();
            let value =
                if kind == "application/json" { serde_json::from_str(&body).unwrap() } else { Value::from(&*body) };
            holds(&description, &described["content"][&kind]["schema"], &value);
            assert!(!id.is_empty() || value["items"] != json!([]), "{path} has nothing to check");
            seen += &body;
        }
    }
    let mut pages = PAGES.map(str::to_owned).to_vec();
    for list in ["/runs", "/environments"] {
        pages.extend(items(service, list).await.iter().map(|item| format!("{list}/{}", word(item, "id"))));
    }
    for page in pages {
        seen += &text(get(service, &page).bearer_auth(TOKEN)).await;
    }
    seen
}

async fn page_and_narrow(world: &World, service: &Service) {
    for list in ["/runs", "/environments", "/pulls", "/locks", "/audit"] {
        let (all, mut paged, mut after) = (items(service, list).await, Vec::new(), String::new());
        loop {
            let page = api(service, &format!("{list}?limit=1{after}")).await;
            assert_eq!(page["items"].as_array().unwrap().len(), 1, "{list}");
            paged.push(page["items"][0].clone());
            let Some(next) = page["next"].as_str() else { break };
            after = format!("&after={next}");
        }
        assert_eq!(paged, all, "{list}");
        let path = world.host.repo_path();
        for name in [path.to_uppercase(), format!("forge/{path}"), "infra".into()] {
            assert_eq!(items(service, &format!("{list}?repository={name}")).await, all, "{list}");
        }
        for query in ["repository=acme/%25", "repository=nfra", "repository=%00'", "pull=77"] {
            assert_eq!(items(service, &format!("{list}?{query}")).await.len(), 0, "{list}?{query}");
        }
    }
    for (query, remedy) in [
        ("limit=201", "from 1 to 200"),
        ("pull=", "a number, such as 12"),
        ("after=x", "the `next` of the page before"),
        ("stage=done", "queued, running, finished"),
        ("pul=1", "repository, pull"),
    ] {
        let (status, body) = answer(get(service, &format!("/api/v1/runs?{query}")).bearer_auth(TOKEN)).await;
        assert_eq!(status, 400);
        has(&body, &[remedy]);
    }
    has(&text(get(service, "/runs?limit=1&pull=&utm=x").bearer_auth(TOKEN)).await, &["href=\"?limit=1&", "Next page"]);
}

async fn cancel_a_plan(world: &World, service: &Service) {
    let pull = world.open("b", &[("late/main.tf", THING), ("late/slow", "")]).await;
    let plan = run_at(service, pull.number, "running").await;
    for _ in 0..2 {
        let cancel = request(service, Method::POST, &format!("/api/v1/runs/{plan}/cancel")).bearer_auth(TOKEN);
        assert!(matches!(answer(cancel).await.0, 202 | 409));
    }
    has(&pull.planned().await, &["The plan was cancelled from the dashboard or the API"]);
    pull.ask("furrow help").await;
    world.at_rest().await;
    let runs = items(service, &format!("/runs?pull={}", pull.number)).await;
    assert_eq!(runs.iter().map(|run| word(run, "status")).collect::<Vec<_>>(), ["cancelled"]);
    assert_eq!(world.audit().await[2..], ["operator cancel late: allowed"]);
    pull.push(&[("late/slow", DELETE), ("late/more.tf", "")]).await;
    pull.new_id().await;
}
