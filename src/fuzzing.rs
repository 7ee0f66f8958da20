//! The fuzz targets: each feeds one parser, and checks what must hold of anything that it accepts.
//!
//! Built only for `scripts/fuzz` and for the tests, which run the seeds.

use std::sync::{Arc, LazyLock};

use hmac::{Hmac, KeyInit, Mac};
use http::HeaderMap;
use sha2::Sha256;

use crate::command;
use crate::config::{ForgeAuth, ForgeConfig, ForgeKind, Layout, ProjectsFile, ServerConfig};
use crate::forge::{self, Forge, WebhookError};
use crate::model::Analysis;
use crate::plan::{Events, Plan, Secrets, State};
use crate::report::{self, ProjectReport, Report};

/// Panics on a fault. Returns whether the parser accepted the input.
pub type Target = fn(&[u8]) -> bool;

pub const TARGETS: [(&str, Target); 7] = [
    ("comment", comment),
    ("webhook", webhook),
    ("server", server),
    ("furrow_yaml", |input| projects("furrow.yaml", input)),
    ("atlantis_yaml", |input| projects("atlantis.yaml", input)),
    ("module", crate::source::fuzzing::module),
    ("plan", plan),
];

const SECRET: &str = "secret";

fn comment(input: &[u8]) -> bool {
    let addressed = |text: &str| command::addressed_lines(text, "furrow-bot[bot]", &["atlantis".to_owned()]);
    let text = String::from_utf8_lossy(input);
    let fence = "`".repeat(text.matches('`').count() + 3);
    assert_eq!(addressed(&format!("{fence}\n{text}\n{fence}")), [""; 0], "a command ran from inside a fence");

    let lines = addressed(&text);
    let parsed = (!lines.is_empty()).then(|| command::parse(&lines));
    if let Some(Err(refusal)) = &parsed {
        assert_eq!(addressed(&format!("**Not understood.** {refusal}")), [""; 0], "the refusal is itself a command");
    }
    matches!(parsed, Some(Ok(_)))
}

/// The first line names the event. The rest is signed, and given to every forge as JSON and as a form.
fn webhook(input: &[u8]) -> bool {
    static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());
    static FORGES: LazyLock<[Arc<dyn Forge>; 3]> = LazyLock::new(|| {
        let _inside = RUNTIME.enter();
        [ForgeKind::GitHub, ForgeKind::GitLab, ForgeKind::Gitea].map(|kind| {
            let (url, auth) = ("https://forge.invalid".parse().unwrap(), ForgeAuth::Token("token".into()));
            forge::connect(&ForgeConfig {
                name: "forge".into(),
                kind,
                url,
                auth,
                webhook_secret: SECRET.into(),
                oauth: None,
            })
            .unwrap()
        })
    });
    let mut parts = input.splitn(2, |byte| *byte == b'\n');
    let (Some(Ok(event)), Some(body)) = (parts.next().map(http::HeaderValue::from_bytes), parts.next()) else {
        return false;
    };
    let mut unsigned = HeaderMap::new();
    for name in ["x-github-event", "x-gitlab-event", "x-gitea-event"] {
        unsigned.insert(name, event.clone());
    }
    let mac = Hmac::<Sha256>::new_from_slice(SECRET.as_bytes()).unwrap().chain_update(body);
    let signature = hex::encode(mac.finalize().into_bytes());
    let mut as_json = unsigned.clone();
    as_json.insert("x-hub-signature-256", format!("sha256={signature}").parse().unwrap());
    as_json.insert("x-gitea-signature", signature.parse().unwrap());
    as_json.insert("x-gitlab-token", SECRET.parse().unwrap());
    let mut as_form = as_json.clone();
    as_form.insert("content-type", "application/x-www-form-urlencoded".parse().unwrap());

    let mut is_an_event = false;
    for forge in FORGES.iter() {
        assert!(matches!(forge.read_webhook(&unsigned, body), Err(WebhookError::Unauthentic)));
        for headers in [&as_json, &as_form] {
            let reading = forge.read_webhook(headers, body);
            assert!(!matches!(reading, Err(WebhookError::Unauthentic)));
            is_an_event |= matches!(reading, Ok(Some(_)));
        }
    }
    is_an_event
}

fn server(input: &[u8]) -> bool {
    // These keys would have it read whatever path the fuzzer makes up.
    if ["file", "policies", "atlantis_config", "signing_key"]
        .iter()
        .any(|key| String::from_utf8_lossy(input).contains(key))
    {
        return false;
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    // Wording the error is under test too.
    ServerConfig::load(file.path()).map_err(|error| error.to_string()).is_ok()
}

fn projects(name: &str, input: &[u8]) -> bool {
    let roots = vec!["infra/network", "infra/preview"];
    let (files_matching, settings) =
        (&|_: &str| ["infra/network/envs/prod.tfvars".to_owned()].into(), &Default::default());
    let layout = Layout {
        modules: roots.clone(),
        roots,
        has_file: &|_| true,
        files_matching,
        settings,
        is_servers_file: false,
        units: [].into(),
    };
    let listed = ProjectsFile::new(name, input).read().and_then(|manifest| manifest.list(&layout));
    let Ok(listing) = listed.map_err(|error| error.to_string()) else {
        return false;
    };
    for dir in listing.entries.iter().map(|entry| &entry.dir) {
        assert!(!dir.starts_with('/') && dir.split('/').all(|part| part != ".."), "{dir:?} leaves the repository");
    }
    true
}

/// The same bytes are also read as a state, and as the engine's events.
fn plan(input: &[u8]) -> bool {
    const LIMIT: usize = 3000;
    let known = Secrets::default();
    let events = Events::read(input, &known);
    std::hint::black_box((&events, State::read(input, &known).is_ok()));
    let Ok(plan) = Plan::read(input, &known) else {
        return false;
    };
    std::hint::black_box((plan.digest(), serde_json::to_string(&report::json(&plan, &Analysis::default())).unwrap()));
    let projects = vec![ProjectReport { plan: Some(plan), ..ProjectReport::default() }];
    let report = Report { projects, ..Report::default() };
    assert!(report.markdown(LIMIT).chars().count() <= LIMIT, "the comment is over its limit");
    assert!(!report.text(false).contains('\u{1b}'), "the plan's text reaches the terminal as a control code");
    true
}

#[test]
fn every_seed_is_handled_and_each_target_accepts_some() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    for (name, target) in TARGETS {
        let seeds = if name == "plan" { root.join("tests/plans") } else { root.join("fuzz/seeds").join(name) };
        let seeds = seeds.read_dir().unwrap().map(|file| std::fs::read(file.unwrap().path()).unwrap());
        assert_ne!(seeds.filter(|seed| seed.len() < 1 << 14 && target(seed)).count(), 0, "{name}");
    }
}
