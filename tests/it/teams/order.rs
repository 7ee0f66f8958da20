//! What it costs to apply many projects in order, and to merge under other pull requests.

use super::thing;
use crate::hosts::Kind;
use crate::world::{Cloud, World, has};

/// furrow cannot name this file, so any apply may change it.
const LOOKS_AROUND: &str =
    "variable \"path\" {\n default = \"x\"\n}\noutput \"is\" {\n value = fileexists(var.path)\n}\n";

fn in_groups(names: &[&str]) -> String {
    let entry = |(group, name)| format!("- {{name: {name}, dir: {name}, execution_order_group: {group}}}\n");
    format!("version: 3\nprojects:\n{}", String::from_iter(names.iter().enumerate().map(entry)))
}

/// The projects whose plans have ended for a pull request, sorted.
fn planned(world: &World, pull: u64) -> String {
    let log = world.service.log();
    let own = log.lines().filter(|line| line.contains(&format!("/pull/{pull} ")) && line.contains("task=\"plan\""));
    let mut names = Vec::from_iter(own.filter_map(|line| line.split("project=\"").nth(1)?.split('"').next()));
    names.sort();
    names.join(" ")
}

#[tokio::test]
async fn a_dependant_is_planned_again_once_and_only_if_what_it_reads_may_have_changed() {
    let cloud = Cloud::start().await;
    let projects = in_groups(&["net", "alone", "old", "new", "looks", "last"]);
    let world = World::start(Kind::GitHub, &[("atlantis.yaml", &projects)]).await;
    let net =
        |new| format!("{}output \"old\" {{ value = 1 }}\noutput \"new\" {{ value = {new} }}\n", cloud.backend("net"));
    let reader = |output: &str| {
        let source = format!("backend = \"http\"\n config = {{ address = \"{}\" }}", cloud.state_url("net"));
        let is_set = format!("data.terraform_remote_state.net.outputs.{output} > 0");
        format!("data \"terraform_remote_state\" \"net\" {{\n {source}\n}}\n{}", thing("it", &is_set))
    };
    world.deploy("net", &[("net/main.tf", &net(1))]).await;
    let files = [
        ("net/main.tf", net(2)),
        ("alone/main.tf", cloud.resource("alone")),
        ("old/main.tf", reader("old")),
        ("new/main.tf", reader("new")),
        ("looks/main.tf", cloud.resource("looks") + LOOKS_AROUND),
        ("last/main.tf", cloud.resource("last") + LOOKS_AROUND),
    ];
    let pull = world.open("all", &files.each_ref().map(|(path, text)| (*path, text.as_str()))).await;
    let id = pull.new_id().await;

    cloud.refuse("create/default/looks", "no room");
    has(&pull.ask(&format!("furrow apply {id}")).await, &["because of that failure: `last`", "a fresh plan"]);
    assert_eq!(planned(&world, pull.number), "alone last last looks looks looks net new new old");

    cloud.allow("create/default/looks");
    has(&pull.apply().await, &["**Applied** plan", "`looks`", "`last`"]);
    assert_eq!(cloud.log(), ["create/default/alone", "create/default/looks", "create/default/last"]);
}

#[tokio::test]
async fn a_merge_has_the_other_pull_requests_planned_again_with_few_calls() {
    let world = World::start(Kind::GitHub, &[("prod/main.tf", "")]).await;
    let merged = world.open("merged", &[("prod/one.tf", &thing("one", "1"))]).await;
    let other = world.open("other", &[("prod/two.tf", &thing("two", "2"))]).await;
    let (_, id) = (merged.planned().await, other.new_id().await);
    world.at_rest().await;

    let calls = || {
        let of = |method, path: String| world.host.fake().count(method, &path);
        [of("GET", format!("/pulls/{}", other.number)), of("GET", format!("/issues/{}/comments", other.number))]
    };
    let before = calls();
    merged.merge().await;
    other.report_says("terraform_data.one").await;
    world.at_rest().await;
    assert_ne!(other.id().await, Some(id));
    assert_eq!(calls(), before.map(|count| count + 1));
}
