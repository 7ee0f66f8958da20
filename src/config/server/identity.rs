//! `identity` in a `[[repo.credentials]]`, and the `issuer` that it needs.

use regex::Regex;
use serde::Deserialize;
use toml::Spanned;

use super::fault::{Fault, Result, require};
use crate::identity::{Cloud, Identity, Verifier};
use crate::model::Period;

type Text = Spanned<String>;

/// A pattern, and what to say of a value that does not match it.
type Form = (&'static str, &'static str);

const ROLE_ARN: Form = (
    r"arn:aws[a-z-]*:iam::[0-9]{12}:role/[A-Za-z0-9_+=,.@/-]+",
    "a role's ARN, such as \"arn:aws:iam::123456789012:role/plan\"",
);
const GOOGLE_PROVIDER: Form = (
    "projects/[0-9]+/locations/global/workloadIdentityPools/[a-z0-9-]+/providers/[a-z0-9-]+",
    "\"projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/NAME\"",
);
const SERVICE_ACCOUNT: Form =
    ("[a-z0-9.-]+@[a-z0-9.-]+", "a service account's address, such as \"plan@acme.iam.gserviceaccount.com\"");
const UUID: Form =
    ("[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}", "an id such as \"1b2c3d4e-0000-4000-8000-5f6a7b8c9d0e\"");
const VAULT_ROLE: Form = ("[A-Za-z0-9_.-]+", "the name of a role of Vault's JWT login, such as \"plan\"");
const AUDIENCE: Form = ("[!-~]{1,255}", "the audience that the verifier expects, as one word such as \"vault\"");
const LONGEST_LIFETIME: Period = Period::days(1);

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, such as { audience = \"vault\" }")]
pub(super) struct IdentityTable {
    audience: Option<Text>,
    lifetime: Option<Spanned<Period>>,
    aws: Option<RolesTable>,
    google: Option<GoogleTable>,
    azure: Option<AzureTable>,
    vault: Option<RolesTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `plan_role` and `apply_role`")]
struct RolesTable {
    plan_role: Text,
    apply_role: Option<Text>,
    audience: Option<Text>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `provider`")]
struct GoogleTable {
    provider: Text,
    plan_service_account: Option<Text>,
    apply_service_account: Option<Text>,
    audience: Option<Text>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `tenant_id`, `plan_client_id` and `apply_client_id`")]
struct AzureTable {
    tenant_id: Text,
    plan_client_id: Text,
    apply_client_id: Option<Text>,
    audience: Option<Text>,
}

pub(super) fn resolve(written: &Spanned<IdentityTable>, has_issuer: bool) -> Result<Identity> {
    let IdentityTable { audience, lifetime, aws, google, azure, vault } = written.get_ref();
    let remedy = "`identity` needs the URL under which clouds know furrow; set `public_url` or `issuer`";
    require(has_issuer, written, remedy)?;
    let mut verifiers = Vec::new();
    let mut add = |cloud, (own, usual): (&Option<Text>, &str), [plan, apply]: [Option<&Text>; 2], form| {
        let role = |text: Option<&Text>| text.map(|text| checked(text, form)).transpose();
        let audience = own.as_ref().map_or(Ok(usual.to_owned()), |own| checked(own, AUDIENCE))?;
        verifiers.push(Verifier { cloud, audience, plan_role: role(plan)?, apply_role: role(apply)? });
        Ok::<_, Fault>(())
    };
    for (table, cloud, usual, form) in
        [(aws, Cloud::Aws, "sts.amazonaws.com", ROLE_ARN), (vault, Cloud::Vault, "vault", VAULT_ROLE)]
    {
        if let Some(RolesTable { plan_role, apply_role, audience }) = table {
            add(cloud, (audience, usual), [Some(plan_role), apply_role.as_ref()], form)?;
        }
    }
    if let Some(GoogleTable { provider, plan_service_account: plan, apply_service_account: apply, audience }) = google {
        // The console shows it with the host in front.
        let short = provider.get_ref().rsplit("iam.googleapis.com/").next().unwrap_or_default();
        let provider = checked(&Spanned::new(provider.span(), short.to_owned()), GOOGLE_PROVIDER)?;
        let usual = format!("https://iam.googleapis.com/{provider}");
        add(Cloud::Google { provider }, (audience, &usual), [plan.as_ref(), apply.as_ref()], SERVICE_ACCOUNT)?;
    }
    if let Some(AzureTable { tenant_id, plan_client_id: plan, apply_client_id: apply, audience }) = azure {
        let cloud = Cloud::Azure { tenant_id: checked(tenant_id, UUID)? };
        add(cloud, (audience, "api://AzureADTokenExchange"), [Some(plan), apply.as_ref()], UUID)?;
    }
    if audience.is_some() {
        add(Cloud::Other, (audience, ""), [None, None], AUDIENCE)?;
    }
    let remedy = "`identity` does not say who its tokens are for; add `audience`, `aws`, `google`, `azure` or `vault`";
    require(!verifiers.is_empty(), written, remedy)?;
    if let Some(lifetime) = lifetime {
        require(
            *lifetime.get_ref() <= LONGEST_LIFETIME,
            lifetime,
            "a token's `lifetime` is at most 1d; it is renewed while its run lasts",
        )?;
    }
    Ok(Identity { lifetime: lifetime.as_ref().map(|it| *it.get_ref()), verifiers })
}

fn checked(text: &Text, (pattern, expected): Form) -> Result<String> {
    let value = text.get_ref().trim();
    let matches = Regex::new(&format!("^({pattern})$")).expect("a valid pattern").is_match(value);
    require(matches, text, &format!("expected {expected}")).map(|()| value.to_owned())
}

#[cfg(test)]
mod tests {
    use super::super::tests::{MINIMAL, in_dir, read};

    const AWS: &str = "aws = { plan_role = 'arn:aws:iam::123456789012:role/plan' }";

    #[test]
    fn faults_name_the_line_and_a_remedy() {
        let entry = |keys: &str| format!("issuer = 'https://id.example.com/'\n{MINIMAL}[[repo.credentials]]\n{keys}");
        let faults = [
            entry("identity = {}"),
            entry("identity = 'vault'"),
            entry("identity = { audiance = 'vault' }"),
            entry("identity = { audience = 'a', lifetime = '2d' }"),
            entry("identity.aws = { plan_role = 'plan' }"),
            entry("identity.google = { provider = 'furrow' }"),
            entry(&format!("identity.{AWS}\napply_env = {{ AWS_ACCESS_KEY_ID = {{ env = 'KEY' }} }}")),
            entry(
                "[repo.credentials.identity.vault]\nplan_role = 'plan'\n[repo.credentials.env]\nVAULT_TOKEN = 'hunter2'",
            ),
            entry(&format!("identity.{AWS}")).replace("match", "pass_env = ['AWS_*']\nmatch"),
            entry("identity = { audience = 'a' }").replace("issuer", "#"),
            entry("service_account = 'plan'"),
        ];
        let errors = faults.map(|text| read(text).err().unwrap().to_string());
        insta::assert_snapshot!(errors.join("\n"), @r#"
        furrow.toml, line 12: `identity` does not say who its tokens are for; add `audience`, `aws`, `google`, `azure` or `vault`
        furrow.toml, line 12: invalid type: string "vault", expected a table, such as { audience = "vault" }
        furrow.toml, line 12: unknown key `audiance`; did you mean `audience`?
        furrow.toml, line 12: a token's `lifetime` is at most 1d; it is renewed while its run lasts
        furrow.toml, line 12: expected a role's ARN, such as "arn:aws:iam::123456789012:role/plan"
        furrow.toml, line 12: expected "projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/NAME"
        furrow.toml, line 13: AWS_ACCESS_KEY_ID would take the place of this entry's `identity`; remove one of them
        furrow.toml, line 15: VAULT_TOKEN would take the place of this entry's `identity`; remove one of them
        furrow.toml, line 13: AWS_ACCESS_KEY_ID would take the place of this entry's `identity`, and `pass_env` passes it; narrow `pass_env`, or unset the variable
        furrow.toml, line 12: `identity` needs the URL under which clouds know furrow; set `public_url` or `issuer`
        furrow.toml, line 12: only a run in Kubernetes has a service account; add `[kubernetes]`, or remove this key
        "#);
    }

    #[test]
    fn values_are_taken_as_the_consoles_show_them() {
        let provider = "projects/12/locations/global/workloadIdentityPools/ci/providers/furrow";
        let config = read(format!(
            "public_url = 'https://furrow.example.com/ci/'\n{MINIMAL}pass_env = ['AWS_REGION']\n[[repo.credentials]]\n\
             identity = {{ {AWS}, google = {{ provider = ' https://iam.googleapis.com/{provider} ' }} }}"
        ))
        .unwrap();
        let identity = config.repos[0].identity(in_dir("prod", false)).unwrap();
        let audiences = Vec::from_iter(identity.verifiers.iter().map(|it| it.audience.as_str()));
        assert_eq!(audiences, ["sts.amazonaws.com", &format!("https://iam.googleapis.com/{provider}")]);
        assert_eq!(config.issuer(), Some("https://furrow.example.com/ci"));
    }
}
