//! Signing in to the dashboard with the admin token, and signing out.

use axum::response::{IntoResponse, Redirect, Response};
use axum::{Extension, Form};
use axum_extra::extract::cookie::{Cookie, CookieJar, SameSite};
use jiff::Timestamp;
use serde::Deserialize;

use super::auth::{COOKIE, Rights, is_token, signing_purpose};
use super::problem::{Problem, Result};
use super::throttle::Throttle;
use super::visit::{Confirmation, Visit};
use super::{App, pages};
use crate::model::Period;
use crate::runtime::random_seed;
use crate::service::{Service, links};

const SESSION_LIFE: Period = Period::seconds(12 * 3600);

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
    let next = Some(form.next.as_str()).filter(|next| next.bytes().all(|byte| byte.is_ascii_graphic()));
    let next = next.unwrap_or_default();
    let token = match &service.config.admin_token {
        Some(token) if throttle.check(|| is_token(token, &form.token)).await? => token,
        _ => return Ok(pages::sign_in(&visit, next, true)),
    };
    let (id, expires) = (random_seed()?, Timestamp::now() + SESSION_LIFE);
    service.store.start_session(&id, expires).await?;
    let session = links::sign(&service.store, &signing_purpose(token), &id, expires)?;
    // Lax, so that a link from a pull request arrives signed in.
    let cookie = Cookie::build((COOKIE, session)).http_only(true).same_site(SameSite::Lax);
    let cookies = CookieJar::new().add(cookie.secure(is_https(&service, &visit)));
    // The `./` prevents an open redirect: whatever follows it stays on this site.
    Ok((cookies, Redirect::to(&format!("./{next}"))).into_response())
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
