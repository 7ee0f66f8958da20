//! The `s3` backend of both engines, against an STS that holds each token against furrow's keys and trust policy.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents};
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Form, Router};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use super::{claims, get, issuing};
use crate::fidelity::s3::S3;
use crate::hosts::serve;
use crate::runs::plain;
use crate::world::{Settings, has};

const CREDENTIALS: &str = "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>\
    <AccessKeyId>fake-id</AccessKeyId><SecretAccessKey>fake-key</SecretAccessKey><SessionToken>fake</SessionToken>\
    <Expiration>2099-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleWithWebIdentityResult>\
    </AssumeRoleWithWebIdentityResponse>";
const DENIED: &str = "<ErrorResponse><Error><Code>AccessDenied</Code><Message>Not authorized to perform \
    sts:AssumeRoleWithWebIdentity</Message></Error></ErrorResponse>";

#[derive(Default)]
struct Sts {
    /// The conditions of each role's trust policy, by its name.
    trust: BTreeMap<String, Value>,
    assumed: Vec<String>,
}

async fn is_signed(token: &str, issuer: &str) -> bool {
    let decode = |text: &str| BASE64_URL_SAFE_NO_PAD.decode(text).unwrap();
    let (signed, signature) = token.rsplit_once('.').unwrap();
    let header: Value = serde_json::from_slice(&decode(signed.split('.').next().unwrap())).unwrap();
    let keys =
        get(get(&format!("{issuer}/.well-known/openid-configuration")).await["jwks_uri"].as_str().unwrap()).await;
    let key = keys["keys"].as_array().unwrap().iter().find(|key| key["kid"] == header["kid"]).unwrap();
    let [n, e] = ["n", "e"].map(|part| decode(key[part].as_str().unwrap()));
    RsaPublicKeyComponents { n, e }.verify(&RSA_PKCS1_2048_8192_SHA256, signed.as_bytes(), &decode(signature)).is_ok()
}

async fn assume(
    State(sts): State<Arc<Mutex<Sts>>>,
    Form(form): Form<BTreeMap<String, String>>,
) -> (StatusCode, &'static str) {
    let (token, role) = (&form["WebIdentityToken"], form["RoleArn"].rsplit('/').next().unwrap());
    let (claims, now) = (claims(token), jiff::Timestamp::now().as_second());
    let host = claims["iss"].as_str().unwrap().strip_prefix("http://").unwrap();
    let trust = sts.lock().unwrap().trust[role].clone();
    let is_trusted = |claim: &str| trust[format!("{host}:{claim}")].as_array().unwrap().contains(&claims[claim]);
    let is_current = (claims["nbf"].as_i64().unwrap()..claims["exp"].as_i64().unwrap()).contains(&now);
    if !(is_trusted("aud") && is_trusted("sub") && is_current && is_signed(token, &format!("http://{host}")).await) {
        return (StatusCode::FORBIDDEN, DENIED);
    }
    sts.lock().unwrap().assumed.push(role.to_owned());
    (StatusCode::OK, CREDENTIALS)
}

fn root(name: &str) -> String {
    let settings = "bucket = \"states\"\n use_path_style = true\n skip_credentials_validation = true\n skip_requesting_account_id = true";
    format!("terraform {{\n backend \"s3\" {{\n key = \"{name}\"\n {settings}\n }}\n}}\n")
}

#[tokio::test]
async fn the_s3_backend_assumes_the_role_of_its_phase_and_a_pull_request_cannot_name_itself() {
    let (s3, sts) = (S3::start().await, Arc::<Mutex<Sts>>::default());
    let url = serve(Router::new().route("/", post(assume)).with_state(sts.clone())).await;
    let mut env = BTreeMap::from_iter(s3.variables().into_iter().filter(|(name, _)| !name.contains("ACCESS_KEY")));
    env.extend(["AWS_ENDPOINT_URL_STS", "AWS_STS_ENDPOINT"].map(|name| (name.to_owned(), url.clone())));
    let role = |name: &str| format!("\"arn:aws:iam::123456789012:role/{name}\"");
    let repo = format!(
        "[[repo.credentials]]\nidentity.aws = {{ plan_role = {}, apply_role = {} }}\n[repo.credentials.env]\n{}",
        role("read"),
        role("write"),
        toml::to_string(&env).unwrap()
    );
    let projects = "projects: [{dir: a}, {dir: b, engine: terraform}]";
    let files = [("furrow.yaml", projects), ("a/backend.tf", &root("a")), ("b/backend.tf", &root("b"))];
    let world = issuing(&files, Settings { repo: &repo, ..Settings::default() }).await;
    let words = shell_words::split(&world.succeeds("identity").await).unwrap();
    for command in words.windows(4).filter(|words| words[0] == "--role-name") {
        let policy: Value = serde_json::from_str(&command[3]).unwrap();
        assert_eq!(policy["Statement"][0]["Action"], json!("sts:AssumeRoleWithWebIdentity"));
        sts.lock()
            .unwrap()
            .trust
            .insert(command[1].clone(), policy["Statement"][0]["Condition"]["StringEquals"].clone());
    }
    let assumed = || {
        let mut roles = std::mem::take(&mut sts.lock().unwrap().assumed);
        roles.dedup();
        roles
    };

    let pull = world.open("a", &[("a/main.tf", &plain("a")), ("b/main.tf", &plain("b"))]).await;
    has(&pull.planned().await, &["2 to create"]);
    assert_eq!(assumed(), ["read"]);
    pull.apply().await;
    assert_eq!((assumed(), s3.keys()), (vec!["write".to_owned()], vec!["a".to_owned(), "b".to_owned()]));

    let disguised = [
        ("furrow.yaml", "projects: [{dir: c, name: a}, {dir: a, name: c}, {dir: b, engine: terraform}]"),
        ("c/main.tf", &root("c")),
    ];
    let pull = world.open("b", &disguised).await;
    has(
        &pull.planned().await,
        &["AccessDenied", ":project:%new:kind:standing:phase:plan", "does not have this project yet"],
    );
}
