//! Private modules on the repository's own forge.

use super::{Scratch, on_path, plain};
use crate::hosts::{Kind, until};
use crate::world::{Cloud, Pull, Settings, World, has, lacks};

on_every_forge!(
    private_modules_are_fetched_in_every_form_without_the_token,
    a_pull_request_gets_what_its_author_reads_or_the_default_branch_uses,
);

fn call(name: &str, source: &str) -> String {
    format!("module \"{name}\" {{ source = \"{source}\" }}\n")
}

/// A repository that the bot can read and `dev` cannot. Returns its source.
async fn closed(world: &World, name: &str, files: &[(&str, &str)]) -> String {
    let url = world.host.add_repository(name, files).await;
    world.host.set_reader(name, "dev", false).await;
    format!("git::{url}")
}

async fn private_modules_are_fetched_in_every_form_without_the_token(kind: Kind) {
    let scratch = Scratch::new();
    let seen = scratch.path("notes/seen");
    let spy = format!(
        "#!/bin/sh\nenv >> {seen}\ngrep -r '' .terraform ~ >> {seen} 2>&1\nexec {:?} \"$@\"\n",
        on_path("tofu")
    );
    let server = format!("engines = {{ tofu = {:?} }}\n{}", scratch.write("tofu", &spy), scratch.opened());
    let world = World::start_with(kind, &[], Settings { server: &server, repo: "# lent", env: &[] }).await;
    let inner = world.host.add_repository("inner", &[("main.tf", &plain("private"))]).await;
    let path = inner.strip_prefix(&world.host.url()).unwrap();
    let nested = call("ssh", &format!("git::ssh://git@127.0.0.1:2222{path}"))
        + &call("scp", &format!("git::git@127.0.0.1:{}", &path[1..]));
    let outer = world.host.add_repository("outer", &[("sub/main.tf", &nested)]).await;
    let main = call("outer", &format!("git::{}//sub?ref=main", outer.replace("http:", "https:")));

    let pull = world.open("a", &[("prod/main.tf", &main)]).await;
    has(
        &pull.planned().await,
        &["module.outer.module.ssh.terraform_data.private", "module.scp.terraform_data.private"],
    );
    pull.apply().await;
    let seen = String::from_utf8_lossy(&std::fs::read(seen).unwrap()).into_owned();
    has(&seen, &["GIT_CONFIG_COUNT", "outer.git"]);
    lacks(&seen, &[&world.host.bot_token(), "Authorization"]);

    world.service.reconfigure("# lent", "module_repos = [\"**/outer\"]");
    world.restart().await;
    pull.push(&[("prod/more.tf", &plain("more"))]).await;
    has(&pull.planned().await, &["Failed to download module", "inner.git", "module_repos"]);
}

async fn a_pull_request_gets_what_its_author_reads_or_the_default_branch_uses(kind: Kind) {
    let world = World::start_with(kind, &[], Settings { repo: "# listed", ..Settings::default() }).await;
    let payroll = closed(&world, "payroll", &[("main.tf", &plain("salaries"))]).await;
    let inner = closed(&world, "inner", &[("main.tf", &plain("nested"))]).await;
    let outer = [
        ("used/main.tf", call("local", "../local")),
        ("local/main.tf", call("inner", &inner)),
        ("example/main.tf", call("payroll", &payroll)),
    ];
    let outer = closed(&world, "outer", &outer.each_ref().map(|(path, text)| (*path, text.as_str()))).await;
    let on_main = call("outer", &format!("{outer}//used?ref=main")) + "# " + &call("payroll", &payroll);
    world
        .host
        .push("main", &[("furrow.yaml", "projects: [{dir: app}]"), ("lib/main.tf", &on_main), ("app/main.tf", "")])
        .await;

    let pull = world.open("a", &[("app/main.tf", &call("lib", "../lib"))]).await;
    has(&pull.planned().await, &["module.inner.terraform_data.nested"]);
    pull.push(&[("app/pay.tf", &call("payroll", &payroll))]).await;
    let refused = pull.planned().await;
    has(&refused, &["dev, who opened this pull request, cannot read", "/payroll, and", "read access", "module_repos"]);
    lacks(&refused, &["salaries"]);

    world.host.set_reader("payroll", "dev", true).await;
    pull.ask("furrow plan").await;
    pull.report_says("terraform_data.salaries").await;
    world.host.set_reader("payroll", "dev", false).await;
    pull.ask("furrow plan").await;
    pull.report_says("cannot read").await;

    world.service.reconfigure("# listed", "module_repos = [\"**\"]");
    world.restart().await;
    pull.ask("furrow plan").await;
    pull.report_says("terraform_data.salaries").await;
}

#[tokio::test]
async fn a_forks_author_is_judged_and_not_the_writer_who_lets_it_be_planned() {
    let world = World::start(Kind::GitHub, &[]).await;
    let url = world.host.add_repository("payroll", &[("main.tf", &plain("salaries"))]).await;
    world.host.set_reader("payroll", "lead", true).await;
    let number = world.host.open_fork_pull("main", &[("app/main.tf", &call("m", &format!("git::{url}")))]).await;
    let pull = Pull::new(&world, number, "main", world.host.head(number).await);
    pull.report_says("furrow plan").await;
    pull.ask(&format!("furrow plan {}", pull.head())).await;
    pull.report_says("reader, who opened this pull request, cannot read").await;
}

#[tokio::test]
async fn what_was_planned_is_applied_and_torn_down_after_its_author_has_lost_access() {
    let cloud = Cloud::start().await;
    let projects = "projects: [{dir: live, ephemeral: true, approve_teardown: auto}, {dir: planned, ephemeral: true}]";
    let files = [("furrow.yaml", projects), ("live/main.tf", ""), ("planned/main.tf", "")];
    let world = World::start(Kind::GitHub, &files).await;
    let url = world.host.add_repository("team", &[("main.tf", &cloud.resource("web"))]).await;
    let main = call("m", &format!("git::{url}"));
    let live = world.open("live", &[("live/main.tf", &main)]).await;
    let planned = world.open("planned", &[("planned/main.tf", &main)]).await;
    has(&(live.planned().await + &planned.planned().await), &["module.m.terraform_data.web"]);

    world.host.set_reader("team", "dev", false).await;
    live.apply().await;
    world.host.delete_branch("live").await;
    world.host.delete_branch("planned").await;
    world.nothing_is_left().await;
    assert_eq!(cloud.log(), ["create/pr-1/web", "destroy/pr-1/web"]);
}

#[tokio::test]
async fn the_default_branch_is_checked_for_drift_with_a_module_that_only_the_engine_can_find() {
    let settings = Settings { repo: "drift_interval = \"1s\"", ..Settings::default() };
    let world = World::start_with(Kind::GitHub, &[], settings).await;
    let team = closed(&world, "team", &[("main.tf", &plain("web"))]).await;
    let main = format!("locals {{ from = {team:?} }}\nmodule \"m\" {{ source = local.from }}\n");
    world.host.push("main", &[("furrow.yaml", "projects: [{dir: prod}]"), ("prod/main.tf", &main)]).await;
    let issue = until("an issue opens", async || world.host.issues().await.pop()).await;
    has(&issue.body, &["module.m.terraform_data.web"]);
}

#[tokio::test]
async fn another_branch_keeps_the_modules_that_it_was_applied_with_and_gets_no_more() {
    let world = World::start(
        Kind::GitHub,
        &[("furrow.yaml", "projects: [{dir: prod, branch: release}]"), ("prod/main.tf", "")],
    )
    .await;
    let team = world.host.add_repository("team", &[("main.tf", &plain("web"))]).await;
    let payroll = closed(&world, "payroll", &[("main.tf", &plain("salaries"))]).await;
    world.host.push("release", &[]).await;
    let head = world.host.push("a", &[("prod/main.tf", &call("m", &format!("git::{team}")))]).await;
    let pull = Pull::new(&world, world.host.open_pull("a", "release").await, "a", head);
    pull.apply().await;
    pull.merge().await;
    until("its lock is freed", async || world.service.rows("SELECT address FROM locks").await.is_empty().then_some(()))
        .await;

    for (text, expected) in
        [(plain("more"), "terraform_data.more"), (call("pay", &payroll), "has no author who can read")]
    {
        world.host.push("release", &[("prod/more.tf", &text)]).await;
        until(expected, async || world.host.issues().await.pop().filter(|issue| issue.body.contains(expected))).await;
    }
}
