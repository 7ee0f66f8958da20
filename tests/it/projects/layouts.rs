//! Each layout that `furrow init` recognises, from the file that it writes to an apply.

use super::offline::Checkout;
use crate::hosts::Kind;
use crate::world::{Cloud, World, has};

#[tokio::test]
async fn the_file_that_init_writes_plans_and_applies_each_layout() {
    let cloud = Cloud::start().await;
    let sized = |name: &str| {
        "variable \"size\" {}\n".to_owned() + &cloud.resource_as(name, &format!("{name}-${{var.size}}"), "")
    };
    let own_dir = |name: &str| cloud.backend(name) + &cloud.resource_as("it", name, "");
    let address = |name: &str| format!("address = \"{}\"\n", cloud.state_url(name));
    let files = [
        ("envs/dev/main.tf", &own_dir("dev")[..]),
        ("envs/prod/main.tf", &own_dir("prod")),
        ("by-vars/main.tf", &sized("vars")),
        ("by-vars/common.tfvars", "size = 0\n"),
        ("by-vars/dev.tfvars", ""),
        ("by-vars/prod.tfvars", "size = 1\n"),
        ("by-backends/main.tf", &("terraform {\n  backend \"http\" {}\n}\n".to_owned() + &sized("backends"))),
        ("by-backends/backends/dev.hcl", &address("b-dev")),
        ("by-backends/backends/prod.hcl", &address("b-prod")),
        ("by-backends/backends/example.hcl", ""),
        ("by-backends/vars/dev.tfvars.json", "{\"size\": 2}"),
        ("by-backends/vars/prod.tfvars.json", "{\"size\": 3}"),
        ("by-workspaces/main.tf", &cloud.resource("spaces")),
    ];
    let checkout = Checkout::plain(&files);
    has(&checkout.furrow("", &["init"], 0), &["CHECK:", "7 projects"]);
    let written = checkout.read("furrow.yaml");
    insta::assert_snapshot!(written, @r#"
    # Written by `furrow init` from the root modules. Only these projects, and Terragrunt's units, are planned.
    projects:
      - dir: "by-backends"
        for_each: ["dev","prod"]
        var_files: ["vars/{each}.tfvars.json"]
        backend_config: "backends/{each}.hcl"
      - dir: "by-vars"
        for_each: "{each}.tfvars"
        # CHECK: these files look shared by every environment. The last file wins.
        var_files: ["common.tfvars", "{each}.tfvars"]
        # CHECK: each environment needs its own state. This takes it to be a workspace of the same name.
        workspace: "{each}"
      - dir: "by-workspaces"
        # CHECK: this root uses workspaces, and no file names them. List them as `workspace list` does.
        for_each: [default]
        workspace: "{each}"
      - dir: "envs/*"
    "#);

    let world = World::start(Kind::GitHub, &[("furrow.yaml", &written.replace("[default]", "[blue, green]"))]).await;
    has(&world.open("all", &files).await.apply().await, &["Applied"]);
    let mut log = cloud.log();
    log.sort();
    let created = ["backends-2", "backends-3", "blue/spaces", "dev", "green/spaces", "prod", "vars-0", "vars-1"];
    assert_eq!(log, created.map(|name| format!("create/{name}")));
}

#[test]
fn init_marks_what_it_cannot_know_and_validate_names_it() {
    let s3 = "terraform {\n  backend \"s3\" {}\n}\nvariable \"token\" {}\n";
    let tags =
        "terraform {\n  cloud {\n    organization = \"acme\"\n    workspaces {\n      tags = [\"a\"]\n    }\n  }\n}\n";
    let checkout = Checkout::plain(&[
        ("teams/a/infra/main.tf", s3),
        ("teams/b/infra/main.tf", s3),
        ("teams/c/infra/main.tf", ""),
        ("stacks/dns/main.tf", tags),
        ("stacks/vpc/main.tf", &tags.replace("\"a\"", "\"b\"")),
        ("values/prod/common.tfvars", ""),
        ("values/prod/dns.tfvars", ""),
        ("values/prod/vpc.tfvars", ""),
        ("values/dev/common.tfvars", ""),
        ("values/dev/dns.tfvars", ""),
        ("values/dev/vpc.tfvars", ""),
        ("lone/main.tf", ""),
        ("lone/prod.tfvars", ""),
        ("odd/main.tf", ""),
        ("odd/a/a.tfvars", ""),
        ("odd/b/b.tfvars", ""),
        ("regional/main.tf", s3),
        ("regional/eu/terraform.tfvars", ""),
        ("regional/eu/backend.conf", "bucket = \"b\"\nkey = \"eu\"\n"),
        ("regional/us/terraform.tfvars", "token = 1\n"),
        ("regional/us/backend.conf", "bucket = \"b\"\nkey = \"us\"\n"),
    ]);
    has(&checkout.furrow("", &["validate"], 1), &["stacks/dns, stacks/vpc: The backend's `tags` or `prefix`"]);
    checkout.furrow("", &["init"], 0);
    insta::assert_snapshot!(checkout.read("furrow.yaml") + &checkout.furrow("", &["validate"], 1), @r#"
    # Written by `furrow init` from the root modules. Only these projects, and Terragrunt's units, are planned.
    projects:
      - dir: "lone"
        # CHECK: this is the root's only var file, so it is taken to be in use.
        var_files: ["prod.tfvars"]
      - dir: "odd"
        # CHECK: this root has var files that are not named here. Add those that it needs.
      - dir: "regional"
        for_each: "{each}/backend.conf"
        var_files: ["{each}/terraform.tfvars"]
        backend_config: "{each}/backend.conf"
      - dir: "stacks/*"
        for_each: "../../values/{each}/{basename}.tfvars"
        # CHECK: these files look shared by every environment. The last file wins.
        var_files: ["../../values/{each}/common.tfvars", "../../values/{each}/{basename}.tfvars"]
        # CHECK: each environment needs its own state. This takes it to be a workspace of the same name.
        workspace: "{basename}-{each}"
      - dir: "teams/*/infra"
        except: ["teams/c/infra"]
        # CHECK: the backend is incomplete. Copy what your wrapper or pipeline passes to `init`, as in:
        # backend_config: { bucket: …, key: "{dir}.tfstate" }
        # CHECK: some required variables have no value. Add `vars` or `var_files`, or set them on the server.
      - dir: "teams/c/infra"
    PROJECT          DIR            WORKSPACE  KIND      ENGINE  AFTER
    lone             lone           default    standing  -       -
    odd              odd            default    standing  -       -
    regional/eu      regional       default    standing  -       -
    regional/us      regional       default    standing  -       -
    stacks/dns/dev   stacks/dns     dns-dev    standing  -       -
    stacks/dns/prod  stacks/dns     dns-prod   standing  -       -
    stacks/vpc/dev   stacks/vpc     vpc-dev    standing  -       -
    stacks/vpc/prod  stacks/vpc     vpc-prod   standing  -       -
    teams/a/infra    teams/a/infra  default    standing  -       -
    teams/b/infra    teams/b/infra  default    standing  -       -
    teams/c/infra    teams/c/infra  default    standing  -       -

    Warnings:
      regional/eu, teams/a/infra, teams/b/infra: The repository gives no value to these required variables: token. Add them to `var_files` or `vars`, unless the server sets them as `TF_VAR_NAME`.

    Errors:
      teams/a/infra, teams/b/infra: The `s3` backend is incomplete: it lacks `bucket`, `key`. Give the project a `backend_config` with what your wrapper or pipeline passes to `init`.

    11 projects, with 1 error.
    "#);

    checkout.write(&[("furrow.yaml", "projects: [{dir: 'stacks/*', workspace: prod}]")]);
    has(&checkout.furrow("", &["validate"], 1), &["name the same workspace"]);

    let checkout = Checkout::plain(&[("app/main.tf", ""), ("atlantis.yaml", "projects: [dir: app, dir: 'nope/*']")]);
    has(&checkout.furrow("", &["validate"], 0), &["the pattern `nope/*` matches no module"]);
}

#[test]
fn validate_tries_a_servers_file_against_a_checkout_and_prints_json() {
    let checkout = Checkout::plain(&[("app/main.tf", ""), ("app/.terraform-version", "1.9.8"), ("atlantis.yaml", "")]);
    checkout.git(&["init"]);
    checkout.git(&["remote", "add", "origin", "git@git.example.com:acme/infra.git"]);
    let json = |args: &[&str], code| -> serde_json::Value {
        serde_json::from_str(&checkout.furrow("", &[&["validate", "--json"], args].concat(), code)).unwrap()
    };
    let (file, _) =
        super::server_file("projects: [{dir: '*', for_each: [dev], workspace: '{each}', vars: {a: '{dir}'}}]");
    let file = file.to_str().unwrap();
    let printed = json(&["--projects-file", file], 0);
    assert_eq!(printed, json(&[file], 0));
    insta::assert_snapshot!(printed["projects"], @r#"[{"autoplan":true,"backend_config":[],"depends_on":[],"dir":"app","engine":"terraform-1.9.8","env":{},"ephemeral":false,"name":"app/dev","require":[],"terragrunt":false,"unsupported":[],"var_files":[],"vars":{"a":"app"},"workspace":"dev"}]"#);

    let (repos, _) = super::server_file("repos: [{id: git.example.com/acme/infra, apply_requirements: [approved]}]");
    assert_eq!(json(&["--atlantis-config", repos.to_str().unwrap()], 0)["projects"][0]["require"][0], "approved");
    let missing = json(&["--projects-file", "none.yaml"], 1);
    has(missing["errors"][0]["message"].as_str().unwrap(), &["none.yaml: cannot read it"]);
}
