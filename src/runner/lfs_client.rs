//! Downloads one object from a Git LFS server, for a run or for the module proxy.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use reqwest::{Client, ClientBuilder, Response, Url};
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::json;

use crate::model::GitRemote;

const MEDIA_TYPE: &str = "application/vnd.git-lfs+json";
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Debug, PartialEq)]
pub struct Pointer {
    /// The file's SHA-256, in hex.
    pub oid: String,
    pub size: u64,
}

#[derive(Deserialize)]
struct Batch {
    objects: Vec<Object>,
}

#[derive(Deserialize)]
struct Object {
    actions: Option<BTreeMap<String, Action>>,
    error: Option<Refusal>,
}

#[derive(Deserialize)]
struct Action {
    href: String,
    header: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
struct Refusal {
    message: String,
}

impl Pointer {
    pub fn new(oid: &str, size: &str) -> Option<Self> {
        let is_a_digest = oid.len() == 64 && oid.bytes().all(|byte| byte.is_ascii_hexdigit());
        Some(Self { oid: is_a_digest.then(|| oid.to_lowercase())?, size: size.parse().ok()? })
    }

    /// `None` for a file that is not a pointer, as when it was committed without the filter.
    pub fn parse(text: &str) -> Option<Self> {
        let field = |start: &str| text.lines().find_map(|line| line.trim().strip_prefix(start));
        field("version http").and(Self::new(field("oid sha256:")?, field("size ")?))
    }
}

pub fn builder() -> ClientBuilder {
    Client::builder().user_agent("git-lfs/furrow").connect_timeout(IDLE_TIMEOUT).read_timeout(IDLE_TIMEOUT)
}

/// Where a repository's LFS server is, unless `.lfsconfig` names another. That of an ssh URL is reached by https.
pub fn endpoint_of(repository: &str) -> String {
    let url = match repository.split_once("://") {
        Some(("http" | "https", _)) => repository.to_owned(),
        other => {
            let rest = other.map_or(repository, |(_, rest)| rest);
            let rest = rest.split_once('@').map_or(rest, |(_, rest)| rest);
            let (host, path) = rest.split_once(if other.is_some() { '/' } else { ':' }).unwrap_or((rest, ""));
            format!("https://{}/{}", host.split(':').next().unwrap_or_default(), path.trim_start_matches('/'))
        }
    };
    format!("{}.git/info/lfs", url.trim_end_matches('/').trim_end_matches(".git"))
}

/// The reply whose body is the file. No error holds a URL, since a download's is a credential.
pub async fn download(
    client: &Client,
    endpoint: &str,
    login: Option<&GitRemote>,
    pointer: &Pointer,
) -> Result<Response> {
    let signed = |request: reqwest::RequestBuilder, login: Option<&GitRemote>| match login {
        Some(login) => request.basic_auth(&login.username, Some(login.password.expose_secret())),
        None => request,
    };
    let send = async |request: reqwest::RequestBuilder| {
        request.send().await.and_then(Response::error_for_status).map_err(reqwest::Error::without_url)
    };
    let objects = [json!({ "oid": pointer.oid, "size": pointer.size })];
    let body = json!({ "operation": "download", "transfers": ["basic"], "objects": objects }).to_string();
    let request = client
        .post(format!("{endpoint}/objects/batch"))
        .header("accept", MEDIA_TYPE)
        .header("content-type", MEDIA_TYPE);
    let batch: Batch =
        send(signed(request.body(body), login)).await?.json().await.map_err(reqwest::Error::without_url)?;
    let Object { actions, error } = batch.objects.into_iter().next().context("the server does not have it")?;
    let Some(Action { href, header }) = actions.and_then(|mut actions| actions.remove("download")) else {
        bail!("the server says: {}", error.map_or("no download".into(), |error| error.message));
    };
    let header = header.unwrap_or_default();
    let is_same_server = Url::parse(&href)?.origin() == Url::parse(endpoint)?.origin();
    let needs_login = is_same_server && !header.keys().any(|name| name.eq_ignore_ascii_case("authorization"));
    let request = header.iter().fold(client.get(href), |request, (name, value)| request.header(name, value));
    Ok(send(signed(request, login.filter(|_| needs_login))).await?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_a_repositorys_url_has_the_same_server() {
        for url in ["https://h/a/b", "https://h/a/b.git/", "git@h:a/b.git", "ssh://git@h:2222/a/b.git", "git://h/a/b"] {
            assert_eq!(endpoint_of(url), "https://h/a/b.git/info/lfs", "{url}");
        }
    }

    #[test]
    fn a_pointer_names_a_digest_and_a_size() {
        let pointer =
            |oid: &str| format!("version https://git-lfs.github.com/spec/v1\r\noid sha256:{oid}\r\nsize 5\r\n");
        assert_eq!(Pointer::parse(&pointer(&"a".repeat(64))), Some(Pointer { oid: "a".repeat(64), size: 5 }));
        assert_eq!(Pointer::parse(&pointer("../../user")), None);
        assert_eq!(Pointer::parse("size 5\n"), None);
    }
}
