//! `depends_on` and `inputs`.

use super::thing;
use crate::hosts::{DELETE, Files, Kind};
use crate::world::{Cloud, Pull, World, has, lacks};

const SECRET: &str = "correct-horse-battery";

fn network(cloud: &Cloud, range: &str) -> String {
    format!(
        "{}output \"ranges\" {{\n value = [\"{range}\"]\n}}\noutput \"key\" {{\n value = \"{SECRET}\"\n sensitive = true\n}}\n",
        cloud.resource("net")
    )
}

fn app(cloud: &Cloud) -> String {
    let label = "${terraform.workspace}/app-${var.ranges[0]}";
    format!(
        "variable \"ranges\" {{}}\nvariable \"key\" {{}}\n{}{}",
        cloud.resource_as("app", label, ""),
        thing("key", "var.key")
    )
}

const PROJECTS: &str = "projects:\n- {dir: net}\n- {dir: app, inputs: {ranges: net.ranges, key: net.key}}\n";

#[tokio::test]
async fn a_dependant_waits_for_its_inputs_and_follows_when_they_change() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[("furrow.yaml", PROJECTS)]).await;
    let pull = world.open("new", &[("net/main.tf", &network(&cloud, "one")), ("app/main.tf", &app(&cloud))]).await;
    has(&pull.planned().await, &["waiting for the output `key` of `net`"]);
    assert_eq!(pull.status("furrow/plan").await.unwrap(), "success");
    has(&pull.apply().await, &["Still waiting: `app`"]);
    assert_eq!(pull.status("furrow/apply").await.unwrap(), "pending");
    has(&pull.report().await.unwrap(), &["default/app-one", "(sensitive value)"]);
    pull.apply().await;
    lacks(&pull.comments().await.concat(), &[SECRET]);
    pull.merge().await;
    world.at_rest().await;

    let pull = world.open("grow", &[("net/main.tf", &network(&cloud, "two"))]).await;
    has(&pull.planned().await, &["changes outputs that `app` reads"]);
    has(&pull.apply().await, &["Still waiting: `app`"]);
    has(&pull.report().await.unwrap(), &["default/app-two"]);
    pull.apply().await;
    pull.status_becomes("furrow/apply", "success").await;

    pull.push(&[("furrow.yaml", &PROJECTS.replace("net.ranges", "net.range"))]).await;
    has(&pull.planned().await, &["names the output `range`", "Did you mean `ranges`?"]);
    assert_eq!(pull.status("furrow/plan").await.unwrap(), "failure");
    lacks(&(pull.comments().await.concat() + &world.service.log()), &[SECRET]);
}

#[tokio::test]
async fn an_ephemeral_dependant_gets_an_upstream_of_its_own_and_goes_first_at_the_end() {
    let cloud = Cloud::start().await;
    let projects = PROJECTS.replace("{dir:", "{ephemeral: true, approve: auto, dir:");
    let network = network(&cloud, "${terraform.workspace}");
    let files = [("furrow.yaml", projects.as_str()), ("net/main.tf", &network), ("app/main.tf", &app(&cloud))];
    let world = World::start(Kind::GitHub, &files).await;
    let pull = world.open("try", &[("app/more.tf", &thing("more", "1"))]).await;
    cloud.sees("create/pr-1/app-pr-1").await;
    pull.close().await;
    world.nothing_is_left().await;
    assert_eq!(cloud.log(), ["create/pr-1/net", "create/pr-1/app-pr-1", "destroy/pr-1/app-pr-1", "destroy/pr-1/net"]);
}

#[tokio::test]
async fn only_a_dependant_with_the_approved_changes_goes_on_by_itself() {
    let cloud = Cloud::start().await;
    let reader = |value: &str| {
        let source = format!("backend = \"http\"\n config = {{ address = \"{}\" }}", cloud.state_url("net"));
        let value = value.replace("OUT", "data.terraform_remote_state.net.outputs");
        format!("data \"terraform_remote_state\" \"net\" {{\n {source}\n}}\n{}", thing("copy", &value))
    };
    let net = |outputs: &str| cloud.backend("net") + &cloud.resource("net") + outputs;
    let projects = "projects:\n- {dir: net}\n- {dir: between, depends_on: [net]}\n- {dir: same, depends_on: [between]}\n\
         - {dir: differs, depends_on: [net]}\n- {dir: early, depends_on: [net]}\n";
    let world = World::start(Kind::GitHub, &[("furrow.yaml", projects), ("between/main.tf", "")]).await;
    world.deploy("net", &[("net/main.tf", &net("output \"a\" {\n value = 1\n}\n"))]).await;

    let outputs =
        format!("output \"a\" {{\n value = 2\n}}\noutput \"b\" {{\n value = 3\n}}\n{}", cloud.resource("more"));
    let files = [
        ("net/main.tf", net(&outputs)),
        ("same/main.tf", cloud.resource("same")),
        ("differs/main.tf", reader("OUT.a") + &cloud.resource("differs")),
        ("early/main.tf", reader("OUT.b")),
    ];
    let pull = world.open("all", &files.each_ref().map(|(path, text)| (*path, text.as_str()))).await;
    has(&pull.planned().await, &["This project is waiting for `net`"]);
    assert_eq!(pull.status("furrow/plan").await.unwrap(), "success");
    let reply = pull.ask(&format!("furrow apply {}", pull.new_id().await)).await;
    has(&reply, &["Applied a part", "Not applied: `differs`, whose changes are no longer those that were approved"]);
    assert_eq!(cloud.log()[1..], ["create/default/more", "create/default/same"]);
    has(&pull.apply().await, &["`differs`", "`early`"]);
    pull.status_becomes("furrow/apply", "success").await;
}

#[tokio::test]
async fn under_auto_a_waiting_dependant_holds_no_merge_back_and_asks_after_it() {
    let cloud = Cloud::start().await;
    let world =
        World::start(Kind::GitHub, &[("furrow.yaml", &PROJECTS.replace("{dir:", "{approve: auto, dir:"))]).await;
    let pull = world.open("new", &[("net/main.tf", &network(&cloud, "one")), ("app/main.tf", &app(&cloud))]).await;
    pull.status_becomes("furrow/apply", "success").await;
    pull.merge().await;
    pull.is_told("`app` has merged changes that are not applied").await;
    pull.apply().await;

    let pull = world.open("grow", &[("net/main.tf", &network(&cloud, "two"))]).await;
    pull.status_becomes("furrow/apply", "success").await;
    pull.merge().await;
    pull.is_told("`app` has merged changes that are not applied").await;
    has(&pull.apply().await, &["0 added, 1 changed"]);
}

#[tokio::test]
async fn a_manual_dependant_of_an_automatic_project_holds_no_merge_back() {
    let cloud = Cloud::start().await;
    let projects = "projects:\n- {dir: net, approve: auto}\n- {dir: app, depends_on: [net]}\n";
    let world = World::start(Kind::GitHub, &[("furrow.yaml", projects)]).await;
    let pull =
        world.open("both", &[("net/main.tf", &cloud.resource("net")), ("app/main.tf", &cloud.resource("app"))]).await;
    pull.status_becomes("furrow/apply", "success").await;
    has(&pull.ask(&format!("furrow apply {}", pull.id().await.unwrap())).await, &["means to merge"]);
    pull.merge().await;
    pull.report_says("was applied automatically").await;
    world.at_rest().await;
    pull.apply().await;
    assert_eq!(cloud.log(), ["create/default/net", "create/default/app"]);
}

/// Approves all of a pull request, and returns while `net`, which goes before `app`, is being applied.
async fn applying_upstream<'a>(world: &'a World, cloud: &Cloud, others: Files<'_>) -> Pull<'a> {
    let pull = world.open("all", &[&[("net/main.tf", &*cloud.resource("net"))], others].concat()).await;
    cloud.hold(true);
    pull.say(&format!("furrow apply {}", pull.new_id().await)).await;
    cloud.sees("create/default/net").await;
    pull
}

const IN_ORDER: (&str, &str) = ("furrow.yaml", "projects: [{dir: net}, {dir: app, depends_on: [net]}, {dir: other}]");

#[tokio::test]
async fn an_approval_does_not_cover_a_push_that_fills_in_what_was_unknown() {
    let (cloud, world) = (Cloud::start().await, World::start(Kind::GitHub, &[IN_ORDER]).await);
    let app = |input| thing("seed", "1") + &thing("copy", input);
    let pull = applying_upstream(&world, &cloud, &[("app/main.tf", &app("terraform_data.seed.id"))]).await;
    pull.push(&[("app/main.tf", &app("\"chosen\""))]).await;
    pull.report_says("chosen").await;
    cloud.hold(false);
    has(&pull.is_told("**Applied").await, &["Not applied: `app`, whose changes are no longer those"]);
}

#[tokio::test]
async fn cancelling_one_project_spares_a_dependant_of_another() {
    let (cloud, world) = (Cloud::start().await, World::start(Kind::GitHub, &[IN_ORDER]).await);
    let others = [("app/main.tf", &*cloud.resource("app")), ("other/main.tf", &cloud.resource("other"))];
    let pull = applying_upstream(&world, &cloud, &others).await;
    has(&pull.ask("furrow cancel -p other").await, &["Cancelling `other`."]);
    cloud.hold(false);
    cloud.sees("create/default/app").await;
}

#[tokio::test]
async fn an_automatic_dependant_whose_new_inputs_were_shown_follows_the_merge() {
    let cloud = Cloud::start().await;
    let projects = PROJECTS.replace("{dir: app,", "{dir: app, approve: auto,");
    let world = World::start(Kind::GitHub, &[("furrow.yaml", &projects), ("app/main.tf", &app(&cloud))]).await;
    let pull = world.open("new", &[("net/main.tf", &network(&cloud, "one"))]).await;
    pull.apply().await;
    pull.report_says("default/app-one").await;
    pull.status_becomes("furrow/apply", "success").await;
    pull.merge().await;
    cloud.sees("create/default/app-one").await;
}

/// A root that takes the variable `value`.
fn taker(resource: &str) -> String {
    format!("variable \"value\" {{}}\n{resource}")
}

#[tokio::test]
async fn a_deleted_and_a_new_dependant_take_different_outputs_of_one_project() {
    let cloud = Cloud::start().await;
    let projects = "projects: [{dir: net}, {dir: old, on_delete: destroy, inputs: {value: net.key}}]";
    let world = World::start(Kind::GitHub, &[]).await;
    world.deploy("net", &[("net/main.tf", &network(&cloud, "one"))]).await;
    world.host.push("main", &[("furrow.yaml", projects), ("old/main.tf", &taker(""))]).await;

    let projects = "projects: [{dir: net}, {dir: new, inputs: {value: net.ranges}}]";
    let new = taker(&thing("copy", "\"takes-${var.value[0]}\""));
    let pull = world.open("swap", &[("furrow.yaml", projects), ("old/main.tf", DELETE), ("new/main.tf", &new)]).await;
    has(&pull.planned().await, &["takes-one", "the project is deleted"]);
    let reads = world.service.rows("SELECT id FROM runs WHERE subject LIKE '%/pull/2' AND is_plan = 0").await;
    assert!(reads.len() <= 2, "each read undoes the one before: {reads:?}");
}

#[tokio::test]
async fn planning_one_dependant_again_spares_the_queued_apply_of_another() {
    let cloud = Cloud::start().await;
    let projects = "projects:\n- {dir: net}\n- {dir: busy}\n\
         - {dir: one, inputs: {value: net.ranges}}\n- {dir: two, inputs: {value: net.ranges}}\n";
    let world = World::start(Kind::GitHub, &[("furrow.yaml", projects)]).await;
    world.service.reconfigure("workers = 2", "workers = 1");
    world.restart().await;
    world.deploy("net", &[("net/main.tf", &network(&cloud, "one"))]).await;
    let busy = world.open("busy", &[("busy/main.tf", &cloud.resource("busy"))]).await;
    let pull =
        world.open("both", &[("one/main.tf", &taker(&cloud.resource("one"))), ("two/main.tf", &taker(""))]).await;
    let (id, busy_id) = (pull.new_id().await, busy.new_id().await);

    cloud.hold(true);
    busy.say(&format!("furrow apply {busy_id}")).await;
    cloud.sees("create/default/busy").await;
    pull.say(&format!("furrow apply {id} -p one")).await;
    pull.report_says("applying").await;
    pull.say("furrow plan -p two").await;
    has(&pull.ask("furrow help").await, &["furrow apply"]);
    cloud.hold(false);
    has(&pull.is_told("**Applied").await, &["`one`"]);
}
