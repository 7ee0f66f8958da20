//! Real Vault, set up by pasting what `furrow identity` prints, and its real provider.

use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use super::{claims, get, issuing};
use crate::hosts::{loopback_client, until};
use crate::runs::{Scratch, on_path};
use crate::world::{Settings, has, lacks};

const ROOT: &str = r#"
terraform {
  required_providers {
    vault = { source = "example.com/demo/vault" }
  }
}
variable "furrow_vault_role_file" {}
provider "vault" {
  skip_child_token = true
  auth_login_jwt {
    role = file(var.furrow_vault_role_file)
  }
}
resource "vault_policy" "made" {
  name   = "made"
  policy = "path \"nothing\" { capabilities = [\"read\"] }"
}
"#;

struct Vault {
    url: String,
    process: Child,
}

impl Vault {
    async fn start() -> Self {
        let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mut server = Command::new("vault");
        server.args(["server", "-dev", "-dev-no-store-token", "-dev-root-token-id=root"]);
        server.arg(format!("-dev-listen-address={address}")).env("NO_PROXY", "127.0.0.1");
        let process = server.stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("scripts/test gets vault");
        let vault = Self { url: format!("http://{address}"), process };
        let mounts = || loopback_client().get(format!("{}/v1/sys/mounts/secret", vault.url)).bearer_auth("root").send();
        until("Vault is up", async || mounts().await.ok().filter(|reply| reply.status() == 200)).await;
        vault
    }

    async fn run(&self, script: &str) -> String {
        let mut shell = tokio::process::Command::new("sh");
        shell.args(["-ec", script]).envs([
            ("VAULT_ADDR", &*self.url),
            ("VAULT_TOKEN", "root"),
            ("NO_PROXY", "127.0.0.1"),
        ]);
        let output = shell.output().await.unwrap();
        assert!(output.status.success(), "{script}\n{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    async fn accepts(&self, token: &str, role: &str) -> bool {
        let login = loopback_client().post(format!("{}/v1/auth/jwt/login", self.url));
        let reply: Value =
            login.json(&json!({ "role": role, "jwt": token })).send().await.unwrap().json().await.unwrap();
        assert!(
            reply["auth"].is_object() || reply["errors"].to_string().contains("\\\"sub\\\" does not match"),
            "{reply}"
        );
        reply["auth"].is_object()
    }
}

impl Drop for Vault {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}

#[tokio::test]
async fn vault_gives_each_project_and_phase_only_its_own_role_across_a_rotation() {
    let (vault, scratch) = (Vault::start().await, Scratch::new());
    let machine = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let package =
        scratch.write(&format!("mirror/example.com/demo/vault/1.0.0/linux_{machine}/terraform-provider-vault"), "");
    std::fs::copy(on_path("terraform-provider-vault"), package).unwrap();
    let mirror =
        format!("provider_installation {{\n filesystem_mirror {{\n  path = {:?}\n }}\n}}\n", scratch.path("mirror"));
    let env = format!(
        "env = {{ VAULT_ADDR = {:?}, TF_CLI_CONFIG_FILE = {:?} }}",
        vault.url,
        scratch.write("engine.tfrc", &mirror)
    );
    let entry = |name: &str| {
        let roles = format!("plan_role = \"{name}-plan\", apply_role = \"{name}-apply\"");
        format!("[[repo.credentials]]\nprojects = [{name:?}]\nidentity.vault = {{ {roles} }}\n{env}\n")
    };
    let step = format!("printf %s $TERRAFORM_VAULT_AUTH_JWT | tee {}/$FURROW_PROJECT", scratch.path("notes"));
    let projects =
        format!("projects:\n- {{dir: app, steps: &steps {{after_plan: {step:?}}}}}\n- {{dir: other, steps: *steps}}\n");
    let repo = format!("allow_steps = true\n{}{}", entry("app"), entry("other"));
    let files = [("furrow.yaml", &*projects), ("app/main.tf", ""), ("other/main.tf", "")];
    let world = issuing(&files, Settings { server: &scratch.opened(), repo: &repo, env: &[] }).await;

    let discovery = get(&format!("{}/.well-known/openid-configuration", world.service.url())).await;
    let lists = ["response_types_supported", "subject_types_supported", "id_token_signing_alg_values_supported"];
    assert_eq!(lists.map(|name| discovery[name].clone()), [json!(["id_token"]), json!(["public"]), json!(["RS256"])]);
    vault.run(&world.succeeds("identity").await).await;
    for (role, capabilities) in [("app-plan", r#""read""#), ("app-apply", r#""read", "create", "update""#)] {
        vault.run(&format!(r#"echo 'path "sys/policies/acl/made" {{ capabilities = [{capabilities}] }}' | vault policy write {role} -"#)).await;
    }

    let pull = world.open("a", &[("app/main.tf", ROOT), ("other/main.tf", "# changed")]).await;
    let report = pull.planned().await;
    has(&report, &["vault_policy.made", "(sensitive value)"]);
    lacks(&report, &["eyJ"]);
    let (own, others) = (scratch.note("app"), scratch.note("other"));
    let supported = discovery["claims_supported"].as_array().unwrap();
    assert!(
        claims(&own).as_object().unwrap().keys().all(|name| supported.contains(&json!(name)) && name != "approver")
    );

    // The apply is signed with a new key, and the plan's token stays good.
    has(&world.succeeds("identity rotate --after 1s").await, &["signs now"]);
    let export = format!("identity export {}", scratch.path("public"));
    until("the new key signs", async || world.succeeds(&export).await.contains("is published until").then_some(()))
        .await;
    let exported: Value =
        serde_json::from_slice(&std::fs::read(scratch.path("public/.well-known/jwks.json")).unwrap()).unwrap();
    assert_eq!(exported, get(discovery["jwks_uri"].as_str().unwrap()).await);
    assert_eq!(exported["keys"].as_array().unwrap().len(), 2);
    pull.apply().await;
    has(&vault.run("vault policy read made").await, &["nothing"]);
    for (token, role, is_accepted) in [
        (&own, "app-plan", true),
        (&own, "app-apply", false),
        (&others, "app-plan", false),
        (&others, "other-plan", true),
    ] {
        assert_eq!(vault.accepts(token, role).await, is_accepted, "{role}");
    }

    world.succeeds("identity rotate --revoke").await;
    let keys = get(discovery["jwks_uri"].as_str().unwrap()).await["keys"].clone();
    assert!(keys.as_array().unwrap().len() == 1 && !exported["keys"].as_array().unwrap().contains(&keys[0]));
    has(&String::from_utf8_lossy(&world.cli(&["doctor"]).await.stdout), &["ok    issuer"]);
}
