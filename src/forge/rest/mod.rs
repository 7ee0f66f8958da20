//! The REST client that all forges share: retries, redirects, pages and rate limits.
//!
//! Requests only ever go to the configured origin, so credentials cannot be led elsewhere.

mod etags;
mod rate_limit;
mod reply;
mod transport;

use std::sync::Arc;
use std::time::Duration;

use backon::Retryable;
use http::{Method, StatusCode, header};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Url;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::etags::Etags;
pub use self::rate_limit::{RateLimit, optional};
pub use self::reply::Reply;
pub use self::transport::{Bearer, Response, Transport, USER_AGENT, http_client, root_cause};
use super::{ForgeError, Result};
use crate::model::OverLimit;

const READ_RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(1)];
const MAX_REDIRECTS: usize = 4;
const LARGEST_PAGE: &str = "100";
/// A guard against a list that never ends.
const MAX_PAGES: usize = 1000;

/// A base URL in a forge's API. Paths are appended to it as they are, so they start with `/`.
#[derive(Clone)]
pub struct Rest {
    base: String,
    /// The query parameter that sets the size of a page.
    page_size: &'static str,
    transport: Arc<dyn Transport>,
}

impl Rest {
    pub fn new(base: &str, page_size: &'static str, transport: Arc<dyn Transport>) -> Self {
        Self { base: base.trim_end_matches('/').to_owned(), page_size, transport }
    }

    /// The same client with `path` appended to its base.
    pub fn at(&self, path: &str) -> Self {
        Self { base: format!("{}{path}", self.base), ..self.clone() }
    }

    /// The same base with other credentials.
    pub fn via(&self, transport: Arc<dyn Transport>) -> Self {
        Self { transport, ..self.clone() }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.get_reply(path).await?.json()
    }

    pub async fn get_reply(&self, path: &str) -> Result<Reply> {
        self.read(self.url(path)?).await
    }

    pub async fn get_field<T: DeserializeOwned>(&self, path: &str, field: &'static str) -> Result<T> {
        self.get_reply(path).await?.field(field)
    }

    pub async fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        self.list_while(path, |_| true).await
    }

    /// The items before the first that is not `wanted`. No later page is fetched.
    pub async fn list_while<T: DeserializeOwned>(&self, path: &str, wanted: impl Fn(&T) -> bool) -> Result<Vec<T>> {
        let pages = self.pages(path, |page: &Vec<T>| page.iter().all(&wanted)).await?;
        Ok(pages.into_iter().flatten().take_while(wanted).collect())
    }

    /// Fetches pages until the last one, or until `go_on` returns `false` for one.
    pub async fn pages<P: DeserializeOwned>(&self, path: &str, go_on: impl Fn(&P) -> bool) -> Result<Vec<P>> {
        let mut url = self.url(path)?;
        url.query_pairs_mut().append_pair(self.page_size, LARGEST_PAGE);
        let mut pages = Vec::new();
        while pages.len() < MAX_PAGES {
            let reply = self.read(url.clone()).await?;
            let page = reply.json()?;
            // Only the query is taken: behind a proxy, a forge's links may name another host.
            let next = reply.next_page_query().filter(|_| go_on(&page));
            pages.push(page);
            match next {
                Some(query) => url.set_query(Some(&query)),
                None => return Ok(pages),
            }
        }
        tracing::warn!("GET {}: more than {MAX_PAGES} pages", url.path());
        Err(ForgeError::OverLimit(OverLimit(format!(
            "one of the forge's lists is over the limit of {MAX_PAGES} pages; if that is its comments, open a new pull \
             request"
        ))))
    }

    pub async fn post(&self, path: &str, body: Value) -> Result<Reply> {
        self.write(Method::POST, path, body).await
    }

    pub async fn delete(&self, path: &str) -> Result<()> {
        self.exchange(Method::DELETE, self.url(path)?, None).await?.check()
    }

    /// Never retries. A rate limit is an error; the caller checks any other status.
    pub async fn write(&self, method: Method, path: &str, body: Value) -> Result<Reply> {
        self.exchange(method, self.url(path)?, Some(&body)).await
    }

    async fn read(&self, url: Url) -> Result<Reply> {
        let attempt = || async { self.exchange(Method::GET, url.clone(), None).await?.ok() };
        attempt.retry(READ_RETRY_PAUSES.into_iter()).when(|error| matches!(error, ForgeError::Unavailable(_))).await
    }

    async fn exchange(&self, method: Method, mut url: Url, body: Option<&Value>) -> Result<Reply> {
        self.transport.rate_limit().check()?;
        let request = format!("{method} {}", url.path());
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send(&method, &url, body).await;
            let response = response.map_err(|why| ForgeError::Unavailable(format!("{request}: {why}")))?;
            self.transport.rate_limit().observe(&response)?;
            match redirect(&method, &url, &response) {
                Some(target) => url = target,
                None => return Ok(Reply::new(request, response, self.transport.secret())),
            }
        }
        Err(ForgeError::Unavailable(format!("{request}: too many redirects")))
    }

    async fn send(&self, method: &Method, url: &Url, body: Option<&Value>) -> Result<Response, String> {
        let request = http::Request::builder().method(method).uri(url.as_str());
        let request = match body {
            Some(json) => request.header(header::CONTENT_TYPE, "application/json").body(ascii_json(json)),
            None => request.body(String::new()),
        };
        let request = request.map_err(|error| root_cause(&error))?;
        self.transport.send(request).await
    }

    fn url(&self, path: &str) -> Result<Url> {
        Url::parse(&format!("{}{path}", self.base))
            .map_err(|error| ForgeError::Refused(format!("{path} is not a valid URL: {error}")))
    }
}

/// Gitea garbles a multi-byte character that straddles two of its read buffers, so send none.
fn ascii_json(json: &Value) -> String {
    let mut ascii = String::new();
    for unit in json.to_string().encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => ascii.push(byte.into()),
            _ => ascii.push_str(&format!("\\u{unit:04x}")),
        }
    }
    ascii
}

/// Where to send the same request instead, if that is safe.
fn redirect(method: &Method, from: &Url, response: &Response) -> Option<Url> {
    let repeatable = match response.status() {
        StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT => true,
        // After a write, the other redirects may mean "done, look there".
        status => status.is_redirection() && method == Method::GET,
    };
    let location = response.headers().get(header::LOCATION)?.to_str().ok()?;
    let target = from.join(location).ok()?;
    (repeatable && target.origin() == from.origin()).then_some(target)
}

/// Percent-encodes text as one path segment or query value.
pub fn encode(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// As [`encode`], but slashes stay.
pub fn encode_path(path: &str) -> String {
    path.split('/').map(encode).collect::<Vec<_>>().join("/")
}

/// At most `limit` characters, with an ellipsis where some were dropped.
pub fn shorten(text: &str, limit: usize) -> String {
    if text.chars().count() <= limit {
        return text.to_owned();
    }
    text.chars().take(limit - 1).chain(['…']).collect()
}

/// Turns `NotFound` into `None`.
pub fn if_found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(ForgeError::NotFound(_)) => Ok(None),
        Err(error) => Err(error),
    }
}

/// Turns `NotFound` and `Refused` into `None`, for a request that furrow may lack the permission for.
pub fn if_allowed<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(ForgeError::Refused(_)) => Ok(None),
        other => if_found(other),
    }
}

/// As [`if_allowed`], but `None` becomes a refusal whose text is `remedy`.
pub fn or_refuse<T>(result: Result<T>, remedy: impl FnOnce() -> String) -> Result<T> {
    if_allowed(result)?.ok_or_else(|| ForgeError::Refused(remedy()))
}
