//! `plan -p`, `plan --all`, the refresh options, and `why`.

use super::{applied_by_hand, data, root};
use crate::hosts::Kind;
use crate::world::{Cloud, Settings, World, has, lacks};

#[tokio::test]
async fn any_project_can_join_the_report_and_holds_neither_the_merge_nor_a_lock() {
    let cloud = Cloud::start().await;
    let projects = "projects: [{dir: db}, {dir: dns, approve: auto}, {dir: web, ephemeral: true, approve: auto}]";
    let [db, dns, web] = ["db", "dns", "web"].map(|name| cloud.resource(name));
    let files = [("furrow.yaml", projects), ("db/main.tf", &db), ("dns/main.tf", &dns), ("web/main.tf", &web)];
    let world = World::start(Kind::GitHub, &files).await;
    let pull = world.open("docs", &[("README.md", "words")]).await;

    let nothing = pull.ask("furrow plan").await;
    has(&nothing, &["this pull request changes no project", "`--all`"]);
    lacks(&nothing, &["tear"]);
    has(&pull.ask("furrow plan -p dbs").await, &["not one of this repository's projects", "Did you mean `db`?"]);
    has(&pull.ask("furrow apply -p db").await, &["does not change it", "`furrow plan -p db`"]);
    has(&pull.ask("furrow why").await, &["changes none of their inputs: `db`, `dns`, `web`"]);
    has(&pull.ask("furrow why -p db").await, &["**`db`:** not planned", "1 file in `db`", "`furrow plan -p db`"]);

    has(&pull.ask("furrow plan -p db").await, &["- `db`: 1 to create."]);
    let all = pull.ask("furrow plan --all").await;
    has(&all, &["- `db`: 1 to create.", "- `dns`: 1 to create."]);
    lacks(&all, &["`web`"]);
    has(&pull.ask("furrow plan -p web").await, &["- `web`: 1 to create."]);
    has(&pull.report().await.unwrap(), &["a writer asked for it", "the merge does not wait for this plan"]);
    assert_eq!(pull.status("furrow/apply").await.unwrap(), "success");
    assert_eq!(cloud.log(), [""; 0], "no rule applies what was only asked to be planned");

    let id = pull.id().await.unwrap();
    let applied = pull.ask(&format!("furrow apply {id} -p dns")).await;
    has(&applied, &["**Applied a part** of plan", "Still waiting: `db`, `web`"]);
    assert_eq!(world.service.rows("SELECT address FROM locks").await, [""; 0]);
    pull.close().await;
    lacks(&pull.report_says("### Applied").await, &["rolls"]);
    assert_eq!(cloud.log(), ["create/default/dns"]);
}

#[tokio::test]
async fn a_plan_can_skip_the_refresh_or_do_nothing_else() {
    let cloud = Cloud::start().await;
    applied_by_hand(&cloud, "app", &["old"]);
    let world = World::start(Kind::GitHub, &[("app/main.tf", &root(&cloud, "app", &data("old")))]).await;
    let added = cloud.resource("new") + "output \"name\" { value = \"shop\" }\n";
    let pull = world.open("feature", &[("app/new.tf", &added)]).await;
    let first = pull.new_id().await;
    has(&world.envs().await, &["planned  1 "]);

    pull.ask("furrow plan -refresh=false").await;
    has(&pull.report().await.unwrap(), &["made with `-refresh=false`", "terraform_data.new"]);
    assert_ne!(pull.new_id().await, first);

    has(&pull.ask("furrow plan -refresh-only").await, &["`app`: refresh only"]);
    let report = pull.report().await.unwrap();
    has(&report, &["made with `-refresh-only`", "shop"]);
    lacks(&report, &["terraform_data.new"]);
    assert_eq!(world.host.status(&pull.head(), "furrow/apply").await.unwrap().1, "Waiting for a full plan");
    has(&pull.apply().await, &["the state was refreshed, 1 output changed"]);
    assert_eq!(cloud.log(), [""; 0]);
    lacks(&pull.report_says("terraform_data.new").await, &["-refresh"]);
}

#[tokio::test]
async fn why_and_a_refusal_name_the_project_the_rule_its_place_and_the_next_step() {
    let projects = "projects: [{dir: prod, require: approved}, {dir: stage}, {dir: idle}]";
    let files = [("furrow.yaml", projects), ("prod/main.tf", ""), ("stage/main.tf", ""), ("idle/main.tf", "")];
    let settings = Settings { repo: "require = [\"not_author\"]", ..Settings::default() };
    let world = World::start_with(Kind::GitHub, &files, settings).await;
    let pull = world.open("one", &[("prod/a.tf", &data("a")), ("stage/a.tf", &data("a")), ("lost/x.tfvars", "")]).await;
    let id = pull.new_id().await;
    has(&pull.report().await.unwrap(), &["An apply requires `approved`, `not_author`."]);

    let said = [
        pull.ask(&format!("furrow apply {id}")).await,
        pull.ask_as("dev", &format!("furrow apply {id} -p stage")).await,
        pull.ask("furrow why -p prod -p stage").await,
    ];
    insta::assert_snapshot!(said.join("\n---\n").replace(&id, "ID"), @r"
    **Not applied:** for `prod`, `approved` is required, but no other writer has approved the latest commit. The rule is `require`, in `furrow.yaml` on `main`. Get an approving review, then comment `furrow apply ID`.
    ---
    **Not applied:** for `stage`, `not_author` is required, but you opened this pull request. The rule is `require`, in this repository's `[[repo]]` of the server file. Ask another writer to comment `furrow apply ID`.
    ---
    **`prod`:** 1 to create. It is in the report because `prod/a.tf` changed. It cannot be applied yet: for `prod`, `approved` is required, but no other writer has approved the latest commit. The rule is `require`, in `furrow.yaml` on `main`. Get an approving review, then comment `furrow apply ID`.

    **`stage`:** 1 to create. It is in the report because `stage/a.tf` changed. It waits for `furrow apply ID`.
    ");
    has(&pull.ask("furrow why").await, &["**`idle`:** not planned", "no project covers `lost/x.tfvars`"]);
    assert_eq!((pull.id().await, world.audit().await.len()), (Some(id), 3), "`why` changes nothing");
}

#[tokio::test]
async fn an_empty_plan_gives_no_advice_and_is_nobodys_unapplied_change() {
    let cloud = Cloud::start().await;
    applied_by_hand(&cloud, "app", &["old"]);
    let source = root(&cloud, "app", &data("old"));
    let world = World::start(Kind::GitHub, &[("app/main.tf", &source)]).await;
    let comment = world.open("comment", &[("app/main.tf", &format!("# Why.\n{source}"))]).await;
    lacks(&comment.planned().await, &["create_before_destroy"]);
    comment.merge().await;

    let blocks = "moved {\n from = terraform_data.old\n to = terraform_data.new\n}\n\
        import {\n to = terraform_data.found\n id = \"x\"\n}\n";
    let moved = root(&cloud, "app", &(data("new") + &data("found") + blocks));
    let pull = world.open("move", &[("app/main.tf", &moved)]).await;
    lacks(&pull.planned().await, &["unapplied"]);
    has(&pull.apply().await, &["Project `app`: 1 imported, 1 moved."]);
}
