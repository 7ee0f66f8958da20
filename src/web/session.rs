//! The dashboard's sessions: beginning one, signing in with the admin token, and signing out.

use axum::response::{IntoResponse, Redirect, Response};
use axum::{Extension, Form};
use axum_extra::extract::cookie::{Cookie, CookieJar, SameSite};
use jiff::Timestamp;
use serde::Deserialize;

use super::auth::{COOKIE, PURPOSE, Rights, Session, is_token, issuer};
use super::problem::{Problem, Result};
use super::throttle::Throttle;
use super::visit::{Confirmation, Visit};
use super::{App, pages};
use crate::model::{Period, User};
use crate::runtime::random_seed;
use crate::service::{Service, links};

const SESSION_LIFE: Period = Period::seconds(12 * 3600);
/// In bytes. It has to fit in a cookie.
const LONGEST_NEXT: usize = 2_000;

#[derive(Deserialize)]
pub(super) struct SignIn {
    token: String,
    /// The page to return to, without the leading slash.
    #[serde(default)]
    next: String,
}

pub(super) async fn sign_in(
    service: App,
    Extension(visit): Extension<Visit>,
    Extension(throttle): Extension<Throttle>,
    Form(form): Form<SignIn>,
) -> Result<Response> {
    if !visit.is_same_origin() {
        return Err(Problem::forged());
    }
    let is_right = || service.config.admin_token.as_ref().filter(|token| is_token(token, &form.token));
    if throttle.check(is_right).await?.is_none() {
        return Ok(pages::sign_in(&service, &visit, plain(&form.next), Some("That is not the admin token.")));
    }
    Ok(begin(&service, &visit, None, &form.next).await?.into_response())
}

/// Begins a session for a person at a forge, or else for the admin, and sends the browser on to `next`.
pub(super) async fn begin(
    service: &Service,
    visit: &Visit,
    person: Option<(String, User)>,
    next: &str,
) -> Result<(CookieJar, Redirect)> {
    let issuer =
        issuer(&service.config, person.as_ref().map(|(forge, _)| forge.as_str())).ok_or_else(Problem::forged)?;
    let (id, expires) = (random_seed()?, Timestamp::now() + SESSION_LIFE);
    service.store.start_session(&id, expires).await?;
    // The default path is the page's own directory, which is right only at the top.
    let top = service.config.public_url.as_ref().filter(|_| person.is_some()).map(|url| url.path().to_owned());
    let mut cookie = cookie(
        service,
        visit,
        COOKIE.into(),
        links::sign(&service.store, PURPOSE, &Session { id, person, issuer }, expires)?,
    );
    if let Some(path) = top {
        cookie.set_path(format!("/{}", path.trim_matches('/')));
    }
    // The relative start prevents an open redirect: whatever follows it stays on this site.
    Ok((CookieJar::new().add(cookie), Redirect::to(&format!("{}{}", visit.root, plain(next)))))
}

/// Lax, so that a link from a pull request arrives signed in.
pub(super) fn cookie(service: &Service, visit: &Visit, name: String, value: String) -> Cookie<'static> {
    Cookie::build((name, value)).http_only(true).same_site(SameSite::Lax).secure(is_https(service, visit)).into()
}

/// A page to return to, or the first page if no header could hold it.
pub(super) fn plain(next: &str) -> &str {
    if next.len() <= LONGEST_NEXT && next.bytes().all(|byte| byte.is_ascii_graphic()) { next } else { "" }
}

pub(super) async fn sign_out(
    service: App,
    Extension(visit): Extension<Visit>,
    Form(form): Form<Confirmation>,
) -> Result<impl IntoResponse> {
    visit.check_csrf(Some(&form))?;
    if let Rights::Session { id, .. } = &visit.rights {
        service.store.end_session(id).await?;
    }
    Ok((CookieJar::new().add(Cookie::build(COOKIE).removal()), go_home().await))
}

pub(super) async fn go_home() -> Redirect {
    Redirect::to("./")
}

/// `public_url` alone does not decide this: a browser that uses an internal HTTP address would drop a `Secure` cookie.
fn is_https(service: &Service, visit: &Visit) -> bool {
    let public = service.config.public_url.as_ref().filter(|url| url.scheme() == "https");
    visit.header("x-forwarded-proto").starts_with("https")
        || public.is_some_and(|url| url.authority().eq_ignore_ascii_case(visit.header("host")))
}
