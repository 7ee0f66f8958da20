//! `furrow envs`, beside a running service and without one.

use std::process::{Output, Stdio};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::dependants::{UP_AND_DOWN, both_live, two_projects};
use super::failures::PROTECTED;
use super::visibility::is_shown_live;
use super::*;
use crate::world::has;

pub(super) async fn fails(world: &World, args: &str) -> String {
    complaint(world.cli(&args.split(' ').collect::<Vec<_>>()).await)
}

fn complaint(output: Output) -> String {
    assert!(!output.status.success(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

/// Runs `envs destroy`, and types what `typed` makes of the id that it asks for.
async fn destroy_typing(world: &World, name: &str, typed: fn(&str) -> &str) -> Output {
    let mut command = tokio::process::Command::from(world.service.command(&["envs", "destroy", name]));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().unwrap();
    let (mut screen, mut shown) = (BufReader::new(child.stdout.take().unwrap()), Vec::new());
    let id = loop {
        assert!(screen.read_until(b':', &mut shown).await.unwrap() > 0, "{:?}", child.wait_with_output().await);
        if let Some((plan, id)) = String::from_utf8_lossy(&shown).split_once("To destroy this, type ") {
            has(plan, &["terraform_data.", "1 to destroy"]);
            break id.trim_end_matches(':').to_owned();
        }
    };
    child.stdin.take().unwrap().write_all(format!("{}\n", typed(&id)).as_bytes()).await.unwrap();
    child.wait_with_output().await.unwrap()
}

/// Stops the service, and points its file at a forge that answers nothing.
async fn cut_off(world: &World) {
    world.at_rest().await;
    world.service.kill();
    let gone = crate::hosts::serve(axum::Router::new()).await;
    let config = std::fs::read_to_string(world.service.config_file()).unwrap();
    std::fs::write(world.service.config_file(), config.replace(&world.host.url(), &gone)).unwrap();
    std::fs::remove_dir_all(world.service.data_dir().join("mirrors")).unwrap();
}

async fn operators_acts(world: &World) -> Vec<String> {
    world.audit().await.iter().filter_map(|row| Some(row.strip_prefix("operator ")?.to_owned())).collect()
}

#[tokio::test]
async fn destroy_needs_neither_the_service_nor_the_forge_but_its_id_and_its_turn() {
    let (cloud, world) = (Cloud::start().await, two_projects(AUTO).await);
    both_live(&world, &cloud).await;
    cut_off(&world).await;
    let list = world.envs().await;
    let rows: Vec<Vec<&str>> = list.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(rows[0], ["ID", "NAME", "REPOSITORY", "STATE", "RESOURCES", "AGE", "PULL", "WAITS", "FOR"]);
    let [id, "db/pr-1", _, "live", "1", age, "#1", "-"] = rows[1][..] else { panic!("{list}") };
    assert!(age.ends_with(['s', 'm']), "{list}");

    has(&fails(&world, "envs destroy db/pr-1 --yes").await, &["web/pr-1 depends on this environment"]);
    has(&fails(&world, "envs destroy web/pr-2").await, &["did you mean \"web/pr-1\""]);
    has(&fails(&world, "envs destroy web/pr-1").await, &["no id was typed"]);
    has(&complaint(destroy_typing(&world, "web/pr-1", |_| "yes").await), &["not the current plan"]);
    assert_eq!(cloud.log(), UP_AND_DOWN[..2]);

    assert!(destroy_typing(&world, "web/pr-1", |id| id).await.status.success());
    has(&world.succeeds(&format!("envs destroy {id} --yes")).await, &[VERIFIED]);
    assert_eq!(cloud.log(), UP_AND_DOWN);
    assert_eq!(workspaces(&world).await, NOTHING);
    world.nothing_is_left().await;
    let acts = operators_acts(&world).await;
    has(&acts[0], &["destroy web: `yes` is not the current plan"]);
    assert_eq!(
        acts[1..],
        ["destroy web: allowed", "cleanup web: allowed", "destroy db: allowed", "cleanup db: allowed"]
    );
}

#[tokio::test]
async fn exec_and_forget_need_neither_the_service_nor_the_forge() {
    let (cloud, world) = (Cloud::start().await, world_with(&app(&format!("{AUTO}, engine: terraform"))).await);
    live(&world, &cloud.resource("web")).await;
    world.open("unplannable", &[("app/main.tf", "variable \"unset\" {}\n")]).await.planned().await;
    cut_off(&world).await;
    world.succeeds("envs destroy app/pr-2").await;

    world.succeeds("envs exec app/pr-1 -- state mv terraform_data.web terraform_data.site").await;
    assert_eq!(world.succeeds("envs exec app/pr-1 -- state list").await, "terraform_data.site\n");
    let error = fails(&world, "envs exec app/pr-1 -- state rm terraform_data.web").await;
    assert!(error.contains("No matching objects") && !error.contains('\x1b'), "{error}");
    has(&fails(&world, "envs exec app/pr-1 -- destroy -auto-approve").await, &["must pass the gate"]);
    has(&world.succeeds("envs forget app/pr-1").await, &["Nothing was destroyed"]);
    world.nothing_is_left().await;
    assert_eq!(workspaces(&world).await, ["pr-1"]);
    assert_eq!(cloud.log(), CREATED);
    let acts = ["cleanup", "exec", "exec", "exec", "forget"].map(|act| format!("{act} app: allowed"));
    assert_eq!(operators_acts(&world).await, acts);
}

#[tokio::test]
async fn a_teardown_goes_on_once_the_protected_resource_is_out_of_the_state() {
    let (cloud, world) = (Cloud::start().await, world_with(&app(AUTO)).await);
    let root = cloud.resource_with("db", PROTECTED) + &cloud.resource_with("web", "depends_on = [terraform_data.db]");
    let pull = live(&world, &root).await;
    pull.close().await;
    pull.is_told("`furrow envs exec`").await;
    world.at_rest().await;
    world.succeeds("envs exec app/pr-1 -- state rm terraform_data.db").await;
    pull.report_says(VERIFIED).await;
    assert_eq!(cloud.log(), ["create/pr-1/db", "create/pr-1/web", "destroy/pr-1/web"]);
}

#[tokio::test]
async fn a_destroy_beside_the_service_holds_the_state_and_is_not_undone_by_a_rule() {
    let (cloud, world) = (Cloud::start().await, world_with(&app(AUTO)).await);
    let pull = live(&world, &cloud.resource("web")).await;
    is_shown_live(&world, true).await;
    world.at_rest().await;
    cloud.hold(true);
    let meanwhile = async {
        cloud.sees("destroy/pr-1/web").await;
        pull.ask("furrow help").await;
        has(&world.envs().await, &["terminating", "the engine"]);
        has(&fails(&world, "envs forget app/pr-1").await, &["the engine is at work"]);
        has(&fails(&world, "envs exec app/pr-1 -- state list").await, &["the engine is at work"]);
        cloud.hold(false);
    };
    tokio::join!(world.succeeds("envs destroy app/pr-1 --yes"), meanwhile);
    pull.report_says("To apply this plan").await;
    is_shown_live(&world, false).await;
    world.at_rest().await;
    assert_eq!(cloud.log(), CREATED_AND_DESTROYED);
    has(&world.envs().await, &["planned"]);
}

#[tokio::test]
async fn the_operator_ends_a_teardown_that_nobody_approves() {
    let (cloud, world) = (Cloud::start().await, world_with(&app(GUARDED)).await);
    let pull = live(&world, &cloud.resource("web")).await;
    pull.close().await;
    let offer = pull.is_told("waiting to be destroyed").await;
    world.at_rest().await;
    world.succeeds("envs destroy app/pr-1 --yes").await;
    answer(&pull, &approval_in(&offer), "Not applied").await;
    world.at_rest().await;
    world.nothing_is_left().await;
    assert_eq!(workspaces(&world).await, NOTHING);
    assert_eq!(cloud.log(), CREATED_AND_DESTROYED);
}
