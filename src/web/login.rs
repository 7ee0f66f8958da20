//! `/login/<forge>`: sends a person to the forge to sign in, and takes them back.

use axum::Extension;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use axum_extra::extract::cookie::{Cookie, CookieJar};
use jiff::Timestamp;

use super::problem::{Problem, Result};
use super::visit::Visit;
use super::{App, auth, pages, session};
use crate::forge::{Attempt, ForgeError, SignIn};
use crate::model::{Digest, Period};
use crate::service::{Service, links};

const ATTEMPT_LIFE: Period = Period::seconds(600);

pub(super) async fn visit(
    service: App,
    Extension(visit): Extension<Visit>,
    Path(name): Path<String>,
) -> Result<Response> {
    let config = &service.config;
    let set_up = config.forge(&name).and_then(|forge| Some((forge, forge.oauth.as_ref()?, config.public_root()?)));
    let (forge, app, root) =
        set_up.ok_or_else(|| Problem::not_found("No forge of this name has `oauth` in the server file."))?;
    let (flow, purpose) = (SignIn::new(forge, app, format!("{root}/login/{name}"))?, format!("login {name}"));
    if visit.parameter("code").is_empty() && visit.parameter("error").is_empty() {
        return leave(&service, &visit, &flow, &purpose);
    }
    // Only the browser that began the attempt has the cookie that is named after its state.
    let (state, again) = (visit.parameter("state"), |next, why| pages::sign_in(&service, &visit, next, Some(why)));
    let signed = auth::cookies(&visit.headers, &cookie_name(&state)).pop().unwrap_or_default();
    let begun = links::verify::<(Attempt, String)>(&service.store, &purpose, &signed).map(|(begun, _)| begun);
    let Some((attempt, next)) = begun.filter(|(attempt, _)| auth::is_same(&attempt.state, &state)) else {
        return Ok(again("", "That sign-in took too long, or began in another browser. Try again."));
    };
    let used = CookieJar::new().add(Cookie::build(cookie_name(&state)).removal());
    let answer = match visit.parameter("error").as_str() {
        "" => flow.finish(attempt, visit.parameter("code")).await,
        "access_denied" => {
            return Ok((used, again(&next, "You did not allow it, so you are not signed in.")).into_response());
        }
        other => Err(ForgeError::Refused(other.chars().take(100).flat_map(char::escape_debug).collect())),
    };
    match answer {
        Ok(user) => {
            service.forget_rights(user.id);
            Ok((used, session::begin(&service, &visit, Some((name, user)), &next).await?).into_response())
        }
        Err(error) => {
            tracing::warn!("a sign-in through {name} failed: {}", config.secrets.redact(&error.to_string()));
            let page =
                again(&next, "The forge did not confirm who you are. Try again; the server's log has the reason.");
            let status = if matches!(error, ForgeError::Refused(_)) { page.status() } else { StatusCode::BAD_GATEWAY };
            Ok((status, used, page).into_response())
        }
    }
}

fn leave(service: &Service, visit: &Visit, flow: &SignIn, purpose: &str) -> Result<Response> {
    let ((url, attempt), next) = (flow.begin(), visit.parameter("next"));
    let signed =
        links::sign(&service.store, purpose, &(&attempt, session::plain(&next)), Timestamp::now() + ATTEMPT_LIFE)?;
    let mut cookie = session::cookie(service, visit, cookie_name(&attempt.state), signed);
    cookie.set_max_age(ATTEMPT_LIFE.duration().try_into().ok());
    Ok((CookieJar::new().add(cookie), Redirect::to(url.as_str())).into_response())
}

/// One for each attempt, so that two tabs can sign in at once.
fn cookie_name(state: &str) -> String {
    format!("furrow_login_{}", Digest::of(&state).prefix(8))
}
