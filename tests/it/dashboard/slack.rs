//! Messages to Slack.

use std::sync::{Arc, Mutex};

use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use serde_json::Value;

use super::{ADMIN, PUBLIC_URL, THING, TOKEN, get, text, word};
use crate::hosts::{Kind, serve, until};
use crate::world::{Settings, World, has, lacks};

/// Each message that was posted, with its channel. `archived` refuses all, and `all` limits the rate of its first.
#[derive(Clone, Default)]
struct Slack(Arc<Mutex<Vec<(String, Value)>>>);

impl Slack {
    async fn start(self) -> String {
        let receive = async move |Path(channel): Path<String>, Json(message): Json<Value>| {
            self.0.lock().unwrap().push((channel.clone(), message));
            let (status, body) = match (channel.as_str(), self.posted(&channel).len()) {
                ("archived", _) => (StatusCode::GONE, "channel_is_archived"),
                ("all", 1) => (StatusCode::TOO_MANY_REQUESTS, "rate_limited"),
                _ => (StatusCode::OK, "ok"),
            };
            (status, [("retry-after", "2")], body)
        };
        serve(Router::new().route("/CANARY/{channel}", post(receive))).await + "/CANARY"
    }

    fn posted(&self, channel: &str) -> Vec<Value> {
        self.0.lock().unwrap().iter().filter(|(own, _)| own == channel).map(|(_, message)| message.clone()).collect()
    }

    fn headlines(&self, channel: &str) -> Vec<String> {
        self.posted(channel).iter().map(|message| word(&message["blocks"][0]["text"], "text")).collect()
    }
}

#[tokio::test]
async fn each_channel_hears_of_its_events_and_repositories_in_words_with_links() {
    let slack = Slack::default();
    let url = slack.clone().start().await;
    let table = |name: &str, url: &str, more: &str| {
        format!("[[webhook]]\nname = \"{name}\"\nformat = \"slack\"\nurl = {url}\n{more}\n")
    };
    let (all, plain) = (format!("{url}/all"), |channel: &str| format!("\"{url}/{channel}\""));
    let projects = "projects: [{dir: app, name: 'web <!here>', ephemeral: true, approve: auto}]";
    let settings = Settings { env: &[("ADMIN", TOKEN), ("ALL", &all)], ..ADMIN };
    let world = World::start_with(Kind::GitHub, &[("furrow.yaml", projects)], settings).await;
    let (service, repo) = (&world.service, world.host.repo_path());
    let tables = [
        table("all", "{ env = \"ALL\" }", ""),
        table(
            "applies",
            &plain("applies"),
            &format!("events = [\"apply\"]\nrepos = [\"forge/{}\"]", repo.to_uppercase()),
        ),
        table("others", &plain("others"), "repos = [\"forge/others/*\"]"),
        table("archived", &plain("archived"), "events = [\"apply\"]"),
    ];
    service.reconfigure("[[repo]]", &(tables.concat() + "[[repo]]"));
    has(&service.reload().await, &["reloaded"]);

    let outputs = "output \"name\" { value = \"CANARY-value\" }\n";
    let pull = world.open("a&<!channel>`@everyone", &[("app/main.tf", &format!("{THING}{outputs}"))]).await;
    pull.report_says("was applied automatically").await;
    pull.push(&[("app/broken.tf", "output \"a\" { value = var.CANARY }\n")]).await;
    pull.status_becomes("furrow/plan", "failure").await;
    pull.close().await;
    pull.report_says("verified to be empty").await;
    until("all are sent", async || service.rows("SELECT run FROM deliveries").await.is_empty().then_some(())).await;

    insta::assert_snapshot!(slack.headlines("all").join("\n"), @r"
    :clipboard: Planned `web &lt;!here&gt;`: 1 to create, 1 output to change
    :clipboard: Planned `web &lt;!here&gt;`: 1 to create, 1 output to change
    :white_check_mark: Applied `web &lt;!here&gt;`: 1 added
    :x: The plan of `web &lt;!here&gt;` failed
    :clipboard: Planned the teardown of `web &lt;!here&gt;`: 1 deletion for good
    :wastebasket: Destroyed `web &lt;!here&gt;`: 1 destroyed
    :mag: Checked the state of `web &lt;!here&gt;` after its teardown
    ");
    assert_eq!(["applies", "others", "archived"].map(|channel| slack.posted(channel).len()), [1, 0, 1]);
    let applied = slack.posted("applies").remove(0);
    let details = word(&applied["blocks"][1]["elements"][0], "text");
    let origin = format!("<{}/{repo}/pull/{1}|{repo} #{1}>", world.host.url(), pull.number);
    has(&details, &[&origin, "`a&amp;&lt;!channel&gt;'@\u{200b}everyone`", "approved automatically"]);
    has(&word(&applied, "text"), &["Applied `web", &repo]);
    let link = details.split(PUBLIC_URL).nth(1).unwrap().strip_suffix("|Report and log>").unwrap();
    has(&text(get(service, link)).await, &["<span class=\"kind\">Apply</span>"]);

    has(&service.log(), &["retry_in=2s", "Slack refuses it: it answered 410 Gone, `channel_is_archived`"]);
    lacks(&format!("{:?}", slack.0.lock().unwrap()), &["CANARY", "<!"]);
    lacks(&service.log(), &["CANARY"]);
}
