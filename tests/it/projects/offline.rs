//! `furrow validate` and `furrow init`, in a checkout.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::hosts::Files;
use crate::world::has;

pub struct Checkout(TempDir);

impl Checkout {
    pub fn plain(files: Files) -> Self {
        let checkout = Self(TempDir::new().unwrap());
        checkout.write(files);
        checkout
    }

    pub fn write(&self, files: Files) {
        for (name, content) in files {
            let path = self.0.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    pub fn git(&self, args: &[&str]) {
        assert!(Command::new("git").args(args).current_dir(&self.0).output().unwrap().status.success());
    }

    /// All that it prints in `dir`, given that it ends with `code`.
    #[track_caller]
    pub fn furrow(&self, dir: &str, args: &[&str], code: i32) -> String {
        let mut command = Command::new(env!("CARGO_BIN_EXE_furrow"));
        let output = command.args(args).current_dir(self.0.path().join(dir)).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(code), "{text}");
        text
    }
}

/// The lines of the table of projects, without its header.
fn rows(output: &str) -> Vec<&str> {
    output.lines().take_while(|line| !line.is_empty()).skip(1).collect()
}

#[test]
fn validate_sees_the_checkout_as_it_is_on_disk() {
    let checkout = Checkout::plain(&[("net/main.tf", ""), ("gone/main.tf", ""), (".gitignore", "build/\n")]);
    checkout.git(&["init"]);
    checkout.git(&["add", "--all"]);
    fs::remove_dir_all(checkout.0.path().join("gone")).unwrap();
    checkout.write(&[("my app/main.tf", ""), ("build/main.tf", ""), ("net/.terraform/modules/x/main.tf", "")]);
    insta::assert_snapshot!(checkout.furrow("net", &["validate"], 0), @r"
    PROJECT  DIR     WORKSPACE  KIND      ENGINE  AFTER
    my app   my app  default    standing  -       -
    net      net     default    standing  -       -

    There is no furrow.yaml or atlantis.yaml, so every root module is a project: 2 projects.
    ");

    let file = "
projects:
  - {dir: net, engine: terraform-1.5.7, policies: policy}
  - {dir: my ap, ephemeral: true, inputs: {vpc: net.id}}
  - {dir: db, name: one}
  - {dir: db, name: two}
  - {dir: db, name: three, workspace: x, engine: terafrom}
";
    checkout.write(&[("furrow.yaml", file), ("atlantis.yaml", ""), ("db/main.tf", "")]);
    insta::assert_snapshot!(checkout.furrow("net", &["validate"], 1), @r"
    PROJECT  DIR    WORKSPACE  KIND       ENGINE           AFTER
    net      net    default    standing   terraform-1.5.7  -
    my ap    my ap  pr-{pr}    ephemeral  -                net
    one      db     default    standing   -                -
    two      db     default    standing   -                -
    three    db     x          standing   terafrom         -

    Warnings:
      `my ap` contains no configuration, so nothing is planned there. Did you mean `my app`?
      Root modules that are not listed are never planned: my app.
      furrow does not read atlantis.yaml, since there is a furrow.yaml.

    Errors:
      three: The server has no engine named `terafrom`. It has `terraform`, `tofu`. Did you mean `terraform`?
      one, two: `one` and `two` share one state, so each would undo the other. Give each its own backend settings or workspace.
      net: `policies` names `policy`, which is not in the repository. Add it, or correct the path.

    5 projects, with 3 errors.
    ");

    checkout.write(&[("furrow.yaml", "projects:\n  - dir: net\n    aprove: auto\n")]);
    has(
        &checkout.furrow("", &["validate"], 1),
        &["furrow.yaml, line 3: unknown key `aprove`; did you mean `approve`?"],
    );
    has(&checkout.furrow("net", &["validate", "../atlantis.yaml"], 0), &["atlantis.yaml is valid: 3 projects."]);
    checkout.write(&[("furrow.yaml", ""), ("net/furrow.yml", "")]);
    has(&checkout.furrow("net", &["validate"], 0), &["net/furrow.yml; move it to"]);
}

#[test]
fn init_lists_the_roots_and_overwrites_only_when_told_to() {
    let checkout = Checkout::plain(&[("README.md", "")]);
    has(&checkout.furrow("", &["init"], 1), &["found no project"]);
    checkout
        .write(&["main.tf", "- a: #b/main.tf", "1.10/main.tf", "null/main.tf", "modules/m/main.tf"].map(|it| (it, "")));
    let discovered = checkout.furrow("", &["validate"], 0);
    has(&checkout.furrow("", &["init"], 0), &["furrow.yaml from the root modules: 4 projects."]);
    assert_eq!(rows(&checkout.furrow("1.10", &["validate"], 0)), rows(&discovered));

    let written = checkout.read("furrow.yaml");
    checkout.write(&[("furrow.yaml", "# mine")]);
    has(&checkout.furrow("", &["init"], 1), &["already exists", "--force"]);
    assert_eq!(checkout.furrow("", &["init", "--stdout"], 0), written);
    assert_eq!(checkout.read("furrow.yaml"), "# mine");
    checkout.furrow("null", &["init", "--force"], 0);
    assert_eq!(checkout.read("furrow.yaml"), written);
}

#[test]
fn init_carries_atlantis_yaml_over_and_keeps_what_blocks_blocking() {
    let file = "
version: 3
automerge: true
projects:
  - {dir: 'envs/*', workspace: eu, apply_requirements: [approved], workflow: lint}
  - {dir: dns, workflow: on-the-server, execution_order_group: 1}
workflows:
  lint: {plan: {steps: [run: tflint, init, plan]}}
";
    let checkout = Checkout::plain(&[
        ("atlantis.yml", file),
        ("envs/prod/main.tf", ""),
        ("envs/prod/env/eu.tfvars", ""),
        ("dns/main.tf", ""),
    ]);
    has(&checkout.furrow("", &["init"], 0), &["applies are blocked"]);
    let written = checkout.read("furrow.yaml");
    has(&written, &["\nautomerge: true", "env/eu.tfvars", "approved", "before_plan", "tflint", "unconverted"]);
    let output = checkout.furrow("", &["validate"], 0);
    has(&output, &["applies are blocked:\n  workflow (in dns)", "furrow.yaml is valid: 2 projects."]);
}

/// Other people's files, with how many projects each has and the keys that block an apply.
const PUBLIC: [(&str, usize, &[&str]); 16] = [
    ("autodiscover-many-features", 19, &[]),
    ("automerge-when-modified", 4, &[]),
    ("branches-and-order-groups", 16, &["does not define the workflow"]),
    ("custom-run-steps", 1, &["does not define the workflow", "custom_apply_workflow", "repo_config"]),
    ("docs-all-keys", 1, &[]),
    ("docs-anchors", 4, &["does not define the workflow"]),
    ("docs-depends-on-workspaces", 3, &["does not define the workflow"]),
    ("extra-args-var-file", 2, &[]),
    ("leading-slash-and-requirements", 3, &[]),
    ("minimal", 3, &[]),
    ("order-groups-template", 2, &[]),
    ("small-workflow", 1, &[]),
    ("terragrunt-custom-workflow", 17, &[]),
    ("terragrunt-depends-on", 4, &[]),
    ("terragrunt-monorepo-generated", 63, &["does not define the workflow"]),
    ("version-2-legacy", 10, &[]),
];

#[test]
fn public_atlantis_files_load_and_convert() {
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/atlantis-configs");
    if !dir.exists() {
        // Past the test harness, which would swallow `eprintln!`.
        return writeln!(std::io::stderr(), "not checked: there is no {}", dir.display()).unwrap();
    }
    for (name, count, blocking) in PUBLIC {
        let checkout =
            Checkout::plain(&[("atlantis.yaml", &fs::read_to_string(dir.join(format!("{name}.yaml"))).unwrap())]);
        let output = checkout.furrow("", &["validate"], 0);
        assert_eq!(rows(&output).len(), count, "{name}: {output}");
        let blocked = output.split_once("applies are blocked:").map_or("", |(_, rest)| rest);
        assert_eq!(blocked.is_empty(), blocking.is_empty(), "{name}: {output}");
        has(blocked, blocking);
        checkout.furrow("", &["init"], 0);
        let converted = checkout.furrow("", &["validate"], 0);
        assert_eq!(rows(&converted), rows(&output), "{name}");
        assert!(converted.contains("applies are blocked") || blocking.is_empty(), "{name}");
    }
}
