//! Branches, repositories and mirrors that are gone, or only seem to be.

use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

use super::outages::log_says;
use crate::hosts::{Health, Kind};
use crate::world::{Cloud, World, lacks};

fn preview(keys: &str) -> String {
    format!("projects: [{{dir: app, ephemeral: true, approve: auto, {keys}}}]")
}

#[tokio::test]
async fn one_look_after_an_outage_does_not_declare_a_branch_gone() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[("furrow.yaml", &preview(""))]).await;
    let pull = world.open("a", &[("app/main.tf", &cloud.resource("web"))]).await;
    pull.report_says("was applied automatically").await;
    world.at_rest().await;

    // As a long outage leaves it. The forge comes back, and at first lists too few branches.
    world.service.kill();
    world.service.execute("UPDATE subjects SET failures = 9, due_at = 0 WHERE subject LIKE '%/pull/1'").await;
    world.host.fake().model().git.run(&["update-ref", "-d", "refs/heads/a"]);
    world.restart().await;
    log_says(&world, "the head branch is gone").await;
    world.host.fake().model().git.run(&["update-ref", "refs/heads/a", &pull.head()]);
    pull.ask("furrow help").await;
    world.at_rest().await;
    assert_eq!(cloud.log(), ["create/pr-1/web"]);
}

#[tokio::test]
async fn a_preview_expires_after_its_repository_is_deleted() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[("furrow.yaml", &preview("ttl: 2s"))]).await;
    cloud.hold(true);
    world.open("a", &[("app/main.tf", &cloud.resource("web"))]).await;
    cloud.sees("create/pr-1/web").await;
    world.host.fake().set_health(Health::Down(404));
    cloud.hold(false);
    cloud.sees("destroy/pr-1/web").await;
    world.envs_show("parked").await;
    world.envs_show("the forge no longer has its pull request").await;
}

#[tokio::test]
async fn a_mirror_is_fetched_anew_when_it_is_damaged_and_not_when_descriptors_run_out() {
    let world = World::start(Kind::GitHub, &[]).await;
    let pull = world.open("a", &[("prod/main.tf", "resource \"terraform_data\" \"a\" {}\n")]).await;
    pull.planned().await;
    world.at_rest().await;
    let mirror = world.service.data_dir().join("mirrors/forge").read_dir().unwrap().next().unwrap().unwrap().path();
    let witness = mirror.join("witness");
    std::fs::write(&witness, "").unwrap();

    // The connections that it has go on working, and one or two more can be made. Starting git takes more.
    let (pid, limit) = (world.service.pid(), getrlimit(Resource::Nofile));
    let open = std::fs::read_dir(format!("/proc/{}/fd", pid.as_raw_pid())).unwrap().count() as u64;
    prlimit(Some(pid), Resource::Nofile, Rlimit { current: Some(open + 3), ..limit }).unwrap();
    pull.push(&[("prod/b.tf", "resource \"terraform_data\" \"b\" {}\n")]).await;
    log_says(&world, "Too many open files").await;
    prlimit(Some(pid), Resource::Nofile, limit).unwrap();
    // The push's webhook may have been turned away.
    pull.say("furrow help").await;
    pull.report_says("terraform_data.b").await;

    std::fs::write(mirror.join("refs/heads/a.lock"), "").unwrap();
    pull.push(&[("prod/c.tf", "resource \"terraform_data\" \"c\" {}\n")]).await;
    pull.report_says("terraform_data.c").await;
    assert!(witness.exists());
    lacks(&world.service.log(), &["damaged"]);

    world.at_rest().await;
    std::fs::remove_dir_all(mirror.join("objects")).unwrap();
    pull.push(&[("prod/d.tf", "resource \"terraform_data\" \"d\" {}\n")]).await;
    pull.report_says("terraform_data.d").await;
    assert!(!witness.exists());
}
