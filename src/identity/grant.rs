//! A run's tokens, with the files and variables through which each cloud's tools find them.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::claims::{Claims, Phase};
use super::keys::SigningKey;
use super::verifier::{Cloud, Identity, Verifier};
use crate::model::Digest;

/// A verifier's clock may be behind furrow's.
const SKEW: Duration = Duration::from_secs(30);
/// Google refuses a token that lasts 48 hours, and no other run needs one.
const LONGEST: Duration = Duration::from_secs(47 * 3600);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Grant {
    pub variables: BTreeMap<String, String>,
    /// By name. They are all that a renewal changes for a running engine.
    pub files: BTreeMap<String, String>,
    /// See [`Identity::reserved_variables`].
    pub reserved: Vec<String>,
    pub renewal: Duration,
}

impl Identity {
    /// When the last of a grant's tokens expires. `run_limit` is the longest that the run can take.
    pub fn expiry(&self, phase: Phase, run_limit: Duration, now: Timestamp) -> Timestamp {
        self.verifiers.iter().map(|it| self.expiry_for(it, phase, run_limit, now)).max().unwrap_or(now)
    }

    fn expiry_for(&self, verifier: &Verifier, phase: Phase, run_limit: Duration, now: Timestamp) -> Timestamp {
        now + if verifier.cloud.reads_once() { run_limit } else { self.lifetime(phase).min(LONGEST) }
    }

    /// `dir` is where the run will find the files.
    pub fn grant(
        &self,
        (claims, phase): (&Claims, Phase),
        key: &SigningKey,
        dir: &Path,
        (run_limit, now): (Duration, Timestamp),
    ) -> Result<Grant> {
        let reserved = self.reserved_variables().map(str::to_owned).collect();
        let mut grant = Grant { reserved, renewal: self.renewal(phase), ..Grant::default() };
        for verifier in &self.verifiers {
            let mut own = Value::Object(claims.0.clone());
            own["aud"] = json!(verifier.audience);
            (own["iat"], own["nbf"]) = (json!((now - SKEW).as_second()), json!((now - SKEW).as_second()));
            own["exp"] = json!(self.expiry_for(verifier, phase, run_limit, now).as_second());
            own["jti"] = json!(Digest::of(&(&own, now)).prefix(32));
            let run = own["run_id"].as_str().unwrap_or_default();
            grant.hand_over(verifier, phase, run, key.sign(&own)?, dir);
        }
        Ok(grant)
    }
}

impl Grant {
    /// Only variables and files carry a token or a role. The engine would freeze an option in the saved plan, and the
    /// apply would then use the plan's.
    fn hand_over(&mut self, verifier: &Verifier, phase: Phase, run: &str, token: String, dir: &Path) {
        let mut file = |name: &str, content: String| {
            self.files.insert(name.to_owned(), content);
            dir.join(name).display().to_string()
        };
        let (token_file, role) = (file(verifier.cloud.name(), token.clone()), verifier.role(phase));
        let named_role = role.unwrap_or_default().to_owned();
        let variables = match &verifier.cloud {
            Cloud::Aws => {
                // `aws_caller_identity` holds the session's name, and two plans of one commit must be equal.
                let session = if phase == Phase::Apply { format!("furrow-apply-{run}") } else { "furrow-plan".into() };
                vec![
                    ("AWS_ROLE_ARN", named_role),
                    ("AWS_ROLE_SESSION_NAME", session),
                    ("AWS_WEB_IDENTITY_TOKEN_FILE", token_file),
                ]
            }
            Cloud::Google { provider } => {
                let settings = file("google.json", google_settings(provider, role, &token_file).to_string());
                vec![
                    ("GOOGLE_APPLICATION_CREDENTIALS", settings.clone()),
                    ("CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE", settings),
                ]
            }
            Cloud::Azure { tenant_id } => vec![
                ("ARM_USE_OIDC", "true".into()),
                ("ARM_TENANT_ID", tenant_id.clone()),
                ("ARM_CLIENT_ID", named_role),
                ("ARM_OIDC_TOKEN_FILE_PATH", token_file),
            ],
            // The provider takes its role only as an argument. A variable with the role itself would be frozen.
            Cloud::Vault => vec![
                ("TERRAFORM_VAULT_AUTH_JWT", token),
                ("TF_VAR_furrow_vault_role_file", file("vault-role", named_role)),
            ],
            Cloud::Other => vec![("FURROW_IDENTITY_TOKEN_FILE", token_file)],
        };
        self.variables.extend(variables.into_iter().map(|(name, value)| (name.to_owned(), value)));
    }
}

fn google_settings(provider: &str, service_account: Option<&str>, token_file: &str) -> Value {
    let mut settings = json!({
        "type": "external_account",
        "audience": format!("//iam.googleapis.com/{provider}"),
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": "https://sts.googleapis.com/v1/token",
        "credential_source": { "file": token_file },
    });
    if let Some(account) = service_account {
        settings["service_account_impersonation_url"] = json!(format!(
            "https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/{account}:generateAccessToken"
        ));
    }
    settings
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::prelude::BASE64_URL_SAFE_NO_PAD;

    use super::*;

    #[test]
    fn each_cloud_gets_its_phases_role_and_a_token_that_lasts_as_long_as_it_needs() {
        let clouds = [
            Cloud::Aws,
            Cloud::Google { provider: "projects/1/p".into() },
            Cloud::Azure { tenant_id: "tenant".into() },
            Cloud::Vault,
            Cloud::Other,
        ];
        let verifiers = clouds.map(|cloud| Verifier {
            audience: format!("for-{}", cloud.name()),
            plan_role: Some("reader".into()),
            apply_role: Some("writer".into()),
            cloud,
        });
        let (identity, key) =
            (Identity { lifetime: None, verifiers: verifiers.into() }, SigningKey::generate().unwrap());
        let claims = Claims([("run_id".to_owned(), json!("r1"))].into_iter().collect());
        let times = (Duration::from_secs(50_000), Timestamp::UNIX_EPOCH);
        let [plan, apply] = [Phase::Plan, Phase::Apply].map(|phase| {
            let grant = identity.grant((&claims, phase), &key, Path::new("/id"), times).unwrap();
            assert!(grant.variables.keys().all(|name| grant.reserved.contains(name)));
            let line = |(name, value): (&String, &String)| match value.split('.').nth(1) {
                Some(payload) if value.starts_with("eyJ") => {
                    let claims: Value =
                        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(payload).unwrap()).unwrap();
                    format!("{name}: a token {} until {}\n", claims["aud"], claims["exp"])
                }
                _ => format!("{name}: {value}\n"),
            };
            grant.variables.iter().chain(&grant.files).map(line).collect::<String>()
        });
        assert!(!plan.contains("writer") && plan.contains("aws: a token \"for-aws\" until 900"), "{plan}");
        assert!(plan.contains("AWS_ROLE_SESSION_NAME: furrow-plan\n"), "{plan}");
        assert_eq!(identity.expiry(Phase::Plan, times.0, times.1).as_second(), 50_000);
        insta::assert_snapshot!(apply, @r#"
        ARM_CLIENT_ID: writer
        ARM_OIDC_TOKEN_FILE_PATH: /id/azure
        ARM_TENANT_ID: tenant
        ARM_USE_OIDC: true
        AWS_ROLE_ARN: writer
        AWS_ROLE_SESSION_NAME: furrow-apply-r1
        AWS_WEB_IDENTITY_TOKEN_FILE: /id/aws
        CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE: /id/google.json
        FURROW_IDENTITY_TOKEN_FILE: /id/token
        GOOGLE_APPLICATION_CREDENTIALS: /id/google.json
        TERRAFORM_VAULT_AUTH_JWT: a token "for-vault" until 50000
        TF_VAR_furrow_vault_role_file: /id/vault-role
        aws: a token "for-aws" until 3600
        azure: a token "for-azure" until 50000
        google: a token "for-google" until 3600
        google.json: {"audience":"//iam.googleapis.com/projects/1/p","credential_source":{"file":"/id/google"},"service_account_impersonation_url":"https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/writer:generateAccessToken","subject_token_type":"urn:ietf:params:oauth:token-type:jwt","token_url":"https://sts.googleapis.com/v1/token","type":"external_account"}
        token: a token "for-token" until 3600
        vault: a token "for-vault" until 50000
        vault-role: writer
        "#);
    }
}
