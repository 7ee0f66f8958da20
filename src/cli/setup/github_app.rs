//! Leads a browser through making and installing a GitHub App, from a page on this machine.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use askama::Template;
use axum::Router;
use axum::extract::Query;
use axum::response::{Html, IntoResponse, Redirect};
use axum::routing::get;
use http::StatusCode;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

use super::files::Files;
use crate::cli::print;
use crate::config::ForgeAuth;
use crate::forge::manifest::Manifest;
use crate::forge::{self, ForgeError};
use crate::runtime::random_seed;

/// GitHub gives the whole exchange an hour.
const PATIENCE: Duration = Duration::from_secs(3600);
const POLL: Duration = Duration::from_secs(2);
/// GitHub's limit for an App's name.
const NAME_LIMIT: usize = 34;

#[derive(clap::Args)]
#[group(id = "app")]
#[command(next_help_heading = "GitHub")]
pub struct Args {
    /// OWNER is your own account, not an organisation
    #[arg(long)]
    personal: bool,
    /// Let the App write code, which only the comment `furrow fix` needs
    #[arg(long)]
    push_fixes: bool,
    /// Where to serve the page that starts it
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:4142")]
    listen: SocketAddr,
}

#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<!doctype html><meta charset="utf-8"><title>furrow setup</title>
<h1>Create furrow's GitHub App</h1>
<p>GitHub lets you change its name first. You then choose the repositories to install it on.
<form method="post" action="{{ action }}">
<input type="hidden" name="manifest" value="{{ manifest }}"><button>Go to GitHub</button>
</form>
<pre>{{ manifest }}</pre>"#
)]
struct Page {
    action: String,
    manifest: String,
}

pub async fn create(args: &super::Args, files: &Files<'_>) -> Result<()> {
    let (web, webhook_url, app) = (args.web()?, args.webhook_url(), &args.app);
    let owner = args.repository.split('/').next().unwrap_or_default();
    let manifest = Manifest {
        web: &web,
        organisation: (!app.personal).then_some(owner),
        name: &String::from_iter(format!("furrow-{owner}").chars().take(NAME_LIMIT)),
        home: args.home(),
        webhook_url: &webhook_url,
        pushes_fixes: app.push_fixes,
    };
    let listener = TcpListener::bind(app.listen).await;
    let listener =
        listener.with_context(|| format!("cannot listen on {}; give --listen another address", app.listen))?;
    // Only whoever sees this terminal knows it, so nobody else can hand furrow an App of their own.
    let (address, state) = (listener.local_addr()?, random_seed()?.prefix(32));
    let json = serde_json::to_string_pretty(&manifest.json(&format!("http://{address}/created")))?;
    let page = Html(Page { action: manifest.form_url(&state), manifest: json }.render()?);

    let (codes, mut received) = mpsc::channel(1);
    let start = format!("/{state}");
    let created = async move |Query(query): Query<HashMap<String, String>>| {
        let Some(code) = query.get("code").filter(|_| query.get("state") == Some(&state)) else {
            return (StatusCode::FORBIDDEN, "This is not the set-up that the terminal waits for.").into_response();
        };
        let (reply, next) = oneshot::channel::<String>();
        codes.send((code.clone(), reply)).await.ok();
        next.await.map_or("See the terminal.".into_response(), |url| Redirect::to(&url).into_response())
    };
    let routes = Router::new().route(&start, get(page)).route("/created", get(created));
    tokio::spawn(axum::serve(listener, routes).into_future());
    print(format!(
        "Open http://{address}{start} in a browser that is signed in to GitHub.\n\
         If this is another machine, forward the port first: ssh -L {0}:{address} HOST\n",
        address.port()
    ))?;

    let (code, reply) =
        timeout(PATIENCE, received.recv()).await.ok().flatten().context("no App was made within an hour")?;
    let made = manifest
        .redeem(&code)
        .await
        .context("GitHub has not handed over the App's key; delete the App, and start again")?;
    // The doctor then gives the App this secret in any case.
    let secret = made.webhook_secret.unwrap_or(random_seed()?.0.into());
    let settings = args.forge_config(ForgeAuth::App { id: made.id, private_key: made.pem }, secret)?;
    files.write(&settings)?;

    let install = format!("{}/installations/new", made.html_url);
    print(format!("Install the App on {}: {install}\n", args.repository))?;
    reply.send(install).ok();
    let github = forge::connect(&settings)?;
    let installed = async {
        loop {
            sleep(POLL).await;
            match github.repo_by_path(&args.repository).await {
                Err(ForgeError::NotFound(_) | ForgeError::Unavailable(_)) => {}
                answer => break answer,
            }
        }
    };
    timeout(PATIENCE, installed)
        .await
        .context("the App is not installed yet; run `furrow doctor --fix` once it is")??;
    Ok(())
}
