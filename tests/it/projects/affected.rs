//! A pull request plans exactly the projects whose inputs it changes.

use super::{labels, resource};
use crate::hosts::{BOT, DELETE, Kind};
use crate::world::{World, has, lacks};

fn call(source: &str) -> String {
    format!("module \"m\" {{\n  source = \"{source}\"\n}}\n")
}

/// Commits a symlink to `main`.
async fn push_link(world: &World, path: &str, target: &str) {
    let (dir, host) = (tempfile::tempdir().unwrap(), &world.host);
    let git = async |args: &[&str]| {
        let mut git = tokio::process::Command::new("git");
        git.current_dir(&dir).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        let output = git.args(["-c", "user.name=dev", "-c", "user.email=dev@example.test"]).args(args).output().await;
        assert!(output.as_ref().unwrap().status.success(), "{output:?}");
    };
    let site = host.url().replace("//", &format!("//{BOT}:{}@", host.bot_token()));
    git(&["clone", "--branch=main", &format!("{site}/{}.git", host.repo_path()), "."]).await;
    let link = dir.path().join(path);
    std::fs::create_dir_all(link.parent().unwrap()).unwrap();
    std::os::unix::fs::symlink(target, link).unwrap();
    for args in [&["add", "--all"][..], &["commit", "--message=Add a symlink"], &["push"]] {
        git(args).await;
    }
}

#[tokio::test]
async fn each_kind_of_input_plans_its_own_project_and_no_other() {
    let listed = "
projects:
  - dir: by-module
  - {dir: by-vars, var_files: [../vars/prod.tfvars]}
  - dir: by-file
  - dir: by-template
  - dir: by-lock
  - dir: by-link
  - {dir: by-watch, watch: ['app/**/*.js']}
  - dir: by-rename
  - dir: by-deletion
  - dir: by-json
  - dir: broken
  - {dir: bystander, var_files: [../vars/dev.tfvars], watch: ['app/**/*.py']}
";
    let variable = "variable \"size\" {}\n";
    let json = r#"{"resource": {"terraform_data": {"json": {"input": "${file(\"../data/json.txt\")}"}}}}"#;
    let base = [
        ("furrow.yaml", listed),
        ("by-module/main.tofu", &(call("../modules/outer") + &resource("module", "1"))),
        ("modules/outer/main.tf", &call("../inner")),
        ("modules/inner/main.tf", ""),
        ("by-vars/main.tf", &(resource("vars", "var.size") + variable)),
        ("vars/prod.tfvars", "size = \"old\"\n"),
        ("vars/dev.tfvars", "size = \"old\"\n"),
        ("by-file/main.tf", &resource("file", r#"file("${path.module}/../data/file.txt")"#)),
        ("by-template/main.tf", &resource("template", r#"templatefile("../data/outer.tpl", {})"#)),
        ("data/outer.tpl", r#"${file("../data/inner.txt")}"#),
        ("data/file.txt", "old"),
        ("data/inner.txt", "old"),
        ("data/json.txt", "old"),
        ("by-lock/main.tf", &resource("lock", "1")),
        ("by-link/main.tf", &resource("link", "local.shared")),
        ("common/shared.tf", "locals {\n  shared = \"old\"\n}\n"),
        ("by-watch/main.tf", &resource("watch", "1")),
        ("by-rename/before.tf", &resource("rename", "1")),
        ("by-deletion/main.tf", &resource("deletion", "1")),
        ("by-deletion/more.tf", &resource("deleted", "1")),
        ("by-json/main.tf.json", json),
        ("broken/main.tf", &resource("broken", "1")),
        ("bystander/main.tf", &(resource("bystander", "var.size") + variable)),
    ];
    let world = World::start(Kind::GitHub, &base).await;
    push_link(&world, "by-link/shared.tf", "../common/shared.tf").await;
    let changes = [
        ("modules/inner/main.tf", &*resource("inner", "1")),
        ("vars/prod.tfvars", "size = \"new-size\"\n"),
        ("data/file.txt", "new-file"),
        ("data/inner.txt", "new-template"),
        ("data/json.txt", "new-json"),
        ("by-lock/.terraform.lock.hcl", "# No providers.\n"),
        ("common/shared.tf", "locals {\n  shared = \"new-link\"\n}\n"),
        ("app/src/index.js", ""),
        ("by-rename/before.tf", DELETE),
        ("by-rename/after.tf", &resource("rename", "1")),
        ("by-deletion/more.tf", DELETE),
        ("broken/main.tf", &resource("broken", "var.undeclared")),
        ("bystander/README.md", "Nothing to plan."),
        ("bystander/unused.tfvars", ""),
        ("modules/unused/main.tf", ""),
        ("data/unread.txt", ""),
    ];
    let pull = world.open("everything", &changes).await;
    let report = pull.planned().await;
    let planned =
        ["deletion", "file", "inner", "json", "link", "lock", "module", "rename", "template", "vars", "watch"];
    assert_eq!(labels(&report), planned, "{report}");
    has(&report, &["new-size", "new-file", "new-template", "new-json", "new-link", "undeclared"]);
    has(&report, &["no project covers `bystander/unused.tfvars`, `modules/unused/main.tf`."]);
    lacks(&report, &["`bystander`"]);
    assert_eq!(pull.status("furrow/plan").await.unwrap(), "failure");

    // The other plans may be kept, but not one whose input the push changes.
    pull.push(&[("data/inner.txt", "newer-template"), ("broken/main.tf", &resource("broken", "1"))]).await;
    has(&pull.planned().await, &["newer-template", "new-file"]);
    assert_eq!(pull.status("furrow/plan").await.unwrap(), "success");
}

#[tokio::test]
async fn roots_with_odd_names_are_found_and_their_modules_and_examples_are_not() {
    let world = World::start(Kind::GitLab, &[]).await;
    let files = [
        ("-dash/main.tf", &*(resource("dash", "1") + &call("../lib/my site"))),
        ("envs/größe 日本/main.tofu", &resource("unicode", "1")),
        ("a[1]*/main.tf.json", r#"{"resource": {"terraform_data": {"wildcards": {}}}}"#),
        ("lib/my site/main.tf", &resource("child", "1")),
        ("lib/my site/examples/basic/main.tf", &resource("example", "1")),
        ("-dash/tests/fixtures/main.tf", &resource("fixture", "1")),
    ];
    let pull = world.open("fix/größe+日本/-x", &files).await;
    let report = pull.planned().await;
    assert_eq!(labels(&report), ["child", "dash", "unicode", "wildcards"], "{report}");
    has(&pull.apply().await, &["`-dash`", "`envs/größe 日本`", "`a[1]*`"]);
}

#[tokio::test]
async fn nothing_outside_the_repository_is_read() {
    let world = World::start(Kind::GitHub, &[]).await;
    push_link(&world, "link/outside", "../../outside").await;
    let files = [
        ("furrow.yaml", "projects: [{dir: link}, {dir: vars, var_files: ../../x.tfvars}, {dir: fine}]"),
        ("link/main.tf", &resource("link", "file(\"outside\")")),
        ("vars/main.tf", &resource("vars", "1")),
        ("fine/main.tf", &resource("fine", "1")),
    ];
    let pull = world.open("escape", &files).await;
    let report = pull.planned().await;
    assert_eq!(labels(&report), ["fine"], "{report}");
    has(
        &report,
        &["The symlink `link/outside` points outside the repository", "`../../x.tfvars`, which leaves the repository"],
    );
    pull.push(&[("furrow.yaml", "projects: [{dir: ../fine}]")]).await;
    has(&pull.planned().await, &["furrow.yaml, line 1: `dir` is outside the repository"]);
    assert_eq!(pull.status("furrow/plan").await.unwrap(), "failure");
}
