//! The gate: plan ids, staleness, requirements and locks.

use crate::hosts::{Kind, until};
use crate::world::{Cloud, Settings, World, has, lacks};

on_every_forge!(an_approval_must_be_another_writers_and_on_the_head);

fn repo(settings: &str) -> Settings<'_> {
    Settings { repo: settings, ..Settings::default() }
}

#[tokio::test]
async fn a_push_whose_webhook_is_lost_still_makes_the_plan_stale() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[]).await;
    let pull = world.open("a", &[("prod/main.tf", &cloud.resource("read"))]).await;
    let id = pull.new_id().await;
    world.host.set_copies(0);
    pull.push(&[("prod/more.tf", &cloud.resource("unread"))]).await;
    world.host.set_copies(1);
    has(&pull.ask(&format!("furrow apply {id}")).await, &["not the current plan"]);
    has(&pull.report_says("terraform_data.unread").await, &["previous plan"]);
    assert_eq!(cloud.log(), [""; 0]);
}

#[tokio::test]
async fn the_id_outlives_a_push_to_other_files_but_not_a_plan_that_was_asked_for() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[]).await;
    let pull = world.open("a", &[("prod/main.tf", &cloud.resource("web"))]).await;
    let first = pull.new_id().await;
    let reply = pull.ask("furrow plan").await;
    let second = pull.new_id().await;
    has(&reply, &["1 to create", &format!("`furrow apply {second}`")]);
    has(&pull.ask(&format!("furrow apply {first}")).await, &["not the current plan"]);

    pull.push(&[("README.md", "only words\n")]).await;
    has(&pull.ask(&format!("furrow apply {second}")).await, &["**Applied**"]);
    assert_eq!(cloud.log(), ["create/default/web"]);
}

#[tokio::test]
async fn a_bare_apply_serves_only_a_harmless_plan_that_has_not_changed() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[("b/main.tf", "")]).await;
    let plain = world.open("a", &[("a/main.tf", &cloud.resource("a"))]).await;
    plain.planned().await;
    has(&plain.ask("furrow apply").await, &["**Applied**"]);

    let changed = world.open("b", &[("b/main.tf", &cloud.resource("b"))]).await;
    changed.planned().await;
    world.host.push("main", &[("b/more.tf", &cloud.resource("more"))]).await;
    changed.report_says("terraform_data.more").await;
    world.at_rest().await;
    has(&changed.ask("furrow apply").await, &["has changed since this commit's first report"]);
    assert_eq!(cloud.log(), ["create/default/a"]);
}

#[tokio::test]
async fn a_comment_written_before_the_plan_approves_nothing() {
    let cloud = Cloud::start().await;
    let world = World::start_with(Kind::GitHub, &[], repo("require_plan_id = \"never\"")).await;
    world.host.set_copies(0);
    let pull = world.open("a", &[("prod/main.tf", &cloud.resource("web"))]).await;
    world.host.set_copies(1);
    has(&pull.ask("furrow apply").await, &["the plan is still being made"]);
    pull.planned().await;
    assert_eq!(cloud.log(), [""; 0]);
}

#[tokio::test]
async fn applying_one_project_leaves_the_rest_approvable_under_the_same_id() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[]).await;
    let pull =
        world.open("two", &[("web/main.tf", &cloud.resource("web")), ("db/main.tf", &cloud.resource("db"))]).await;
    let id = pull.new_id().await;
    has(&pull.ask(&format!("furrow apply {id} -p wbe")).await, &["Did you mean `web`?"]);
    has(&pull.ask(&format!("furrow apply {id} -d ./web/")).await, &["**Applied a part**", "Still waiting: `db`"]);
    has(&pull.report().await.unwrap(), &[&format!("This part of plan `{id}` was applied")]);
    assert_eq!(pull.status("furrow/apply").await.unwrap(), "pending");
    pull.ask(&format!("furrow apply {id}")).await;
    assert_eq!(cloud.log(), ["create/default/web", "create/default/db"]);
    assert_eq!(pull.status("furrow/apply").await.unwrap(), "success");
}

#[tokio::test]
async fn projects_apply_in_order_and_a_failure_stops_its_dependants() {
    let cloud = Cloud::start().await;
    let world =
        World::start(Kind::GitHub, &[("furrow.yaml", "projects:\n- {dir: app, depends_on: [net]}\n- {dir: net}")])
            .await;
    let pull =
        world.open("two", &[("app/main.tf", &cloud.resource("app")), ("net/main.tf", &cloud.resource("net"))]).await;
    let id = pull.new_id().await;
    has(&pull.ask(&format!("furrow apply {id} -p app")).await, &["`app` depends on `net`"]);
    cloud.refuse("create/default/net", "no addresses left");
    has(
        &pull.ask(&format!("furrow apply {id}")).await,
        &["no addresses left", "Not applied, because of that failure: `app`"],
    );
    cloud.allow("create/default/net");
    pull.apply().await;
    assert_eq!(cloud.log(), ["create/default/net", "create/default/app"]);
}

#[tokio::test]
async fn a_targeted_plan_is_partial_and_a_full_one_follows() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[]).await;
    let pull = world.open("a", &[("prod/main.tf", &(cloud.resource("a") + &cloud.resource("b")))]).await;
    pull.new_id().await;
    has(&pull.ask("furrow plan -target=terraform_data.a").await, &["partial plan"]);
    pull.apply().await;
    assert_eq!(pull.status("furrow/apply").await.unwrap(), "pending");
    pull.apply().await;

    has(&pull.ask("furrow destroy -target=terraform_data.b").await, &["partial destroy plan"]);
    has(&pull.ask("furrow apply").await, &["only by its id"]);
    pull.apply().await;
    assert_eq!(cloud.log(), ["create/default/a", "create/default/b", "destroy/default/b"]);
    world.envs_show("live").await;
}

#[tokio::test]
async fn two_pull_requests_cannot_undo_each_others_work() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[("prod/main.tf", "")]).await;
    let one = world.open("one", &[("prod/one.tf", &cloud.resource("one"))]).await;
    let two = world.open("two", &[("prod/two.tf", &cloud.resource("two"))]).await;
    two.new_id().await;
    one.apply().await;

    let report = two.report_says("1 deletion for good").await;
    has(&report, &["locked by #1", "terraform_data.one", "cannot be applied yet: `prod` is locked by #1"]);
    lacks(&report, &["furrow apply"]);
    let id = two.id_in_title("locked").await.unwrap();
    has(&two.ask(&format!("furrow apply {id}")).await, &["`prod` is locked by #1"]);
    has(&two.ask("furrow unlock").await, &["held by #1"]);
    one.merge().await;
    until("it is planned again", async || {
        two.report().await.filter(|report| report.contains("furrow apply") && !report.contains("locked"))
    })
    .await;
    two.apply().await;
    assert_eq!(cloud.log(), ["create/default/one", "create/default/two"]);
}

#[tokio::test]
async fn of_two_approvals_at_once_only_one_runs() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[("prod/main.tf", "")]).await;
    let one = world.open("one", &[("prod/one.tf", &cloud.resource("one"))]).await;
    let two = world.open("two", &[("prod/two.tf", &cloud.resource("two"))]).await;
    let commands = [format!("furrow apply {}", one.new_id().await), format!("furrow apply {}", two.new_id().await)];
    let (first, second) = tokio::join!(one.ask(&commands[0]), two.ask(&commands[1]));
    assert_ne!(first.starts_with("**Applied"), second.starts_with("**Applied"), "{first}\n{second}");
    assert_eq!(cloud.log().len(), 1);
}

async fn an_approval_must_be_another_writers_and_on_the_head(kind: Kind) {
    let cloud = Cloud::start().await;
    let world = World::start_with(kind, &[], repo("require = [\"approved\", \"not_author\"]")).await;
    let pull = world.open("a", &[("prod/main.tf", &cloud.resource("web"))]).await;
    has(&pull.ask(&format!("furrow apply {}", pull.new_id().await)).await, &["`approved` is required"]);
    world.host.approve(pull.number, "lead").await;
    pull.push(&[("prod/db.tf", &cloud.resource("db"))]).await;
    let command = format!("furrow apply {}", pull.new_id().await);
    has(&pull.ask(&command).await, &["no other writer has approved the latest commit"]);
    world.host.approve(pull.number, "lead").await;
    has(&pull.ask_as("dev", &command).await, &["you opened this pull request"]);
    assert_eq!(cloud.log(), [""; 0]);
    has(&pull.ask(&command).await, &["**Applied**"]);
}

#[tokio::test]
async fn a_draft_or_a_branch_that_is_behind_is_not_applied() {
    let cloud = Cloud::start().await;
    let world = World::start_with(Kind::GitHub, &[], repo("require = [\"up_to_date\", \"mergeable\"]")).await;
    let pull = world.open("a", &[("prod/main.tf", &cloud.resource("web"))]).await;
    let command = format!("furrow apply {}", pull.new_id().await);
    world.host.set_draft(pull.number, true).await;
    has(&pull.ask(&command).await, &["is a draft, and `prod` is a standing project"]);
    world.host.set_draft(pull.number, false).await;
    world.host.push("main", &[("README.md", "newer\n")]).await;
    has(&pull.ask(&command).await, &["the branch is behind its base"]);
    pull.moved_to(world.host.force_push("a", &[("prod/main.tf", &cloud.resource("web"))]).await);
    has(&pull.ask(&command).await, &["**Applied**"]);
}

#[tokio::test]
async fn a_pull_request_into_another_base_gets_a_plan_for_reading_only() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[]).await;
    world.host.push("staging", &[("README.md", "staging\n")]).await;
    let pull = world.open("a", &[("prod/main.tf", &cloud.resource("web"))]).await;
    let id = pull.new_id().await;
    world.host.retarget(pull.number, "staging").await;
    has(&pull.ask(&format!("furrow apply {id}")).await, &["Not applied"]);
    lacks(&pull.report_says("for reading only").await, &["furrow apply"]);
    assert_eq!(cloud.log(), [""; 0]);
}

#[tokio::test]
async fn a_frozen_repository_gets_plans_only() {
    let cloud = Cloud::start().await;
    let files = [("furrow.yaml", "projects: [{dir: app, ephemeral: true, approve: auto}]")];
    let world = World::start_with(Kind::GitHub, &files, repo("apply = false")).await;
    let pull = world.open("a", &[("app/main.tf", &cloud.resource("app"))]).await;
    has(&pull.planned().await, &["1 to add", "`apply = false`"]);
    has(&pull.ask("furrow apply").await, &["Not applied", "`apply = false`"]);
    assert_eq!((cloud.log().len(), pull.status("furrow/apply").await), (0, None));
}

#[tokio::test]
async fn cancel_interrupts_an_apply_and_a_push_does_not() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[]).await;
    let pull = world.open("a", &[("prod/main.tf", &cloud.resource("web"))]).await;
    cloud.hold(true);
    pull.say(&format!("furrow apply {}", pull.new_id().await)).await;
    cloud.sees("create/default/web").await;
    pull.push(&[("prod/note.tf", "# newer\n")]).await;
    pull.status_becomes("furrow/apply", "pending").await;
    has(&pull.ask("furrow cancel").await, &["Cancelling `prod`"]);
    has(&pull.is_told("was cancelled by `lead`").await, &["Whatever it had done by then"]);
    has(&pull.planned().await, &["tainted"]);
}

#[tokio::test]
async fn an_apply_that_goes_stale_while_it_waits_for_a_worker_is_called_off() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[]).await;
    let busy = world.open("busy", &[("a/main.tf", &cloud.resource("a")), ("b/main.tf", &cloud.resource("b"))]).await;
    let late = world.open("late", &[("c/main.tf", &cloud.resource("c"))]).await;
    let id = late.new_id().await;
    cloud.hold(true);
    busy.say(&format!("furrow apply {}", busy.new_id().await)).await;
    until("both workers are busy", async || (cloud.log().len() == 2).then_some(())).await;
    late.say(&format!("furrow apply {id}")).await;
    late.report_says("### Applying").await;
    late.push(&[("c/main.tf", "# second thoughts\n"), ("furrow.yaml", "projects: [")]).await;
    late.status_becomes("furrow/apply", "pending").await;
    let withdrawn = "SELECT id FROM runs WHERE cancelled = 1";
    until("it is withdrawn", async || world.service.rows(withdrawn).await.pop()).await;
    cloud.hold(false);
    late.is_told("cancelled before it changed anything").await;
    assert_eq!(cloud.log().len(), 2);
}
