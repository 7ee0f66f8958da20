//! Turns a workflow into a project's var files, backend settings and steps.

use serde_json::Value;

use super::notices::NO_POLICIES;
use super::step::{RunStep, WorkflowStep};
use super::terragrunt;
use crate::model::{EngineCommand, EngineOption, Entry, Hook, HookKind, Moment, STATE_CHANGES, Var, option_name};
use crate::paths;
use crate::report::markdown::code;

const STAGES: [&str; 5] = ["plan", "apply", "import", "state_rm", "policy_check"];

pub(super) fn convert(name: &str, stages: &Value, entry: &mut Entry, is_unit: bool) {
    let key = format!("workflows.{name}");
    if !stages.is_object() && !stages.is_null() {
        return entry.rules.block(key, "Give the workflow stages, such as `plan` and `apply`.");
    }
    let mut given: Vec<_> = stages.as_object().into_iter().flatten().filter(|(_, stage)| !stage.is_null()).collect();
    // `plan` goes first, so that the apply's `-backend-config` arguments can be compared with the plan's.
    given.sort_by_key(|(name, _)| *name != "plan");
    for (name, keys) in given {
        let mut stage = Stage { key: format!("{key}.{name}"), entry, is_unit };
        match (name.as_str(), &keys["steps"]) {
            ("import" | "state_rm", _) => stage.note("furrow has no such command. Use an `import` or `removed` block."),
            ("policy_check", _) => stage.block(NO_POLICIES),
            ("plan", Value::Array(steps)) => stage.convert(EngineCommand::Plan, steps),
            ("apply", Value::Array(steps)) => stage.convert(EngineCommand::Apply, steps),
            ("plan" | "apply", Value::Null) if keys.is_object() => {}
            ("plan" | "apply", _) => stage.block("Give the stage a list of `steps`."),
            _ => entry.rules.block_unknown(&format!("{key}."), [name], &STAGES),
        }
        let others = keys.as_object().into_iter().flat_map(|keys| keys.keys()).filter(|key| *key != "steps");
        entry.rules.block_unknown(&format!("{key}.{name}."), others, &["steps"]);
    }
}

pub(super) fn has_built_in_plan(stages: &Value) -> bool {
    let is_plan = |step| matches!(WorkflowStep::read(step), WorkflowStep::BuiltIn("plan", _));
    stages["plan"]["steps"].as_array().is_none_or(|steps| steps.iter().any(is_plan))
}

struct Stage<'a> {
    key: String,
    entry: &'a mut Entry,
    is_unit: bool,
}

impl Stage<'_> {
    fn note(&mut self, instead: impl Into<String>) {
        self.entry.rules.note(&self.key, instead);
    }

    fn block(&mut self, instead: impl Into<String>) {
        self.entry.rules.block(&self.key, instead);
    }

    /// `main` is `plan` or `apply`.
    fn convert(&mut self, main: EngineCommand, steps: &[Value]) {
        let mut steps: Vec<WorkflowStep> = steps.iter().map(WorkflowStep::read).collect();
        if self.is_unit {
            let engine = steps.iter().find_map(terragrunt::engine).map(|kind| kind.to_string());
            self.entry.engine = self.entry.engine.take().or(engine);
            steps = steps.into_iter().flat_map(|step| terragrunt::recognise(&step).unwrap_or(vec![step])).collect();
        }
        let main_name = main.to_string();
        let is_main = |step: &&WorkflowStep| matches!(step, WorkflowStep::BuiltIn(name, _) if *name == main_name);
        let kind = match steps.iter().filter(is_main).count() {
            0 if steps.iter().any(|step| matches!(step, WorkflowStep::Run(_))) => HookKind::Script,
            1 => HookKind::Plain,
            0 => return self.block(format!("No step of this stage would {main}: add `{main}` to its steps.")),
            _ => return self.block(format!("A project has one plan: leave one `{main}` in the steps of this stage.")),
        };
        let is_planning = main == EngineCommand::Plan;
        let mut moment = if is_planning { Moment::BeforePlan } else { Moment::BeforeApply };
        for (step, number) in steps.into_iter().zip(1..) {
            match step {
                WorkflowStep::Run(run) => self.run(run, moment, &kind),
                WorkflowStep::Env(kind, command) => self.env(Hook { moment, command, kind }),
                WorkflowStep::BuiltIn("init", arguments) => {
                    self.built_in(EngineCommand::Init, &arguments, moment);
                    moment = if moment == Moment::BeforePlan { Moment::AfterInit } else { moment };
                }
                WorkflowStep::BuiltIn(name, arguments) if name == main_name => {
                    self.built_in(main, &arguments, if is_planning { Moment::AfterInit } else { moment });
                    moment = if is_planning { Moment::AfterPlan } else { Moment::AfterApply };
                }
                // furrow always writes `$SHOWFILE`.
                WorkflowStep::BuiltIn("show", _) => {}
                WorkflowStep::BuiltIn("policy_check", _) => self.entry.rules.block("policy_check", NO_POLICIES),
                WorkflowStep::BuiltIn(name, _) => {
                    self.block(format!("furrow does not run {} in this stage: remove it.", code(name)))
                }
                WorkflowStep::Unreadable => {
                    self.block(format!("Step {number} is in a form that Atlantis does not document: correct it."))
                }
            }
        }
        if kind == HookKind::Script && is_planning {
            self.watch_var_files();
        }
    }

    fn run(&mut self, RunStep { command, wants_filter }: RunStep, moment: Moment, kind: &HookKind) {
        let may_apply = *kind == HookKind::Script && moment == Moment::BeforeApply;
        if let Some(verb) = engine_verb(&command).filter(|verb| !may_apply || *verb != "apply") {
            return self.block(format!(
                "A `run` step calls the engine's `{verb}`, which would change the state without an approved plan: \
                 remove that step."
            ));
        }
        if wants_filter {
            self.note("furrow cannot filter a step's output, so it hides all of it.");
        }
        self.entry.rules.steps.push(Hook { moment, command, kind: kind.clone() });
    }

    fn env(&mut self, hook: Hook) {
        match &hook.kind {
            HookKind::Value(name) | HookKind::Variable(name) if !name.starts_with("TF_CLI_ARGS") => {}
            _ => self.watch_var_files(),
        }
        self.entry.rules.steps.push(hook);
    }

    /// Only the run will show which var files it loads, so a change to any of the project's own plans it.
    fn watch_var_files(&mut self) {
        if self.entry.watch.is_empty() {
            self.entry.watch.push("./**/*.tfvars*".into());
        }
    }

    /// Takes a built-in step's `extra_args`. If it takes a shell to work them out, the step becomes a command.
    fn built_in(&mut self, command: EngineCommand, arguments: &str, moment: Moment) {
        let workspace = &self.entry.workspace;
        let filled = arguments.replace("${WORKSPACE}", workspace).replace("$WORKSPACE", workspace);
        let Ok(words) = shell_words::split(&filled) else {
            return self.block(format!("The `extra_args` of `{command}` open a quote: close it."));
        };
        let options = EngineOption::parse_all(command, words);
        let is_outside = |option: &EngineOption| match option {
            EngineOption::VarFile(path) | EngineOption::BackendConfig(path) if !path.contains('=') => {
                path.starts_with('~') || paths::join(&self.entry.dir, path).is_none()
            }
            _ => false,
        };
        let needs_a_shell = filled.contains(['$', '`']) || options.iter().any(is_outside);
        for option in options {
            self.option(command, option, moment, needs_a_shell);
        }
        if needs_a_shell {
            let (end, kind) = match command {
                EngineCommand::Init => ("", HookKind::Plain),
                EngineCommand::Plan => (" -out \"$PLANFILE\"", HookKind::Script),
                EngineCommand::Apply => (" \"$PLANFILE\"", HookKind::Script),
            };
            let program = if kind.is_plain() { "\"$FURROW_ENGINE\"" } else { "terraform" };
            self.entry.rules.steps.push(Hook {
                moment,
                command: format!("{program} {command} {arguments}{end}"),
                kind,
            });
            self.watch_var_files();
        }
    }

    fn option(&mut self, command: EngineCommand, option: EngineOption, moment: Moment, needs_a_shell: bool) {
        let (entry, is_applying) = (&mut *self.entry, moment >= Moment::BeforeApply);
        match (command, option) {
            (_, EngineOption::Other(word)) => self.block(format!(
                "furrow does not pass {} to `{command}`, since its report would not say so: remove it from `extra_args`.",
                code(option_name(&word))
            )),
            _ if needs_a_shell => {}
            (_, EngineOption::Operand(_) | EngineOption::Out(_)) => {
                self.block(format!("furrow chooses the files that `{command}` works on: remove that of `extra_args`."))
            }
            (EngineCommand::Plan, EngineOption::VarFile(path)) => entry.var_files.push(path),
            (EngineCommand::Plan, EngineOption::Var(text)) => {
                let (name, value) = text.split_once('=').unwrap_or_default();
                entry.vars.push(Var { name: name.into(), value: value.into(), after_files: entry.var_files.len() });
            }
            (_, EngineOption::BackendConfig(item)) if !is_applying => entry.backend_config.push(item),
            (_, EngineOption::BackendConfig(item)) if !entry.backend_config.contains(&item) => {
                self.note("A saved plan is applied with its own backend settings, so those of this `init` are not used.")
            }
            (EngineCommand::Init, EngineOption::Tuning(word)) if !is_applying => entry.rules.tuning.init.push(word),
            (EngineCommand::Plan, EngineOption::Tuning(word)) => entry.rules.tuning.plan.push(word),
            (EngineCommand::Apply, EngineOption::Tuning(word)) => entry.rules.tuning.apply.push(word),
            // Every command that takes variables gets those of the plan.
            _ => {}
        }
    }
}

/// The first engine subcommand in a script that changes a state, such as `apply` in `terraform apply`.
fn engine_verb(script: &str) -> Option<&str> {
    let is_engine = |word: &str| matches!(word, "terraform" | "tofu" | "terragrunt" | "ATLANTIS_TERRAFORM_VERSION");
    let only_prints =
        |command: &str| ["echo ", "printf ", "curl ", "#"].iter().any(|it| command.trim().starts_with(it));
    script.split(['\n', ';', '&', '|', '(', '`']).filter(|command| !only_prints(command)).find_map(|command| {
        let words: Vec<&str> = words(command).filter(|word| !word.starts_with('-')).collect();
        let mut calls = (0..words.len()).filter(|at| is_engine(words[*at])).map(|at| &words[at + 1..]);
        calls.find_map(|call| STATE_CHANGES.into_iter().find(|verb| call.starts_with(&Vec::from_iter(verb.split(' ')))))
    })
}

fn words(script: &str) -> impl Iterator<Item = &str> {
    script.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c)).filter(|word| !word.is_empty())
}
