//! Which files are a project's inputs.

use super::*;

/// Holds that `counted` are the project's inputs and `others` are not. Each file is edited in turn,
/// so this also holds that no edit hides behind an earlier scan.
#[track_caller]
fn check(name: &str, counted: Files, others: Files) {
    let repository = Repository::new();
    let mut before = root(&repository.scan(&[counted, others].concat()), name).clone();
    assert_eq!(before.fault, None);
    let expected: BTreeSet<&str> = counted.iter().map(|(path, _)| *path).collect();
    assert_eq!(before.files.keys().map(String::as_str).collect::<BTreeSet<_>>(), expected);
    for (path, content) in counted.iter().chain(others).filter(|(_, content)| !content.starts_with("->")) {
        let after = root(&repository.scan(&[(path, &format!("{content}\n"))]), name).clone();
        assert_eq!(after.inputs != before.inputs, expected.contains(path), "{path}");
        before = after;
    }
}

#[test]
fn modules_var_files_lock_files_symlinks_and_watched_files() {
    let entry = "projects:\n- {dir: web, var_files: [prod.tfvars, ../vars/prod.txt], backend_config: backends/prod.hcl, \
         watch: ['app/**/*.js', '!app/**/*.test.js', 'charts/*', '*.sum']}";
    let counted = [
        ("web/main.tofu", &*call("../modules/a")),
        ("web/.terraform.lock.hcl", ""),
        ("web/a.auto.tfvars", ""),
        ("web/terraform.tfvars.json", "{}"),
        ("web/prod.tfvars", ""),
        ("web/templates/boot.sh", ""),
        ("web/versions.tf", "->../common/versions.tf"),
        ("common/versions.tf", &call("../modules/linked")),
        ("modules/linked/main.tf", ""),
        ("modules/a/main.tf.json", r#"{"module": {"b": {"source": "../b//inner"}}}"#),
        ("modules/b/inner/main.tf", &call("..")),
        ("modules/b/main.tf", ""),
        ("vars", "->shared/vars"),
        ("shared/vars/prod.txt", "key = \"../keys/prod.pub\""),
        ("keys/prod.pub", ""),
        ("backends/prod.hcl", ""),
        ("app/src/index.js", ""),
        ("charts/site/values.yaml", ""),
        ("go.sum", ""),
    ];
    let others = [
        ("furrow.yaml", entry),
        ("web/README.md", ""),
        ("web/staging.tfvars", ""),
        ("web/nested/main.tf", ""),
        ("web2/main.tf", ""),
        ("modules/b/inner/README.md", ""),
        ("modules/c/main.tf", ""),
        ("app/src/style.css", ""),
        ("app/src/index.test.js", ""),
        ("app/go.sum", ""),
    ];
    check("web", &counted, &others);
}

#[test]
fn files_that_the_code_names_however_it_builds_their_paths() {
    let main = r#"
        module "a" { source = "../modules/a" }
        locals {
          plain    = file("${path.module}/../data/plain one.json")
          open     = filebase64("../envs/${var.name}.json")
          named    = file(local.note)
          note     = "NOTE.md"
          ending   = file("${var.env}/notes.md")
          set      = fileset(path.module, "../sets/*.json")
          template = templatefile("../data/outer.tpl", {})
          base     = "../deep/er"
          climbing = file("${local.base}/../climbed.txt")
          heredoc  = <<-EOT
            ${file("../data/heredoc.txt")}
          EOT
        }"#;
    let module = r#"
        locals {
          format  = file(format("%s/../format.txt", path.module))
          join    = file(join("/", [path.module, "..", "join.txt"]))
          abspath = file("${abspath(path.module)}/../abspath.txt")
          dirname = file("${dirname(path.module)}/dirname.txt")
          root    = file("${path.root}/../data/root.txt")
        }"#;
    let json = format!(r#"{{"locals": {{"x": "{}${{file(\"../data/json.txt\")}}"}}}}"#, "long ".repeat(99));
    let counted = [
        ("web/main.tf", main),
        ("web/more.tf.json", &json),
        ("web/NOTE.md", ""),
        ("web/prod/notes.md", ""),
        ("data/plain one.json", ""),
        ("data/heredoc.txt", ""),
        ("data/json.txt", ""),
        ("data/root.txt", ""),
        ("data/outer.tpl", "cd ../data\n${file(\"../data/inner.txt\")}"),
        ("data/inner.txt", ""),
        ("envs/prod.json", ""),
        ("sets/a.json", ""),
        ("deep/er/x", ""),
        ("deep/climbed.txt", ""),
        ("modules/a/main.tf", module),
        ("modules/format.txt", ""),
        ("modules/join.txt", ""),
        ("modules/abspath.txt", ""),
        ("modules/dirname.txt", ""),
    ];
    check("web", &counted, &[("data/other.txt", ""), ("deep/other.txt", ""), ("modules/other.txt", "")]);
}

#[test]
fn a_root_at_the_top_has_only_its_own_files_and_those_it_names() {
    let main = "data \"archive_file\" \"a\" {\n source_dir = \"lambda\"\n tag = \"docs\"\n}\n";
    let others = [("docs/a.txt", ""), ("README.md", ""), ("atlantis.yaml", "version: 3")];
    check(".", &[("main.tf", main), ("lambda/index.js", "")], &others);
}

#[test]
fn a_computed_module_source_counts_every_module_that_it_could_mean() {
    let counted = [
        ("web/main.tofu", &*call("../modules/${var.flavour}")),
        ("modules/a/main.tf", &call("../../lib/b")),
        ("lib/b/main.tf", ""),
    ];
    check("web", &counted, &[("lib/c/main.tf", "")]);
}

#[test]
fn additions_renames_deletions_and_retargeted_symlinks_change_the_digest() {
    let repository = Repository::new();
    let main = "locals {\n a = fileexists(\"../flag\")\n b = [file(\"../one\"), file(\"../two\")]\n}\n";
    let edits: [Files; 7] = [
        &[("web/main.tf", main), ("furrow.yaml", "projects: [{dir: web, watch: '**/*.js'}]"), ("x", "x"), ("y", "y")],
        &[("flag", "")],
        &[("one", "->x"), ("two", "->y")],
        &[("one", "->y"), ("two", "->x")],
        &[("app/a.js", "")],
        &[("app/a.js", DELETE), ("app/b.js", "")],
        &[("flag", DELETE)],
    ];
    let digests = edits.map(|files| root(&repository.scan(files), "web").inputs.clone());
    assert_eq!(BTreeSet::from(digests).len(), edits.len());
}

#[test]
fn a_plan_follows_the_commit_if_it_may_read_what_is_not_named() {
    for (main, ephemeral, follows) in [
        (RESOURCE, true, false),
        ("locals {\n a = yamldecode(file(\"../a.yaml\"))\n}\n", false, false),
        ("resource \"a\" \"b\" {\n provisioner \"local-exec\" {}\n}\n", false, false),
        ("variable \"furrow_commit\" {}\n", false, false),
        ("variable \"furrow_commit\" {}\n", true, true),
        ("locals {\n a = file(var.path)\n}\n", false, true),
        ("locals {\n a = file(\"${path.module}/${var.name}\")\n}\n", false, false),
        ("locals {\n a = file(\"${path.module}/${yamldecode(file(\"a.yaml\")).path}\")\n}\n", false, true),
        ("module \"m\" {\n source = \"acme/net/aws\"\n version = \"= 1.2.3\"\n}\n", false, false),
        ("module \"m\" {\n source = \"acme/net/aws\"\n version = \"~> 1.2.3\"\n}\n", false, true),
        ("module \"m\" {\n source = \"acme/net/aws\"\n}\n", false, true),
        ("module \"m\" {\n source = \"git::https://example.com/m.git?depth=1&ref=v1.2.3\"\n}\n", false, false),
        (&format!("module \"m\" {{\n source = \"example.com/m.git?ref={}\"\n}}\n", "a".repeat(40)), false, false),
        ("module \"m\" {\n source = \"git::https://example.com/m.git?ref=main\"\n}\n", false, true),
        ("module \"m\" {\n source = var.source\n}\n", false, true),
        ("data \"external\" \"a\" {}\n", false, true),
        ("data \"local_file\" \"a\" {\n filename = var.path\n}\n", false, true),
    ] {
        let entry = format!("projects: [{{dir: web, ephemeral: {ephemeral}}}]");
        let scan = Repository::new().scan(&[("web/main.tf", main), ("furrow.yaml", &entry)]);
        assert_eq!(root(&scan, "web").follows_commit, follows, "{main}");
    }
}
