//! The manual's CI job, which waits for a preview's status.

use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use tokio::process::Command;

use crate::hosts::{Kind, serve};
use crate::world::{Pull, World, has};

on_every_forge!(the_manuals_job_waits_for_the_preview_of_its_own_commit);

/// Runs the script of docs/previews.md as it is printed, with a reader's token.
async fn job(world: &World, pull: &Pull<'_>) -> (bool, String) {
    let manual = include_str!("../../../docs/previews.md");
    let script = manual.split("```sh\n#!/bin/sh\n").nth(1).unwrap().split("```").next().unwrap();
    let (host, head) = (&world.host, pull.head());
    let (url, repo) = (host.url(), host.repo_path());
    let statuses = match host.kind() {
        Kind::Gitea => format!("{url}/api/v1/repos/{repo}/commits/{head}/status"),
        Kind::GitHub => format!("{url}/api/v3/repos/{repo}/commits/{head}/status"),
        Kind::GitLab => {
            format!("{url}/api/v4/projects/{}/repository/commits/{head}/statuses", repo.replace('/', "%2F"))
        }
    };
    let variables = [
        ("STATUSES", statuses + "?per_page=100"),
        ("TOKEN", host.token_of("reader")),
        ("WAIT_SECONDS", "90".to_owned()),
        ("no_proxy", "127.0.0.1".to_owned()),
    ];
    let ended = Command::new("sh").args(["-c", script]).envs(variables).kill_on_drop(true).output().await.unwrap();
    (ended.status.success(), String::from_utf8([ended.stdout, ended.stderr].concat()).unwrap())
}

async fn the_manuals_job_waits_for_the_preview_of_its_own_commit(kind: Kind) {
    let site = serve(Router::new().route("/{version}", get(async |Path(version): Path<String>| version))).await;
    let root = |version: &str| {
        format!("output \"docs\" {{ value = \"{site}/docs\" }}\noutput \"url\" {{ value = \"{site}/{version}\" }}\n")
    };
    let projects = "projects: [{dir: preview, ephemeral: true, approve: auto}]";
    let world = World::start(kind, &[("furrow.yaml", projects)]).await;
    let pull = world.open("a", &[("preview/main.tf", &root("first"))]).await;
    assert_eq!(job(&world, &pull).await, (true, "first".to_owned()));
    pull.push(&[("preview/main.tf", &root("second"))]).await;
    assert_eq!(job(&world, &pull).await, (true, "second".to_owned()));
    pull.push(&[("README.md", "This changes no project.")]).await;
    assert_eq!(job(&world, &pull).await, (true, "second".to_owned()));

    pull.push(&[("preview/broken.tf", "output \"a\" {\n value = var.none\n}\n")]).await;
    let (succeeded, said) = job(&world, &pull).await;
    assert!(!succeeded);
    has(&said, &["The preview is not ready: The plan failed"]);
}
