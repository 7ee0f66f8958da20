//! Stateful fakes of GitHub and GitLab: one model, with a thin HTTP face for each.
//!
//! They hold real git repositories, and enforce the documented rules of the calls that furrow makes.

mod acts;
mod github;
mod gitlab;
mod http;
mod model;
mod records;
mod repository;
mod smart_http;

use std::sync::{Arc, Mutex, MutexGuard};

use axum::Router;
use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::response::{IntoResponse, Response};

pub use self::github::App;
pub use self::http::Answer;
use self::http::Call;
pub use self::model::Model;
pub use self::records::Membership;
use super::relay::{Relay, serve};
use super::{Fault, Kind};

const BOT_TOKEN: &str = "bot-token-90c4e2d1f7a3";

#[derive(Clone)]
pub struct Fake(Arc<Mutex<Model>>);

/// Takes the place of the answer to the next request that matches.
pub struct Mishap {
    method: String,
    path_contains: String,
    answer: Answer,
    takes_effect: bool,
}

impl Fake {
    pub async fn start(kind: Kind, relay: Relay) -> Self {
        let fake = Self(Arc::new(Mutex::new(Model::new(kind, relay))));
        let server = fake.clone();
        let handle = async move |head: ::http::request::Parts, body: Bytes| server.handle(Call::new(head, body)).await;
        let app = Router::new().fallback(handle).layer(DefaultBodyLimit::disable());
        fake.model().origin = serve(app).await;
        fake
    }

    pub fn model(&self) -> MutexGuard<'_, Model> {
        self.0.lock().unwrap()
    }

    pub fn fail_next(&self, method: &str, path_contains: &str, fault: Fault, times: usize) {
        let (Fault::Before(status) | Fault::After(status)) = fault;
        let mut answer = Answer::error(status, "Something went wrong");
        if status == 429 {
            answer = answer.with("retry-after", 1);
        }
        for _ in 0..times {
            self.expect(method, path_contains, answer.clone(), matches!(fault, Fault::After(_)));
        }
    }

    pub fn answer_next(&self, method: &str, path_contains: &str, answer: Answer) {
        self.expect(method, path_contains, answer, false);
    }

    fn expect(&self, method: &str, path_contains: &str, answer: Answer, takes_effect: bool) {
        self.model().mishaps.push(Mishap {
            method: method.to_owned(),
            path_contains: path_contains.to_owned(),
            answer,
            takes_effect,
        });
    }

    /// How many such requests have come so far.
    pub fn count(&self, method: &str, path_contains: &str) -> usize {
        let is_such = |(used, path): &&(String, String)| used == method && path.contains(path_contains);
        self.model().requests.iter().filter(is_such).count()
    }

    async fn handle(&self, call: Call) -> Response {
        match self.mishap_for(&call) {
            None => self.route(&call).await,
            Some(mishap) => {
                if mishap.takes_effect {
                    self.route(&call).await;
                }
                mishap.answer.into_response()
            }
        }
    }

    fn mishap_for(&self, call: &Call) -> Option<Mishap> {
        let mut model = self.model();
        model.requests.push((call.method().to_owned(), call.path().to_owned()));
        let index = model
            .mishaps
            .iter()
            .position(|mishap| mishap.method == call.method() && call.path().contains(&mishap.path_contains))?;
        Some(model.mishaps.remove(index))
    }

    async fn route(&self, call: &Call) -> Response {
        let git_target = self.model().git_target(call.path());
        if let Some((dir, path)) = git_target {
            return smart_http::serve(self, call, &dir, path).await;
        }
        let model = &mut self.model();
        let answer = match model.kind {
            Kind::GitLab => gitlab::answer(model, call),
            _ => github::answer(model, call),
        };
        answer.unwrap_or_else(|refusal| refusal).into_response()
    }
}
