//! Who is an admin: whoever sends the admin token, or a cookie that was given for it.
//!
//! The cookie is signed and names a session in the store, so any replica takes it until it is signed out. It is
//! good only for the token that earned it.

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Extension, Form};
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use subtle::ConstantTimeEq;

use super::guesses::Guesses;
use super::problem::{Problem, Result};
use super::visit::Visit;
use super::{App, pages};
use crate::model::{Digest, Period};
use crate::runtime::random_seed;
use crate::service::{Service, links};

const COOKIE: &str = "furrow_session";
const SESSION_LIFE: Period = Period::seconds(12 * 3600);

#[derive(Clone)]
pub(super) enum Rights {
    /// The server has no `admin_token`.
    Off,
    Stranger,
    /// The token or the session could not be checked just now.
    Unchecked(Problem),
    /// No other site can make a browser send this header.
    Bearer,
    /// A form must carry `form_key`, which no other site can read.
    Session {
        id: Digest,
        form_key: String,
    },
}

/// What a form that changes something sends.
#[derive(Deserialize)]
pub(super) struct Confirmation {
    #[serde(default)]
    form_key: String,
}

#[derive(Deserialize)]
pub(super) struct SignIn {
    token: String,
    /// The page that was asked for, from the root.
    #[serde(default)]
    next: String,
}

impl Rights {
    pub async fn of(service: &Service, guesses: &Guesses, headers: &HeaderMap) -> Result<Self> {
        let Some(token) = &service.config.admin_token else { return Ok(Self::Off) };
        // A session comes first, so that it never waits behind guessers.
        let lists = headers.get_all(header::COOKIE).iter().map(|list| String::from_utf8_lossy(list.as_bytes()));
        let all = lists.collect::<Vec<_>>().join(";");
        for cookie in all.split(';').filter_map(|cookie| cookie.trim().strip_prefix(COOKIE)?.strip_prefix('=')) {
            if let Some((id, _)) = links::verify::<Digest>(&service.store, &purpose(token), cookie)
                && service.store.has_session(&id).await?
            {
                return Ok(Self::Session { id, form_key: Digest::of(&("form", cookie)).0 });
            }
        }
        let bearer = text(headers, "authorization").split_once(' ');
        Ok(match bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
            Some((_, given)) if guesses.check(|| is_token(token, given)).await? => Self::Bearer,
            _ => Self::Stranger,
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
            Self::Stranger => "The admin token is wrong or missing. Send it as `Authorization: Bearer TOKEN`.",
        };
        Err(Problem::new(StatusCode::UNAUTHORIZED, error))
    }

    pub fn form_key(&self) -> Option<&str> {
        match self {
            Self::Session { form_key, .. } => Some(form_key),
            _ => None,
        }
    }

    /// Refuses a change that another site may have had the browser ask for.
    pub fn confirm(&self, headers: &HeaderMap, form: Option<&Confirmation>) -> Result<()> {
        let has_key = self.form_key().zip(form).is_some_and(|(own, form)| is_same(own, &form.form_key));
        if matches!(self, Self::Bearer) || (has_key && is_own_origin(headers)) {
            Ok(())
        } else {
            Err(Problem::forged())
        }
    }
}

pub(super) async fn sign_in(
    service: App,
    Extension(visit): Extension<Visit>,
    Extension(guesses): Extension<Guesses>,
    headers: HeaderMap,
    Form(form): Form<SignIn>,
) -> Result<Response> {
    if !is_own_origin(&headers) {
        return Err(Problem::forged());
    }
    let next = Some(form.next.as_str()).filter(|next| next.bytes().all(|byte| byte.is_ascii_graphic()));
    let next = next.unwrap_or_default();
    let token = match &service.config.admin_token {
        Some(token) if guesses.check(|| is_token(token, &form.token)).await? => token,
        _ => return Ok(pages::door(&visit, next, true)),
    };
    let (id, expires) = (random_seed()?, Timestamp::now() + SESSION_LIFE);
    service.store.start_session(&id, expires).await?;
    let session = links::sign(&service.store, &purpose(token), &id, expires)?;
    let secure = if is_https(&service, &headers) { "; Secure" } else { "" };
    // Lax, so that a link from a pull request arrives signed in.
    let cookie = format!("{COOKIE}={session}; HttpOnly; SameSite=Lax{secure}");
    // Whatever follows `./` stays on this site.
    Ok(([(header::SET_COOKIE, cookie)], Redirect::to(&format!("./{next}"))).into_response())
}

pub(super) async fn sign_out(
    service: App,
    Extension(visit): Extension<Visit>,
    headers: HeaderMap,
    Form(form): Form<Confirmation>,
) -> Result<impl IntoResponse> {
    visit.rights.confirm(&headers, Some(&form))?;
    if let Rights::Session { id, .. } = &visit.rights {
        service.store.end_session(id).await?;
    }
    Ok(([(header::SET_COOKIE, format!("{COOKIE}=; Max-Age=0; HttpOnly; SameSite=Lax"))], go_home().await))
}

pub(super) async fn go_home() -> Redirect {
    Redirect::to("./")
}

fn purpose(token: &SecretString) -> String {
    format!("session {}", Digest::of(&token.expose_secret()))
}

fn is_token(token: &SecretString, given: &str) -> bool {
    is_same(token.expose_secret(), given.trim())
}

/// Digests are compared, so that not even the length shows in the time taken.
fn is_same(one: &str, other: &str) -> bool {
    Digest::of(&one).0.as_bytes().ct_eq(Digest::of(&other).0.as_bytes()).into()
}

/// Browsers say where a request began. A sibling subdomain or port gets the cookie sent too.
fn is_own_origin(headers: &HeaderMap) -> bool {
    matches!(text(headers, "sec-fetch-site"), "" | "same-origin" | "none")
}

/// Not by `public_url` alone: a browser that comes by a plain inner address would drop a `Secure` cookie.
fn is_https(service: &Service, headers: &HeaderMap) -> bool {
    let public = service.config.public_url.as_ref().filter(|url| url.scheme() == "https");
    text(headers, "x-forwarded-proto").starts_with("https")
        || public.is_some_and(|url| url.authority().eq_ignore_ascii_case(text(headers, "host")))
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}
