//! Decides whose a request is: it must carry a token, or a session cookie.
//!
//! The cookie is signed and names a session in the store, so every replica accepts it until sign-out. A session ends
//! when the admin token or the forge's application that began it changes.

use axum::http::{HeaderMap, StatusCode, header};
use axum_extra::extract::cookie::Cookie;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use super::problem::{Problem, Result};
use super::throttle::Throttle;
use crate::config::ServerConfig;
use crate::model::{Digest, User};
use crate::service::{Service, Viewer, links};

pub(super) const COOKIE: &str = "furrow_session";
pub(super) const PURPOSE: &str = "session";

#[derive(Clone)]
pub(super) enum Rights {
    /// The server has no token and no `oauth`.
    Off,
    Anonymous,
    /// The token or the session could not be checked just now.
    Unchecked(Problem),
    /// The token was in the `Authorization` header. This needs no CSRF check: no other site can make a browser send it.
    Bearer(Viewer),
    /// Signed in with a cookie. Each form must send back `form_key`, the CSRF token.
    Session {
        viewer: Viewer,
        id: Digest,
        form_key: String,
    },
}

/// What a session's cookie holds.
#[derive(Serialize, Deserialize)]
pub(super) struct Session {
    pub id: Digest,
    /// The forge's name and the account there. `None` for the admin.
    pub person: Option<(String, User)>,
    /// The [`issuer`] when it began.
    pub issuer: Digest,
}

/// A digest of what lets people sign in through this forge, or without one, as the admin.
pub(super) fn issuer(config: &ServerConfig, forge: Option<&str>) -> Option<Digest> {
    let Some(name) = forge else { return Some(Digest::of(&config.admin_token.as_ref()?.expose_secret())) };
    let forge = config.forge(name)?;
    Some(Digest::of(&(forge.url.as_str(), &forge.oauth.as_ref()?.client_id)))
}

/// Not `CookieJar`, which drops the whole header if another application's cookie on this host is not ASCII.
pub(super) fn cookies(headers: &HeaderMap, name: &str) -> Vec<String> {
    let texts = headers.get_all(header::COOKIE).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
    let all = texts.flat_map(Cookie::split_parse).flatten();
    all.filter(|cookie| cookie.name() == name).map(|cookie| cookie.value().to_owned()).collect()
}

impl Rights {
    pub async fn of(service: &Service, throttle: &Throttle, headers: &HeaderMap) -> Result<Self> {
        let config = &service.config;
        let has_oauth = config.forges.iter().any(|forge| forge.oauth.is_some());
        if config.admin_token.is_none() && config.api_tokens.is_empty() && !has_oauth {
            return Ok(Self::Off);
        }
        // The cookie is checked first, so that someone who is signed in is never throttled.
        for cookie in cookies(headers, COOKIE) {
            if let Some((Session { id, person, issuer: began }, _)) = links::verify(&service.store, PURPOSE, &cookie)
                && issuer(config, person.as_ref().map(|(forge, _)| forge.as_str())) == Some(began)
                && service.store.has_session(&id).await?
            {
                let viewer = person.map_or(Viewer::Admin, |(forge, user)| Viewer::Person { forge, user });
                return Ok(Self::Session { viewer, id, form_key: Digest::of(&("form", cookie)).0 });
            }
        }
        let bearer = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let Some((_, given)) = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) else {
            return Ok(Self::Anonymous);
        };
        let owner = || {
            let admin = config.admin_token.as_ref().filter(|token| is_token(token, given)).map(|_| Viewer::Admin);
            admin.or_else(|| config.api_tokens.iter().find(|it| is_token(&it.token, given)).cloned().map(Viewer::Token))
        };
        Ok(throttle.check(owner).await?.map_or(Self::Anonymous, Self::Bearer))
    }

    pub fn viewer(&self) -> Result<&Viewer> {
        let error = match self {
            Self::Bearer(viewer) | Self::Session { viewer, .. } => return Ok(viewer),
            Self::Unchecked(problem) => return Err(problem.clone()),
            Self::Off => {
                "The API is off. To turn it on, set `admin_token` or add an `[[api_token]]` in the server file."
            }
            Self::Anonymous => "The token is wrong or missing. Send it as `Authorization: Bearer TOKEN`.",
        };
        Err(Problem::new(StatusCode::UNAUTHORIZED, error))
    }

    pub fn is_known(&self) -> bool {
        self.viewer().is_ok()
    }

    pub fn is_admin(&self) -> bool {
        matches!(self.viewer(), Ok(Viewer::Admin))
    }

    pub fn person(&self) -> Option<&User> {
        if let Ok(Viewer::Person { user, .. }) = self.viewer() { Some(user) } else { None }
    }

    pub fn form_key(&self) -> Option<&str> {
        match self {
            Self::Session { form_key, .. } => Some(form_key),
            _ => None,
        }
    }
}

pub(super) fn is_token(token: &SecretString, given: &str) -> bool {
    is_same(token.expose_secret(), given.trim())
}

/// Compares digests in constant time, so that timing does not reveal even the length.
pub(super) fn is_same(one: &str, other: &str) -> bool {
    Digest::of(&one).0.as_bytes().ct_eq(Digest::of(&other).0.as_bytes()).into()
}
