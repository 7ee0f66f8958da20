//! The commands that make each cloud trust a project's tokens, as a shell script.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use itertools::Itertools;
use serde_json::{Value, json};

use super::claims::{Phase, Principal};
use super::verifier::{Cloud, Identity};
use crate::model::Digest;

const AWS_POLICY_LIMIT: usize = 2_048;
const AZURE_MOST_SUBJECTS: usize = 20;

/// The subjects that may use each role.
#[derive(Default)]
pub struct Trust(BTreeMap<Role, Bearers>);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Role {
    cloud: Cloud,
    /// For Vault, the variables that say which server it is on, as the start of a command.
    server: String,
    name: Option<String>,
    /// Subjects without a role are listed by phase.
    phase: Option<Phase>,
}

#[derive(Default)]
struct Bearers {
    audiences: BTreeSet<String>,
    subjects: BTreeSet<String>,
    phases: BTreeSet<Phase>,
    longest_run: Duration,
}

impl Trust {
    /// `variable` looks one of the run's variables up.
    pub fn add(
        &mut self,
        identity: &Identity,
        principal: &Principal,
        time_limit: Duration,
        variable: impl Fn(&str) -> Option<String>,
    ) {
        for verifier in identity.verifiers.iter().filter(|verifier| verifier.cloud != Cloud::Other) {
            let names = ["VAULT_ADDR", "VAULT_NAMESPACE"].into_iter().filter(|_| verifier.cloud == Cloud::Vault);
            let server =
                names.filter_map(|name| Some(format!("{name}={} ", shell_words::quote(&variable(name)?)))).collect();
            let name = verifier.role(principal.phase).map(str::to_owned);
            let role =
                Role { cloud: verifier.cloud.clone(), server, phase: name.is_none().then_some(principal.phase), name };
            let bearers = self.0.entry(role).or_default();
            bearers.audiences.insert(verifier.audience.clone());
            bearers.subjects.insert(principal.to_string());
            bearers.phases.insert(principal.phase);
            bearers.longest_run = bearers.longest_run.max(time_limit);
        }
    }

    /// What a cloud needs only once comes before its first role.
    pub fn script(&self, issuer: &str) -> String {
        let mut paragraphs = Vec::new();
        for (Role { cloud, server, name, .. }, bearers) in &self.0 {
            let (once, commands) = match cloud {
                Cloud::Aws => aws(issuer, name.as_deref().unwrap_or_default(), bearers),
                Cloud::Google { provider } => google(issuer, provider, name.as_deref(), bearers),
                Cloud::Azure { .. } => azure(issuer, name.as_deref().unwrap_or_default(), bearers),
                Cloud::Vault => vault(issuer, server, name.as_deref().unwrap_or_default(), bearers),
                Cloud::Other => continue,
            };
            let is_shared = bearers.phases.len() > 1;
            let warning = "# Plans run unreviewed code, and they get this too. Name another for applies.\n";
            paragraphs.extend([once, format!("{}{commands}", if is_shared { warning } else { "" })]);
        }
        paragraphs.into_iter().filter(|text| !text.is_empty()).unique().join("\n")
    }
}

fn command(words: &[&str]) -> String {
    shell_words::join(words) + "\n"
}

fn aws(issuer: &str, arn: &str, Bearers { audiences, subjects, .. }: &Bearers) -> (String, String) {
    let (host, account) = (issuer.split_once("://").unwrap_or_default().1, arn.split(":role/").next().unwrap_or(arn));
    let policy = json!({
        "Version": "2012-10-17",
        "Statement": [{
            "Effect": "Allow",
            "Principal": { "Federated": format!("{account}:oidc-provider/{host}") },
            "Action": "sts:AssumeRoleWithWebIdentity",
            "Condition": { "StringEquals": { format!("{host}:aud"): audiences, format!("{host}:sub"): subjects } },
        }],
    });
    let register = ["aws", "iam", "create-open-id-connect-provider", "--url", issuer, "--client-id-list"];
    let register = command(&Vec::from_iter(register.into_iter().chain(audiences.iter().map(String::as_str))));
    let (name, document) = (arn.rsplit('/').next().unwrap_or(arn), format!("{policy:#}"));
    let update =
        command(&["aws", "iam", "update-assume-role-policy", "--role-name", name, "--policy-document", &document]);
    let too_long = "# This is over AWS's usual limit of 2,048 characters. Match `sub` with StringLike and a pattern.\n";
    let too_long = if policy.to_string().len() > AWS_POLICY_LIMIT { too_long } else { "" };
    // A role's name alone would mean the role of whichever account the reader is logged in to.
    let id = account.rsplit(':').next().unwrap_or_default();
    let only_there = format!("[ \"$(aws sts get-caller-identity --query Account --output text)\" = {id} ] &&\n  ");
    (
        format!("# AWS, once, while you are logged in to the account {id}\n{only_there}{register}"),
        format!("# AWS: this replaces the trust policy of {arn}\n{too_long}{only_there}{update}"),
    )
}

/// Google's own subject holds 127 bytes, so the run's id goes there, and `sub` into an attribute.
fn google(issuer: &str, provider: &str, account: Option<&str>, bearers: &Bearers) -> (String, String) {
    let (pool, name) = provider.split_once("/providers/").unwrap_or_default();
    let (project, pool_name) =
        (pool.split('/').nth(1).unwrap_or_default(), pool.rsplit('/').next().unwrap_or_default());
    let place = format!("--project={project} --location=global");
    let once = format!(
        "# Google Cloud, once\ngcloud iam workload-identity-pools create {pool_name} {place}\n\
         gcloud iam workload-identity-pools providers create-oidc {name} {place} \\\n  \
         --workload-identity-pool={pool_name} {}",
        command(&[
            &format!("--issuer-uri={issuer}"),
            &format!("--allowed-audiences={}", bearers.audiences.iter().join(",")),
            "--attribute-mapping=google.subject=assertion.run_id,attribute.sub=assertion.sub",
        ])
    );
    let members =
        bearers.subjects.iter().map(|it| format!("principalSet://iam.googleapis.com/{pool}/attribute.sub/{it}"));
    let Some(account) = account else {
        return (
            once,
            format!(
                "# Google Cloud: these members need the roles for each {}\n{}",
                bearers.phases.iter().join(""),
                members.map(|it| format!("#   {it}\n")).join("")
            ),
        );
    };
    let bind = |member: String| {
        let (role, member) = ("--role=roles/iam.workloadIdentityUser", format!("--member={member}"));
        command(&["gcloud", "iam", "service-accounts", "add-iam-policy-binding", account, role, &member])
    };
    (once, format!("# Google Cloud: who may act as {account}\n{}", members.map(bind).join("")))
}

fn azure(issuer: &str, client: &str, Bearers { audiences, subjects, .. }: &Bearers) -> (String, String) {
    let create = |(subject, audience): (&String, &String)| {
        let name = format!("furrow-{}", Digest::of(&(subject, audience)).prefix(12));
        let credential = json!({ "name": name, "issuer": issuer, "subject": subject, "audiences": [audience] });
        command(&[
            "az",
            "ad",
            "app",
            "federated-credential",
            "create",
            "--id",
            client,
            "--parameters",
            &credential.to_string(),
        ])
    };
    let too_many = "# Azure takes 20 of these for one application. Split the projects over several entries.\n";
    let too_many = if subjects.len() > AZURE_MOST_SUBJECTS { too_many } else { "" };
    let commands = subjects.iter().cartesian_product(audiences).map(create).join("");
    (String::new(), format!("# Azure: who may sign in as {client}\n{too_many}{commands}"))
}

fn vault(
    issuer: &str,
    server: &str,
    name: &str,
    Bearers { audiences, subjects, longest_run, .. }: &Bearers,
) -> (String, String) {
    let role: Value = json!({
        "role_type": "jwt",
        "user_claim": "sub",
        "bound_audiences": audiences,
        "bound_claims": { "sub": subjects },
        "token_policies": [name],
        // By default, what a plan's code has logged in with would last a month.
        "token_ttl": longest_run.as_secs(),
        "token_explicit_max_ttl": longest_run.as_secs(),
    });
    let (url, bound) = (format!("oidc_discovery_url={issuer}"), format!("bound_issuer={issuer}"));
    let configure = command(&["vault", "write", "auth/jwt/config", &url, &bound]);
    (
        format!(
            "# Vault, once. If another issuer has the path `jwt`, use a new one here and as the provider's `mount`\n\
             {server}vault auth enable -path=jwt jwt &&\n  {server}{configure}"
        ),
        format!(
            "# Vault: the role {name}, with the policy of that name\n\
             {server}vault write auth/jwt/role/{name} - <<'END'\n{role:#}\nEND\n"
        ),
    )
}

#[cfg(test)]
mod tests {
    use super::super::verifier::Verifier;
    use super::*;

    #[test]
    fn each_role_trusts_only_its_phase_and_a_name_stays_text() {
        let provider = "projects/12/locations/global/workloadIdentityPools/ci/providers/furrow".to_owned();
        let verifiers = [
            (Cloud::Aws, "arn:aws:iam::123456789012:role/ci/read", Some("arn:aws:iam::123456789012:role/write")),
            (Cloud::Google { provider }, "read@acme.iam.gserviceaccount.com", None),
            (Cloud::Azure { tenant_id: "t".into() }, "id-1", Some("id-2")),
        ];
        let verifiers = verifiers.map(|(cloud, plan, apply)| Verifier {
            cloud,
            audience: "aud".into(),
            plan_role: Some(plan.into()),
            apply_role: apply.map(str::to_owned),
        });
        let (identity, mut trust) = (Identity { lifetime: None, verifiers: verifiers.into() }, Trust::default());
        for phase in [Phase::Plan, Phase::Apply] {
            let project = Some("it's `x`");
            trust.add(
                &identity,
                &Principal { forge: "f", repo_path: "a/b", project, ephemeral: false, phase },
                Duration::ZERO,
                |_| None,
            );
        }
        let script = trust.script("https://id.example.com/furrow");
        let words = shell_words::split(&script).unwrap();
        let after = |word: &str, skip: usize| -> Value {
            serde_json::from_str(&words[words.iter().position(|it| it == word).unwrap() + skip]).unwrap()
        };
        let subject = |phase: &str| format!("repo:f/a/b:project:it's `x`:kind:standing:phase:{phase}");
        for (role, client, phase) in [("read", "id-1", "plan"), ("write", "id-2", "apply")] {
            let statement = &after(role, 2)["Statement"][0];
            let provider = "arn:aws:iam::123456789012:oidc-provider/id.example.com/furrow";
            assert_eq!(statement["Principal"]["Federated"], provider);
            assert_eq!(statement["Condition"]["StringEquals"]["id.example.com/furrow:sub"], json!([subject(phase)]));
            assert_eq!(after(client, 2)["subject"], subject(phase));
            let pool = "projects/12/locations/global/workloadIdentityPools/ci";
            assert!(words.contains(&format!(
                "--member=principalSet://iam.googleapis.com/{pool}/attribute.sub/{}",
                subject(phase)
            )));
        }
        assert_eq!([script.matches("once").count(), script.matches("they get this too").count()], [2, 1], "{script}");
    }

    #[test]
    fn a_role_of_one_vault_does_not_trust_the_projects_of_another() {
        let verifier =
            Verifier { cloud: Cloud::Vault, audience: "v".into(), plan_role: Some("plan".into()), apply_role: None };
        let (identity, mut trust) = (Identity { lifetime: None, verifiers: vec![verifier] }, Trust::default());
        for name in ["dev", "prod"] {
            let principal =
                Principal { forge: "f", repo_path: "a/b", project: Some(name), ephemeral: false, phase: Phase::Plan };
            trust.add(&identity, &principal, Duration::from_secs(60), |it| {
                (it == "VAULT_ADDR").then(|| name.to_owned())
            });
        }
        let script = trust.script("https://id.example.com");
        let role = script.split_once("VAULT_ADDR=prod vault write auth/jwt/role/plan").unwrap().1;
        assert!(role.contains(":prod:") && !role.contains(":dev:") && role.contains("max_ttl\": 60"), "{script}");
    }
}
