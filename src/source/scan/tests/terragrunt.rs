//! Terragrunt's units: which are found, what each depends on, and which a change affects.

use std::path::Path;

use super::*;

const ROOT: &str = "include {\n path = find_in_parent_folders()\n}\n";

fn example() -> Repository {
    let (repository, top) = (Repository::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/terragrunt/."));
    assert!(Command::new("cp").arg("-r").arg(top).arg(repository.dir.path()).status().unwrap().success());
    repository
}

fn names(scan: &Scan) -> Vec<&str> {
    scan.projects.as_ref().unwrap().iter().map(|project| project.entry.name.as_str()).collect()
}

/// The projects whose inputs differ once this text is added to a file.
fn affected(repository: &Repository, path: &str, more: &str) -> String {
    let (before, old) = (repository.scan(&[]), std::fs::read_to_string(repository.dir.path().join(path)).ok());
    let after = repository.scan(&[(path, &(old.clone().unwrap_or_default() + more))]);
    repository.write(&[(path, old.as_deref().unwrap_or(DELETE))]);
    let differs =
        |name: &&str| !names(&before).contains(name) || root(&before, name).inputs != root(&after, name).inputs;
    Vec::from_iter(names(&after).into_iter().filter(differs)).join(" ")
}

/// The only unit, `live/app`, with this configuration.
fn unit(config: &str, others: Files) -> (Repository, Arc<Root>) {
    let repository = Repository::new();
    let own = [("live/app/terragrunt.hcl", config), ("live/app/main.tf", RESOURCE)];
    let root = root(&repository.scan(&[&own[..], others].concat()), "live/app").clone();
    (repository, root)
}

#[test]
fn a_change_affects_just_the_units_that_use_the_file() {
    let repository = example();
    assert_eq!(
        names(&repository.scan(&[])),
        ["preview/app", "preview/network", "prod/app", "prod/dns", "prod/network"]
    );
    let new_unit =
        "unit \"more\" {\n source = \"../catalog/network\"\n path = \"more\"\n values = { cidr = \"\" }\n}\n";
    for (path, more, expected) in [
        ("root.hcl", "\n", "preview/app preview/network prod/app prod/dns prod/network"),
        ("prod/env.hcl", "\n", "prod/app prod/dns prod/network"),
        ("common/app.hcl", "\n", "preview/app prod/app"),
        ("common/tags.yaml", "\n", "preview/app prod/app"),
        ("common/zone.txt", "\n", "prod/dns"),
        ("prod/app.tfvars", "\n", "prod/app"),
        ("prod/app/extra.auto.tfvars", "\n", "prod/app"),
        ("modules/label/main.tf", "\n", "preview/app prod/app"),
        ("modules/network/main.tf", "\n", "preview/network prod/network"),
        ("catalog/app/terragrunt.hcl", "\n", "preview/app"),
        ("prod/network/terragrunt.hcl", "\n", "prod/network"),
        ("prod/root.hcl", "\n", "prod/app prod/dns prod/network"),
        ("preview/terragrunt.stack.hcl", new_unit, "preview/more"),
        ("modules/unused/main.tf", BACKEND, ""),
        ("catalog/unused/terragrunt.hcl", "terraform {\n source = \"../../modules/app\"\n}\n", ""),
        ("common/other.txt", "\n", ""),
    ] {
        assert_eq!(affected(&repository, path, more), expected, "{path}");
    }
}

#[test]
fn a_file_counts_however_it_is_read() {
    let others = [
        ("data/a.yaml", "next: b.txt"),
        ("data/b.txt", ""),
        ("data/c.hcl", "locals {\n a = file(\"b.txt\")\n}\n"),
        ("data/d.tpl", "${file(\"../../data/b.txt\")}"),
        ("bin/show.sh", "cat \"$ROOT/data/b.txt\""),
        ("other/file.md", ""),
    ];
    for read in [
        "inputs = { a = file(\"../../data/b.txt\") }",
        "inputs = { a = file(\"../../data/${yamldecode(file(\"../../data/a.yaml\")).next}\") }",
        "inputs = { a = file(\"${get_repo_root()}/data/${get_env(\"NAME\")}.txt\") }",
        "inputs = { a = [for it in fileset(\"../../data\", \"*.txt\") : upper(it)] }",
        "inputs = { a = try(sops_decrypt_file(find_in_parent_folders(\"data/b.txt\")), \"\") }",
        "inputs = { a = templatefile(\"../../data/d.tpl\", {}) }",
        "inputs = { dir = \"${get_terragrunt_dir()}/../../data\" }",
        "inputs = { a = jsonencode({ path = \"${get_path_to_repo_root()}/data/b.txt\" }) }",
        "locals {\n a = read_terragrunt_config(\"../../data/c.hcl\")\n}",
        "locals {\n a = read_terragrunt_config(\"../../data/${get_aws_account_id()}.hcl\")\n}",
        "locals {\n a = run_cmd(\"sh\", \"-c\", \"cat ../../data/b.txt\")\n}",
        "locals {\n a = run_cmd(\"${get_repo_root()}/bin/show.sh\")\n}",
        "terraform {\n before_hook \"a\" {\n execute = [\"../../bin/show.sh\"]\n}\n}",
        "terraform {\n extra_arguments \"a\" {\n arguments = [\"-var-file=${get_repo_root()}/data/b.txt\"]\n}\n}",
    ] {
        let (repository, _) = unit(&format!("{read}\n"), &others);
        assert_eq!(affected(&repository, "data/b.txt", "x"), "live/app", "{read}");
        assert_eq!(affected(&repository, "other/file.md", "x"), "", "{read}");
    }
    let (repository, _) = unit("inputs = { a = file(run_cmd(\"pick\")) }\n", &others);
    assert_eq!(affected(&repository, "other/file.md", "x"), "live/app");
    let optional =
        "terraform {\n extra_arguments \"a\" {\n optional_var_files = [\"${get_repo_root()}/new.tfvars\"]\n}\n}\n";
    assert_eq!(affected(&unit(optional, &[]).0, "new.tfvars", "a = 1"), "live/app");
}

#[test]
fn links_are_read_or_known_to_be_incomplete() {
    let block = |settings: &str| format!("dependency \"a\" {{\n{settings}\n}}\n");
    let shared =
        [("shared.hcl", &*block("config_path = \"live/db\"")), ("terragrunt.hcl", &block("config_path = \"../net\""))];
    for (config, expected) in [
        (block("config_path = \"../db/terragrunt.hcl\""), "live/db /"),
        (block("config_path = \"${dirname(get_terragrunt_dir())}/db\"\nskip_outputs = true"), "/ live/db"),
        (block("config_path = \"../db\"\nenabled = false"), "/"),
        (block("config_path = \"../db\"\nenabled = get_env(\"A\") == \"\""), "/ ?"),
        (block("config_path = local.missing"), "/ ?"),
        ("dependencies {\n paths = [for it in [\"a\", \"b\"] : format(\"../%s\", it)]\n}\n".into(), "/ live/a live/b"),
        (ROOT.into(), "live/net /"),
        (ROOT.to_owned() + &block("config_path = \"../db\""), "live/db /"),
        ("locals {\n a = read_terragrunt_config(\"../../shared.hcl\")\n}\n".into(), "live/db /"),
        ("include {\n path = run_cmd(\"pick\")\n}\n".into(), "/ ?"),
    ] {
        let unit = unit(&config, &shared).1.unit.clone().unwrap();
        let links = &unit.source.links;
        let words = links.reads.iter().map(String::as_str).chain(["/"]).chain(links.follows.iter().map(String::as_str));
        assert_eq!(Vec::from_iter(words.chain(unit.is_incomplete.then_some("?"))).join(" "), expected, "{config}");
    }
}

#[test]
fn the_backend_is_worked_out_for_the_projects_environment() {
    let declared = |key: &str| format!("remote_state {{\n backend = \"s3\"\n config = {{ key = \"{key}\" }}\n}}\n");
    let generated = "generate \"b\" {\n contents = <<E\nterraform {\n backend \"s3\" {\n key = \"${get_env(\"STAGE\")}/${path_relative_to_include()}\"\n}\n}\nE\n}\n";
    for (shared, expected) in [
        (declared("${path_relative_to_include()}/${get_env(\"STAGE\", \"dev\")}"), "live/app/prod"),
        (declared("${get_env(\"UNSET\", \"\") == \"\" ? basename(get_terragrunt_dir()) : \"b\"}"), "app"),
        (declared("${regex(\"live/(?P<name>.*)\", get_original_terragrunt_dir()).name}"), "app"),
        (declared("${get_aws_account_id()}"), "unknown"),
        (generated.into(), "prod/live/app"),
        ("generate \"b\" {\n contents = run_cmd(\"make\")\n}\n".into(), "unknown"),
        ("generate \"b\" {\n contents = \"# ${run_cmd(\"make\")}\"\n}\n".into(), "none"),
    ] {
        let unit = unit(ROOT, &[("terragrunt.hcl", &shared)]).1.unit.clone().unwrap();
        let backend = unit.backend(None, &|name| (name == "STAGE").then(|| "prod".into()));
        let key = backend.as_ref().and_then(|backend| backend.as_ref().map_or(Some("none"), |it| it.get("key")));
        assert_eq!(key.unwrap_or("unknown"), expected, "{shared}");
    }
}

#[test]
fn what_cannot_be_run_says_why() {
    let state =
        |kind: &str, config: &str| format!("remote_state {{\n backend = {kind:?}\n config = {{ {config} }}\n}}\n");
    for (config, expected) in [
        ("inputs = {".to_owned(), "`live/app/terragrunt.hcl`, which cannot be read"),
        (format!("a = 1{}\n", " + 1".repeat(100)), "nested over 64 deep"),
        (ROOT.into(), "finds no file"),
        (state("s3", "key = basename(get_repo_root())"), "name of the directory"),
        (state("local", "path = \"${get_repo_root()}/app.tfstate\""), "committed file `app.tfstate`"),
    ] {
        let fault = unit(&config, &[("app.tfstate", "")]).1.fault.clone().unwrap_or_default();
        assert!(fault.contains(expected), "{fault}");
    }
    for (block, expected) in [
        ("unit \"a\" {\n source = \"../nowhere\"\n path = \"a\"\n}\n", "not in the repository"),
        ("unit \"a\" {\n source = \"git::https://example.com/a\"\n path = get_env(\"A\")\n}\n", "Write it out"),
        ("stack \"a\" {\n source = \"git::https://example.com/a\"\n path = \"a\"\n}\n", "in another repository"),
        ("unit {", "cannot be read"),
    ] {
        let scan = Repository::new().scan(&[("live/terragrunt.stack.hcl", block)]);
        assert!(root(&scan, "live").fault.as_ref().unwrap().contains(expected), "{block}");
        assert!(scan.common.unread_stacks.contains("live"));
    }
}

#[test]
fn a_value_that_doubles_or_recurs_is_given_up_on() {
    let chain = |step: &str| {
        let lines = (1..3_000).map(|at| format!("v{at} = {}\n", step.replace('@', &format!("local.v{}", at - 1))));
        format!("locals {{\nv0 = \"x\"\n{}}}\n", String::from_iter(lines))
    };
    for config in [chain("[@, @]"), chain("\"${@}${@}\""), chain("[@]")] {
        assert!(unit(&config, &[]).1.unit.as_ref().unwrap().is_incomplete);
    }
}

#[test]
fn entries_give_units_rules_and_a_stack_stands_for_its_units() {
    let repository = example();
    let shown = |file: &str, excludes: &str| {
        let scan = repository.scan(&[("furrow.yaml", file), (".terragrunt-excludes", excludes)]);
        let entries = scan.projects.as_ref().unwrap().iter().map(|project| &project.entry);
        Vec::from_iter(entries.map(|it| it.name.clone() + if it.ephemeral { "*" } else { "" })).join(" ")
    };
    for (file, excludes, expected) in [
        (
            "projects: [{dir: preview, name: pr, ephemeral: true}]",
            "prod/d*",
            "pr/app* pr/network* prod/app prod/network",
        ),
        ("projects: [{dir: preview/.terragrunt-stack/app, ephemeral: true}]", "prod", "preview/app* preview/network"),
        ("projects: [{dir: 'prod/*', except: [preview, prod/dns]}]", "", "prod/app prod/network"),
        ("projects: [{dir: prod/dns, depends_on: preview/app}]", "prod/[an]*\npreview/network", "prod/dns preview/app"),
    ] {
        assert_eq!(shown(file, excludes), expected, "{file}");
    }
}

#[test]
fn stacks_nest_and_a_remote_template_reads_what_is_above_it() {
    let block = |kind: &str, source: &str| {
        format!(
            "{kind} \"a\" {{\n source = \"{source}\"\n path = \"{kind}-a\"\n values = {{ size = try(values.size, 1) }}\n}}\n"
        )
    };
    let repository = Repository::new();
    let scan = repository.scan(&[
        ("live/terragrunt.stack.hcl", &block("stack", "../lib/site")),
        ("lib/site/terragrunt.stack.hcl", &block("unit", "git::https://example.com/catalog.git//db?ref=v1.0.0")),
        ("root.hcl", "inputs = { a = file(\"data/a.txt\") }\n"),
        ("data/a.txt", ""),
    ]);
    let unit = root(&scan, "live/stack-a/unit-a").unit.clone().unwrap();
    assert_eq!((names(&scan).len(), unit.is_incomplete), (1, true));
    assert_eq!(unit.source.dir, "live/.terragrunt-stack/stack-a/.terragrunt-stack/unit-a");
    for (path, expected) in
        [("data/a.txt", "live/stack-a/unit-a"), ("live/env.hcl", "live/stack-a/unit-a"), ("data/b.txt", "")]
    {
        assert_eq!(affected(&repository, path, "\n"), expected, "{path}");
    }
}

#[test]
fn a_generated_call_is_followed_and_what_lies_beside_a_template_stays_a_project() {
    let config = "generate \"a\" {\n contents = <<E\nmodule \"x\" {\n source = \"${get_repo_root()}/lib/x\"\n}\nE\n}\n";
    let (repository, _) = unit(config, &[("lib/x/main.tf", &call("../y")), ("lib/y/main.tf", RESOURCE)]);
    assert_eq!(affected(&repository, "lib/y/main.tf", "\n"), "live/app");

    let block = |kind: &str, source: &str| format!("{kind} \"a\" {{\n source = \"{source}\"\n path = \"a\"\n}}\n");
    let scan = Repository::new().scan(&[
        ("stacks/prod/terragrunt.stack.hcl", &block("stack", "../base")),
        ("stacks/base/terragrunt.stack.hcl", &block("unit", "../../units/app")),
        ("units/app/terragrunt.hcl", "terraform {\n source = \"tfr:///a/b/c\"\n}\n"),
        ("units/db/terragrunt.hcl", "terraform {\n source = \"tfr:///a/b/c\"\n}\n"),
        ("units/stray/terragrunt.hcl", "inputs = { a = values.a }\n"),
    ]);
    assert_eq!(names(&scan), ["stacks/prod/a/a", "units/db"]);
    assert_eq!(
        scan.common.warnings,
        ["`units/stray` is no project, since it uses `values`, and no stack gives it any."]
    );
}
