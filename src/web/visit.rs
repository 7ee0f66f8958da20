//! The request as handlers and templates see it: who sent it, and its URL and headers.

use std::sync::Arc;

use axum::extract::Request;
use axum::http::{HeaderMap, Uri};
use serde::Deserialize;

use super::auth::{Rights, is_same};
use super::problem::{Problem, Result};
use crate::service::Service;
use crate::service::overview::Overview;

/// The CSRF token that a submitted form carries.
#[derive(Deserialize)]
pub(super) struct Confirmation {
    #[serde(default)]
    form_key: String,
}

#[derive(Clone)]
pub(super) struct Visit {
    pub rights: Rights,
    /// The relative path from this page to `/`, such as `../`. Relative links let a proxy serve furrow under any path.
    pub root: String,
    pub uri: Uri,
    pub headers: HeaderMap,
}

impl Visit {
    pub fn new(rights: Rights, request: &Request) -> Self {
        let root = match request.uri().path().matches('/').count() {
            0 | 1 => "./".to_owned(),
            depth => "../".repeat(depth - 1),
        };
        Self { rights, root, uri: request.uri().clone(), headers: request.headers().clone() }
    }

    /// The repositories that this viewer may read.
    pub async fn overview<'a>(&self, service: &'a Arc<Service>) -> Result<Overview<'a>> {
        Ok(service.overview(service.scope_of(self.rights.viewer()?).await?).await?)
    }

    /// A header's value, or an empty string if it is absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    /// `SameSite` is not enough: a browser also sends the cookie from a sibling subdomain or another port.
    pub fn is_same_origin(&self) -> bool {
        matches!(self.header("sec-fetch-site"), "" | "same-origin" | "none")
    }

    /// Refuses a request that may be a cross-site request forgery.
    pub fn check_csrf(&self, form: Option<&Confirmation>) -> Result<()> {
        let has_key = self.rights.form_key().zip(form).is_some_and(|(own, form)| is_same(own, &form.form_key));
        let is_genuine = matches!(self.rights, Rights::Bearer(_)) || (has_key && self.is_same_origin());
        if is_genuine { Ok(()) } else { Err(Problem::forged()) }
    }

    pub fn parameters(&self) -> impl Iterator<Item = (String, String)> {
        form_urlencoded::parse(self.uri.query().unwrap_or_default().as_bytes()).into_owned()
    }

    /// A query parameter's value, or an empty string if it is absent.
    pub fn parameter(&self, name: &str) -> String {
        self.parameters().find(|(own, _)| own == name).map(|(_, value)| value).unwrap_or_default()
    }

    /// This page's query with one parameter changed, or without it if `value` is empty.
    pub fn with(&self, name: &str, value: &str) -> String {
        let others = self.parameters().filter(|(own, _)| own != name && own != "after");
        let all = others.chain([(name.to_owned(), value.to_owned())]).filter(|(_, value)| !value.is_empty());
        format!("?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(all).finish())
    }

    /// This page's path and query, without the leading slash.
    pub fn here(&self) -> &str {
        self.uri.path_and_query().map_or("", |here| here.as_str().trim_start_matches('/'))
    }

    /// The path of the menu entry that this page belongs to.
    pub fn section(&self) -> &str {
        match self.uri.path().split('/').nth(1).unwrap_or_default() {
            "report" => "pulls",
            other => other,
        }
    }
}
