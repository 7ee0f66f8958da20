//! Stateful fakes of GitHub and GitLab: one model, with a thin HTTP face for each.
//!
//! They hold real git repositories, and enforce the documented rules of the calls that furrow makes.

mod acts;
mod github;
mod gitlab;
mod http;
mod model;
pub mod oauth;
mod records;
mod repository;
mod smart_http;
mod weather;

use std::sync::{Arc, Mutex, MutexGuard};

use axum::Router;
use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::response::{IntoResponse, Response};

pub use self::github::{App, CheckRun};
pub use self::gitlab::Ci;
pub use self::http::Answer;
use self::http::Call;
pub use self::model::Model;
pub use self::records::{Membership, REPO_ID};
pub use self::weather::Health;
use super::Kind;
use super::relay::{Relay, serve};

#[derive(Clone)]
pub struct Fake(Arc<Mutex<Model>>);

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

    async fn route(&self, call: &Call) -> Response {
        let git_target = self.model().git_target(call.path());
        if let Some((dir, path)) = git_target {
            return smart_http::serve(self, call, &dir, path).await;
        }
        let model = &mut self.model();
        if let Some(response) = oauth::answer(model, call) {
            return response;
        }
        let answer = match model.kind {
            Kind::GitLab => gitlab::answer(model, call).unwrap_or_else(|refusal| refusal),
            _ => github::answer(model, call),
        };
        model.weather.as_a_replica_has_it(call, answer).into_response()
    }
}
