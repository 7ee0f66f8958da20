//! Where GitHub's API is, and which credentials reach a repository.

use std::sync::Arc;

use jiff::civil::Date;
use reqwest::Url;
use secrecy::SecretString;
use serde_json::{Value, json};

use super::app::App;
use super::transport::Octo;
use crate::config::ForgeAuth;
use crate::forge::github_like::{RepoApi, wire};
use crate::forge::rest::{Bearer, Rest, http_client};
use crate::forge::{ForgeError, Result};
use crate::model::{Repo, RepoId, User};

pub struct Connection {
    client: reqwest::Client,
    api: Rest,
    graphql: Rest,
    credentials: Credentials,
}

enum Credentials {
    Token(Arc<Octo>),
    App(App),
}

impl Connection {
    pub fn new(web: &Url, auth: &ForgeAuth) -> Result<Self> {
        let client = http_client()?;
        let (root, rest_path, graphql_path) = addresses(web);
        let octo = Octo::new(&format!("{root}{rest_path}"), auth, client.clone())?;
        let root = Rest::new(&root, "per_page", octo.clone());
        let api = root.at(rest_path);
        Ok(Self {
            client,
            graphql: root.at(graphql_path),
            credentials: match auth {
                ForgeAuth::Token(_) => Credentials::Token(octo),
                ForgeAuth::App { .. } => Credentials::App(App::new(octo, api.clone())),
            },
            api,
        })
    }

    pub async fn identity(&self) -> Result<User> {
        match &self.credentials {
            Credentials::Token(_) => self.api.get::<wire::User>("/user").await?,
            Credentials::App(app) => app.bot().await?,
        }
        .into_identity()
    }

    /// The day on which a personal token expires, if it does. GitHub spells the time after it in two ways.
    pub async fn token_expiry(&self) -> Result<Option<Date>> {
        let Credentials::Token(_) = &self.credentials else { return Ok(None) };
        let reply = self.api.get_reply("/user").await?;
        Ok(reply.header("github-authentication-token-expiration").and_then(|time| time.get(..10)?.parse().ok()))
    }

    pub async fn repo(&self, id: RepoId, last_path: &str) -> Result<wire::Repo> {
        let read = || async {
            let api = self.api_for(last_path).await?;
            api.get(&format!("/repositories/{id}")).await
        };
        match (read().await, &self.credentials) {
            // After a transfer, the old path leads to the new owner's installation.
            (Err(ForgeError::NotFound(_)), Credentials::App(app)) if app.forget(last_path) => read().await,
            (settled, _) => settled,
        }
    }

    pub async fn repo_api(&self, path: &str) -> Result<RepoApi> {
        Ok(RepoApi::new(&self.api_for(path).await?, path))
    }

    /// The whole API, under the credentials that reach this repository.
    pub async fn api_for(&self, repo_path: &str) -> Result<Rest> {
        Ok(self.api.via(self.transport_for(repo_path).await?))
    }

    pub async fn token(&self, repo_path: &str) -> Result<SecretString> {
        self.transport_for(repo_path).await?.token().await
    }

    /// The API under `/app`, if furrow runs as a GitHub App.
    pub fn app_api(&self) -> Option<Rest> {
        matches!(self.credentials, Credentials::App(_)).then(|| self.api.at("/app"))
    }

    /// Runs a GraphQL query that takes `$owner`, `$name` and `variables`. Returns its `repository`.
    pub async fn query_repo(&self, repo: &Repo, query: &str, mut variables: Value) -> Result<Value> {
        let (owner, name) = repo.path.split_once('/').unwrap_or_default();
        (variables["owner"], variables["name"]) = (owner.into(), name.into());
        Ok(self.query(repo, query, variables).await?["repository"].take())
    }

    /// Runs a GraphQL query with the credentials that reach `repo`. Returns its `data`.
    pub async fn query(&self, repo: &Repo, query: &str, variables: Value) -> Result<Value> {
        let octo = self.transport_for(&repo.path).await?;
        // Not through octocrab, which would put Enterprise Server's `/api/v3` in front.
        let bearer = Bearer::new(self.client.clone(), &octo.token().await?)?.limited_with(octo.graphql_limit());
        let request = json!({ "query": query, "variables": variables });
        let reply = self.graphql.via(Arc::new(bearer)).post("", request).await?;
        let mut answer: Value = reply.json()?;
        if answer["errors"].is_array() {
            let problem = format!("GraphQL: {}", reply.error_message());
            return Err(match answer["errors"][0]["type"].as_str() {
                Some("FORBIDDEN" | "INSUFFICIENT_SCOPES") => ForgeError::Refused(problem),
                Some(kind) => ForgeError::Unavailable(format!("{problem} ({kind})")),
                None => ForgeError::Unavailable(problem),
            });
        }
        Ok(answer.get_mut("data").filter(|data| data.is_object()).map(Value::take).unwrap_or_default())
    }

    async fn transport_for(&self, repo_path: &str) -> Result<Arc<Octo>> {
        match &self.credentials {
            Credentials::Token(octo) => Ok(Arc::clone(octo)),
            Credentials::App(app) => app.installed_on(repo_path).await,
        }
    }
}

/// The API's root, and the paths of REST and GraphQL below it.
pub fn addresses(web: &Url) -> (String, &'static str, &'static str) {
    match web.domain() {
        Some(host) if host == "github.com" || host.ends_with(".ghe.com") => {
            (format!("https://api.{host}"), "", "/graphql")
        }
        _ => {
            let root = web.as_str().trim_end_matches('/');
            (root.to_owned(), "/api/v3", "/api/graphql")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::addresses;

    #[test]
    fn each_kind_of_github_has_its_own_addresses() {
        for (web, rest, graphql) in [
            ("https://github.com", "https://api.github.com", "https://api.github.com/graphql"),
            ("https://acme.ghe.com/", "https://api.acme.ghe.com", "https://api.acme.ghe.com/graphql"),
            ("https://git.example:8443", "https://git.example:8443/api/v3", "https://git.example:8443/api/graphql"),
        ] {
            let (root, rest_path, graphql_path) = addresses(&web.parse().unwrap());
            assert_eq!(format!("{root}{rest_path}"), rest);
            assert_eq!(format!("{root}{graphql_path}"), graphql);
        }
    }
}
