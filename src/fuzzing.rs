//! The fuzz targets: each feeds one parser, and checks what must hold of anything that it accepts.
//!
//! Built only for `scripts/fuzz` and for the tests, which run the seeds.

use std::fmt::{Debug, Display};
use std::hint::black_box;
use std::io::Write;
use std::str::FromStr;
use std::sync::{Arc, LazyLock};

use flate2::Compression;
use flate2::write::GzEncoder;
use hmac::{Hmac, KeyInit, Mac};
use http::HeaderMap;
use serde_json::{Value, json};
use sha2::Sha256;

use crate::command::{self, Command, Verb};
use crate::config::{
    AtlantisServer, ForgeAuth, ForgeConfig, ForgeKind, Layout, ProjectsFile, ScanSettings, ServerConfig,
};
use crate::forge::{self, Forge, WebhookError};
use crate::identity::{self, Phase, Principal};
use crate::model::{Analysis, Backend, Constraint, Period, RunId, StateAddress, Subject, Version};
use crate::plan::{Address, ApplyLog, Events, Plan, Secrets, State, block_address};
use crate::pod::protocol::{self, Ending, Work};
use crate::report::{self, ProjectReport, Report};
use crate::runner::{self, RunDir};
use crate::store::Cursor;
use crate::{findings, runs, service, source, web};

/// Panics on a fault. Returns whether the parser accepted the input.
pub type Target = fn(&[u8]) -> bool;

pub const TARGETS: [(&str, Target); 19] = [
    ("comment", comment),
    ("webhook", webhook),
    ("server", server),
    ("furrow_yaml", |input| projects("furrow.yaml", input, &ScanSettings::default())),
    ("atlantis_yaml", |input| projects("atlantis.yaml", input, &ScanSettings::default())),
    ("atlantis_server", atlantis_server),
    ("module", source::fuzzing::module),
    // These two differ only in their seeds.
    ("repository", |input| source::fuzzing::repository(&files(&text(input)))),
    ("terragrunt", |input| source::fuzzing::repository(&files(&text(input)))),
    ("values", |input| values(&text(input))),
    ("backend", |input| backend(&text(input))),
    ("checkout", |input| runner::fuzzing::checkout(&text(input))),
    ("secrets", |input| runner::fuzzing::secrets(&text(input))),
    ("plan", plan),
    ("output", output),
    ("edits", findings::fuzzing::edits),
    ("proxy", |input| runs::fuzzing::proxy(&text(input))),
    ("pod", pod),
    ("dashboard", |input| dashboard(&text(input))),
];

const SECRET: &str = "secret";

fn text(input: &[u8]) -> String {
    String::from_utf8_lossy(input).into_owned()
}

/// The path and the text of each file in an input that has several. Each starts with a line `=== PATH`.
fn files(text: &str) -> Vec<(&str, &str)> {
    text.split("=== ").skip(1).filter_map(|file| file.split_once('\n')).collect()
}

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
    if let Some(Ok(Command { verb: Verb::Plan { scope, .. }, .. })) = &parsed {
        // The engine reads no option after the first operand.
        let first = scope.edit.as_ref().map(|edit| edit.operands()[0]);
        assert!(first.is_none_or(|it| !it.starts_with('-')), "the engine would take {first:?} for an option");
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

/// The server's `repos.yaml`, and then a repository's `atlantis.yaml` under it.
fn atlantis_server(input: &[u8]) -> bool {
    let text = text(input);
    let [(_, own), (_, of_repository), ..] = files(&text)[..] else { return false };
    let read = AtlantisServer::read(&ProjectsFile::new("repos.yaml", own.as_bytes()));
    let Ok(server) = read.map_err(|error| error.to_string()) else { return false };
    let settings = ScanSettings { atlantis: Some(server.for_repo("forge.invalid/acme/infra")), ..Default::default() };
    black_box((settings.base_rules(), settings.atlantis_files()));
    projects("atlantis.yaml", of_repository.as_bytes(), &settings)
}

fn projects(name: &str, input: &[u8], settings: &ScanSettings) -> bool {
    let roots = vec!["infra/network", "infra/preview"];
    let files_matching = &|_: &str| ["infra/network/envs/prod.tfvars".to_owned()].into();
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
    black_box((&events, State::read(input, &known).is_ok()));
    let Ok(plan) = Plan::read(input, &known) else {
        return false;
    };
    black_box((plan.digest(), serde_json::to_string(&report::json(&plan, &Analysis::default())).unwrap()));
    let projects = vec![ProjectReport { plan: Some(plan), ..ProjectReport::default() }];
    let report = Report { projects, ..Report::default() };
    assert!(report.markdown(LIMIT).chars().count() <= LIMIT, "the comment is over its limit");
    assert!(!report.text(false).contains('\u{1b}'), "the plan's text reaches the terminal as a control code");
    true
}

/// The short texts: an address, a version constraint, a duration, a subject, a page's cursor, a name, a token.
fn values(text: &str) -> bool {
    let address = Address::parse(text);
    let segments = Vec::from_iter(address.segments.iter().map(|segment| [segment.name, segment.key].concat()));
    assert_eq!(segments.join(".") + address.after(address.last()), text, "a part of the address is lost");
    assert!(!block_address(text).contains('['), "a block's address has a key");
    for prefix in address.prefixes() {
        assert!(address.is_within(&Address::parse(prefix)), "`-target={prefix}` would not select it");
    }
    black_box((address.indexes().count(), Version::of_release(text), identity::run_named_by(text.as_bytes())));

    let constraints = Vec::from_iter([Constraint::parse(text), Constraint::of_name(text)].into_iter().flatten());
    for constraint in &constraints {
        let lowest = constraint.lowest_from(Version(0, 0, 0));
        for allowed in [Version(1, 5, 7), Version(1, 9, 0)].into_iter().filter(|it| constraint.allows(*it)) {
            assert!(lowest.is_some_and(|lowest| lowest <= allowed), "{allowed} is below the lowest of {constraint}");
            assert!(constraint.exact().is_none_or(|only| only == allowed), "{constraint} is not exact");
        }
    }

    let (forge, repo_path, project) = ("forge", text, Some(text));
    let subject = Principal { forge, repo_path, project, ephemeral: true, phase: Phase::Plan }.to_string();
    assert_eq!(subject.matches(':').count(), 7, "a name has added a field to {subject:?}");
    assert!(!subject.contains(&format!(":{}:", identity::NEW_PROJECT)), "a name passes for a new project");

    reads_back::<Period>(text) | reads_back::<Subject>(text) | reads_back::<Cursor>(text) | !constraints.is_empty()
}

fn reads_back<T: FromStr + Display + PartialEq + Debug>(text: &str) -> bool {
    let Ok(value) = text.parse::<T>() else { return false };
    assert_eq!(value.to_string().parse::<T>().ok(), Some(value), "it is not read as it is written");
    true
}

/// The backend that `init` records. Text that is no JSON is the address of an `http` one, and of a `pg` one.
fn backend(text: &str) -> bool {
    runner::fuzzing::recorded_backend(text);
    let backends = match serde_json::from_str::<Value>(text) {
        Ok(record) => vec![record["backend"].clone()],
        Err(_) => ["http", "pg"].map(|it| json!({"type": it, "config": {"address": text, "conn_str": text}})).into(),
    };
    let mut is_located = false;
    for recorded in backends {
        let mut backend = Backend::from_json(recorded["type"].as_str().unwrap_or_default(), &recorded["config"]);
        let address = |backend: &Backend, workspace| StateAddress::of(backend, workspace, &|_| None);
        let Some(blue) = address(&backend, "blue") else { continue };
        // Such a backend may name its one workspace itself.
        if !backend.is_cloud() {
            assert_ne!(address(&backend, "green").as_ref(), Some(&blue), "two workspaces share a state");
        }
        backend.settings.extend(["password", "secret_key", "token"].map(|key| (key.into(), Some(SECRET.into()))));
        assert_eq!(address(&backend, "blue"), Some(blue), "a new credential has moved the state");
        is_located = true;
    }
    is_located
}

/// What the engine or Terragrunt prints during a run.
fn output(input: &[u8]) -> bool {
    const KNOWN: &str = "hunter2-hunter2";
    for diagnostic in Events::read(input, &Secrets::new([KNOWN.to_owned()])).diagnostics {
        let texts = [diagnostic.address, diagnostic.file, diagnostic.snippet].into_iter().flatten();
        let mut texts = texts.chain([diagnostic.summary, diagnostic.detail]);
        assert!(!texts.any(|text| text.contains(KNOWN)), "a diagnostic shows a secret");
    }
    runs::fuzzing::live_log(&text(input));
    runner::fuzzing::printed(&text(input)) | !ApplyLog::read(input).objects.is_empty()
}

/// A pod's template or status, and what it and the service send each other. Its files are packed as a run's result.
fn pod(input: &[u8]) -> bool {
    if let Ok(protocol::Report { live: Some(live), .. }) = serde_json::from_slice(input) {
        black_box(Vec::from_iter(live.printed.iter().map(|it| live.given.redact(&live.found.redact(&it.text)))));
    }
    let (text, mut archive) = (text(input), tar::Builder::new(Vec::new()));
    for (path, content) in files(&text) {
        // `set_path` would refuse the names that matter most.
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name.iter_mut().zip(path.bytes()).for_each(|(place, byte)| *place = byte);
        header.set_size(content.len() as u64);
        header.set_cksum();
        archive.append(&header, content.as_bytes()).unwrap();
    }
    let (archive, mut packed) = (archive.into_inner().unwrap(), GzEncoder::new(Vec::new(), Compression::none()));
    black_box((Work::unpack(input).is_ok(), Work::unpack(&archive).is_ok()));
    packed.write_all(&archive).unwrap();

    let data_dir = tempfile::tempdir().unwrap();
    let dir = RunDir::without_checkout(data_dir.path(), &RunId("1".into()));
    let is_a_result = Ending::unpack(&packed.finish().unwrap(), &dir).is_ok();
    for above in dir.control.ancestors().skip(1).take_while(|above| above.starts_with(&data_dir)) {
        let mut entries = above.read_dir().into_iter().flatten().flatten();
        assert!(entries.all(|entry| dir.control.starts_with(entry.path())), "a result has left its directory");
    }
    runs::fuzzing::pod(input) | is_a_result
}

/// The first line is a search. The rest is a report, a log, and a run's name with its addresses.
fn dashboard(text: &str) -> bool {
    let Some((typed, rest)) = text.split_once('\n') else { return false };
    web::fuzzing::markup(typed, rest);
    let mut lines = rest.lines();
    service::search::fuzzing::search(typed, lines.next().unwrap_or_default(), &Vec::from_iter(lines))
}

#[test]
fn the_script_and_the_manual_have_every_target() {
    let (script, manual) = (include_str!("../scripts/fuzz"), include_str!("../docs/reliability.md"));
    let listed = script.split_once("all=(").and_then(|(_, rest)| rest.split_once(')')).unwrap().0;
    assert_eq!(Vec::from_iter(listed.split_whitespace()), TARGETS.map(|(name, _)| name));
    for (name, _) in TARGETS {
        assert!(manual.contains(&format!("`{name}`")), "{name}");
    }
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
