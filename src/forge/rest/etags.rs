//! Caches recent responses by ETag, so that a repeated read can be a conditional request.
//!
//! The forge is still asked each time. GitHub does not count a 304 against the rate limit.

use std::collections::VecDeque;
use std::sync::Arc;

use http::{Method, Request, StatusCode, Uri, header};
use parking_lot::Mutex;

use super::Response;

const MAX_BYTES: usize = 1 << 20;
const MAX_ANSWERS: usize = 200;

/// The most recently used comes last.
#[derive(Default)]
pub struct Etags(Mutex<VecDeque<(Uri, Arc<Response>)>>);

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
        let known = self.0.lock().iter().find(|(of, _)| *of == uri).map(|(_, answer)| Arc::clone(answer));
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
        self.keep(uri, Arc::clone(&answer));
        Ok(Arc::unwrap_or_clone(answer))
    }

    fn keep(&self, uri: Uri, answer: Arc<Response>) {
        let mut answers = self.0.lock();
        answers.retain(|(of, _)| *of != uri);
        answers.push_back((uri, answer));
        while answers.len() > MAX_ANSWERS || answers.iter().map(|(_, it)| it.body().len()).sum::<usize>() > MAX_BYTES {
            answers.pop_front();
        }
    }
}
