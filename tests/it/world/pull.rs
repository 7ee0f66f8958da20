//! A pull request, as the people on it see it.

use std::cell::RefCell;

use super::World;
use crate::hosts::{BOT, Files, On, until};

const REPORT_MARKER: &str = "<!-- furrow:report -->";

pub struct Pull<'a> {
    world: &'a World,
    pub number: u64,
    pub branch: String,
    head: RefCell<String>,
    ids_seen: RefCell<Vec<String>>,
    /// For the message of a failing test.
    last_read: RefCell<Vec<String>>,
}

impl<'a> Pull<'a> {
    pub fn new(world: &'a World, number: u64, branch: &str, head: String) -> Self {
        Self {
            world,
            number,
            branch: branch.to_owned(),
            head: head.into(),
            ids_seen: RefCell::default(),
            last_read: RefCell::default(),
        }
    }

    pub fn on(&self) -> On {
        On::Pull(self.number)
    }

    pub fn head(&self) -> String {
        self.head.borrow().clone()
    }

    /// For a push that was made some other way.
    pub fn moved_to(&self, head: String) {
        self.head.replace(head);
    }

    pub async fn push(&self, files: Files<'_>) {
        self.moved_to(self.world.host.push(&self.branch, files).await);
    }

    pub async fn close(&self) {
        self.world.host.close(self.number).await;
    }

    pub async fn merge(&self) {
        self.world.host.merge(self.number).await;
    }

    /// All that the bot has written, oldest first.
    pub async fn comments(&self) -> Vec<String> {
        let all = self.world.host.comments(self.on()).await;
        let own: Vec<String> =
            all.into_iter().filter(|said| said.author.starts_with(BOT)).map(|said| said.body).collect();
        self.last_read.replace(own.clone());
        own
    }

    /// The bot's comments other than the report, without their markers.
    pub async fn replies(&self) -> Vec<String> {
        let others = self.comments().await.into_iter().filter(|body| !body.starts_with(REPORT_MARKER));
        others.map(|body| body.split("\n\n<!-- furrow:").next().unwrap().to_owned()).collect()
    }

    pub async fn report(&self) -> Option<String> {
        self.comments().await.iter().find_map(|body| Some(body.strip_prefix(REPORT_MARKER)?.trim().to_owned()))
    }

    /// Waits for the report to hold `text`, and returns it.
    pub async fn report_says(&self, text: &str) -> String {
        until(&format!("the report says {text:?}"), async || self.report().await.filter(|report| report.contains(text)))
            .await
    }

    /// Waits for a comment other than the report to hold `text`, and returns it.
    pub async fn is_told(&self, text: &str) -> String {
        until(&format!("a comment says {text:?}"), async || {
            self.replies().await.into_iter().find(|reply| reply.contains(text))
        })
        .await
    }

    /// Waits for the head's planning to end, well or not, and returns the report.
    pub async fn planned(&self) -> String {
        until("furrow/plan finishes", async || self.status("furrow/plan").await.filter(|state| state != "pending"))
            .await;
        self.report().await.expect("the status finishes only after the report is posted")
    }

    /// Waits for the report to offer an id that this method has not returned before.
    pub async fn new_id(&self) -> String {
        let id = until("the report offers a new plan id", async || {
            self.id().await.filter(|id| !self.ids_seen.borrow().contains(id))
        })
        .await;
        self.ids_seen.borrow_mut().push(id.clone());
        id
    }

    /// The id that the report offers now.
    pub async fn id(&self) -> Option<String> {
        Some(self.report().await?.rsplit_once("`furrow apply ")?.1[..8].to_owned())
    }

    /// The id in the report's title, once the report holds `text`. It is there even if it cannot be applied.
    pub async fn id_in_title(&self, text: &str) -> Option<String> {
        let report = self.report().await.filter(|report| report.contains(text))?;
        Some(report.lines().next()?.split('`').nth(1)?.to_owned())
    }

    /// Comments as `user`, and returns the bot's next comment.
    pub async fn ask_as(&self, user: &str, body: &str) -> String {
        let before = self.replies().await.len();
        self.world.host.say(self.on(), user, body).await;
        until(&format!("a reply to {body:?}"), async || self.replies().await.into_iter().nth(before)).await
    }

    /// As a writer who is not the author.
    pub async fn ask(&self, body: &str) -> String {
        self.ask_as("lead", body).await
    }

    /// Comments as a writer, and does not wait.
    pub async fn say(&self, body: &str) -> u64 {
        self.world.host.say(self.on(), "lead", body).await
    }

    /// Approves the next new plan, which must apply. Returns the reply.
    pub async fn apply(&self) -> String {
        let id = self.new_id().await;
        let before = self.replies().await.len();
        self.say(&format!("furrow apply {id}")).await;
        // A notice that asks for this very approval may come first.
        let is_answer =
            |reply: &String| ["**Applied", "**Not applied", "**The apply"].iter().any(|start| reply.starts_with(start));
        let reply =
            until("a reply to the approval", async || self.replies().await.into_iter().skip(before).find(is_answer))
                .await;
        assert!(reply.starts_with("**Applied** plan"), "{reply}");
        reply
    }

    pub async fn status(&self, context: &str) -> Option<String> {
        self.world.host.status(&self.head(), context).await.map(|(state, _)| state)
    }

    pub async fn status_becomes(&self, context: &str, state: &str) {
        until(&format!("{context} is {state}"), async || self.status(context).await.filter(|now| now == state)).await;
    }
}

impl Drop for Pull<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "The bot's comments on pull request {}:\n\n{}\n",
                self.number,
                self.last_read.borrow().join("\n\n----\n")
            );
        }
    }
}
