//! How runs end: on time, with all their processes, and without losing a state or its lock.

use rustix::process::{Pid, Signal, kill_process_group};

use super::{Scratch, plain, provisioned};
use crate::hosts::{Kind, until};
use crate::world::{Cloud, Settings, World, has};

/// Leaves a process behind in a session of its own, and notes its id.
fn daemon(scratch: &Scratch, name: &str) -> String {
    let note = scratch.path(&format!("notes/{name}"));
    format!(
        "(setsid sh -c 'echo $$ > {note}; exec sleep 300' > /dev/null 2>&1 &); until test -s {note}; do sleep 0.1; done"
    )
}

fn is_alive(scratch: &Scratch, name: &str) -> bool {
    std::path::Path::new(&format!("/proc/{}", scratch.note(name).trim().parse::<u32>().unwrap())).exists()
}

#[tokio::test]
async fn a_run_ends_at_its_time_limit_and_takes_every_process_with_it() {
    let (cloud, scratch) = (Cloud::start().await, Scratch::new());
    let server =
        format!("apply_timeout = \"5s\"\nengines = {{ tofu = {:?} }}\n{}", scratch.wrapper("tofu"), scratch.opened());
    let slow = format!(
        "projects:\n- dir: prod\n- dir: slow\n  steps:\n    before_plan: {:?}\n",
        daemon(&scratch, "step") + "; sleep 300"
    );
    let files = [("furrow.yaml", slow.as_str()), ("slow/backend.tf", &cloud.backend("slow"))];
    let world =
        World::start_with(Kind::GitHub, &files, Settings { server: &server, repo: "allow_steps = true", env: &[] })
            .await;
    let main = provisioned("first", &daemon(&scratch, "provisioner"))
        + &cloud.resource_with("held", "depends_on = [terraform_data.first]")
        + &cloud.backend("prod");
    let pull = world.open("a", &[("prod/main.tf", &main)]).await;
    cloud.hold(true);
    has(
        &pull.ask(&format!("furrow apply {}", pull.new_id().await)).await,
        &["reached its time limit", "apply_timeout"],
    );
    assert!(!is_alive(&scratch, "provisioner"));
    // The interrupt reached the engine behind the wrapper, which therefore saved what it had made.
    let state = String::from_utf8(cloud.lock().states["prod"].to_vec()).unwrap();
    has(&state, &["\"first\"", "tainted"]);

    world.service.reconfigure("allow_steps = true", "allow_steps = true\nplan_timeout = \"2s\"");
    world.restart().await;
    has(
        &world.open("b", &[("slow/main.tf", &plain("a"))]).await.planned().await,
        &["reached its time limit", "plan_timeout"],
    );
    assert!(!is_alive(&scratch, "step"));
}

#[tokio::test]
async fn the_lock_of_a_dead_apply_is_named_and_freed_by_its_id() {
    for engine in ["tofu", "terraform"] {
        let (cloud, scratch) = (Cloud::start().await, Scratch::new());
        let settings = Settings { server: &scratch.opened(), repo: &format!("engine = \"{engine}\""), env: &[] };
        let world = World::start_with(Kind::GitHub, &[], settings).await;
        // The fifth field of `stat` is the process group, which the runner leads.
        let tell = format!(
            "provisioner \"local-exec\" {{\n command = \"cut -d ' ' -f 5 /proc/self/stat > {}\"\n}}",
            scratch.path("notes/group")
        );
        let pull =
            world.open("a", &[("prod/main.tf", &(cloud.backend("prod") + &cloud.resource_with("web", &tell)))]).await;
        cloud.hold(true);
        pull.say(&format!("furrow apply {}", pull.new_id().await)).await;
        cloud.sees("create/default/web").await;
        let runner = Pid::from_raw(scratch.note("group").trim().parse().unwrap()).unwrap();
        assert!(world.service.runners().contains(&runner));
        kill_process_group(runner, Signal::KILL).unwrap();
        cloud.hold(false);

        let holder: serde_json::Value = serde_json::from_slice(&cloud.lock().holders["prod"]).unwrap();
        let unlock = format!("furrow unlock --state {}", holder["ID"].as_str().unwrap());
        pull.report_says(&unlock).await;
        pull.is_told(&unlock).await;
        has(&pull.ask("furrow unlock --state another").await, &["Not unlocked"]);
        has(&pull.ask(&unlock).await, &["Unlocked the state of"]);
        until("the lock is free", async || cloud.lock().locked.is_empty().then_some(())).await;
        world.at_rest().await;
        has(&pull.ask(&format!("furrow apply {}", pull.id().await.unwrap())).await, &["**Applied**"]);
    }
}
