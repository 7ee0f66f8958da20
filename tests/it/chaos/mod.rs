//! Many pull requests, while everything around them fails at random.
//!
//! `CHAOS_PULLS` and `CHAOS_SEED` choose the size and the luck, and `CHAOS_FORGE` the fake. A seed
//! fixes what the people do and which blows are dealt, but not how the two interleave.

mod author;
mod crashes;
mod ledger;
mod projects;
mod stories;
mod storm;
mod verdict;

use std::cell::Cell;
use std::time::{Duration, Instant};

use futures_util::future::join_all;

use self::author::Scene;
use self::projects::borrowed;
use self::storm::Storm;
use crate::hosts::{Dice, Kind};
use crate::world::{Cloud, Postgres, Settings, World};

/// The pull requests of one lane follow each other, and the lanes run side by side.
const LANES: usize = 6;
/// For any one wait, which may span a whole approval. Failures in a row add up, and so do leases that must run out.
const PATIENCE: Duration = Duration::from_secs(600);
const SETTINGS: Settings = Settings { server: "sweep_interval = \"3s\"", repo: "", env: &[] };

fn setting<T: std::str::FromStr>(name: &str, default: T) -> T {
    let parse = |text: String| text.trim().parse().unwrap_or_else(|_| panic!("{name} cannot be {text:?}"));
    std::env::var(name).map_or(default, parse)
}

fn forge(default: &str) -> Kind {
    match setting("CHAOS_FORGE", default.to_owned()).as_str() {
        "github" => Kind::GitHub,
        "gitlab" => Kind::GitLab,
        other => panic!("CHAOS_FORGE is github or gitlab, not {other:?}"),
    }
}

#[tokio::test]
async fn one_service() {
    let cloud = Cloud::start().await;
    let world = World::start_on_sqlite(forge("github"), &borrowed(&projects::first_commit(&cloud)), SETTINGS).await;
    run(&world, &cloud, Storm::new(&world, None), setting("CHAOS_PULLS", 10)).await;
}

#[tokio::test]
async fn three_replicas() {
    let (cloud, database) = (Cloud::start().await, Postgres::new().await);
    let files = projects::first_commit(&cloud);
    let world = World::start_replicas(database.clone(), 3, forge("gitlab"), &borrowed(&files), SETTINGS).await;
    run(&world, &cloud, Storm::new(&world, Some(&database)), setting("CHAOS_PULLS", 10)).await;
}

async fn run(world: &World, cloud: &Cloud, storm: Storm<'_>, pulls: usize) {
    let (seed, started) = (setting("CHAOS_SEED", 1), Instant::now());
    println!("Chaos on {:?} with seed {seed}", world.host.kind());
    let (dice, scene, is_over) = (Dice::new(seed), Scene::new(world, cloud), Cell::new(false));

    let lanes = stories::deal(&dice, pulls).into_iter().enumerate();
    let lanes: Vec<_> = lanes.map(|(lane, hand)| stories::tell_all(&scene, lane, hand, dice.split())).collect();
    let people = async {
        join_all(lanes).await;
        is_over.set(true);
    };
    tokio::join!(people, storm.rage(dice.split(), &is_over));

    verdict::judge(&scene).await;
    let figures = [verdict::figures(&scene), storm.figures(), vec![("Seconds", started.elapsed().as_secs() as usize)]];
    for (name, count) in figures.concat() {
        println!("{count:>7}  {name}");
    }
}
