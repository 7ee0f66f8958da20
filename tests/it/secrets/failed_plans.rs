//! A plan that fails before there is a plan file to say what is sensitive.

use super::{ADMIN, everything};
use crate::hosts::Kind;
use crate::world::{Settings, World, has, lacks};

#[tokio::test]
async fn errors_excerpts_and_steps_do_not_quote_what_the_source_calls_sensitive() {
    let projects = "projects:\n- {dir: default}\n- {dir: literal}\n- {dir: broken}\n\
        - {dir: step, var_files: [prod.vars], steps: {before_plan: 'cat *vars; echo given $TF_VAR_given; exit 1'}}";
    let repo = "allow_steps = true\n[[repo.credentials]]\nenv = { TF_VAR_given = \"CANARY-given\" }";
    let world = World::start_with(Kind::GitHub, &[("furrow.yaml", projects)], Settings { repo, ..ADMIN }).await;
    let sensitive = |names: &[&str]| -> String {
        names.iter().map(|name| format!("variable \"{name}\" {{ sensitive = true }}\n")).collect()
    };
    let files = [
        ("default/main.tf", "variable \"a\" {\n type = number\n default = \"CANARY-default\"\n sensitive = true\n}\n"),
        ("literal/main.tf", "locals {\n a = sensitive(\"CANARY-literal\") + var.missing\n}\n"),
        ("broken/main.tf", &sensitive(&["a"])),
        ("broken/terraform.tfvars", "a = \"CANARY-broken\n"),
        ("step/main.tf", &sensitive(&["named", "auto", "given"])),
        ("step/prod.vars", "named = \"CANARY-named\"\n"),
        ("step/a.auto.tfvars", "auto = \"CANARY-auto\"\nsize = \"shown-size\"\n"),
    ];
    let pull = world.open("a", &files).await;
    let report = pull.planned().await;
    has(&report, &["Plan failed", "default = \"(sensitive value)\"", "sensitive(\"(sensitive value)\")"]);
    has(&report, &["a = \"(sensitive value)", "given (sensitive value)", "shown-size"]);
    lacks(&everything(&world, &pull).await, &["CANARY"]);
}
