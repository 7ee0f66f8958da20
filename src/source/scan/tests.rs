//! Scans of real git trees.

mod inputs;
mod reuse;
mod terragrunt;

use std::process::Command;

use tempfile::TempDir;

use super::*;
use crate::model::Root;
use crate::source::Mirror;

const RESOURCE: &str = "resource \"terraform_data\" \"a\" {}\n";
const BACKEND: &str = "terraform {\n backend \"s3\" {}\n}\n";
const DELETE: &str = "\0";

type Files<'a> = &'a [(&'a str, &'a str)];

struct Repository {
    dir: TempDir,
    mirror: Mirror,
}

impl Repository {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let repository = Self { mirror: Mirror::new(dir.path().join(".git")), dir };
        repository.git(&["init"]);
        repository
    }

    fn git(&self, args: &[&str]) -> String {
        let output = Command::new("git").args(args).current_dir(self.dir.path()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    /// Writes `files` over what is there. Content that starts with `->` makes a symlink.
    fn write(&self, files: Files) -> Sha {
        for (name, content) in files {
            let path = self.dir.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::remove_file(&path).ok();
            match content.strip_prefix("->") {
                Some(target) => std::os::unix::fs::symlink(target, path).unwrap(),
                None if *content == DELETE => {}
                None => std::fs::write(path, content).unwrap(),
            }
        }
        self.git(&["add", "--all", "--force"]);
        self.git(&["write-tree"]).parse().unwrap()
    }

    fn scan(&self, files: Files) -> Arc<Scan> {
        self.mirror.scan(&self.write(files), &Arc::default(), None).unwrap()
    }

    fn packed(&self, checkouts: &[Checkout]) -> Vec<Vec<String>> {
        let mut listings = Vec::new();
        let list = |bytes: &mut Vec<u8>, _: &Checkout, _| {
            let mut archive = tar::Archive::new(std::io::Cursor::new(std::mem::take(bytes)));
            listings.push(archive.entries()?.map(|file| file.unwrap().path().unwrap().display().to_string()).collect());
            Ok(())
        };
        self.mirror.snapshots(checkouts, &mut Vec::new(), list).unwrap();
        listings
    }
}

fn scan(files: Files) -> Vec<Project> {
    Repository::new().scan(files).projects.clone().unwrap()
}

fn root<'a>(scan: &'a Scan, name: &str) -> &'a Arc<Root> {
    let project = scan.projects.as_ref().unwrap().iter().find(|project| project.entry.name == name);
    project.unwrap().root.as_ref().unwrap()
}

fn call(source: &str) -> String {
    format!("module \"m\" {{\n source = \"{source}\"\n}}\n")
}

#[test]
fn roots_are_told_from_modules_examples_and_shared_files() {
    let projects = scan(&[
        ("prod/my web/main.tf", &(call("../../lib/site") + &call("../../modules/grunt"))),
        ("prod/my web/providers.tf", "->../../common/providers.tf"),
        ("prod/my web/.terraform/modules/x/main.tf", RESOURCE),
        ("common/providers.tf", ""),
        ("json/main.tf.json", r#"{"module": {"m": {"source": "..\\lib\\json"}}}"#),
        ("-tofu/main.tofu", RESOURCE),
        ("-tofu/a.tftest.hcl", &format!("run \"a\" {{\n{}}}\n", call("./testing/setup").replace("\"m\"", ""))),
        ("-tofu/testing/setup/main.tf", RESOURCE),
        ("lib/site/main.tf", RESOURCE),
        ("lib/json/main.tf", RESOURCE),
        ("modules/unused/main.tf", RESOURCE),
        ("modules/grunt/main.tf", BACKEND),
        ("terraform-modules/unused/main.tf", RESOURCE),
        ("examples/basic/main.tf", BACKEND),
        ("lib/test-fixtures/main.tf", BACKEND),
        ("lib/test/main.tf", RESOURCE),
        ("test/main.tf", BACKEND),
        ("test/unit/main.tf", RESOURCE),
        ("envs/dev/main.tf", RESOURCE),
        ("envs/test/main.tf", RESOURCE),
    ]);
    let names: Vec<&str> = projects.iter().map(|project| project.entry.name.as_str()).collect();
    assert_eq!(names, ["-tofu", "envs/dev", "envs/test", "json", "prod/my web", "test"]);
}

#[test]
fn furrow_yaml_goes_before_atlantis_yaml_and_a_stored_file_stands_in() {
    let repository = Repository::new();
    let name = |scan: &Scan| scan.projects.as_ref().unwrap()[0].entry.name.clone();
    let valid = repository.scan(&[("a/main.tf", RESOURCE), ("atlantis.yml", "projects: [{dir: a, name: old}]")]);
    assert_eq!(name(&valid), "old");
    assert_eq!(name(&repository.scan(&[("furrow.yml", "")])), "a");
    let broken = repository.scan(&[("furrow.yml", "->../elsewhere")]);
    assert!(
        broken
            .projects
            .as_ref()
            .unwrap_err()
            .to_string()
            .starts_with("furrow.yml: this symlink's target is not in the repository")
    );
    let tree = repository.write(&[]);
    assert_eq!(name(&repository.mirror.scan(&tree, &Arc::default(), Some(&valid.file)).unwrap()), "old");
}

#[test]
fn a_run_gets_the_whole_tree_only_if_it_may_read_outside_its_inputs() {
    let repository = Repository::new();
    let scan = repository.scan(&[
        ("a/main.tf", &(call("../modules/a") + "locals {\n x = file(\"../lib/x\")\n}\n")),
        ("a/y", "->../data/y"),
        ("b/main.tf", "resource \"a\" \"b\" {\n provisioner \"local-exec\" {\n command = \"make\"\n }\n}\n"),
        ("data/x", ""),
        ("data/y", ""),
        ("data/z", "->/etc/passwd"),
        ("lib", "->data"),
        ("modules/a/main.tf", RESOURCE),
    ]);
    let packed = repository.packed(&["a", "b"].map(|name| root(&scan, name).checkout.clone()));
    assert_eq!(packed[0], ["a/main.tf", "a/y", "data/x", "data/y", "lib", "modules/a/main.tf"]);
    assert_eq!(packed[1], ["a/main.tf", "a/y", "b/main.tf", "data/x", "data/y", "lib", "modules/a/main.tf"]);
}

#[test]
fn the_policies_checkout_changes_exactly_when_their_files_do() {
    let repository = Repository::new();
    let policies = |files: Files| repository.scan(files).common.policies.clone().unwrap();
    let first = policies(&[
        ("furrow.yaml", "policies: policy\nprojects: [{dir: a, policies: [own.rego, missing]}]"),
        ("policy/a.rego", ""),
        ("policy/lib.rego", "->../lib/b.rego"),
        ("lib/b.rego", ""),
        ("own.rego", ""),
    ]);
    assert_eq!(policies(&[("lib/c.rego", ""), ("a/main.tf", "")]).id, first.id);
    assert_ne!(policies(&[("lib/b.rego", "#")]).id, first.id);
    assert_eq!(repository.packed(&[first])[0], ["lib/b.rego", "own.rego", "policy/a.rego", "policy/lib.rego"]);
}

#[test]
fn input_digests_are_stored_so_a_change_needs_a_migration() {
    let scan = Repository::new().scan(&[("web/a-b.tf", RESOURCE), ("web/a/x", RESOURCE)]);
    assert_eq!(root(&scan, "web").inputs.0, "2759bf93d972382a5736785fee3e08cd26552dbedab6cdcbd0ee84064e34d095");
}

#[test]
fn a_directory_whose_only_file_is_a_broken_link_is_still_a_root() {
    let scan = Repository::new().scan(&[("out/main.tf", "->../../main.tf"), ("ring/main.tf", "->main.tf")]);
    for name in ["out", "ring"] {
        assert!(root(&scan, name).fault.as_ref().unwrap().contains("through over 40 symlinks"));
    }
}

#[test]
fn roots_that_cannot_be_planned_say_why() {
    let faults = [
        ("web/terraform.tfstate", "{}"),
        ("web/key", "->../../secret"),
        ("web/more.tf", "module \"a\" {\n source = \"../../a\"\n}\n"),
        ("web/more.tf", "terraform {\n backend \"s3\" {\n"),
        ("furrow.yaml", "projects: [{dir: web, var_files: [../../x.tfvars]}]"),
        ("furrow.yaml", "projects: [{dir: web, var_files: [x.tfvars]}]"),
        ("furrow.yaml", "projects: [{dir: web, engine: terafrom}]"),
        ("furrow.yaml", "projects: [{dir: out}]"),
        ("furrow.yaml", "projects: [{dir: web, var_files: [out/x.tfvars]}]"),
        ("atlantis.yaml", "projects: [{dir: cdk, workflow: w}]\nworkflows: {w: {plan: {steps: [run: make]}}}"),
    ]
    .map(|file| {
        scan(&[("web/main.tf", RESOURCE), ("out", "->/etc"), ("cdk/main.ts", ""), file])[0]
            .root
            .as_ref()
            .unwrap()
            .fault
            .clone()
            .unwrap()
    });
    insta::assert_snapshot!(faults.join("\n"), @r#"
    This root keeps its state in the committed file `web/terraform.tfstate`, which furrow cannot write back, so it would create everything again. Add a `backend` block, run `init -migrate-state`, and delete the file.
    The symlink `web/key` points outside the repository, or through over 40 symlinks. Fix it, or remove it.
    The module source `../../a` points outside the repository, or through over 40 symlinks. Fix the path.
    The backend is not known, because `web/more.tf` cannot be read: ``line 2: invalid block body; expected `}`, newline or identifier``. Fix the file.
    `var_files` names `../../x.tfvars`, which leaves the repository. Name a file inside it.
    `var_files` names `x.tfvars`, which is not a file in the repository. Add it, or correct the path.
    The server has no engine named `terafrom`. It has `terraform`, `tofu`. Did you mean `terraform`?
    `out` is a symlink that leaves the repository. Give `dir` a path inside it.
    `var_files` names `out/x.tfvars`, which is not a file in the repository. Add it, or correct the path.
    `cdk` holds no `.tf` or `.tofu` file and no Terragrunt unit, and furrow runs no other tool. Add a root module there, or remove the project.
    "#);
}
