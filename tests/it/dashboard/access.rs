//! Who may see what: strangers, holders of a link, and admins.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use chacha20poly1305::{XChaCha20Poly1305, XNonce};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::{ADMIN, PAGES, PUBLIC_URL, THING, TOKEN, answer, get, items, link_in, request, send, text, word};
use crate::hosts::{Kind, loopback_client, until};
use crate::world::{Cloud, Service, World, has, lacks};

const MARKED: &str = "variable \"password\" {\n default = \"CANARY-shared\"\n sensitive = true\n}\n\
                      resource \"terraform_data\" \"marked\" {\n input = var.password\n}\n";
const UNMARKED: &str = "resource \"terraform_data\" \"unmarked\" {\n for_each = toset([\"CANARY-shared\"])\n}\n";

pub(super) fn post(service: &Service, path: &str, form: &str) -> RequestBuilder {
    request(service, Method::POST, path)
        .header("content-type", "application/x-www-form-urlencoded")
        .body(form.to_owned())
}

/// A token in the format that every release must read, which expires in so many seconds.
fn token(service: &Service, purpose: &str, about: &str, seconds: i64) -> String {
    let file = service
        .database()
        .map_or(service.data_dir().join("key"), |_| service.config_file().with_file_name("encryption_key"));
    let key = hex::decode(std::fs::read_to_string(file).unwrap().trim()).unwrap();
    let (nonce, claim) = ([7; 24], json!([about, jiff::Timestamp::now().as_second() + seconds]).to_string());
    let cipher = XChaCha20Poly1305::new_from_slice(&key).unwrap();
    let sealed = cipher.encrypt(&XNonce::from(nonce), Payload { msg: claim.as_bytes(), aad: purpose.as_bytes() });
    BASE64_URL_SAFE_NO_PAD.encode([&nonce[..], &sealed.unwrap()].concat())
}

#[tokio::test]
async fn a_stranger_sees_nothing_and_a_link_opens_its_own_alone() {
    let world = World::start_with(Kind::GitLab, &[], ADMIN).await;
    let service = &world.service;
    let one = world.open("one", &[("alone/main.tf", THING)]).await;
    let many = world.open("many", &[("marks/main.tf", MARKED), ("copies/main.tf", UNMARKED)]).await;
    let (_, report_link) = (one.planned().await, link_in(&many.planned().await));
    let run_link = world.host.status_url(&one.head(), "furrow/plan").await.unwrap().replace(PUBLIC_URL, "");
    let (run, key) = run_link.split_once('?').unwrap();
    let other = items(service, &format!("/runs?pull={}", many.number)).await.remove(0);
    let (environment, other) = (word(&other, "environment"), format!("/runs/{}", word(&other, "id")));

    let own = send(get(service, &run_link)).await;
    assert_eq!(own.headers()["referrer-policy"], "no-referrer");
    has(own.headers()["content-security-policy"].to_str().unwrap(), &["default-src 'none'", "frame-ancestors 'none'"]);
    let own = own.text().await.unwrap();
    has(&own, &["terraform_data.thing", "Plan to create", "/-/merge_requests/"]);
    lacks(&own, &["marks", "environments/", "Audit"]);
    has(&text(get(service, &format!("{run}/log?{key}"))).await, &["terraform_data.thing: Plan to create"]);
    let details =
        [format!("/environments/{environment}"), "/report".into(), "/api/v1/runs".into(), format!("/api/v1{run}")];
    let others = [other.clone(), format!("{other}/log"), "/runs/none".into()];
    for path in PAGES.map(str::to_owned).iter().chain(&details).chain(&others) {
        let with_key = if others.contains(path) { 404 } else { 401 };
        for (ask, status) in [
            (get(service, path), 401),
            (get(service, path).bearer_auth(&TOKEN[1..]), 401),
            (get(service, path).header("cookie", key.replace("key=", "furrow_session=")), 401),
            (get(service, &format!("{path}?{key}")), with_key),
        ] {
            let (got, body) = answer(ask).await;
            assert_eq!(got, status, "{path}: {body}");
            lacks(&body, &["acme", "alone", "marks", "copies"]);
        }
    }
    assert_eq!(answer(post(service, &format!("{run}/cancel?{key}"), "")).await.0, 401);

    // One link serves many runs. What one project marks stays hidden on the other's own page.
    let page = text(get(service, &report_link).header("accept", "text/html")).await;
    let mut seen = text(get(service, &report_link)).await + &page;
    let links: Vec<&str> = page.split("href=\"../runs/").skip(1).map(|rest| rest.split('"').next().unwrap()).collect();
    assert_eq!(links.len(), 2);
    for link in links {
        seen += &text(get(service, &format!("/runs/{link}"))).await;
    }
    has(&seen, &["Log of run", "unmarked[&quot;(sensitive value)&quot;]: Plan to create"]);
    lacks(&seen, &["CANARY", "alone"]);

    // It stays hidden in a plan that is kept, while the project that marks it has none.
    many.push(&[("marks/main.tf", "resource {")]).await;
    let seen = many.planned().await + &text(get(service, &report_link)).await;
    has(&seen, &["is kept from commit", "unmarked[\"(sensitive value)\"] will be created", "Log of run"]);
    lacks(&seen, &["CANARY"]);

    let subject = service.rows("SELECT subject FROM runs").await.remove(0);
    for (seconds, status) in [(600, 200), (-1, 404)] {
        let key = token(service, "run link", run.trim_start_matches("/runs/"), seconds);
        assert_eq!(answer(get(service, &format!("{run}?key={key}"))).await.0, status);
        let report = format!("/reports/{}", token(service, "link", &subject, seconds));
        assert_eq!(answer(get(service, &report)).await.0, status);
    }

    // Without `admin_token`, links are all that works.
    service.reconfigure("admin_token", "# admin_token");
    world.restart().await;
    for path in PAGES.into_iter().chain([other.as_str(), "/api/v1/runs"]) {
        let (_, body) = answer(get(service, path).bearer_auth(TOKEN)).await;
        has(&body, &["To turn it on", "admin_token"]);
        lacks(&body, &["acme", "alone", "<form"]);
    }
    has(&text(get(service, &run_link)).await, &["terraform_data.thing"]);
}

#[tokio::test]
async fn a_session_needs_its_own_forms_and_ends_with_its_token() {
    let world = World::start_with(Kind::GitHub, &[], ADMIN).await;
    let service = &world.service;
    let sign_in = |next: &str| post(service, "/sign-in", &format!("token=+{TOKEN}%0A&next={next}"));
    let reply = send(sign_in("//example.com/").header("x-forwarded-proto", "https")).await;
    assert_eq!(reply.headers()["location"], ".///example.com/");
    let (cookie, flags) = reply.headers()["set-cookie"].to_str().unwrap().split_once(';').unwrap();
    assert_eq!(flags, " HttpOnly; SameSite=Lax; Secure");
    lacks(cookie, &[TOKEN]);
    assert_eq!(send(sign_in("a%0D%0Ab")).await.headers()["location"], "./");
    assert_eq!(answer(sign_in("").header("sec-fetch-site", "cross-site")).await.0, 403);

    let page = text(get(service, "/").header("cookie", format!("other=1; {cookie}"))).await;
    let key = format!("form_key={}", &page.split("name=\"form_key\" value=\"").nth(1).unwrap()[..64]);
    for (path, form, site, status) in [
        ("/runs/none/cancel", key.as_str(), "same-origin", 404),
        ("/runs/none/cancel", &key, "same-site", 403),
        ("/runs/none/cancel", "form_key=", "same-origin", 403),
        ("/api/v1/runs/none/cancel", &key, "same-origin", 403),
        ("/sign-out", "", "same-origin", 403),
    ] {
        let ask = post(service, path, form).header("cookie", cookie).header("sec-fetch-site", site);
        assert_eq!(answer(ask).await.0, status, "{path} {form} {site}");
    }
    assert_eq!(answer(get(service, "/runs/none/cancel").bearer_auth(TOKEN)).await.0, 405);

    world.restart().await;
    has(&text(get(service, "/").header("cookie", cookie)).await, &["Nothing needs anybody"]);
    std::fs::write(service.config_file().with_file_name("token"), "another token, as long").unwrap();
    service.reconfigure("{ env = \"ADMIN\" }", "{ file = \"token\" }");
    world.restart().await;
    assert_eq!(answer(get(service, "/").header("cookie", cookie)).await.0, 401);
    has(
        &text(get(service, "/").header("authorization", "bearer another token, as long")).await,
        &["Nothing needs anybody"],
    );
}

#[tokio::test]
async fn a_status_links_to_its_run_while_that_is_still_going() {
    let (cloud, world) = tokio::join!(Cloud::start(), World::start_with(Kind::Gitea, &[], ADMIN));
    let pull = world.open("a", &[("prod/main.tf", &cloud.resource("web"))]).await;
    let id = pull.new_id().await;
    cloud.hold(true);
    pull.say(&format!("furrow apply {id}")).await;
    cloud.sees("create/default/web").await;
    let host = &world.host;
    let url = format!("{}/api/v1/repos/{}/statuses/{}", host.url(), host.repo_path(), pull.head());
    let listed = until("the status says so", async || {
        Some(text(loopback_client().get(&url).bearer_auth(host.bot_token())).await).filter(|it| it.contains("Applying"))
    });
    let statuses: Vec<Value> = serde_json::from_str(&listed.await).unwrap();
    for (description, title) in [("Planning", "<title>Plan prod"), ("Applying", "<title>Apply prod")] {
        let status = statuses.iter().find(|status| status["description"] == description).unwrap();
        has(&text(get(&world.service, &word(status, "target_url").replace(PUBLIC_URL, ""))).await, &[title]);
    }
    cloud.hold(false);
    pull.is_told("**Applied**").await;
}
