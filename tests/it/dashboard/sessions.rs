//! Signing out, and guessing the token.

use futures_util::future::join_all;

use super::access::post;
use super::{ADMIN, TOKEN, answer, get, send, text};
use crate::hosts::{Kind, until};
use crate::world::{Service, World, has};

async fn sign_in(service: &Service) -> String {
    let reply = send(post(service, "/sign-in", &format!("token={TOKEN}"))).await;
    reply.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_owned()
}

#[tokio::test]
async fn signing_out_voids_every_copy_of_that_cookie_and_no_other() {
    let world = World::start_with(Kind::GitHub, &[], ADMIN).await;
    let service = &world.service;
    let (cookie, other) = (sign_in(service).await, sign_in(service).await);
    let page = text(get(service, "/").header("cookie", &cookie)).await;
    let form = format!("form_key={}", &page.split("name=\"form_key\" value=\"").nth(1).unwrap()[..64]);
    assert_eq!(answer(post(service, "/sign-out", &form).header("cookie", &cookie)).await.0, 303);
    world.restart().await;
    let among_others = format!("theme=café; {other}; lang=de");
    for (cookie, status) in [(cookie, 401), (other, 200), (among_others, 200)] {
        assert_eq!(answer(get(service, "/").header("cookie", cookie.as_bytes())).await.0, status);
    }
}

#[tokio::test]
async fn most_of_a_flood_of_guesses_is_never_checked_and_a_session_goes_on() {
    let world = World::start_with(Kind::GitHub, &[], ADMIN).await;
    let service = &world.service;
    let cookie = sign_in(service).await;
    let guess = |number: usize| match number % 2 {
        0 => answer(get(service, "/api/v1/runs").bearer_auth(number)),
        _ => answer(post(service, "/sign-in", &format!("token={number}"))),
    };
    let meanwhile = async {
        until("guesses come", async || service.log().contains("a wrong token").then_some(())).await;
        text(get(service, "/").header("cookie", &cookie)).await
    };
    let (answers, _) = tokio::join!(join_all((0..200).map(guess)), meanwhile);
    let unchecked = answers.iter().filter(|(status, _)| *status == 429).count();
    assert!(unchecked > 100, "{unchecked}");
    assert_eq!(service.log().matches("a wrong token").count(), 200 - unchecked);
    text(get(service, "/api/v1/runs").bearer_auth(TOKEN)).await;
}

#[tokio::test]
async fn a_short_token_is_refused() {
    let world = World::start_with(Kind::GitHub, &[], ADMIN).await;
    world.service.kill();
    let mut command = world.service.command(&["serve"]);
    let output = command.env("ADMIN", "fifteen-letters").output().unwrap();
    has(&String::from_utf8_lossy(&output.stderr), &["at least 16 characters", "openssl rand"]);
}
