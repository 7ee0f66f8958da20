//! Requests and answers, in the form that the two faces match on and build.

use axum::Json;
use axum::body::Bytes;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::request::Parts;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::super::signing::header_map;

/// Far below the forges' own, so that a handful of items needs several pages.
const PAGE_SIZE: usize = 5;

/// An `Err` is an answer too. It lets a handler refuse with `?`.
pub type Outcome<T = Answer> = Result<T, Answer>;

pub struct Call {
    head: Parts,
    pub bytes: Bytes,
    pub json: Value,
}

impl Call {
    pub fn new(head: Parts, bytes: Bytes) -> Self {
        let json = serde_json::from_slice(&bytes).unwrap_or_default();
        Self { head, bytes, json }
    }

    pub fn method(&self) -> &str {
        self.head.method.as_str()
    }

    pub fn path(&self) -> &str {
        self.head.uri.path()
    }

    /// The decoded segments of the path below `root`.
    pub fn segments(&self, root: &str) -> Outcome<Vec<String>> {
        let path = self.path().strip_prefix(root).ok_or_else(not_found)?;
        let decode = |segment| percent_decode_str(segment).decode_utf8_lossy().into_owned();
        Ok(path.split('/').map(decode).collect())
    }

    pub fn header(&self, name: &str) -> &str {
        let value = self.head.headers.get(name);
        value.map_or("", |value| value.to_str().unwrap())
    }

    pub fn bearer(&self) -> &str {
        let token = self.header("authorization").strip_prefix("Bearer ");
        token.unwrap_or_default()
    }

    pub fn raw_query(&self) -> &str {
        self.head.uri.query().unwrap_or_default()
    }

    pub fn query(&self, name: &str) -> Option<String> {
        let mut pairs = form_urlencoded::parse(self.raw_query().as_bytes());
        Some(pairs.find(|(key, _)| key == name)?.1.into_owned())
    }

    /// Whether the query leaves `name` out, or gives it this value.
    pub fn allows(&self, name: &str, value: &str) -> bool {
        self.query(name).is_none_or(|wanted| wanted == value)
    }

    /// A string in the body, empty if missing.
    pub fn text(&self, field: &str) -> &str {
        self.json[field].as_str().unwrap_or_default()
    }

    /// Whether a field of the body is missing, or an address on the web.
    pub fn is_link(&self, field: &str) -> bool {
        let is_link = |url: &str| url.starts_with("http") && url.contains("://") && !url.contains(' ');
        self.json[field].as_str().is_none_or(is_link)
    }

    /// The page of `items` that was asked for, with a link to the next.
    pub fn page(&self, items: impl IntoIterator<Item = Value>) -> Answer {
        let number = |name| self.query(name).map(|it| it.parse::<usize>().unwrap());
        let size = number("per_page").unwrap_or(PAGE_SIZE).min(PAGE_SIZE);
        let page = number("page").unwrap_or(1);
        let mut rest = items.into_iter().skip((page - 1) * size);
        let answer = Answer::ok(rest.by_ref().take(size).collect());
        if rest.next().is_none() {
            return answer;
        }
        let pairs = self.raw_query().split('&');
        let others: Vec<_> = pairs.filter(|pair| !pair.starts_with("page=")).collect();
        let url = format!("http://{}{}?{}", self.header("host"), self.path(), others.join("&"));
        let next = page + 1;
        answer.with("link", format!(r#"<{url}&page=1>; rel="first", <{url}&page={next}>; rel="next""#))
    }
}

#[derive(Clone)]
pub struct Answer {
    pub status: u16,
    headers: Vec<(&'static str, String)>,
    pub body: Value,
}

impl Answer {
    pub fn new(status: u16, body: Value) -> Self {
        Self { status, headers: Vec::new(), body }
    }

    pub fn ok(body: Value) -> Self {
        Self::new(200, body)
    }

    pub fn created(body: Value) -> Self {
        Self::new(201, body)
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self::new(status, json!({ "message": message }))
    }

    pub fn with(mut self, header: &'static str, value: impl ToString) -> Self {
        self.headers.push((header, value.to_string()));
        self
    }

    /// Moves the body into an object's only field.
    pub fn under(mut self, field: &str) -> Self {
        self.body = json!({ field: self.body });
        self
    }
}

impl IntoResponse for Answer {
    fn into_response(self) -> Response {
        let headers: Vec<_> = self.headers.iter().map(|(name, value)| (*name, &**value)).collect();
        let status = StatusCode::from_u16(self.status).unwrap();
        if self.body.is_null() {
            return (status, header_map(&headers)).into_response();
        }
        (status, header_map(&headers), Json(self.body)).into_response()
    }
}

pub fn not_found() -> Answer {
    Answer::error(404, "Not Found")
}

/// The first item whose `key`, written out, is the path segment `wanted`.
pub fn find<T>(items: &[T], key: impl Fn(&T) -> u64, wanted: &str) -> Outcome<usize> {
    let is_wanted = |item| key(item).to_string() == wanted;
    items.iter().position(is_wanted).ok_or_else(not_found)
}
