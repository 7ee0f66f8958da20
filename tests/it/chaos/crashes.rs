//! Previews come and go while their runners and engines are killed, and the disk fills.
//!
//! Such blows do lose objects. What must hold is that furrow never calls an environment destroyed while the cloud
//! has any of its objects, and names each one that it leaves.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::time::sleep;

use super::{PATIENCE, SETTINGS, ledger, setting};
use crate::hosts::{Dice, Kind, until_within};
use crate::world::processes::{family, kill};
use crate::world::{Cloud, Disk, Pull, World};

/// How many previews are open at a time.
const LANES: usize = 4;
const OBJECTS: [&str; 3] = ["net", "db", "web"];
/// How long people look at a failed teardown before they ask for it again.
const HESITATION: Duration = Duration::from_secs(8);

struct Scene<'a> {
    world: &'a World,
    cloud: &'a Cloud,
    disk: Option<&'a Disk>,
    tally: RefCell<BTreeMap<&'static str, usize>>,
}

#[tokio::test]
async fn runners_and_engines_are_killed() {
    run(false).await;
}

#[tokio::test]
#[ignore = "it mounts a file system: scripts/test --disk"]
async fn the_disk_fills_too() {
    run(true).await;
}

async fn run(has_disk: bool) {
    let (cloud, seed, pulls) = (Cloud::start().await, setting("CHAOS_SEED", 1), setting("CHAOS_PULLS", 8));
    let projects = format!(
        "projects:\n- {{dir: kept, ephemeral: true, approve: auto}}\n- {{dir: remote, ephemeral: true, approve: auto, \
         workspace: default, backend_config: [\"address={}\"]}}",
        cloud.state_url("remote-{pr}")
    );
    let world = World::start_on_sqlite(Kind::GitHub, &[("furrow.yaml", &projects)], SETTINGS).await;
    let disk = if has_disk { Some(Disk::under(&world).await) } else { None };
    let scene = Scene { world: &world, cloud: &cloud, disk: disk.as_ref(), tally: RefCell::default() };
    let (started, is_over) = (Instant::now(), Cell::new(false));

    let lane = async |lane: usize| {
        for number in (lane..pulls).step_by(LANES) {
            scene.preview(number).await;
        }
    };
    let people = async {
        join_all((0..LANES).map(lane)).await;
        is_over.set(true);
    };
    tokio::join!(people, scene.rage(Dice::new(seed), &is_over));
    world.nothing_is_left().await;
    println!("Crashes with seed {seed}, in {} s", started.elapsed().as_secs());
    scene.tally.borrow().iter().for_each(|(what, count)| println!("{count:>7}  {what}"));
}

impl Scene<'_> {
    fn count(&self, what: &'static str) {
        *self.tally.borrow_mut().entry(what).or_default() += 1;
    }

    async fn preview(&self, number: usize) {
        let (name, is_remote) = (format!("preview{number}"), number % 2 == 1);
        let mut root = if is_remote { "terraform {\n backend \"http\" {}\n}\n".to_owned() } else { String::new() };
        let mut after = String::new();
        for object in OBJECTS {
            root += &self.cloud.resource_as(object, &format!("{name}/{object}"), &after);
            after = format!("depends_on = [terraform_data.{object}]");
        }
        let path = if is_remote { "remote/main.tf" } else { "kept/main.tf" };
        let pull = self.world.open(&name, &[(path, &root)]).await;
        let has_ended = |report: &String| ["was applied", "failed", "killed"].iter().any(|end| report.contains(end));
        until_within(PATIENCE, "its apply ends", async || pull.report().await.filter(has_ended)).await;
        pull.close().await;

        let report = self.end_of(&pull).await;
        let alive: BTreeSet<_> = ledger::alive(&self.cloud.log()).remove(&name).into_iter().flatten().collect();
        if report.contains("Objects left behind") {
            for object in alive {
                let named = ["`terraform_data.{}` (id", "to = terraform_data.{}", "provisioners: `terraform_data.{}`"];
                assert!(named.iter().any(|form| report.contains(&form.replace("{}", &object))), "{object}:\n{report}");
                self.count("Objects left behind, and named");
            }
            self.count("Previews whose record stayed until `forget`");
            pull.say("furrow forget").await;
        } else {
            assert!(alive.is_empty(), "the cloud has {alive:?} of {name}:\n{report}");
            self.count("Previews that ended with nothing in the cloud");
        }
    }

    /// The report, once furrow has nothing more to try.
    async fn end_of(&self, pull: &Pull<'_>) -> String {
        let mut asked_at = Instant::now();
        until_within(PATIENCE, "its teardown ends", async || {
            let report = pull.report().await?;
            let title = report.lines().next()?;
            let is_ending = report.contains("To have them destroyed") || !report.contains("To bring them");
            if title.contains("Destroyed") || title.contains("Closed") || (title.contains("left behind") && is_ending) {
                return Some(report);
            }
            if asked_at.elapsed() > HESITATION {
                asked_at = Instant::now();
                match pull.id().await {
                    Some(id) => drop(pull.say(&format!("furrow apply {id}")).await),
                    None if title.contains("failed") => drop(pull.say("furrow destroy").await),
                    None => {}
                }
            }
            None
        })
        .await
    }

    /// Each blow follows a call to the cloud, so that most land in the middle of an apply.
    async fn rage(&self, dice: Dice, is_over: &Cell<bool>) {
        let service = &self.world.service;
        while !is_over.get() {
            let calm = self.cloud.log().len() + 1 + dice.below(7);
            while self.cloud.log().len() < calm && !is_over.get() {
                sleep(Duration::from_millis(2)).await;
            }
            let runs: Vec<_> = service.runners().into_iter().map(family).filter(|run| run.len() > 1).collect();
            let Some(run) = runs.iter().max_by_key(|run| run.len()) else { continue };
            match (dice.below(if self.disk.is_some() { 6 } else { 4 }), self.disk) {
                (0, _) => self.strike("Runners killed", &run[..1]),
                (1, _) => self.strike("Engines killed", &run[1..2]),
                (2, _) => self.strike("Runs killed whole", run),
                (3, _) | (_, None) => {
                    self.count("Kills of the service with all its runs");
                    service.kill_with_its_runs();
                    self.world.restart().await;
                }
                (_, Some(disk)) => {
                    self.count("Spells of a full disk");
                    disk.fill_but(*dice.pick(&[0, 0, 8 << 10, 200 << 10]));
                    sleep(dice.millis(300..3000)).await;
                    disk.clear();
                }
            }
        }
    }

    fn strike(&self, blow: &'static str, processes: &[rustix::process::Pid]) {
        self.count(blow);
        kill(processes);
    }
}
