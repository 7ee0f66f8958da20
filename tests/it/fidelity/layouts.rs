//! Repositories as people have them. Each gives the same plan and the same state in furrow as in a clone.

use super::oracle::{Layout, compare};

macro_rules! layouts {
    ($($name:ident { $($field:ident: $value:expr),* $(,)? })*) => {$(
        #[tokio::test]
        async fn $name() {
            compare(Layout { $($field: $value,)* ..Layout::default() }).await;
        }
    )*};
}

// The checkout.
layouts! {
    a_root_at_the_top {
        dir: Some("."),
        branch: r#"put notes/a.txt one; value main.tf a 'file("notes/a.txt")'"#,
    }
    local_modules_and_symlinks {
        branch: r#"value modules/inner/main.tf a 'file("${path.module}/../../shared/text")'; put shared/text hello
            put modules/outer/main.tf 'module "inner" { source = "../inner" }'
            value shared/common.tf b 2; put app/main.tf 'module "outer" { source = "../modules/outer" }'
            ln -s ../shared/common.tf app/common.tf"#,
    }
    a_submodule_with_one_of_its_own {
        main: r#"in_repo inner 'value main.tf deep 1'
            in_repo library 'git submodule --quiet add ../inner.git inner; put net/main.tf "module \"i\" { source = \"../inner\" }"'
            git submodule --quiet add @ORG@/library.git vendor/library"#,
        branch: r#"put app/main.tf 'module "m" { source = "../vendor/library/net" }'"#,
    }
    a_pull_request_that_only_moves_a_submodule {
        main: r#"in_repo library 'put size small'; git submodule --quiet add ../library.git shared
            backend app/main.tf http 'address = "@HTTP@/app"'; value app/main.tf a 'file("../shared/size")'"#,
        exists: true,
        branch: r#"(cd shared; echo large > size; publish main)"#,
    }
    a_backend_and_variables_from_a_submodule {
        main: r#"in_repo library 'backend backend.tf http ""; put prod.hcl "address = \"@HTTP@/prod\""; put prod.tfvars "size = 3"'
            git submodule --quiet add ../library.git shared"#,
        branch: r#"put app/main.tf 'variable "size" {}'; value app/main.tf a var.size; ln -s ../shared/backend.tf app"#,
        var_files: &["../shared/prod.tfvars"],
        backend_config: &["../shared/prod.hcl"],
    }
    a_pull_request_that_only_changes_where_a_submodule_comes_from {
        main: r#"in_repo library 'put size small'; git submodule --quiet add ../library.git shared
            value app/main.tf a 'file("../shared/size")'"#,
        branch: "git config --file .gitmodules submodule.shared.url @ORG@/library.git",
    }
    submodules_that_git_leaves_empty {
        main: r#"for name in skipped stray; do mkdir $name; git -C $name init --quiet; git -C $name commit --quiet --allow-empty -m a; done
            put .gitmodules "$(printf '[submodule "skipped"]\npath = skipped\nurl = ../gone.git\nupdate = none')"
            put .gitmodules "$(printf '[submodule "stray"]\npath = stray\nurl = ../gone.git\nupdate = none')"
            put .gitmodules "$(printf '[submodule "removed"]\npath = removed\nurl = ../gone.git')""#,
        branch: r#"at_apply app/main.tf a 'test -d ../skipped && test -z $(ls ../skipped)'"#,
    }
    files_in_lfs {
        main: r#"git lfs track '*.zip' 'bin/*'"#,
        branch: r#"mkdir -p app build bin; head -c 70000 /dev/urandom > app/fn.zip; cp app/fn.zip 'build/a b.zip'
            put bin/tool '#!/bin/sh'; chmod +x bin/tool; : > app/empty.zip
            value app/main.tf a '[filesha256("fn.zip"), filesha256("../build/a b.zip"), file("empty.zip")]'
            at_apply app/main.tf b '../bin/tool && cmp fn.zip ../build/a*.zip && git diff --quiet'"#,
    }
    lfs_in_a_partial_checkout_and_a_file_that_missed_the_filter {
        main: r#"put app/early.bin plain; put assets/unused.bin large; publish main; put .gitattributes '*.bin filter=lfs'
            git update-index --assume-unchanged app/early.bin assets/unused.bin"#,
        branch: r#"put app/late.bin stored; value app/main.tf a '[file("early.bin"), file("late.bin")]'"#,
        engine: Some("terraform"),
    }
    lfs_in_a_submodule_and_in_a_module {
        main: r#"in_repo library 'git lfs track "*.dat"; put a.dat stored; value main.tf a "file(\"\${path.module}/a.dat\")"'
            git submodule --quiet add ../library.git shared"#,
        branch: r#"put app/main.tf 'module "sub" { source = "../shared" }'
            for name in one two; do put app/main.tf "module \"$name\" { source = \"git::@ORG@/library.git\" }"; done"#,
    }
    attributes_that_convert {
        main: r#"put .gitattributes "$(printf '*.ps1 eol=crlf\n*.id ident\n*.w working-tree-encoding=UTF-16LE\n*.sh export-ignore\n*.f filter=own')""#,
        branch: r#"put scripts/a.ps1 line; put app/a.id '$Id$'; printf 'a\0b\0' > app/a.w; put app/a.sh kept; put app/a.f raw
            value app/main.tf a '[for name in ["../scripts/a.ps1", "a.id", "a.w", "a.sh", "a.f"] : filebase64("./${name}")]'"#,
    }
    a_pull_request_that_only_changes_an_attribute {
        main: r#"put app/a.bat line; backend app/main.tf http 'address = "@HTTP@/app"'; value app/main.tf a 'filebase64("a.bat")'"#,
        exists: true,
        branch: r#"put .gitattributes '*.bat text eol=crlf'"#,
    }
    file_times_modes_and_odd_names {
        branch: r#"put site/index.html a; put "site/$(printf 'caf\xe9')" b; put run.sh '#!/bin/sh'; chmod +x run.sh
            at_apply app/main.tf a '../run.sh && test $(find ../site -type f -mmin -30 | wc -l) = 2'"#,
    }
    a_step_that_asks_git {
        main: r#"git commit --quiet --allow-empty -m release; git tag -a v1.2.0 -m release; git push --quiet origin v1.2.0
            put scripts/describe 'git describe; git rev-parse HEAD; git branch --show-current; git status --porcelain -uno'
            put scripts/describe 'git diff --name-only origin/main...; git log --format=%s; git rev-parse --show-prefix'"#,
        branch: r#"value app/main.tf a 'file("git.txt")'"#,
        before_plan: Some("sh ../scripts/describe > git.txt"),
    }
    a_base_that_has_moved {
        branch: r#"value app/main.tf a '[file("git.txt"), file("../later.txt")]'
            at_apply app/main.tf b 'test $(git rev-parse HEAD) = $(cat ../head.txt)'"#,
        later: "put later.txt merged",
        before_plan: Some("git rev-parse HEAD^{tree} > git.txt; git rev-list --count HEAD >> git.txt; git rev-parse HEAD > ../head.txt"),
    }
    steps_that_write_delete_and_backdate {
        branch: r#"put app/stale.txt a; put app/same.txt old; put app/source.txt new
            at_apply app/main.tf a 'test ! -e stale.txt -a -d ../out/empty -a -L link && grep new same.txt && grep new ../out/copy'"#,
        before_plan: Some("rm stale.txt; mkdir -p ../out/empty; cp -p source.txt ../out/copy; ln -s source.txt link"),
        after_plan: Some("touch -r same.txt time; cat source.txt > same.txt; touch -r time same.txt"),
    }
    a_downloaded_module_that_runs_a_script_of_the_repository {
        main: r#"in_repo library 'at_apply main.tf a "sh \$(git rev-parse --show-toplevel)/ci/hook"'; put ci/hook true"#,
        branch: r#"put app/main.tf 'module "m" { source = "git::@ORG@/library.git" }'"#,
    }
}

// The state.
layouts! {
    s3_with_a_state_already {
        main: r#"s3 app/main.tf 'key = "app.tfstate"'; value app/main.tf a 1"#,
        exists: true,
        branch: "value app/main.tf b 2",
    }
    s3_in_a_workspace_with_a_prefix {
        main: r#"s3 app/main.tf "$(printf 'key = "app"\nworkspace_key_prefix = "stages"\nendpoint = "@S3@/"')"; value app/main.tf a 1"#,
        exists: true,
        branch: "value app/main.tf b terraform.workspace",
        workspace: Some("staging"),
        engine: Some("terraform"),
    }
    s3_with_a_new_workspace_among_others {
        main: r#"s3 app/main.tf 'key = "app"'; value app/main.tf a terraform.workspace"#,
        branch: "value app/main.tf b 2",
        before_plan: Some("curl -fsS -X PUT --data '{\"version\": 4}' $AWS_ENDPOINT_URL/states/env:/other/app"),
        workspace: Some("new"),
    }
    s3_from_a_file_and_a_setting {
        main: r#"s3 app/main.tf 'key = "unused"'; put app/prod.s3.tfbackend 'key = "overruled"'; value app/main.tf a 1"#,
        exists: true,
        branch: "value app/main.tf b 2",
        backend_config: &["prod.s3.tfbackend", "key=prod"],
    }
    s3_with_its_key_in_the_environment {
        main: r#"s3 app/main.tf 'key = "unused"'; value app/main.tf a 1"#,
        exists: true,
        branch: "value app/main.tf b 2",
        env: &[("TF_CLI_ARGS_init", "-backend-config=key=chosen")],
    }
    s3_with_variables_and_locals {
        main: r#"put app/main.tf 'variable "stage" { default = "dev" }'; put app/main.tf 'locals { key = "${var.stage}/app" }'
            s3 app/main.tf 'key = local.key'; put app/prod.tfvars 'stage = "prod"'; value app/main.tf a var.stage"#,
        exists: true,
        branch: "value app/main.tf b 2",
        var_files: &["prod.tfvars"],
    }
    http_from_a_json_file {
        main: r#"backend app/main.tf http ''; put app/prod.json '{"address": "@HTTP@/prod"}'; value app/main.tf a 1"#,
        exists: true,
        branch: "value app/main.tf b 2",
        backend_config: &["prod.json"],
        engine: Some("terraform"),
    }
    http_from_the_environment {
        branch: "backend app/main.tf http ''; value app/main.tf a 1",
        env: &[("TF_HTTP_ADDRESS", "@HTTP@/from-env")],
    }
    http_in_json_with_a_variable {
        branch: r#"put app/main.tf.json '{"variable": {"stage": {"default": "dev"}},
            "terraform": {"backend": {"http": {"address": "@HTTP@/${var.stage}"}}},
            "resource": {"terraform_data": {"a": {"input": "${var.stage}"}}}}'; put app/prod.tfvars.json '{"stage": "prod"}'"#,
        var_files: &["prod.tfvars.json"],
    }
    an_override_file_and_a_tofu_twin {
        branch: r#"backend app/main.tf http 'address = "@HTTP@/first"'; backend app/b_override.tf http 'address = "@HTTP@/second"'
            backend app/b_override.tofu http 'address = "@HTTP@/third"'; value app/main.tf a 1"#,
    }
    a_step_that_writes_the_backend {
        main: r#"backend templates/backend.txt http 'address = "@HTTP@/app"'; value app/main.tf a 1"#,
        exists: true,
        branch: "value app/main.tf b 2",
        before_plan: Some("cp ../templates/backend.txt backend.tf"),
    }
    a_step_that_rewrites_the_backend {
        main: r#"s3 app/main.tf 'key = "PLACEHOLDER"'; value app/main.tf a 1"#,
        exists: true,
        branch: "value app/main.tf b 2",
        before_plan: Some("sed -i s/PLACEHOLDER/real/ main.tf"),
    }
    a_step_that_runs_init_itself {
        main: "backend app/main.tf http ''; value app/main.tf a 1",
        exists: true,
        branch: "value app/main.tf b 2",
        before_plan: Some("$FURROW_ENGINE init -backend-config=address=@HTTP@/by-step"),
    }
    a_step_and_no_backend_at_all {
        branch: "value app/main.tf a terraform.workspace",
        before_plan: Some("$FURROW_ENGINE init"),
        workspace: Some("blue"),
    }
    pg_from_the_environment_in_a_workspace {
        main: "backend app/main.tf pg ''; value app/main.tf a 1",
        exists: true,
        branch: "value app/main.tf b terraform.workspace",
        workspace: Some("eu"),
        env: &[("PG_CONN_STR", "@PG@")],
    }
    pg_with_a_schema_and_a_new_workspace {
        branch: r#"backend app/main.tf pg "$(printf 'conn_str = "@PG@"\nschema_name = "elsewhere"')"; value app/main.tf a 1"#,
        workspace: Some("us"),
        engine: Some("terraform"),
    }
}

// What each engine takes.
layouts! {
    an_ephemeral_variable_in_opentofu {
        branch: EPHEMERAL,
        var_files: &["secret.tfvars"],
    }
    an_ephemeral_variable_in_terraform {
        branch: EPHEMERAL,
        var_files: &["secret.tfvars"],
        engine: Some("terraform"),
    }
    variables_from_every_source_in_opentofu {
        branch: VARIABLES,
        var_files: &["first.tfvars", "../second.tfvars.json"],
        workspace: Some("dev"),
        env: &[("TF_VAR_a", "env"), ("TF_VAR_d", "env")],
    }
    variables_from_every_source_in_terraform {
        branch: VARIABLES,
        var_files: &["first.tfvars", "../second.tfvars.json"],
        workspace: Some("dev"),
        env: &[("TF_VAR_a", "env"), ("TF_VAR_d", "env")],
        engine: Some("terraform"),
    }
    an_encrypted_state_and_plan {
        branch: r#"put app/main.tf 'variable "phrase" {}
            terraform {
              encryption {
                key_provider "pbkdf2" "k" {
                  passphrase = var.phrase
                  iterations = 200000
                }
                method "aes_gcm" "m" { keys = key_provider.pbkdf2.k }
                state { method = method.aes_gcm.m }
                plan { method = method.aes_gcm.m }
              }
            }'; backend app/backend.tf http 'address = "@HTTP@/app"'; value app/main.tf a 1
            put app/secret.tfvars 'phrase = "sixteen letters or more"'"#,
        var_files: &["secret.tfvars"],
    }
    a_variable_in_a_modules_source {
        branch: r#"value modules/small/main.tf small 1; value modules/large/main.tf large 1; put app/prod.tfvars 'size = "large"'
            case $($ENGINE version) in Terraform*) const='const = true' ;; esac
            put app/main.tf "$(printf 'variable "size" {\n%s\n}' "$const")"
            put app/main.tf 'module "m" { source = "../modules/${var.size}" }'"#,
        var_files: &["prod.tfvars"],
        workspace: Some("prod"),
    }
}

const EPHEMERAL: &str = r#"put app/main.tf "$(printf 'variable "token" {\ndefault = "unset"\nephemeral = true\n}')"
    at_apply app/main.tf a 'test ${var.token} = given'; put app/secret.tfvars 'token = "given"'"#;

const VARIABLES: &str = r#"for name in a b c d; do put app/main.tf "variable \"$name\" {}"; done
    put app/main.tf 'variable "set" { type = set(string) }'
    put app/main.tf 'variable "object" { type = object({ size = number, tags = optional(map(string), {}) }) }'
    put app/terraform.tfvars 'a = "tfvars"'; put app/x.auto.tfvars 'b = "auto"'
    put app/first.tfvars "$(printf 'b = "first"\nc = "first"\nset = ["y", "x", "x"]\nundeclared = 1')"
    put second.tfvars.json '{"c": "second", "object": {"size": "3"}}'; s3 app/main.tf 'key = "app"'
    value app/main.tf a '[var.a, var.b, var.c, var.d, var.set, var.object]'"#;
