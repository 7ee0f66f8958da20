//! Changed files that no project covers.

use super::value;
use crate::hosts::{DELETE, Kind, SUBMODULE};
use crate::world::{World, has, lacks};

on_every_forge!(each_is_named_with_the_entry_that_would_cover_it);

async fn each_is_named_with_the_entry_that_would_cover_it(kind: Kind) {
    let files = [
        ("furrow.yaml", "projects: [{dir: app, var_files: envs/dev.tfvars}]"),
        ("app/main.tf", "variable \"size\" {}\n"),
        ("app/envs/dev.tfvars", "size = 1"),
        ("app/envs/prod.tfvars", "size = 1"),
        ("old/main.tf", ""),
    ];
    let world = World::start(kind, &files).await;
    let pull = world.open("a", &[("app/envs/prod.tfvars", "size = 2")]).await;
    has(&pull.planned().await, &["no project covers `app/envs/prod.tfvars`", "var_files: \"envs/prod.tfvars\""]);
    let status = world.host.status(&pull.head(), "furrow/plan").await.unwrap();
    assert_eq!(status, ("success".into(), "No project is affected; no project covers app/envs/prod.tfvars".into()));

    let (link, main) = (format!("{SUBMODULE}{}", "a".repeat(40)), value("a", "1"));
    let more = [
        ("db/main.tf", &*main),
        ("live/root.hcl", ""),
        ("vendor", &link),
        ("old", DELETE),
        ("notes.txt", ""),
        (".tflint.hcl", ""),
        ("examples/a/main.tf", ""),
    ];
    pull.push(&[&more[..], &[("app/envs/dev.tfvars", "size = 2")]].concat()).await;
    let report = pull.planned().await;
    let named = "covers `app/envs/prod.tfvars`, `db/main.tf`, `live/root.hcl`, `old/main.tf`, `vendor`.\n";
    has(&report, &[named, "- dir: \"db\"", "watch: [\"live/root.hcl\",\"vendor\"]"]);
    lacks(&report, &["dir: \"old\""]);
    has(&world.host.status(&pull.head(), "furrow/plan").await.unwrap().1, &["Planned: ", "prod.tfvars and 4 more"]);

    let projects = "projects: [{dir: app, var_files: envs/dev.tfvars, watch: [live/*, vendor]}, {dir: db}]";
    pull.push(&[("furrow.yaml", projects), ("app/envs/prod.tfvars", "size = 1"), ("old/main.tf", "")]).await;
    lacks(&pull.planned().await, &["no project covers"]);
}
