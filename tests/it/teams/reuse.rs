//! Which plans a push keeps.

use super::{repo, thing};
use crate::hosts::{Kind, until};
use crate::world::{Cloud, Pull, World, has, lacks, next_second};

/// The projects whose plans the head's report says were kept.
async fn kept(pull: &Pull<'_>) -> Vec<String> {
    let report = pull.planned().await;
    let sections = report.split("#### `").skip(1).filter(|section| section.contains("is kept from commit"));
    sections.map(|section| section.split('`').next().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn a_push_plans_again_exactly_the_projects_whose_inputs_it_changes() {
    let projects = "projects:\n- {dir: own}\n- {dir: caller}\n- {dir: reader}\n- {dir: vars, var_files: [../all.tfvars]}\n\
         - {dir: watcher, watch: [src/**]}\n- {dir: stamped, ephemeral: true}\n";
    let world = World::start(Kind::GitHub, &[("furrow.yaml", projects)]).await;
    let files = [
        ("own/main.tf", thing("a", "1")),
        ("caller/main.tf", "module \"m\" {\n source = \"../modules/m\"\n}\n".into()),
        ("modules/m/main.tf", thing("a", "1")),
        ("reader/main.tf", thing("a", "file(\"../data/a.txt\")")),
        ("data/a.txt", "1".into()),
        ("vars/main.tf", format!("variable \"a\" {{}}\n{}", thing("a", "var.a"))),
        ("all.tfvars", "a = 1\n".into()),
        ("watcher/main.tf", thing("a", "1")),
        ("stamped/main.tf", format!("variable \"furrow_commit\" {{}}\n{}", thing("a", "var.furrow_commit"))),
    ];
    let pull = world.open("all", &files.each_ref().map(|(path, text)| (*path, text.as_str()))).await;
    assert_eq!(kept(&pull).await, [""; 0]);
    has(&pull.planned().await, &["Planned because", "it is new"]);
    let first = pull.head();

    pull.push(&[("own/main.tf", &thing("a", "\"second\"")), ("data/a.txt", "second")]).await;
    assert_eq!(kept(&pull).await, ["caller", "vars", "watcher"]);
    has(&pull.planned().await, &[&format!("kept from commit `{}", &first[..7]), &pull.head()]);
    pull.push(&[("modules/m/main.tf", &thing("a", "3")), ("all.tfvars", "a = 3\n"), ("src/app.js", "3")]).await;
    assert_eq!(kept(&pull).await, ["own", "reader"]);
    pull.ask("furrow plan -p own").await;
    assert_eq!(kept(&pull).await, ["reader"]);
    pull.apply().await;
    pull.status_becomes("furrow/apply", "success").await;

    pull.push(&[("notes.txt", "")]).await;
    lacks(&pull.planned().await, &["is kept from commit"]);
}

#[tokio::test]
async fn a_kept_plan_keeps_its_id_and_its_failure_fails_the_new_head() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[]).await;
    let pull = world.open("a", &[("prod/main.tf", &cloud.resource("a"))]).await;
    let id = pull.new_id().await;
    pull.push(&[("README.md", "")]).await;
    has(&pull.planned().await, &["is kept from commit", &id]);
    cloud.refuse("create/default/a", "no room");
    has(&pull.ask(&format!("furrow apply {id}")).await, &["no room"]);
    assert_eq!(pull.status("furrow/apply").await.unwrap(), "failure");
}

#[tokio::test]
async fn a_plan_that_failed_was_targeted_or_has_steps_is_made_again() {
    let projects =
        "projects: [{dir: plain}, {dir: broken}, {dir: targeted}, {dir: stepped, steps: {before_plan: 'true'}}]";
    let world = World::start_with(Kind::GitHub, &[("furrow.yaml", projects)], repo("allow_steps = true")).await;
    let (sound, broken) = (thing("a", "1"), thing("a", "var.missing"));
    let files = ["plain/main.tf", "targeted/main.tf", "stepped/main.tf"].map(|path| (path, sound.as_str()));
    let pull = world.open("all", &[&files[..], &[("broken/main.tf", &broken)]].concat()).await;
    pull.planned().await;
    pull.ask("furrow plan -p targeted -target=terraform_data.a").await;
    let plans = async || world.service.rows("SELECT id FROM runs WHERE is_plan = 1").await.len();
    let before = plans().await;

    pull.push(&[("README.md", "")]).await;
    assert_eq!((kept(&pull).await, plans().await - before), (vec!["plain".to_owned()], 3));
}

#[tokio::test]
async fn a_plan_that_was_cancelled_and_has_not_ended_is_made_again() {
    let (cloud, world) = (Cloud::start().await, World::start(Kind::GitHub, &[]).await);
    let busy = world.open("busy", &[("a/main.tf", &cloud.resource("a")), ("b/main.tf", &cloud.resource("b"))]).await;
    cloud.hold(true);
    busy.say(&format!("furrow apply {}", busy.new_id().await)).await;
    until("both workers are busy", async || (cloud.log().len() == 2).then_some(())).await;

    let pull = world.open("queued", &[("c/main.tf", &thing("c", "1"))]).await;
    pull.status_becomes("furrow/plan", "pending").await;
    has(&pull.ask("furrow cancel").await, &["Cancelling"]);
    pull.push(&[("README.md", "")]).await;
    pull.status_becomes("furrow/plan", "pending").await;
    cloud.hold(false);
    has(&pull.planned().await, &["1 to add"]);
}

#[tokio::test]
async fn a_push_plans_again_what_takes_an_output_that_changed_behind_furrows_back() {
    let cloud = Cloud::start().await;
    let projects = "projects: [{dir: net}, {dir: app, inputs: {range: net.range}}]";
    let world = World::start(Kind::GitHub, &[("furrow.yaml", projects)]).await;
    let net = cloud.backend("net") + "output \"range\" {\n value = \"range-one\"\n}\n";
    world.deploy("net", &[("net/main.tf", &net)]).await;
    let app = format!("variable \"range\" {{}}\n{}", thing("a", "var.range"));
    let pull = world.open("app", &[("app/main.tf", &app)]).await;
    has(&pull.planned().await, &["range-one"]);
    pull.push(&[("README.md", "")]).await;
    has(&pull.planned().await, &["is kept from commit"]);

    let state = String::from_utf8_lossy(&cloud.lock().states["net"]).replace("range-one", "range-two");
    cloud.lock().states.insert("net".into(), state.into());
    pull.push(&[("README.md", "again")]).await;
    has(&pull.planned().await, &["range-two"]);
}

#[tokio::test]
async fn a_plan_past_its_age_is_made_again() {
    let world = World::start_with(Kind::GitHub, &[], repo("plan_max_age = \"1s\"")).await;
    let pull = world.open("a", &[("prod/main.tf", &thing("a", "1"))]).await;
    pull.planned().await;
    next_second().await;
    next_second().await;
    pull.push(&[("README.md", "")]).await;
    lacks(&pull.planned().await, &["is kept from commit"]);
}
