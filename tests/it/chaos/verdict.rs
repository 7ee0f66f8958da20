//! What must hold once the storm has passed.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::author::{Scene, is_an_answer};
use super::ledger;
use super::projects::{self, Project};
use crate::hosts::{BOT, On};
use crate::world::Cloud;

/// Longer than a lease that a killed replica holds.
const TIME_TO_SETTLE: Duration = Duration::from_secs(90);

pub async fn judge(scene: &Scene<'_>) {
    let deadline = Instant::now() + TIME_TO_SETTLE;
    while !leftovers(scene).await.is_empty() && Instant::now() < deadline {
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    scene.world.at_rest().await;
    let breaches = scene.ledger.borrow().breaches(&scene.cloud.log());
    let faults =
        [breaches, edits(scene), false_statuses(scene), merges(scene), doubles(scene), leftovers(scene).await].concat();
    assert!(faults.is_empty(), "{faults:#?}\nThe cloud saw {:#?}", scene.cloud.log());
}

/// What was written to the states that only `import`, `state mv` and `state rm` may change.
fn edits(scene: &Scene<'_>) -> Vec<String> {
    let untouched = BTreeSet::from_iter(Project::untouched().map(Project::name));
    let saves = scene.cloud.lock().saves.clone().into_iter();
    let saves = saves.map(|(name, state)| (name.clone(), untouched.contains(&name).then(|| Cloud::objects_in(&state))));
    scene.ledger.borrow().breaches_of_edits(&Vec::from_iter(saves))
}

/// A preview's status that has ever passed on a commit whose version was not made, or with another version's link.
fn false_statuses(scene: &Scene<'_>) -> Vec<String> {
    let (log, heads, model) = (scene.cloud.log(), scene.heads.borrow(), scene.world.host.fake().model());
    let passed = model.statuses.iter().filter(|it| it.context.starts_with("furrow/preview/") && it.state == "success");
    let wrong = passed.filter(|status| {
        heads.get(&status.sha).is_none_or(|(environment, version)| {
            !log.contains(&format!("create/{environment}/{version}")) || status.target_url != projects::url(version)
        })
    });
    wrong.map(|status| format!("not live: {} on {}, at {:?}", status.context, status.sha, status.target_url)).collect()
}

/// A merge by furrow that no approval allowed, or one that it has not announced exactly once.
fn merges(scene: &Scene<'_>) -> Vec<String> {
    let (allowed, model) = (scene.automerges.borrow(), scene.world.host.fake().model());
    let mut faults = Vec::new();
    for pull in &model.pulls {
        let (number, is_furrows) = (pull.number, pull.merged_by.as_deref() == Some(BOT));
        let notices = model.comments.iter().filter(|it| it.on == On::Pull(number) && it.body.starts_with("**Merged**"));
        let notices = notices.count();
        faults.extend((is_furrows && !allowed.contains(&number)).then(|| format!("merged unasked: #{number}")));
        faults.extend(
            (notices != usize::from(is_furrows)).then(|| format!("#{number} has {notices} notices of a merge")),
        );
    }
    faults
}

/// What furrow has yet to finish.
async fn leftovers(scene: &Scene<'_>) -> Vec<String> {
    let mut left = Vec::new();
    let (alive, standing) = (ledger::alive(&scene.cloud.log()), scene.standing.borrow().clone());
    left.extend((alive != standing).then(|| format!("the cloud holds {alive:?}, not {standing:?}")));
    {
        let cloud = scene.cloud.lock();
        left.extend(
            cloud.states.keys().filter(|name| name.starts_with("preview")).map(|name| format!("state: {name}")),
        );
        left.extend(cloud.locked.iter().map(|name| format!("state lock: {name}")));
    }
    left.extend(
        scene.world.envs().await.lines().filter(|line| line.contains("preview")).map(|line| format!("record: {line}")),
    );
    left.extend(scene.world.service.rows("SELECT 'lock: ' || address FROM locks").await);

    let model = scene.world.host.fake().model();
    for pull in &model.pulls {
        for status in pull.heads.iter().flat_map(|(head, _)| model.latest_statuses(head)) {
            let is_pending = status.state == "pending";
            left.extend(
                is_pending.then(|| format!("pending: {} on {} of #{}", status.context, status.sha, pull.number)),
            );
        }
    }
    left
}

/// A comment that is there twice, or a command with more answers than one.
fn doubles(scene: &Scene<'_>) -> Vec<String> {
    let model = scene.world.host.fake().model();
    let mut doubles = Vec::new();
    for number in model.pulls.iter().map(|pull| pull.number) {
        let own = model.comments.iter().filter(|it| it.on == On::Pull(number) && it.author == BOT);
        let bodies: Vec<&str> = own.map(|comment| comment.body.as_str()).collect();
        let mut markers = BTreeSet::new();
        for marker in bodies.iter().map(|body| body.lines().find(|line| line.starts_with("<!-- furrow:")).unwrap()) {
            doubles.extend((!markers.insert(marker)).then(|| format!("doubled on #{number}: {marker}")));
        }
        let commands = scene.commands.borrow().iter().filter(|pull| **pull == number).count();
        let answers = bodies.iter().filter(|body| is_an_answer(body)).count();
        doubles
            .extend((answers != commands).then(|| format!("#{number} has {answers} answers to {commands} commands")));
    }
    doubles
}

pub fn figures(scene: &Scene<'_>) -> Vec<(&'static str, usize)> {
    let (log, model) = (scene.cloud.log(), scene.world.host.fake().model());
    let calls = |verb: &str| log.iter().filter(|call| call.starts_with(verb)).count();
    let mut figures = vec![
        ("Pull requests", model.pulls.len()),
        ("Pull requests merged", model.pulls.iter().filter(|pull| pull.merge.is_some()).count()),
        ("Objects created", calls("create/")),
        ("Objects destroyed", calls("destroy/")),
        ("Comments by furrow", model.comments.iter().filter(|comment| comment.author == BOT).count()),
    ];
    figures.extend(scene.tally.borrow().clone());
    figures
}
