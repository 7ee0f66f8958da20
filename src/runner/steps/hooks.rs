//! A project's own `steps`: when each runs, its environment variables, and its result.

use std::collections::BTreeMap;
use std::path::Path;

use crate::model::{Hook, HookResult, Moment, Operation};
use crate::plan::{Diagnostic, Secrets};
use crate::runner::files::read_redacted;
use crate::runner::invocation::{Exit, Invocation, Stage, When};
use crate::runner::run_dir::{PLAN_JSON_FILE, RunDir};
use crate::runner::spec::RunSpec;

/// The bytes of one step's output that a report shows. The run's log has all of it.
const OUTPUT_LIMIT: usize = 8_000;

fn is_due(RunSpec { operation, source, .. }: &RunSpec, moment: Moment) -> bool {
    match moment {
        // Without a bundle, no run has the files that `init` may need from these steps.
        Moment::BeforePlan => {
            matches!(operation, Operation::Plan(_) | Operation::Prove { .. }) || source.bundle.is_none()
        }
        Moment::AfterPlan => matches!(operation, Operation::Plan(_)),
        Moment::BeforeApply | Moment::AfterApply => matches!(operation, Operation::Apply(_)),
    }
}

/// The arguments for `sh`, for each step that is due at this moment.
pub fn steps(spec: &RunSpec, moment: Moment) -> impl Iterator<Item = Invocation> {
    let due = move |(_, hook): &(usize, &Hook)| hook.moment == moment && is_due(spec, moment);
    let hooks = spec.source.steps.iter().enumerate().filter(due);
    hooks.map(|(index, hook)| Invocation::new(Stage::Hook(index), &["-c", "--", &hook.command]))
}

pub fn follows_apply(spec: &RunSpec, stage: Stage) -> bool {
    hook_of(spec, stage).is_some_and(|hook| hook.moment == Moment::AfterApply)
}

fn hook_of(spec: &RunSpec, stage: Stage) -> Option<&Hook> {
    if let Stage::Hook(index) = stage { spec.source.steps.get(index) } else { None }
}

/// The plan and its JSON are copies: nothing that a step does to them is shown or applied.
pub fn variables(spec: &RunSpec, dir: &RunDir, program: &Path) -> BTreeMap<String, String> {
    let (source, text) = (&spec.source, |path: &Path| path.display().to_string());
    let relative = if source.dir.is_empty() { "." } else { &source.dir };
    let pull = spec.subject.topic.pull().map(|number| number.to_string());
    // Each variable is also set under its Atlantis name.
    let variables: [(&[&str], String); 10] = [
        (&["FURROW_PLAN", "PLANFILE"], text(&dir.plan_file())),
        (&["FURROW_PLAN_JSON", "SHOWFILE"], text(&dir.work.join(PLAN_JSON_FILE))),
        (&["FURROW_PROJECT", "PROJECT_NAME"], spec.project.clone()),
        (&["FURROW_DIR", "REPO_REL_DIR"], relative.to_owned()),
        (&["DIR"], text(dir.root(spec).components().as_path())),
        (&["FURROW_WORKSPACE", "WORKSPACE"], source.workspace.clone()),
        (&["FURROW_COMMIT", "HEAD_COMMIT"], source.commit.to_string()),
        (&["FURROW_BRANCH", "HEAD_BRANCH_NAME"], source.branch.clone()),
        (&["FURROW_PR", "PULL_NUM"], pull.unwrap_or_default()),
        (&["FURROW_ENGINE"], text(program)),
    ];
    variables.iter().flat_map(|(names, value)| names.iter().map(|name| ((*name).to_owned(), value.clone()))).collect()
}

pub fn results(control: &Path, spec: &RunSpec, exit: &Exit, secrets: &Secrets) -> Vec<HookResult> {
    let result = |&(stage, succeeded): &(Stage, bool)| {
        let hook = hook_of(spec, stage)?;
        let printed = read_redacted(&stage.file(control, "out"), secrets);
        Some(HookResult {
            hook: Hook { command: secrets.redact(&hook.command), ..*hook },
            succeeded,
            // Redacted again, since a colour code inside a secret hides it from the first redaction.
            output: shorten(secrets.redact(&strip_escapes(&printed)).trim_end()),
        })
    };
    exit.steps.iter().filter_map(result).collect()
}

/// Says which step failed, or that the server did not let the steps run.
pub fn diagnostics(spec: &RunSpec, exit: &Exit, secrets: &Secrets) -> Option<Diagnostic> {
    let ran = || exit.steps.iter().filter_map(|(stage, succeeded)| Some((hook_of(spec, *stage)?, *succeeded)));
    let Some((hook, _)) = ran().find(|(_, succeeded)| !succeeded) else {
        let were_due = spec.source.steps.iter().any(|hook| is_due(spec, hook.moment));
        let went_well = exit.allows(When::NothingFailed) && exit.allows(When::MainRan);
        let remedy = "The operator can set `allow_steps = true` for this repository in the server file.";
        return (were_due && went_well && ran().next().is_none())
            .then(|| Diagnostic::warning("The project's steps did not run", remedy));
    };
    let (key, consequence) = match hook.moment {
        Moment::BeforePlan => ("before_plan", "so nothing was planned"),
        Moment::AfterPlan => ("after_plan", "so the plan cannot be applied"),
        Moment::BeforeApply => ("before_apply", "so nothing was applied"),
        Moment::AfterApply => ("after_apply", "but the apply itself succeeded"),
    };
    let diagnostic = if hook.moment == Moment::AfterApply { Diagnostic::warning } else { Diagnostic::error };
    Some(diagnostic(format!("A step of `{key}` failed, {consequence}"), shorten(&secrets.redact(&hook.command))))
}

/// Strips ANSI escape sequences and control characters.
fn strip_escapes(text: &str) -> String {
    // The library drops a carriage return or a tab too, and a progress bar's lines would run together.
    let line = |line: &str| Vec::from_iter(line.split('\t').map(strip_ansi_escapes::strip_str)).join("\t");
    Vec::from_iter(text.replace("\r\n", "\n").split(['\r', '\n']).map(line)).join("\n")
}

/// Shortens text by dropping its middle, since a tool may put its summary at either end.
pub fn shorten(text: &str) -> String {
    if text.len() <= OUTPUT_LIMIT {
        return text.to_owned();
    }
    let (head, tail) =
        (text.floor_char_boundary(OUTPUT_LIMIT / 2), text.ceil_char_boundary(text.len() - OUTPUT_LIMIT / 2));
    format!("{}\n[{} bytes left out]\n{}", &text[..head], tail - head, &text[tail..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_loses_its_colours_links_and_control_characters() {
        let printed = "\u{1b}[1;31mred\u{1b}[0m\r\n\u{1b}]8;;https://x\u{1b}\\link\u{1b}]8;;\u{7}\0\t1%\r2%";
        assert_eq!(strip_escapes(printed), "red\nlink\t1%\n2%");
    }

    #[test]
    fn long_output_keeps_both_ends() {
        let short = shorten(&format!("first{}last", "é".repeat(OUTPUT_LIMIT)));
        assert!(short.starts_with("first") && short.ends_with("last") && short.contains("[8010 bytes left out]"));
    }
}
