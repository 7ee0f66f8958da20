//! The pages, in a real browser and by keyboard alone. `FURROW_TEST_PICTURES=DIR` keeps a picture of each.

use std::path::Path;

use axum::Router;
use axum::response::Html;
use axum::routing::get;
use serde_json::json;

use super::chromium::Browser;
use super::{ADMIN, TOKEN, items, link_in, run_at};
use crate::hosts::{Kind, serve};
use crate::world::{Cloud, World, has, lacks};

const BRANCH: &str = "<img/src=x>&lt;";
const HOSTILE: &str = r#"resource "terraform_data" "loud" {
  for_each = toset(["<img src=y>"])
  input    = "</pre></details><script>document.title = 'owned'</script>"
}
"#;

/// The words in a table that are split over two lines.
const BROKEN_WORDS: &str = r#"(() => {
  const texts = document.createTreeWalker(document.querySelector(".list") ?? new Text(), NodeFilter.SHOW_TEXT);
  const broken = [];
  while (texts.nextNode()) {
    if (texts.currentNode.parentElement.matches(".unseen")) continue;
    for (const word of texts.currentNode.data.matchAll(/\w+/g)) {
      const range = new Range();
      range.setStart(texts.currentNode, word.index);
      range.setEnd(texts.currentNode, word.index + word[0].length);
      if (range.getClientRects().length > 1) broken.push(word[0]);
    }
  }
  return broken;
})()"#;

/// Holds the open page to what every page promises, on a phone in the dark and on a desk.
async fn inspect(browser: &mut Browser, name: &str) {
    let mut backgrounds = Vec::new();
    for (width, scheme) in [(375, "dark"), (850, "dark"), (1024, "light"), (1280, "light")] {
        browser.become_screen(width, 800, scheme).await;
        let fits = "document.documentElement.scrollWidth <= document.documentElement.clientWidth";
        if let Some(dir) = std::env::var_os("FURROW_TEST_PICTURES") {
            browser.photograph(&Path::new(&dir).join(format!("{name}-{width}.png"))).await;
        }
        assert_eq!(browser.eval(fits).await, true, "{name} is wider than {width} pixels");
        assert_eq!(browser.eval(BROKEN_WORDS).await, json!([]), "{name} at {width} pixels");
        backgrounds.push(browser.eval("getComputedStyle(document.body).backgroundColor").await);
    }
    backgrounds.dedup();
    assert_eq!(backgrounds, ["rgb(19, 22, 19)", "rgb(247, 246, 241)"], "{name}");
    assert_eq!(browser.eval("document.querySelectorAll('main :is(img, script)').length").await, 0, "{name}");
    assert_eq!(browser.complaints, [""; 0], "{name}");
}

#[tokio::test]
async fn an_admin_signs_in_follows_an_apply_and_cancels_it() {
    let (cloud, mut browser, world) =
        tokio::join!(Cloud::start(), Browser::start(), World::start_with(Kind::GitHub, &[], ADMIN));
    let (service, url, slow) = (&world.service, world.service.url(), Cloud::start().await);
    let main = HOSTILE.to_owned()
        + &cloud.resource_with("first", "depends_on = [terraform_data.loud]")
        + &slow.resource_with("second", "depends_on = [terraform_data.first]")
        + &cloud.resource_with("third", "depends_on = [terraform_data.second]");
    let pull = world.open(BRANCH, &[("prod/main.tf", &main)]).await;
    let (id, link) = (pull.new_id().await, link_in(&pull.planned().await));

    // A reviewer needs no account.
    browser.open(&format!("{url}{link}")).await;
    browser.choose("Plan prod").await;
    browser.shows("As plain text").await;
    let page = browser.shows("4 to create").await;
    has(
        &page,
        &[BRANCH, "<script>document.title", "loud[\"<img src=y>\"]: Plan to create", &format!("furrow apply {id}")],
    );
    lacks(&page, &["Audit", "@message"]);
    inspect(&mut browser, "linked-plan").await;
    browser.submit("Search", "DATA.SECOND").await;
    let found = browser.shows("3 matches").await;
    has(&found, &["default/second", "terraform_data.second: Plan to create"]);
    lacks(&found, &["terraform_data.first will be", "terraform_data.first: Plan"]);
    inspect(&mut browser, "search").await;

    browser.open(&format!("{url}/pulls")).await;
    lacks(&browser.shows("Sign in").await, &["acme"]);
    browser.submit("Admin token", "a guess").await;
    browser.shows("That is not the admin token").await;
    inspect(&mut browser, "sign-in").await;
    browser.submit("Admin token", TOKEN).await;
    has(&browser.shows("Waiting for furrow apply").await, &[BRANCH]);
    assert_eq!(browser.eval("document.cookie").await, "");
    inspect(&mut browser, "pulls").await;
    browser.choose("acme/").await;
    browser.shows("Runs and their logs").await;
    inspect(&mut browser, "report").await;

    // The queue shows the apply, and its page each step, without being asked to.
    browser.choose("Queue").await;
    browser.shows("Nothing is running").await;
    pull.ask_as("reader", &format!("furrow apply {id}")).await;
    cloud.hold(true);
    slow.hold(true);
    pull.say(&format!("furrow apply {id}")).await;
    browser.shows("Apply prod\trunning").await;
    inspect(&mut browser, "queue").await;
    browser.choose("Apply prod").await;
    lacks(&browser.shows("terraform_data.first: Creating...").await, &["second: Creating..."]);
    browser.eval("window.wasNotReloaded = true").await;
    cloud.hold(false);
    has(&browser.shows("terraform_data.second: Creating...").await, &["loud[\"<img src=y>\"]: Creation complete"]);
    assert_eq!(browser.eval("window.wasNotReloaded").await, true);

    // A page on another port is sent the cookie, and still cannot cancel.
    let apply = format!("{url}/runs/{}", run_at(service, pull.number, "running").await);
    let form =
        Html(format!("<form method=post action='{apply}/cancel'><input type=hidden name=a><button>Go</button></form>"));
    browser.open(&serve(Router::new().route("/", get(async move || form))).await).await;
    browser.choose("Go").await;
    browser.shows("was sent from another site").await;
    inspect(&mut browser, "problem").await;
    assert_eq!(items(service, "/runs?stage=running").await[0]["status"], "running");

    // A cancel that comes after the session has ended says that it did nothing.
    browser.open(&apply).await;
    browser.choose("Cancel this run").await;
    browser.eval("window.fetch = () => new Promise(() => {})").await;
    service.execute("DELETE FROM sessions").await;
    browser.choose("Yes, cancel it").await;
    browser.shows("Nothing was cancelled, because your session has ended").await;
    browser.submit("Admin token", TOKEN).await;
    browser.shows("Live log").await;
    browser.choose("Cancel this run").await;
    inspect(&mut browser, "live").await;
    browser.choose("Yes, cancel it").await;
    has(&browser.shows("The apply was cancelled").await, &["As plain text", "first: Creation complete"]);
    inspect(&mut browser, "cancelled").await;
    has(&pull.is_told("cancelled").await, &["- Did not finish: `terraform_data.second`"]);
    assert_eq!(cloud.log(), ["create/default/first"]);

    for (entry, words) in [
        ("To do", "Failed applies"),
        ("Audit", "the operator\tcancel prod"),
        ("Locks", "Held by"),
        ("Runs", "Apply prod\tcancelled"),
        ("Environments", "prod\tapply failed"),
        ("prod", "Recent runs"),
    ] {
        browser.choose(entry).await;
        let page = browser.shows(words).await;
        if entry == "Audit" {
            has(&page, &["lead\tapply prod", "reader", "refused", &id, &pull.head()[..8]]);
        }
        inspect(&mut browser, &entry.to_lowercase()).await;
    }

    // The page goes on while a link has the focus, through an outage, and when its environment goes.
    browser.tab_to("Its audit trail").await;
    pull.ask("furrow unlock").await;
    browser.shows("nobody").await;
    assert_eq!(browser.eval("document.activeElement.innerText").await, "Its audit trail →");
    pull.close().await;
    pull.report_says("### Objects left behind").await;
    service.reconfigure("127.0.0.1:0", url.trim_start_matches("http://"));
    world.at_rest().await;
    service.kill();
    browser.shows("furrow cannot be reached").await;
    world.succeeds("envs forget prod").await;
    world.restart().await;
    lacks(&browser.shows("prod gone").await, &["Not updated"]);
    inspect(&mut browser, "gone").await;
    browser.choose("Sign out").await;
    lacks(&browser.shows("Admin token").await, &["prod"]);
}

#[tokio::test]
#[ignore = "writes docs/images/dashboard.png"]
async fn the_manuals_picture() {
    let cloud = Cloud::start().await;
    let projects = "projects:\n- {dir: network}\n- {dir: prod/api}\n- {dir: prod/web}\n\
                    - {dir: preview, ephemeral: true, approve: auto, approve_teardown: manual, ttl: 3d}";
    let things = |count: u8| format!("resource \"terraform_data\" \"thing\" {{\n count = {count}\n}}\n");
    let world = World::start_with(Kind::GitHub, &[("furrow.yaml", projects)], ADMIN).await;
    let roots =
        [("network/main.tf", &*things(14)), ("prod/api/main.tf", &things(23)), ("prod/web/main.tf", &things(9))];
    world.deploy("set-up", &roots).await;
    for (branch, is_closed) in [("old-checkout", true), ("new-search", false)] {
        let pull = world.open(branch, &[("preview/main.tf", &things(6))]).await;
        pull.report_says("was applied automatically").await;
        if is_closed {
            pull.close().await;
            pull.report_says("Destroy plan").await;
        }
    }
    let pull = world.open("scale-up", &[("prod/api/more.tf", &cloud.resource("worker"))]).await;
    cloud.hold(true);
    pull.say(&format!("furrow apply {}", pull.new_id().await)).await;
    cloud.sees("create/default/worker").await;

    let mut browser = Browser::start().await;
    browser.become_screen(1180, 510, "light").await;
    browser.open(&format!("{}/environments", world.service.url())).await;
    browser.submit("Admin token", TOKEN).await;
    browser.shows("applying").await;
    browser.photograph(&Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/images/dashboard.png")).await;
    cloud.hold(false);
    pull.is_told("**Applied**").await;
}
