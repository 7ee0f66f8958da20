//! The `cloud` and `remote` backends, against a fake of their API.

use super::tfe::{Tfe, Workspace};
use super::value;
use crate::hosts::Kind;
use crate::runs::Scratch;
use crate::world::{Settings, World, has, lacks};

fn root(block: &str, workspaces: &str) -> String {
    let settings = format!("hostname = \"tfe.test\"\norganization = \"acme\"\nworkspaces {{ {workspaces} }}");
    format!("terraform {{\n{block} {{\n{settings}\n}}\n}}\n{}", value("a", "1"))
}

async fn world(tfe: &Tfe, scratch: &Scratch, engine: &str, projects: &str) -> World {
    let file = scratch.write("engine.tfrc", &tfe.start().await);
    let repo = format!("engine = {engine:?}\n[[repo.credentials]]\nenv = {{ TF_CLI_CONFIG_FILE = {file:?} }}\n");
    let repo = format!("{repo}[[repo.credentials]]\nephemeral = true\nenv = {{ TF_CLI_CONFIG_FILE = {file:?} }}");
    World::start_on_sqlite(Kind::GitHub, &[("furrow.yaml", projects)], Settings { repo: &repo, ..Settings::default() })
        .await
}

#[tokio::test]
async fn local_execution_works_by_name_by_prefix_and_by_tags() {
    let projects = "projects:
        - {dir: named}
        - {dir: prefixed, workspace: dev}
        - {dir: tagged, ephemeral: true, approve_teardown: auto}";
    // The engine takes another path if it finds no workspace, one, or several.
    for (engine, existing) in [("tofu", 0), ("terraform", 0), ("tofu", 1), ("terraform", 2), ("tofu", 2)] {
        let (tfe, scratch) = (Tfe::default(), Scratch::new());
        let others = (0..existing).flat_map(|index| [format!("net-other-{index}"), format!("pr-other-{index}")]);
        tfe.workspaces.lock().unwrap().extend(others.map(|name| (name, Workspace::default())));
        let world = world(&tfe, &scratch, engine, projects).await;
        let files = [
            ("named/main.tf", root("cloud", "name = \"named\"")),
            ("prefixed/main.tf", root("backend \"remote\"", "prefix = \"net-\"")),
            ("tagged/main.tf", root("cloud", "tags = [\"app\"]")),
        ];
        let pull = world.open("a", &files.each_ref().map(|(path, text)| (*path, text.as_str()))).await;
        lacks(&pull.planned().await, &["failed"]);
        pull.apply().await;
        assert_eq!(tfe.with_states(), ["named", "net-dev", "pr-1"], "{engine}");

        pull.merge().await;
        pull.report_says("and then deleted").await;
        assert_eq!(tfe.with_states(), ["named", "net-dev"], "{engine}");
        assert_eq!(tfe.workspaces.lock().unwrap().len(), 2 + 2 * existing, "{engine}");
    }
}

#[tokio::test]
async fn remote_execution_is_refused_before_any_run_is_made() {
    for engine in ["tofu", "terraform"] {
        let (tfe, scratch) = (Tfe::default(), Scratch::new());
        let remote = Workspace { runs_remotely: true, state: None };
        tfe.workspaces.lock().unwrap().extend(["a", "b"].map(|name| (name.to_owned(), remote.clone())));
        let world = world(&tfe, &scratch, engine, "projects: [{dir: a}, {dir: b}]").await;
        let (a, b) = (root("cloud", "name = \"a\""), root("backend \"remote\"", "name = \"b\""));
        let report = world.open("a", &[("a/main.tf", &a), ("b/main.tf", &b)]).await.planned().await;
        assert_eq!(report.matches("execution mode to local").count(), 2, "{report}");
        has(&report, &["Plan failed"]);
        lacks(&tfe.unknown.lock().unwrap().join("\n"), &["POST"]);
    }
}
