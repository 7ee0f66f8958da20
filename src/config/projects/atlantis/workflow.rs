//! Turns a workflow into a project's var files, backend settings and steps.

use serde_json::Value;

use super::notices::NO_POLICIES;
use super::step::{RunStep, WorkflowStep};
use crate::model::{Entry, Hook, Moment};
use crate::report::markdown::code;

const STAGES: [&str; 5] = ["plan", "apply", "import", "state_rm", "policy_check"];

/// Environment variables that Atlantis sets for a `run` step, and furrow does not.
const MISSING_VARIABLES: [&str; 14] = [
    "POLICYCHECKFILE",
    "ATLANTIS_TERRAFORM_VERSION",
    "ATLANTIS_TERRAFORM_DISTRIBUTION",
    "ATLANTIS_PR_APPROVED",
    "ATLANTIS_PR_MERGEABLE",
    "BASE_REPO_OWNER",
    "BASE_REPO_NAME",
    "BASE_BRANCH_NAME",
    "HEAD_REPO_OWNER",
    "HEAD_REPO_NAME",
    "PULL_URL",
    "PULL_AUTHOR",
    "USER_NAME",
    "COMMENT_ARGS",
];

/// Engine options that furrow drops with a notice. Dropping any other blocks applies.
const HARMLESS_OPTIONS: [&str; 6] = ["lock", "lock-timeout", "parallelism", "compact-warnings", "upgrade", "lockfile"];

pub(super) fn convert(name: &str, stages: &Value, entry: &mut Entry) {
    let key = format!("workflows.{name}");
    if !stages.is_object() && !stages.is_null() {
        return entry.rules.block(key, "A workflow must contain stages, such as `plan` and `apply`. Correct it.");
    }
    let mut given: Vec<_> = stages.as_object().into_iter().flatten().filter(|(_, stage)| !stage.is_null()).collect();
    // `plan` goes first, so that the apply's `-backend-config` arguments can be compared with the plan's.
    given.sort_by_key(|(name, _)| *name != "plan");
    for (name, keys) in given {
        let mut stage = Stage { key: format!("{key}.{name}"), entry };
        match (name.as_str(), &keys["steps"]) {
            ("import" | "state_rm", _) => stage.note("furrow has no such command. Use an `import` or `removed` block."),
            ("policy_check", _) => stage.block(NO_POLICIES),
            ("plan" | "apply", Value::Array(steps)) => stage.convert(name, steps),
            ("plan" | "apply", Value::Null) if keys.is_object() => {}
            ("plan" | "apply", _) => stage.block("A stage must contain a list of `steps`. Correct it."),
            _ => entry.rules.block_unknown(&format!("{key}."), [name], &STAGES),
        }
        let others = keys.as_object().into_iter().flat_map(|keys| keys.keys()).filter(|key| *key != "steps");
        entry.rules.block_unknown(&format!("{key}.{name}."), others, &["steps"]);
    }
}

struct Stage<'a> {
    key: String,
    entry: &'a mut Entry,
}

impl Stage<'_> {
    fn note(&mut self, instead: impl Into<String>) {
        self.entry.rules.note(&self.key, instead);
    }

    fn block(&mut self, instead: impl Into<String>) {
        self.entry.rules.block(&self.key, instead);
    }

    /// `main` is `plan` or `apply`.
    fn convert(&mut self, main: &str, steps: &[Value]) {
        let steps: Vec<WorkflowStep> = steps.iter().map(WorkflowStep::read).collect();
        let places = |wanted: &str| -> Vec<usize> {
            (0..steps.len())
                .filter(|at| matches!(steps[*at], WorkflowStep::BuiltIn(name, _) if name == wanted))
                .collect()
        };
        let [main_at] = places(main)[..] else {
            return self.block(format!(
                "furrow runs the engine itself, and this stage does not have exactly one built-in `{main}` step, so \
                 none of its steps run. Use `{main}`, with `run` steps around it."
            ));
        };
        let init_at = places("init").first().copied();
        let runs_first = steps[..main_at].iter().any(|step| matches!(step, WorkflowStep::Run(_)));
        if main == "plan" && init_at.is_none() && runs_first {
            return self.block(
                "furrow runs `init` itself, and this stage has no built-in `init` step, so none of its steps run. \
                 Use the built-in `init`, with `extra_args`.",
            );
        }
        for (at, step) in steps.into_iter().enumerate() {
            let moment = match (main, at < main_at) {
                ("plan", true) => Moment::BeforePlan,
                ("plan", false) => Moment::AfterPlan,
                (_, true) => Moment::BeforeApply,
                (_, false) => Moment::AfterApply,
            };
            match step {
                WorkflowStep::Run(run) => self.run(run, moment, init_at.is_some_and(|init_at| init_at < at)),
                WorkflowStep::BuiltIn(name, arguments) if [main, "init", "show"].contains(&name) => {
                    self.arguments(name, main == "plan", arguments);
                }
                WorkflowStep::BuiltIn("policy_check", _) => self.block(NO_POLICIES),
                WorkflowStep::BuiltIn(name, _) => {
                    self.block(format!("furrow does not run {} in this stage. Remove it.", code(name)))
                }
                WorkflowStep::Env(Some("TF_IN_AUTOMATION")) => {}
                WorkflowStep::Env(name) => self.block(format!(
                    "A step cannot set {} for the engine. Use `env` in the server's `[[repo.credentials]]`, and \
                     remove the step.",
                    name.map_or("variables".to_owned(), code)
                )),
                WorkflowStep::Unreadable => {
                    self.block(format!("Step {} is in a form that furrow does not know. Correct it.", at + 1))
                }
            }
        }
    }

    fn run(&mut self, RunStep { command, wants_filter }: RunStep, moment: Moment, follows_init: bool) {
        if let Some(verb) = engine_verb(&command) {
            return self.block(format!(
                "A `run` step that calls the engine's `{verb}` is skipped, since furrow must know which state is \
                 used and what is done to it. Use the built-in steps."
            ));
        }
        if let Some(variable) = words(&command).find(|word| MISSING_VARIABLES.contains(word)) {
            let instead =
                format!("A `run` step does not get `{variable}`. Change the step so that it does not need it.");
            match moment {
                Moment::AfterApply => self.note(instead),
                _ => self.block(instead),
            }
        }
        if follows_init && moment == Moment::BeforePlan {
            self.note(
                "A `run` step between `init` and `plan` runs before `init`. If it needs `init`, move it after `plan`.",
            );
        }
        if wants_filter {
            self.note("furrow cannot filter a step's output, so it hides all of it.");
        }
        self.entry.rules.steps.push(Hook { moment, command });
    }

    fn arguments(&mut self, step: &str, is_planning: bool, arguments: Vec<String>) {
        let workspace = self.entry.workspace.clone();
        let filled = arguments
            .into_iter()
            .map(|word| word.replace("${WORKSPACE}", &workspace).replace("$WORKSPACE", &workspace));
        let mut words = filled.peekable();
        while let Some(word) = words.next() {
            let (flag, value) = match word.split_once('=') {
                Some((flag, value)) => (flag, Some(value.to_owned())),
                None => (word.as_str(), words.next_if(|next| !next.starts_with('-'))),
            };
            let literal =
                value.as_deref().filter(|value| !value.contains(['$', '`', '\\']) && !value.starts_with(['/', '~']));
            match (step, flag.trim_start_matches('-'), literal) {
                ("plan", "var-file", Some(path)) => self.entry.var_files.push(path.to_owned()),
                ("init", "backend-config", Some(item)) if is_planning => {
                    self.entry.backend_config.push(item.to_owned())
                }
                ("init", "backend-config", Some(item)) if self.entry.backend_config.iter().any(|own| own == item) => {}
                (_, "no-color" | "reconfigure" | "auto-approve", _)
                | (_, "input", Some("false"))
                | (_, "refresh" | "backend", Some("true")) => {}
                (_, name, _) if HARMLESS_OPTIONS.contains(&name) => {
                    self.note(format!("`-{name}` is not passed to `{step}`, which runs with furrow's own options."));
                }
                // The value is not shown, since it may be a secret.
                (_, "var-file" | "backend-config", None) => self.block(format!(
                    "A {} that is outside the repository, or needs shell expansion, is skipped. Write the value \
                     literally, and commit the file.",
                    code(flag)
                )),
                (_, "var", _) => self.block("`-var` is not passed to the engine. Put the value in a var file."),
                _ => self.block(format!("{} is not passed to `{step}`. Remove it.", code(flag))),
            }
        }
    }
}

/// The first engine subcommand in a script that selects or changes a state, such as `apply` in `terraform apply`.
fn engine_verb(script: &str) -> Option<&str> {
    let is_engine = |word: &str| matches!(word, "terraform" | "tofu" | "terragrunt" | "ATLANTIS_TERRAFORM_VERSION");
    let touches_state = |word: &str| matches!(word, "apply" | "destroy" | "import" | "workspace");
    let only_prints =
        |command: &str| ["echo ", "printf ", "curl ", "#"].iter().any(|it| command.trim().starts_with(it));
    script.split(['\n', ';', '&', '|', '(', '`']).filter(|command| !only_prints(command)).find_map(|command| {
        let words: Vec<&str> = words(command).filter(|word| !word.starts_with('-')).collect();
        words.windows(2).find(|pair| is_engine(pair[0]) && touches_state(pair[1])).map(|pair| pair[1])
    })
}

fn words(script: &str) -> impl Iterator<Item = &str> {
    script.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c)).filter(|word| !word.is_empty())
}
