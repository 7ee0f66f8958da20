//! Runs' identity tokens, against verifiers that check them.

mod aws;
mod refusals;
mod vault;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::Value;

use crate::hosts::{Files, Kind, loopback_client};
use crate::world::{Settings, World, has};

const NO_ISSUER_YET: &str = "https://id.example.com";

pub fn claims(token: &str) -> Value {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap()).unwrap()).unwrap()
}

/// A world whose `public_url`, and so its issuer, is where it listens.
async fn issuing(files: Files<'_>, settings: Settings<'_>) -> World {
    let server = format!("public_url = {NO_ISSUER_YET:?}\n{}", settings.server);
    let world = World::start_with(Kind::GitHub, files, Settings { server: &server, ..settings }).await;
    world.service.reconfigure(NO_ISSUER_YET, &world.service.url());
    has(&world.service.reload().await, &["reloaded"]);
    world
}

async fn get(url: &str) -> Value {
    loopback_client().get(url).send().await.unwrap().error_for_status().unwrap().json().await.unwrap()
}
