//! Part of the benchmark: `scripts/bench search` runs it. It needs the store's cipher, which the scripts lack.

use std::time::{Duration, Instant};

use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use chacha20poly1305::{XChaCha20Poly1305, XNonce};
use serde_json::{Value, json};

use super::{ADMIN, TOKEN, get, text};
use crate::hosts::{Kind, until_within};
use crate::world::{KEY, Postgres, Service, Settings, World};

const RUNS: usize = 100_000;
const SECRET: &str = "resource \"terraform_data\" \"it\" { input = sensitive(\"a-password-91c4\") }";
const TYPES: [&str; 8] = [
    "aws_s3_bucket",
    "aws_iam_role",
    "aws_iam_role_policy",
    "aws_instance",
    "aws_subnet",
    "aws_route53_record",
    "aws_security_group_rule",
    "aws_lambda_function",
];
const QUERIES: [&str; 9] = [
    "module.service17.aws_s3_bucket.part3",
    "unique_50000",
    "aws_s3_bucket",
    "a",
    "lead project7 aws_iam",
    "nothing.here",
    "aws_subnet aws_instance",
    // The index offers 500 runs for it, none of which match.
    "module.service17.aws_ssm_parameter",
    "aws&pull=999999",
];

/// Copies a real apply, with ten addresses in each copy, over 200 projects and 10,000 pull requests, and its secret to
/// 1,000 states.
async fn fill(service: &Service) {
    let is_postgres = service.database().is_some();
    let select = if is_postgres { "SELECT encode(data, 'hex')" } else { "SELECT hex(data)" };
    let sealed =
        hex::decode(service.rows(&format!("{select} FROM runs WHERE plan IS NOT NULL")).await.remove(0)).unwrap();
    let (cipher, nonce) = (XChaCha20Poly1305::new_from_slice(&hex::decode(KEY).unwrap()).unwrap(), &sealed[..24]);
    let nonce = XNonce::try_from(nonce).unwrap();
    let mut run: Value =
        serde_json::from_slice(&cipher.decrypt(&nonce, Payload { msg: &sealed[24..], aad: b"run" }).unwrap()).unwrap();
    let copies = "WITH RECURSIVE states (n) AS (SELECT 1 UNION SELECT n + 1 FROM states WHERE n < 1000)
        INSERT INTO secrets SELECT repo, 'state' || n, changed_at, data FROM states, secrets";
    service.execute(copies).await;
    let start = jiff::Timestamp::now().as_millisecond() - 2_000_000_000;
    for batch in Vec::from_iter(0..RUNS).chunks(500) {
        let row = |&number: &usize| {
            let address = |at: usize| match at {
                0 => format!("aws_ssm_parameter.unique_{number}"),
                _ => format!(
                    "module.service{}.{}.part{}[\"eu\"]",
                    number % 200,
                    TYPES[(number / 200 + at) % 8],
                    (number / 7 + at) % 25
                ),
            };
            let (id, pull) = (format!("{number:020}"), number / 10 + 2);
            (run["id"], run["project"]) = (json!(id), json!(format!("project{}", number % 200)));
            run["subject"]["topic"]["pull"] = json!(pull);
            run["outcome"]["result"]["apply"]["objects"] =
                (0..10).map(|at| json!({ "address": address(at), "effect": "update" })).collect();
            let data = cipher.encrypt(&nonce, Payload { msg: run.to_string().as_bytes(), aad: b"run" }).unwrap();
            let data = hex::encode(nonce) + &hex::encode(data);
            let data = if is_postgres { format!("decode('{data}', 'hex')") } else { format!("x'{data}'") };
            let at = start + number as i64 * 1000;
            format!(
                "('{id}', 'forge/4711', 'forge/4711/pull/{pull}', {number}, 'state', 0, 'finished', 0, {at}, 1, {data})"
            )
        };
        let columns = "id, repo, subject, sequence, address, is_plan, status, priority, created_at, retired, data";
        service
            .execute(&format!(
                "INSERT INTO runs ({columns}) VALUES {}",
                Vec::from_iter(batch.iter().map(row)).join(",")
            ))
            .await;
    }
}

async fn measure(world: World, store: &str) {
    let service = &world.service;
    world.deploy("one", &[("prod/main.tf", SECRET)]).await;
    service.kill();
    fill(service).await;
    let began = Instant::now();
    world.restart().await;
    let is_done = async || {
        service
            .rows("SELECT id FROM runs WHERE id = '00000000000000000000' AND id IN (SELECT run FROM search_runs)")
            .await
            .pop()
    };
    until_within(Duration::from_secs(900), "the index is made", is_done).await;
    println!("| {store}: indexing {RUNS} runs | {:.0} s |", began.elapsed().as_secs_f32());
    let searches = QUERIES.map(|query| (format!("/runs?q={query}"), TOKEN));
    let for_nobody = ["/runs?q=aws", "/runs"].map(|path| (path.to_owned(), "token-for-another"));
    for (path, token) in searches.into_iter().chain(for_nobody) {
        let (mut times, mut found) = (Vec::new(), 0);
        for _ in 0..9 {
            let (request, began) = (get(service, &path).bearer_auth(token), Instant::now());
            found = text(request).await.matches("class=\"matches\"").count();
            times.push(began.elapsed().as_millis());
        }
        times.sort_unstable();
        let whose = if token == TOKEN { "" } else { ", for another repository" };
        println!("| {store}: `{path}`{whose} | {found} found in {} ms, at most {} |", times[4], times[8]);
    }
}

#[tokio::test]
#[ignore = "a benchmark"]
async fn search_in_a_large_store() {
    let repo = "[[api_token]]\nname = \"other\"\ntoken = { env = \"OTHER\" }\nrepos = [\"forge/acme/shop\"]";
    let env = [("ADMIN", TOKEN), ("KEY", KEY), ("OTHER", "token-for-another")];
    let settings = Settings { repo, env: &env, ..ADMIN };
    let server = format!("{}\nencryption_key = {{ env = \"KEY\" }}", ADMIN.server);
    measure(World::start_on_sqlite(Kind::GitHub, &[], Settings { server: &server, ..settings }).await, "SQLite").await;
    measure(World::start_replicas(Postgres::shared().await, 1, Kind::GitHub, &[], settings).await, "PostgreSQL").await;
}
