//! The clients against their hosts: one contract for all, then what only one forge does.

mod contract;
mod deployments;
mod failures;
mod gitea;
mod github;
mod github_rules;
mod gitlab;
#[path = "../../../tests/hosts/mod.rs"]
mod hosts;
mod recordings;

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::routing::post;
use http::HeaderMap;

use self::hosts::{Host, Kind, On, until};
use super::{About, Event, Forge, Right, connect};
use crate::config::{ForgeAuth, ForgeConfig, ForgeKind};
use crate::model::{Pull, PullNumber, Repo, Status, StatusState, Thread, User};

const OWN: &[&str] = &["furrow/plan", "furrow/apply"];

/// A host, and a client that is connected to it.
struct World {
    host: Host,
    forge: Arc<dyn Forge>,
    repo: Repo,
}

impl World {
    async fn start(kind: Kind) -> Self {
        let host = Host::start(kind, &[]).await;
        let forge = connect(&config(&host)).unwrap();
        let repo = forge.repo_by_path(&host.repo_path()).await.unwrap();
        Self { host, forge, repo }
    }

    /// A pull request into `main` that adds a file named after its branch.
    async fn open(&self, branch: &str) -> Pull {
        self.host.push(branch, &[(branch, "one\n")]).await;
        self.pull(self.host.open_pull(branch, "main").await).await
    }

    async fn pull(&self, number: u64) -> Pull {
        let pull = self.forge.pull(&self.repo, PullNumber(number)).await;
        pull.unwrap()
    }

    /// The account as furrow comes to know it: as the author of a comment.
    async fn user(&self, pull: &Pull, login: &str) -> User {
        self.host.say(on(pull), login, "Hello").await;
        let comments = self.forge.comments(&self.repo, thread(pull)).await;
        comments.unwrap().pop().unwrap().author
    }

    async fn set_status(&self, pull: &Pull, context: &str, state: StatusState, text: &str) {
        let status = Status {
            context: context.to_owned(),
            state,
            description: text.to_owned(),
            target_url: Some("https://furrow.example.com/runs/1".to_owned()),
        };
        let set = self.forge.set_status(&self.repo, pull, &pull.head, &status);
        set.await.unwrap();
    }

    /// Starts receiving the host's webhooks.
    async fn listen(&self) -> Inbox {
        let (url, inbox) = self.inbox().await;
        self.host.deliver_to(&url);
        inbox
    }

    async fn inbox(&self) -> (String, Inbox) {
        let inbox = Inbox::default();
        let (forge, events) = (Arc::clone(&self.forge), Arc::clone(&inbox.0));
        let receive = async move |headers: HeaderMap, body: Bytes| {
            // A panic here poisons the lock, and so fails the test.
            let mut events = events.lock().unwrap();
            events.extend(forge.read_webhook(&headers, &body).unwrap());
        };
        (hosts::serve(Router::new().route("/", post(receive))).await, inbox)
    }
}

#[derive(Default)]
struct Inbox(Arc<Mutex<Vec<Event>>>);

impl Inbox {
    /// Waits for such an event, and takes it out.
    async fn take(&self, about: About) -> Event {
        until(&format!("a webhook about {about:?}"), async || {
            let mut events = self.0.lock().unwrap();
            let index = events.iter().position(|event| event.about == about)?;
            Some(events.remove(index))
        })
        .await
    }

    fn unread(&self) -> Vec<About> {
        let events = self.0.lock().unwrap();
        events.iter().map(|event| event.about.clone()).collect()
    }
}

fn config(host: &Host) -> ForgeConfig {
    ForgeConfig {
        oauth: None,
        name: "forge".to_owned(),
        kind: match host.kind() {
            Kind::Gitea => ForgeKind::Gitea,
            Kind::GitHub => ForgeKind::GitHub,
            Kind::GitLab => ForgeKind::GitLab,
        },
        url: host.url().parse().unwrap(),
        auth: ForgeAuth::Token(host.bot_token().into()),
        webhook_secret: host.webhook_secret().into(),
    }
}

async fn lacking(world: &World) -> Vec<Right> {
    world.forge.lacks(&world.repo).await.unwrap().into_iter().map(|lack| lack.right).collect()
}

fn on(pull: &Pull) -> On {
    On::Pull(pull.number.0)
}

fn thread(pull: &Pull) -> Thread {
    Thread::Pull(pull.number)
}
