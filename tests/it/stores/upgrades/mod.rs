//! Upgrades from the stores that releases wrote, which are in `tests/stores`.
//!
//! Every sample has these pull requests:
//!
//! | # | Branch | When it was frozen |
//! |---|---|---|
//! | 1 | `deployed` | Applied and merged `net`, `old`, and `web`, which takes `inputs` from `net`. None has drifted |
//! | 2 | `deleting` | Deleted `old` and merged, so that is unmanaged |
//! | 3 | `approved` | Has a live preview, approved by comment, under `approve_teardown: auto` |
//! | 4 | `automatic` | Has a live preview under `approve: auto`, whose every plan has a change |
//! | 5 | `parked` | Has a preview that `furrow destroy` parked |
//! | 6 | `closed` | Is closed, and its preview's teardown waits for approval |
//! | 7 | `locking` | Has applied `prod`, holds its lock, and has a second plan waiting |

mod freeze;
mod sample;

use std::fs::File;
use std::path::Path;

use jiff::Timestamp;
use serde_json::Value;

use self::sample::{ADMIN_TOKEN, Installation, Snapshot, Store};
use super::{NOTHING, announce};
use crate::hosts::{loopback_client, until};
use crate::world::{Pull, World, has};

const ALL_RUNS: &str = "SELECT id FROM runs";
/// Applies, destroys and cleanups.
const WRITING_RUNS: &str = "SELECT id FROM runs WHERE writes = 1 ORDER BY id";
const LOCKS: &str = "SELECT address || ' #' || CAST(pull AS TEXT) FROM locks";

#[tokio::test]
async fn the_sqlite_store_of_every_release_carries_on() {
    for sample in Store::Sqlite.samples() {
        carries_on(Store::Sqlite, &sample).await;
    }
}

#[tokio::test]
async fn the_postgres_store_of_every_release_carries_on() {
    for sample in Store::Postgres.samples() {
        carries_on(Store::Postgres, &sample).await;
    }
}

async fn carries_on(store: Store, sample: &Path) {
    eprintln!("Upgrading from {}", sample.display());
    let installation = Installation::new(store).await;
    let world = &installation.world;
    let before = Before::read(world, installation.thaw(sample).await).await;
    commands_leave_the_store_to_a_release_that_is_serving(world).await;

    let started = Timestamp::now();
    world.restart().await;
    every_subject_has_a_pass(world, &before, started).await;
    nothing_has_changed(world, &before).await;
    let grants = world.service.rows("SELECT source FROM module_grants WHERE module_repo = '*'").await;
    assert!(!grants.is_empty(), "its environments must still get their private modules");

    let pushed = Timestamp::now();
    world.host.push("main", &[("README.md", "No project reads this.\n")]).await;
    every_subject_has_a_pass(world, &before, pushed).await;
    nothing_has_changed(world, &before).await;

    old_runs_can_be_read(world, &before).await;
    the_lock_holds_and_the_waiting_plan_applies(world, &before, store).await;
    the_parked_preview_comes_back(world).await;
    the_previews_are_torn_down(world, &before).await;
    assert_eq!(world.audit().await[..before.audit.len()], before.audit);
}

/// What the release left, read before this build has touched it.
struct Before {
    snapshot: Snapshot,
    runs: Vec<String>,
    writing_runs: Vec<String>,
    locks: Vec<String>,
    audit: Vec<String>,
    waiting_plan: String,
}

impl Before {
    async fn read(world: &World, snapshot: Snapshot) -> Self {
        let before = Self {
            runs: world.service.rows(ALL_RUNS).await,
            writing_runs: world.service.rows(WRITING_RUNS).await,
            locks: world.service.rows(LOCKS).await,
            audit: world.audit().await,
            waiting_plan: pull(world, "locking").id().await.unwrap(),
            snapshot,
        };
        assert!(before.locks.len() == 1 && !before.writing_runs.is_empty() && !before.audit.is_empty());
        before
    }

    /// The runs made since then, as the API shows them.
    async fn new_runs(&self, world: &World) -> Vec<Value> {
        let mut runs = Vec::new();
        for id in world.service.rows(ALL_RUNS).await.iter().filter(|id| !self.runs.contains(id)) {
            runs.push(serde_json::from_str(&get(world, &format!("/api/v1/runs/{id}")).await).unwrap());
        }
        runs
    }
}

async fn commands_leave_the_store_to_a_release_that_is_serving(world: &World) {
    let version = async || world.service.rows("SELECT CAST(version AS TEXT) FROM store").await;
    let (before, release) = (version().await, File::create(world.service.data_dir().join("serve.lock")).unwrap());
    release.lock().unwrap();
    world.cli(&["doctor"]).await;
    world.cli(&["envs"]).await;
    assert_eq!(version().await, before);
    release.unlock().unwrap();
}

/// Waits for `main` to have a pass after `since`, gives one to every pull request, and waits for all that follows.
async fn every_subject_has_a_pass(world: &World, before: &Before, since: Timestamp) {
    // A branch that finds a project changed sets a timer, in case a merge explains that, before it acts.
    let passed = format!(
        "SELECT subject FROM subjects
         WHERE subject LIKE '%/branch/main' AND passed_at > {} AND due_at IS NULL AND lease_until IS NULL",
        since.as_millisecond()
    );
    until("main has a pass", async || world.service.rows(&passed).await.pop()).await;
    for pull in &before.snapshot.pulls {
        assert_eq!(announce(world, pull.number).await, 202);
    }
    world.at_rest().await;
    assert_eq!(world.service.rows("SELECT subject FROM subjects WHERE failures > 0").await, NOTHING);
}

/// A saved plan may be made again, and a report may be edited.
async fn nothing_has_changed(world: &World, before: &Before) {
    let runs = before.new_runs(world).await;
    let line =
        |run: &Value| ["kind", "purpose", "project", "pull", "summary"].map(|key| run[key].to_string()).join(" ");
    let listed = runs.iter().map(line).collect::<Vec<_>>().join("\n");
    assert!(world.service.rows(WRITING_RUNS).await == before.writing_runs, "a run changed a state:\n{listed}");
    for run in &runs {
        assert!(run["purpose"] != "catch_up" && run["purpose"] != "take_back" && run["status"] != "failed", "{run:#}");
    }
    for project in ["net", "web"] {
        let is_check = |run: &Value| run["purpose"] == "drift" && run["project"] == project;
        assert!(runs.iter().any(is_check), "{project} was not checked for drift:\n{listed}");
    }
    assert_eq!(world.host.issues().await, []);

    let mut comments = Vec::new();
    for record in &before.snapshot.pulls {
        let pull = pull(world, &record.branch);
        comments.extend(world.host.comments(pull.on()).await);
        match pull.branch.as_str() {
            "locking" => assert_eq!(pull.id().await.as_ref(), Some(&before.waiting_plan)),
            // Its plan may get a new id.
            "closed" => assert!(pull.id().await.is_some()),
            // A plan that is made again may be offered.
            "approved" | "automatic" => {}
            _ => assert_eq!(pull.id().await, None),
        }
    }
    comments.retain(|comment| before.snapshot.comments.iter().all(|old| old.id != comment.id));
    assert_eq!(comments, []);

    assert_eq!(environments(&world.envs().await), environments(&before.snapshot.envs));
    assert_eq!(world.service.rows(LOCKS).await, before.locks);
    for preview in ["approved", "automatic"].map(|branch| pull(world, branch)) {
        let listed = get(world, &format!("/api/v1/environments?pull={}", preview.number)).await;
        let listed: Value = serde_json::from_str(&listed).unwrap();
        assert_eq!(listed["items"][0]["up_to_date_with"], preview.head(), "{listed:#}");
    }
}

async fn old_runs_can_be_read(world: &World, before: &Before) {
    for id in &before.runs {
        has(&get(world, &format!("/api/v1/runs/{id}")).await, &[id]);
        for path in [format!("/api/v1/runs/{id}/report"), format!("/api/v1/runs/{id}/log"), format!("/runs/{id}")] {
            get(world, &path).await;
        }
    }
}

async fn the_lock_holds_and_the_waiting_plan_applies(world: &World, before: &Before, store: Store) {
    let locking = pull(world, "locking");
    let replies = locking.replies().await.len();
    let rival = freeze::root(store, "prod", "resource \"terraform_data\" \"rival\" {}\n");
    world.open("rival", &[("prod/main.tf", &rival)]).await.report_says("locked by #7").await;

    has(&locking.ask(&format!("furrow apply {}", before.waiting_plan)).await, &["**Applied**", "1 added"]);
    assert_eq!(locking.replies().await.len(), replies + 1);
    // The release did not record which objects the first apply made, so their destruction takes a writer's word.
    locking.close().await;
    has(&locking.report_says("for reading only").await, &["2 to destroy"]);
}

async fn the_parked_preview_comes_back(world: &World) {
    let parked = pull(world, "parked");
    parked.ask("furrow up").await;
    has(&parked.apply().await, &["1 added"]);
}

async fn the_previews_are_torn_down(world: &World, before: &Before) {
    let mut open = Vec::new();
    for pull in ["approved", "automatic", "parked"].map(|branch| pull(world, branch)) {
        let replies = pull.replies().await;
        pull.close().await;
        open.push((pull, replies));
    }
    pull(world, "closed").apply().await;
    for (pull, replies) in open {
        has(&pull.report_says("### Destroyed").await, &["verified"]);
        assert_eq!(pull.replies().await, replies);
    }
    until("no preview is left", async || (!world.envs().await.contains("/pr-")).then_some(())).await;

    // A teardown that had lost its state would find nothing to destroy.
    let destroys = before.new_runs(world).await.into_iter().filter(|run| run["kind"] == "destroy");
    assert_eq!(destroys.map(|run| run["applied"]["destroyed"].clone()).collect::<Vec<_>>(), [1; 4]);
}

fn pull<'a>(world: &'a World, branch: &str) -> Pull<'a> {
    let model = world.host.fake().model();
    let found = model.pulls.iter().find(|pull| pull.branch == branch).unwrap();
    Pull::new(world, found.number, branch, found.head().to_owned())
}

/// The rows of `furrow envs`, without the ages and the wording of what each waits for.
fn environments(table: &str) -> Vec<String> {
    let row = |line: &str| {
        let cells: Vec<&str> = line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect();
        let [id, name, _repository, state, resources, _age, pull, ..] = cells[..] else { panic!("{table}") };
        format!("{id} {name} {state} {resources} {pull}")
    };
    table.lines().skip(1).map(row).collect()
}

/// The body of a reply that must be a 200.
async fn get(world: &World, path: &str) -> String {
    let reply = loopback_client().get(world.service.url() + path).bearer_auth(ADMIN_TOKEN).send().await.unwrap();
    let (status, body) = (reply.status(), reply.text().await.unwrap());
    assert_eq!(status, 200, "{path}: {body}");
    body
}
