//! The environment variables that tell a step what it is part of.

use std::collections::BTreeMap;
use std::path::Path;

use itertools::Itertools;

use crate::model::{Engine, StepContext};
use crate::runner::host::Host;
use crate::runner::run_dir::{PLAN_JSON_FILE, RunDir};
use crate::runner::spec::RunSpec;

/// The plan and its JSON are copies: nothing that a step does to them is shown or applied.
pub fn variables(spec: &RunSpec, dir: &RunDir, host: &Host) -> BTreeMap<String, String> {
    let (source, text) = (&spec.source, |path: &Path| path.display().to_string());
    let relative = if source.dir.is_empty() { "." } else { &source.dir };
    let pull = spec.subject.topic.pull().map(|number| number.to_string());
    // A step may pick credentials by the name, so it gets the one that a pull request cannot change.
    let name = spec.credentials_key().known.map_or(spec.project.as_str(), |(name, _)| name);
    let of_a_branch = StepContext { base_branch: source.branch.clone(), ..StepContext::default() };
    let context = spec.context.as_ref().unwrap_or(&of_a_branch);
    let split = |path: &str| path.rsplit_once('/').map(|(owner, name)| (owner.to_owned(), name.to_owned()));
    let (owner, repo) = split(&spec.repo_path).unwrap_or_default();
    let (head_owner, head_repo) = split(context.fork.as_ref().unwrap_or(&spec.repo_path)).unwrap_or_default();
    let variables: [(&[&str], String); 24] = [
        (&["FURROW_PLAN", "PLANFILE"], text(&dir.plan_file())),
        (&["FURROW_PLAN_JSON", "SHOWFILE"], text(&dir.work.join(PLAN_JSON_FILE))),
        (&["FURROW_PROJECT", "PROJECT_NAME"], name.to_owned()),
        (&["FURROW_DIR", "REPO_REL_DIR"], relative.to_owned()),
        (&["FURROW_WORKSPACE", "WORKSPACE"], source.workspace.clone()),
        (&["FURROW_COMMIT", "HEAD_COMMIT"], source.commit.to_string()),
        (&["FURROW_BRANCH", "HEAD_BRANCH_NAME"], source.branch.clone()),
        (&["FURROW_PR", "PULL_NUM"], pull.unwrap_or_default()),
        (&["FURROW_ENGINE"], text(&host.program)),
        // The rest have only Atlantis's names.
        (&["DIR"], text(dir.root(spec).components().as_path())),
        (&["POLICYCHECKFILE"], text(&dir.temp().join("policy-check.json"))),
        (&["ATLANTIS_TERRAFORM_VERSION"], host.version.map(|version| version.to_string()).unwrap_or_default()),
        (&["ATLANTIS_TERRAFORM_DISTRIBUTION"], distribution(source.engine).to_owned()),
        (&["ATLANTIS_PR_APPROVED"], context.is_approved.to_string()),
        (&["ATLANTIS_PR_MERGEABLE"], context.is_mergeable.to_string()),
        (&["BASE_REPO_OWNER"], owner),
        (&["BASE_REPO_NAME"], repo),
        (&["BASE_BRANCH_NAME"], context.base_branch.clone()),
        (&["HEAD_REPO_OWNER"], head_owner),
        (&["HEAD_REPO_NAME"], head_repo),
        (&["PULL_URL"], spec.pull_url.clone().unwrap_or_default()),
        (&["PULL_AUTHOR"], context.author.clone()),
        (&["USER_NAME"], context.user.clone()),
        (&["COMMENT_ARGS"], comment_args(spec)),
    ];
    variables.iter().flat_map(|(names, value)| names.iter().map(|name| ((*name).to_owned(), value.clone()))).collect()
}

pub fn distribution(engine: Engine) -> &'static str {
    if engine == Engine::Tofu { "opentofu" } else { "terraform" }
}

/// As Atlantis writes them: between commas, with a backslash before every character.
fn comment_args(spec: &RunSpec) -> String {
    let Some(plan) = spec.operation.as_plan() else { return String::new() };
    let targets = plan.targets.iter().map(|address| format!("-target={address}"));
    let options = targets.chain(plan.replaces.iter().map(|address| format!("-replace={address}")));
    options.map(|option| String::from_iter(option.chars().flat_map(|c| ['\\', c]))).join(",")
}
