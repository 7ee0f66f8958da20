//! Caches recent responses by ETag, so that a repeated read can be a conditional request.
//!
//! The forge is still asked each time. GitHub does not count a 304 against the rate limit.

use std::collections::VecDeque;
use std::sync::Arc;

use http::{Method, Request, StatusCode, Uri, header};
use parking_lot::Mutex;

use super::Response;
use super::rate_limit::is_optional;

/// How many answers, and how many bytes of their bodies.
const ROOM: (usize, usize) = (200, 1 << 20);
/// Optional requests ask for each person's rights in each repository, over and over.
const ROOM_FOR_OPTIONAL: (usize, usize) = (4_000, 8 << 20);

/// The most recently used comes last.
type Answers = Mutex<VecDeque<(Uri, Arc<Response>)>>;

#[derive(Default)]
pub struct Etags {
    usual: Answers,
    optional: Answers,
}

impl Etags {
    pub async fn send<F: Future<Output = Result<Response, String>>>(
        &self,
        mut request: Request<String>,
        send: impl FnOnce(Request<String>) -> F,
    ) -> Result<Response, String> {
        // Lists, which have a query, are not cached: a full page keeps its ETag when another page is added after it.
        if request.method() != Method::GET || request.uri().query().is_some() {
            return send(request).await;
        }
        let uri = request.uri().clone();
        let (answers, room) = if is_optional() { (&self.optional, ROOM_FOR_OPTIONAL) } else { (&self.usual, ROOM) };
        let known = answers.lock().iter().find(|(of, _)| *of == uri).map(|(_, answer)| Arc::clone(answer));
        if let Some(known) = &known {
            request.headers_mut().insert(header::IF_NONE_MATCH, known.headers()[header::ETAG].clone());
        }
        let response = send(request).await?;
        let answer = match known {
            Some(known) if response.status() == StatusCode::NOT_MODIFIED => known,
            _ if response.status() == StatusCode::OK && response.headers().contains_key(header::ETAG) => {
                Arc::new(response)
            }
            _ => return Ok(response),
        };
        keep(answers, room, uri, Arc::clone(&answer));
        Ok(Arc::unwrap_or_clone(answer))
    }
}

fn keep(answers: &Answers, (most, bytes): (usize, usize), uri: Uri, answer: Arc<Response>) {
    let mut answers = answers.lock();
    answers.retain(|(of, _)| *of != uri);
    answers.push_back((uri, answer));
    while answers.len() > most || answers.iter().map(|(_, it)| it.body().len()).sum::<usize>() > bytes {
        answers.pop_front();
    }
}
