//! Serves the fake's repository to git, behind Basic authentication, through `git http-backend`.

use std::path::Path;
use std::process::Stdio;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use tokio::io::AsyncWriteExt;

use super::super::site::{Place, Role};
use super::super::{BOT, git};
use super::Fake;
use super::http::{Answer, Call, not_found};

/// `path` is what follows the repository's own URL.
pub async fn serve(fake: &Fake, call: &Call, dir: &Path, path: &str) -> Response {
    if !password(call).is_some_and(|token| fake.model().accepts(&token)) {
        let challenge = Answer::error(401, "Unauthorized");
        return challenge.with("www-authenticate", r#"Basic realm="git""#).into_response();
    }

    let pushes = path == "git-receive-pack" || call.query("service").as_deref() == Some("git-receive-pack");
    match fake.model().bot_role {
        Role::Stranger => return not_found().into_response(),
        Role::Reader if pushes => return Answer::error(403, "Write access not granted").into_response(),
        _ => {}
    }

    let mut backend = tokio::process::Command::from(git::command(dir, &["http-backend"]))
        .env("GIT_PROJECT_ROOT", dir)
        .env("GIT_HTTP_EXPORT_ALL", "1")
        .env("REMOTE_USER", BOT)
        .env("PATH_INFO", format!("/{path}"))
        .env("REQUEST_METHOD", call.method())
        .env("QUERY_STRING", call.raw_query())
        .env("CONTENT_TYPE", call.header("content-type"))
        .env("HTTP_CONTENT_ENCODING", call.header("content-encoding"))
        .env("HTTP_GIT_PROTOCOL", call.header("git-protocol"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut stdin = backend.stdin.take().unwrap();
    // The backend may answer without reading its input, which is no failure.
    let feed = async move { stdin.write_all(&call.bytes).await };
    let (_, output) = tokio::join!(feed, backend.wait_with_output());

    if path == "git-receive-pack" {
        fake.model().take_in_pushes(Place::Origin);
    }
    from_cgi(&output.unwrap().stdout)
}

fn password(call: &Call) -> Option<String> {
    let encoded = call.header("authorization").strip_prefix("Basic ")?;
    let login = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
    Some(login.split_once(':')?.1.to_owned())
}

fn from_cgi(output: &[u8]) -> Response {
    let end = output.windows(4).position(|it| it == b"\r\n\r\n").unwrap();
    let mut response = Response::builder();
    for line in str::from_utf8(&output[..end]).unwrap().lines() {
        response = match line.split_once(": ").unwrap() {
            ("Status", status) => response.status(&status[..3]),
            (name, value) => response.header(name, value),
        };
    }
    response.body(Body::from(output[end + 4..].to_vec())).unwrap()
}
