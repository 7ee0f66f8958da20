//! `furrow setup`.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::Command;

use crate::hosts::{App, Host, Kind, Role};
use crate::world::{has, lacks};

/// Nothing listens there.
const HOME: &str = "http://127.0.0.1:1";

fn setup(host: &Host, dir: &Path) -> Command {
    let (mut command, kind) = (Command::new(env!("CARGO_BIN_EXE_furrow")), format!("{:?}", host.kind()).to_lowercase());
    command.args(["setup", &kind, &host.repo_path(), "--public-url", HOME, "--url", &host.url()]);
    command.current_dir(dir).env("NO_PROXY", "127.0.0.1").stdin(Stdio::null()).kill_on_drop(true);
    command
}

#[tokio::test]
async fn a_token_gives_a_server_file_its_secrets_and_the_webhook() {
    for (kind, name, is_old) in
        [(Kind::Gitea, "gitea", false), (Kind::GitLab, "gitlab", false), (Kind::GitLab, "gitlab", true)]
    {
        let (host, dir) = (Host::start(kind, &[]).await, tempfile::tempdir().unwrap());
        host.set_bot_role(Role::Admin).await;
        if is_old {
            host.fake().model().gitlab.is_old = true;
        }
        let run = async |token: &str| {
            let output =
                setup(&host, dir.path()).env(format!("{}_TOKEN", name.to_uppercase()), token).output().await.unwrap();
            (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
        };
        has(&run("").await.1, &["_TOKEN to a token of furrow's own account"]);
        has(&run("wrong").await.1, &["nothing was written"]);
        assert_eq!(dir.path().read_dir().unwrap().count(), 0);

        let (passed, said) = run(&host.bot_token()).await;
        has(&said, &["ok    webhook", "ok    fetch", "Nothing failed", "--trial"]);
        let secret = dir.path().join(format!("{name}-webhook-secret"));
        assert!(passed && secret.metadata().unwrap().permissions().mode() & 0o77 == 0);
        let secret = std::fs::read_to_string(secret).unwrap();
        assert_eq!(secret.starts_with("whsec_"), kind == Kind::GitLab && !is_old);
        lacks(&said, &[&secret, &host.bot_token()]);
        has(&run(&host.bot_token()).await.1, &["furrow.toml exists already"]);
    }
}

#[tokio::test]
async fn a_bot_that_may_not_make_the_webhook_fails_until_an_admin_lends_a_token() {
    let (host, dir) = (Host::start(Kind::Gitea, &[]).await, tempfile::tempdir().unwrap());
    let output = setup(&host, dir.path()).env("GITEA_TOKEN", host.bot_token()).output().await.unwrap();
    has(&String::from_utf8_lossy(&output.stdout), &["FAIL  webhook", "GITEA_ADMIN_TOKEN"]);
    assert!(!output.status.success());

    host.gitea().admin("PUT {repo}/collaborators/lead", json!({ "permission": "admin" })).await;
    let mut doctor = Command::new(env!("CARGO_BIN_EXE_furrow"));
    doctor.args(["doctor", "--fix"]).env("GITEA_ADMIN_TOKEN", host.token_of("lead")).env("NO_PROXY", "127.0.0.1");
    assert!(doctor.current_dir(dir.path()).output().await.unwrap().status.success());
}

#[tokio::test]
async fn a_browser_makes_the_app_from_a_manifest() {
    let (host, dir) = (Host::start(Kind::GitHub, &[]).await, tempfile::tempdir().unwrap());
    let mut furrow = setup(&host, dir.path()).args(["--listen", "127.0.0.1:0"]).stdout(Stdio::piped()).spawn().unwrap();
    let (mut output, mut said) = (BufReader::new(furrow.stdout.take().unwrap()), String::new());
    output.read_line(&mut said).await.unwrap();
    let browser = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build().unwrap();
    let page = browser.get(said.split(' ').nth(1).unwrap()).send().await.unwrap().text().await.unwrap();
    let attribute = |name: &str| {
        page.split(&format!("{name}=\"")).nth(1).unwrap().split('"').next().unwrap().replace("&#34;", "\"")
    };
    let (action, manifest) = (attribute("action"), serde_json::from_str::<Value>(&attribute("value")).unwrap());
    let state = action.strip_prefix(&format!("{}/organizations/acme/settings/apps/new?state=", host.url())).unwrap();
    assert_eq!(json!([manifest["public"], manifest["default_permissions"]["contents"]]), json!([false, "read"]));

    // What GitHub does with the form.
    let mut app = App::generate();
    app.events.retain(|event| manifest["default_events"].as_array().unwrap().contains(&json!(event)));
    (app.hook_url, app.is_installed) = (manifest["hook_attributes"]["url"].as_str().unwrap().to_owned(), false);
    let key = app.private_key.clone();
    host.fake().model().github.new_app = Some(("once".into(), app));
    let back = |state: &str| {
        browser.get(format!("{}?code=once&state={state}", manifest["redirect_url"].as_str().unwrap())).send()
    };
    assert_eq!(back("guess").await.unwrap().status(), 403);
    assert_eq!(
        back(state).await.unwrap().headers()["location"],
        format!("{}/apps/furrow-bot/installations/new", host.url())
    );
    assert_eq!(std::fs::read_to_string(dir.path().join("github-app.pem")).unwrap(), key);

    crate::hosts::until("it looks for the installation", async || {
        (host.fake().count("GET", "/installation") > 0).then_some(())
    })
    .await;
    host.fake().model().github.app.as_mut().unwrap().is_installed = true;
    output.read_to_string(&mut said).await.unwrap();
    has(&said, &["as furrow-bot[bot]", "ok    webhook", "Nothing failed"]);
    lacks(&said, &["PRIVATE KEY", &host.webhook_secret()]);
    assert!(furrow.wait().await.unwrap().success());
}
