//! What a token says of its run. Nothing in it is a name that a pull request can choose.

use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use derive_more::Display;
use serde_json::{Map, Value, json};

use crate::model::{Actor, Run};

/// In place of the name of a project that the default branch does not have. No name gives this, since `%` is escaped.
pub const NEW_PROJECT: &str = "%new";

#[derive(Debug, Display, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[display(rename_all = "lowercase")]
pub enum Phase {
    Plan,
    /// The run has passed the gate.
    Apply,
}

/// Its text is a token's `sub`.
#[derive(Clone, Copy)]
pub struct Principal<'a> {
    pub forge: &'a str,
    pub repo_path: &'a str,
    /// The name that the default branch gives the project, if it has it.
    pub project: Option<&'a str>,
    pub ephemeral: bool,
    pub phase: Phase,
}

impl Principal<'_> {
    fn repository(&self) -> String {
        escaped(&format!("{}/{}", self.forge, self.repo_path))
    }

    fn project(&self) -> String {
        self.project.map_or(NEW_PROJECT.to_owned(), escaped)
    }

    fn kind(&self) -> &'static str {
        if self.ephemeral { "ephemeral" } else { "standing" }
    }
}

impl fmt::Display for Principal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "repo:{}:project:{}:kind:{}:phase:{}", self.repository(), self.project(), self.kind(), self.phase)
    }
}

/// A verifier's `*` spans colons, so a name with one could pass for another phase.
fn escaped(name: &str) -> String {
    let escape = |c: char| match c {
        ':' | '%' | '\0'..='\x1f' => format!("%{:02X}", u32::from(c)),
        _ => c.to_string(),
    };
    name.chars().map(escape).collect()
}

/// The claims that all tokens of one run share. Each value is a string, which every verifier can match.
pub struct Claims(pub(super) Map<String, Value>);

impl Claims {
    pub const NAMES: [&str; 18] = [
        "iss",
        "sub",
        "aud",
        "iat",
        "nbf",
        "exp",
        "jti",
        "repository",
        "repository_id",
        "project",
        "kind",
        "phase",
        "run_id",
        "commit",
        "pull_request",
        "plan_id",
        "approved_by",
        "approver",
    ];

    pub fn new(issuer: &str, principal: &Principal, run: &Run) -> Self {
        let apply = run.as_apply().filter(|_| principal.phase == Phase::Apply);
        let (approved_by, approver) = match apply.map(|apply| &apply.actor) {
            Some(Actor::Person(user)) => (Some("person"), Some(&user.login)),
            Some(Actor::Rule) => (Some("rule"), None),
            Some(Actor::Operator) => (Some("operator"), None),
            None => (None, None),
        };
        let claims = [
            ("iss", json!(issuer)),
            ("sub", json!(principal.to_string())),
            ("repository", json!(principal.repository())),
            ("repository_id", json!(run.subject.repo.id.0.to_string())),
            ("project", json!(principal.project())),
            ("kind", json!(principal.kind())),
            ("phase", json!(principal.phase.to_string())),
            ("run_id", json!(run.id)),
            ("commit", json!(run.source.commit.as_str())),
            ("pull_request", json!(run.subject.topic.pull().map(|number| number.to_string()))),
            ("plan_id", json!(apply.map(|apply| &apply.plan_id))),
            ("approved_by", json!(approved_by)),
            ("approver", json!(approver)),
        ];
        Self(claims.into_iter().filter(|(_, value)| !value.is_null()).map(|(name, it)| (name.to_owned(), it)).collect())
    }
}

/// The `run_id` of a token. Its signature is not checked.
pub fn run_named_by(token: &[u8]) -> Option<String> {
    let payload = BASE64_URL_SAFE_NO_PAD.decode(token.split(|byte| *byte == b'.').nth(1)?).ok()?;
    Some(serde_json::from_slice::<Value>(&payload).ok()?["run_id"].as_str()?.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_can_pass_for_another_part_of_the_subject() {
        for (project, shown) in [
            (Some("apps/web"), "apps/web"),
            (Some("x:kind:standing:phase:apply"), "x%3Akind%3Astanding%3Aphase%3Aapply"),
            (Some("a%3Ab\n"), "a%253Ab%0A"),
            (Some("%new"), "%25new"),
            (None, "%new"),
        ] {
            let principal =
                Principal { forge: "github", repo_path: "acme/infra", project, ephemeral: true, phase: Phase::Plan };
            assert_eq!(
                principal.to_string(),
                format!("repo:github/acme/infra:project:{shown}:kind:ephemeral:phase:plan")
            );
        }
    }
}
