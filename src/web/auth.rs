//! Decides whether a request is an admin's: it must carry the admin token, or a session cookie.
//!
//! The cookie is signed and names a session in the store, so every replica accepts it until sign-out. Changing the
//! admin token ends all sessions.

use axum::http::{HeaderMap, StatusCode, header};
use axum_extra::extract::cookie::Cookie;
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

use super::problem::{Problem, Result};
use super::throttle::Throttle;
use crate::model::Digest;
use crate::service::{Service, links};

pub(super) const COOKIE: &str = "furrow_session";

#[derive(Clone)]
pub(super) enum Rights {
    /// The server has no `admin_token`.
    Off,
    Anonymous,
    /// The token or the session could not be checked just now.
    Unchecked(Problem),
    /// The token was in the `Authorization` header. This needs no CSRF check: no other site can make a browser send it.
    Bearer,
    /// Signed in with a cookie. Each form must send back `form_key`, the CSRF token.
    Session {
        id: Digest,
        form_key: String,
    },
}

impl Rights {
    pub async fn of(service: &Service, throttle: &Throttle, headers: &HeaderMap) -> Result<Self> {
        let Some(token) = &service.config.admin_token else { return Ok(Self::Off) };
        // The cookie is checked first, so that a signed-in admin is never throttled.
        // Not `CookieJar`, which drops the whole header if another application's cookie on this host is not ASCII.
        let texts = headers.get_all(header::COOKIE).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        let session = texts.flat_map(Cookie::split_parse).flatten().find(|cookie| cookie.name() == COOKIE);
        if let Some(cookie) = session.as_ref().map(Cookie::value)
            && let Some((id, _)) = links::verify::<Digest>(&service.store, &signing_purpose(token), cookie)
            && service.store.has_session(&id).await?
        {
            return Ok(Self::Session { id, form_key: Digest::of(&("form", cookie)).0 });
        }
        let bearer = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        Ok(match bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
            Some((_, given)) if throttle.check(|| is_token(token, given)).await? => Self::Bearer,
            _ => Self::Anonymous,
        })
    }

    pub fn is_admin(&self) -> bool {
        self.need_admin().is_ok()
    }

    pub fn need_admin(&self) -> Result<()> {
        let error = match self {
            Self::Bearer | Self::Session { .. } => return Ok(()),
            Self::Unchecked(problem) => return Err(problem.clone()),
            Self::Off => "The API is off. To turn it on, set `admin_token` in the server file.",
            Self::Anonymous => "The admin token is wrong or missing. Send it as `Authorization: Bearer TOKEN`.",
        };
        Err(Problem::new(StatusCode::UNAUTHORIZED, error))
    }

    pub fn form_key(&self) -> Option<&str> {
        match self {
            Self::Session { form_key, .. } => Some(form_key),
            _ => None,
        }
    }
}

/// Ties a session cookie's signature to the current admin token.
pub(super) fn signing_purpose(token: &SecretString) -> String {
    format!("session {}", Digest::of(&token.expose_secret()))
}

pub(super) fn is_token(token: &SecretString, given: &str) -> bool {
    is_same(token.expose_secret(), given.trim())
}

/// Compares digests in constant time, so that timing does not reveal even the length.
pub(super) fn is_same(one: &str, other: &str) -> bool {
    Digest::of(&one).0.as_bytes().ct_eq(Digest::of(&other).0.as_bytes()).into()
}
