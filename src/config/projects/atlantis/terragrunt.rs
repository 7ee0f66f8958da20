//! Recognises the steps with which a workflow usually runs Terragrunt. For a unit they are the built-in `plan` and `apply`.

use std::sync::LazyLock;

use regex::Regex;

use super::step::WorkflowStep;
use crate::model::{Engine, HookKind, is_terragrunts_variable};

/// `if [ -f terragrunt.hcl ]; then A; else B; fi`, of which a unit takes the first part.
static IF_UNIT: LazyLock<Regex> = LazyLock::new(|| {
    let test = r#"(?:\[\[?|test) +-[fe] +["']?(?:\./)?terragrunt\.hcl["']?(?: +\]\]?)?"#;
    Regex::new(&format!(r"(?s)^if +{test}\s*;?\s*then\s(.*?)[;\s]else\s.*[;\s]fi$")).expect("it is valid")
});
/// The words for what furrow passes by itself: the plan's file, the comment's arguments, and where its JSON goes.
static FURROWS_PART: LazyLock<Regex> = LazyLock::new(|| {
    let variable = |name: &str| format!(r#""?\$\{{?{name}\}}?"?"#);
    let (plan, show, comment) = (variable("PLANFILE"), variable("SHOWFILE"), variable("COMMENT_ARGS"));
    Regex::new(&format!(r"\$\([^()]*COMMENT_ARGS[^()]*\)|{comment}|(?:--?out[= ]+)?{plan}|> *{show}|2> */dev/null"))
        .expect("it is valid")
});

/// A step as built-in steps, which may be none. `None` if it does anything more, and so stays a script.
pub(super) fn recognise<'a>(step: &WorkflowStep) -> Option<Vec<WorkflowStep<'a>>> {
    match step {
        WorkflowStep::Env(HookKind::Value(name) | HookKind::Variable(name), _) if is_terragrunts_variable(name) => {
            Some(Vec::new())
        }
        WorkflowStep::Run(run) => {
            let script = run.command.trim().replace("\\\n", " ");
            let script = IF_UNIT.captures(&script).map_or(script.as_str(), |found| found.extract::<1>().1[0]);
            let script = FURROWS_PART.replace_all(script, " ");
            let commands = script.split(['\n', ';']).flat_map(|line| line.split("&&")).map(str::trim);
            let is_idle = |it: &&str| it.is_empty() || it.starts_with('#') || it.starts_with("set -");
            commands.filter(|it| !is_idle(it)).map(built_in).collect()
        }
        _ => None,
    }
}

/// The engine that an `env` step tells Terragrunt to use, if it names one outright.
pub(super) fn engine(step: &WorkflowStep) -> Option<Engine> {
    let WorkflowStep::Env(HookKind::Value(name) | HookKind::Variable(name), text) = step else { return None };
    let program = text.trim().trim_start_matches("echo ").trim_matches(['"', '\'', ' ']);
    Engine::named(program.rsplit('/').next()?).filter(|_| ["TG_TF_PATH", "TERRAGRUNT_TFPATH"].contains(&name.as_str()))
}

fn built_in<'a>(command: &str) -> Option<WorkflowStep<'a>> {
    let words = shell_words::split(command).ok().filter(|_| !command.contains(['$', '`', '|', '<', '>', '&', '(']))?;
    let (program, words) = words.split_first()?;
    let is_harmless = |word: &&String| {
        let name =
            word.trim_start_matches("--").trim_start_matches("terragrunt-").split('=').next().unwrap_or_default();
        ["run", "--"].contains(&word.as_str())
            || (word.starts_with("--")
                && (name.starts_with("log-")
                    || ["non-interactive", "no-color", "tf-forward-stdout", "forward-tf-stdout", "source-update"]
                        .contains(&name)))
    };
    let mut words = words.iter().filter(|word| !is_harmless(word));
    let verb = words.next().filter(|_| program == "terragrunt")?;
    let verb = ["init", "plan", "apply", "show"].into_iter().find(|known| known == verb)?;
    let options = Vec::from_iter(words);
    let is_the_engines = options.iter().all(|word| !word.starts_with("--"));
    is_the_engines.then(|| WorkflowStep::BuiltIn(verb, shell_words::join(options)))
}
