//! Runs' identity tokens, against verifiers that check them.

mod aws;
mod refusals;
mod vault;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::Value;

use crate::hosts::{Files, Kind, loopback_client};
use crate::world::{Postgres, Settings, World, has, lacks};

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

#[tokio::test]
async fn replicas_that_are_asked_at_once_agree_on_one_key_and_the_store_has_it_sealed() {
    let settings = Settings { server: "issuer = \"https://id.example.com/\"", ..Settings::default() };
    let world = World::start_replicas(Postgres::shared().await, 2, Kind::GitHub, &[], settings).await;
    let [one, other] = [0, 1].map(|index| format!("{}/.well-known/jwks.json", world.replicas()[index].url()));
    let (keys, others) = tokio::join!(get(&one), get(&other));
    assert_eq!((keys["keys"].as_array().unwrap().len(), &keys), (1, &others));
    lacks(&world.service.rows("SELECT encode(data, 'escape') FROM signing_keys").await[0], &["pkcs8", "modulus"]);
    let discovery = get(&one.replace("jwks.json", "openid-configuration")).await;
    assert_eq!(discovery["jwks_uri"], "https://id.example.com/.well-known/jwks.json");
}
