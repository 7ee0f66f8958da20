//! `import`, `state mv` and `state rm`, by comment and by the operator.

use super::{applied_by_hand, data, root};
use crate::hosts::Kind;
use crate::world::{Cloud, Settings, World, has, lacks};

fn names(cloud: &Cloud, state: &str) -> Vec<String> {
    cloud.objects(state).into_keys().collect()
}

#[tokio::test]
async fn an_edit_is_tried_on_a_copy_and_made_only_by_its_id_through_the_gate() {
    let cloud = Cloud::start().await;
    applied_by_hand(&cloud, "db", &["old", "spare"]);
    let projects = "projects: [{dir: db, require: approved, var_files: db.tfvars}, {dir: web}]";
    let source = |blocks: &str| root(&cloud, "db", &format!("variable \"size\" {{}}\n{blocks}"));
    let before = source(&(data("old") + &data("spare")));
    let files = [("furrow.yaml", projects), ("db/main.tf", &before), ("db/db.tfvars", "size = 1"), ("web/main.tf", "")];
    let world = World::start(Kind::GitHub, &files).await;
    let after = source(&(data("new") + &data("found")));
    let pull = world.open("tidy", &[("db/main.tf", &after), ("web/main.tf", &cloud.resource("web"))]).await;
    pull.new_id().await;
    let untouched = cloud.lock().states["db"].clone();

    has(&pull.ask("furrow state rm terraform_data.spare").await, &["any of `db`, `web`"]);
    has(&pull.ask("furrow state rm terraform_data.sprae -p db").await, &["**Nothing was changed:**", "No matching"]);
    let tried = pull.ask("furrow state mv terraform_data.old terraform_data.new -p db").await;
    let id = pull.new_id().await;
    insta::assert_snapshot!(tried.replace(&id, "ID"), @r"
    In `db`, `state mv terraform_data.old terraform_data.new` was tried on a copy of the state. Applying it changes only the state:

    - moves `terraform_data.old` to `terraform_data.new`

    The plan that would follow has **1 deletion for good, 1 to create**, and is not applied with it.

    An apply requires `approved`. To make the change, read that plan in the report, then comment `furrow apply ID`.
    ");
    has(&pull.report().await.unwrap(), &["### State change", "terraform_data.found", "terraform_data.spare"]);
    has(&pull.ask("furrow apply").await, &["made only by its id"]);
    has(&pull.ask(&format!("furrow apply {id}")).await, &["`approved` is required"]);
    assert_eq!(cloud.lock().states["db"], untouched);

    world.host.approve(pull.number, "lead").await;
    // Twice, as when two people approve at once.
    for _ in 0..2 {
        pull.say(&format!("furrow apply {id}")).await;
    }
    has(&pull.is_told("**Applied** plan").await, &["Project `db`: 1 moved."]);
    world.at_rest().await;
    assert_eq!(cloud.objects("db")["new"], "old");
    assert_eq!(cloud.log(), [""; 0], "the other project's plan had the same id");
    pull.new_id().await;

    pull.ask("furrow state rm terraform_data.spare -p db").await;
    cloud.add_by_hand("db", "late");
    let refused = pull.ask(&format!("furrow apply {}", pull.new_id().await)).await;
    has(&refused, &["**Nothing was changed.**", "The state has changed since this was tried"]);
    pull.new_id().await;
    pull.ask("furrow state rm -d db terraform_data.spare terraform_data.late").await;
    has(&pull.apply().await, &["2 forgotten"]);
    pull.new_id().await;
    has(&pull.ask("furrow import -p db terraform_data.found i-123").await, &["has **no changes**"]);
    has(&pull.apply().await, &["1 imported"]);
    assert_eq!(cloud.objects("db"), [("found".into(), "i-123".into()), ("new".into(), "old".into())].into());
    has(&world.audit().await.join("\n"), &["lead state-mv db: allowed", "lead state-rm db: allowed", "lead import db"]);

    // The edits are this pull request's unmerged work, like any other.
    pull.close().await;
    pull.report_says("rolls the changes back").await;
}

#[tokio::test]
async fn edits_work_on_roots_that_furrow_has_never_applied_or_planned() {
    let cloud = Cloud::start().await;
    applied_by_hand(&cloud, "db", &["a", "b"]);
    applied_by_hand(&cloud, "dns", &["c", "d"]);
    let projects = "projects: [{dir: db, engine: terraform}, {dir: dns}]";
    let [db, dns] = [("db", "a"), ("dns", "c")].map(|(name, kept)| root(&cloud, name, &data(kept)));
    let world =
        World::start(Kind::GitHub, &[("furrow.yaml", projects), ("db/main.tf", &db), ("dns/main.tf", &dns)]).await;
    let pull = world.open("docs", &[("README.md", "words")]).await;

    has(&pull.ask("furrow state rm -p db terraform_data.b").await, &["- forgets `terraform_data.b`"]);
    let second = pull.ask("furrow state rm -p dns terraform_data.c").await;
    let id = pull.new_id().await;
    has(&second, &[&format!("`furrow apply {id} -p dns`")]);
    has(&pull.ask(&format!("furrow apply {id}")).await, &["`db`, `dns` each have a change"]);
    pull.ask(&format!("furrow apply {id} -p db")).await;
    assert_eq!(names(&cloud, "db"), ["a"]);
    pull.status_becomes("furrow/apply", "success").await;

    has(&world.succeeds("envs exec dns -- state list").await, &["terraform_data.c", "terraform_data.d"]);
    world.succeeds("envs exec dns -- state rm terraform_data.d").await;
    assert_eq!(names(&cloud, "dns"), ["c"]);
    has(&String::from_utf8_lossy(&world.cli(&["envs", "exec", "dsn", "--", "show"]).await.stderr), &["\"dns\"?"]);
}

#[tokio::test]
async fn an_edit_works_in_a_workspace_and_in_a_unit_and_runs_no_step_after_it() {
    let cloud = Cloud::start().await;
    let step = format!("curl -sS --noproxy 127.0.0.1 {}", cloud.state_url("").replace("state/", "call/deployed"));
    let projects = format!("projects: [{{dir: app, workspace: blue, steps: {{after_apply: '{step}'}}}}]");
    let settings = Settings { repo: "allow_steps = true", ..Settings::default() };
    let world = World::start_with(Kind::GitHub, &[("furrow.yaml", &projects), ("app/main.tf", "")], settings).await;
    let unit = format!(
        "remote_state {{\n backend = \"http\"\n generate = {{ path = \"backend.tf\", if_exists = \"overwrite\" }}\n \
         config = {{ address = \"{}\" }}\n}}\ninputs = {{ size = 2 }}\n",
        cloud.state_url("unit")
    );
    let counted = "variable \"size\" {}\nresource \"terraform_data\" \"it\" { count = var.size }\n";
    let files = [("app/main.tf", &*data("it")), ("unit/terragrunt.hcl", &unit), ("unit/main.tf", counted)];
    let pull = world.open("adopt", &files).await;
    pull.new_id().await;

    for (command, done) in [
        ("import -p app terraform_data.it i-1", "1 imported"),
        ("state rm -p app terraform_data.it", "1 forgotten"),
        ("import -p unit terraform_data.it[1] i-2", "1 imported"),
        ("state mv -p unit terraform_data.it[1] terraform_data.it[0]", "1 moved"),
    ] {
        lacks(&pull.ask(&format!("furrow {command}")).await, &["failed"]);
        has(&pull.apply().await, &[done]);
        pull.new_id().await;
    }
    assert_eq!((cloud.objects("unit")["it"].as_str(), cloud.log().len()), ("i-2", 0));
}
