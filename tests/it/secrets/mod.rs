//! Secrets that no plan of their own project marks.

mod copies;
mod failed_plans;
mod passed;

use serde_json::Value;

use crate::hosts::loopback_client;
use crate::world::{Pull, Settings, World};

const TOKEN: &str = "admin-token-5d2f8b17";
const ADMIN: Settings = Settings {
    server: "admin_token = { env = \"ADMIN\" }\npublic_url = \"https://furrow.example.com\"",
    repo: "allow_steps = true",
    env: &[("ADMIN", TOKEN)],
};

fn value(name: &str, expression: &str) -> String {
    format!("resource \"terraform_data\" \"{name}\" {{\n  input = {expression}\n}}\n")
}

async fn get(world: &World, path: &str) -> String {
    let reply = loopback_client().get(world.service.url() + path).bearer_auth(TOKEN).send().await.unwrap();
    reply.error_for_status().unwrap().text().await.unwrap()
}

async fn ids(world: &World, list: &str) -> Vec<String> {
    let page: Value = serde_json::from_str(&get(world, &format!("/api/v1/{list}")).await).unwrap();
    page["items"].as_array().unwrap().iter().map(|item| item["id"].as_str().unwrap().to_owned()).collect()
}

/// All that the forge, the dashboard, the API and the server's log show of a pull request.
async fn everything(world: &World, pull: &Pull<'_>) -> String {
    let mut seen = pull.comments().await.concat() + &world.service.log();
    seen += &world.follow_link(&pull.report().await.unwrap()).await.unwrap();
    for run in ids(world, &format!("runs?pull={}", pull.number)).await {
        for path in [format!("/runs/{run}"), format!("/runs/{run}/log"), format!("/api/v1/runs/{run}/report")] {
            seen += &get(world, &path).await;
        }
    }
    for environment in ids(world, "environments").await {
        seen += &get(world, &format!("/environments/{environment}")).await;
        seen += &get(world, &format!("/api/v1/environments/{environment}/outputs")).await;
    }
    seen
}
