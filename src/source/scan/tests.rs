//! Scans of real git trees.

use std::process::Command;

use super::*;

const RESOURCE: &str = "resource \"terraform_data\" \"a\" {}\n";

/// Scans a tree of `files`. Content that starts with `->` makes a symlink.
fn scan(files: &[(&str, &str)]) -> Vec<Project> {
    let dir = tempfile::tempdir().unwrap();
    for (name, content) in files.iter().copied().collect::<BTreeMap<_, _>>() {
        let path = dir.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        match content.strip_prefix("->") {
            Some(target) => std::os::unix::fs::symlink(target, path).unwrap(),
            None => std::fs::write(path, content).unwrap(),
        }
    }
    let git = |args: &[&str]| Command::new("git").args(args).current_dir(dir.path()).output().unwrap().stdout;
    git(&["init"]);
    git(&["add", "--all", "--force"]);
    let tree = String::from_utf8(git(&["write-tree"])).unwrap().trim().parse().unwrap();
    Mirror::new(dir.path().join(".git"))
        .scan(&tree, &Engines::only(Engine::Tofu), None)
        .unwrap()
        .projects
        .clone()
        .unwrap()
}

#[test]
fn roots_are_told_from_modules_examples_and_shared_files() {
    let projects = scan(&[
        ("prod/my web/main.tf", "module \"a\" {\n source = \"../../lib/site\"\n}\n"),
        ("prod/my web/providers.tf", "->../../common/providers.tf"),
        ("common/providers.tf", ""),
        ("json/main.tf.json", "{}"),
        ("-tofu/main.tofu", RESOURCE),
        ("lib/site/main.tf", RESOURCE),
        ("modules/unused/main.tf", RESOURCE),
        ("examples/basic/main.tf", RESOURCE),
        ("test/main.tf", "terraform {\n backend \"s3\" {}\n}\n"),
        ("prod/my web/.terraform/modules/x/main.tf", RESOURCE),
    ]);
    let names: Vec<&str> = projects.iter().map(|project| project.entry.name.as_str()).collect();
    assert_eq!(names, ["-tofu", "json", "prod/my web", "test"]);
}

#[test]
fn exactly_the_inputs_change_a_project() {
    let main = r#"
        module "a" { source = "../modules/a" }
        locals {
          policy = file("${path.module}/../policies/read.json")
          env    = file("../envs/${var.name}.json")
          note   = file("NOTE.md")
        }"#;
    let inputs = [
        ("web/main.tf", main),
        ("web/.terraform.lock.hcl", ""),
        ("web/a.auto.tfvars", ""),
        ("web/prod.tfvars", ""),
        ("web/NOTE.md", ""),
        ("web/templates/boot.sh", ""),
        ("modules/a/main.tf", "module \"b\" {\n source = \"../b\"\n}\n"),
        ("modules/b/main.tf", "locals {\n x = templatefile(\"${path.module}/../x.tpl\", {})\n}\n"),
        ("modules/x.tpl", ""),
        ("policies/read.json", ""),
        ("envs/prod.json", ""),
        ("common/versions.tf", ""),
        ("backends/prod.hcl", ""),
        ("app/src/index.js", ""),
    ];
    let others = [
        (
            "furrow.yaml",
            "projects:\n- {dir: web, var_files: [prod.tfvars], backend_config: backends/prod.hcl, watch: ['app/**/*.js']}",
        ),
        ("web/README.md", ""),
        ("web/staging.tfvars", ""),
        ("web/nested/main.tf", ""),
        ("modules/c/main.tf", ""),
        ("policies/write.json", ""),
        ("app/src/style.css", ""),
    ];
    let digest = |edit: &[(&str, &str)]| {
        let files = [&inputs[..], &others, &[("web/versions.tf", "->../common/versions.tf")], edit].concat();
        scan(&files)[0].root.as_ref().unwrap().inputs.clone()
    };
    let before = digest(&[]);
    for (files, counts) in [(&inputs[..], true), (&others[..], false)] {
        for (name, content) in files {
            assert_eq!(digest(&[(name, &format!("{content}\n# edited\n"))]) != before, counts, "{name}");
        }
    }
}

#[test]
fn a_run_gets_the_whole_tree_only_if_it_may_read_outside_its_modules() {
    let paths = |main: &str| {
        scan(&[("web/main.tf", main), ("modules/a/main.tf", RESOURCE)])[0].root.as_ref().unwrap().checkout.paths.clone()
    };
    assert_eq!(paths("module \"a\" {\n source = \"../modules/a\"\n}\n"), ["modules/a", "web"]);
    assert_eq!(paths("resource \"a\" \"b\" {\n provisioner \"local-exec\" {\n command = \"make\"\n }\n}\n"), [""; 0]);
}

#[test]
fn roots_that_cannot_be_planned_say_why() {
    let faults = [
        ("web/terraform.tfstate", "{}"),
        ("web/key", "->../../secret"),
        ("web/more.tf", "module \"a\" {\n source = \"../../a\"\n}\n"),
        ("web/more.tf", "terraform {\n backend \"s3\" {\n"),
        ("furrow.yaml", "projects: [{dir: web, var_files: [../../x.tfvars]}]"),
    ]
    .map(|file| scan(&[("web/main.tf", RESOURCE), file])[0].root.as_ref().unwrap().fault.clone().unwrap());
    insta::assert_snapshot!(faults.join("\n"), @r#"
    This root keeps its state in the committed file `web/terraform.tfstate`, which furrow cannot write back, so it would create everything again. Add a `backend` block, run `init -migrate-state`, and delete the file.
    The symlink `web/key` leaves the repository. Point it inside, or remove it.
    The module source `../../a` leaves the repository. Point it inside.
    The backend is not known, because `web/more.tf` cannot be read: ``line 2: invalid block body; expected `}`, newline or identifier``. Mend the file.
    `var_files` names `../../x.tfvars`, which is not a file in the repository. Add it, or correct the path.
    "#);
}
