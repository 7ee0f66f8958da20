//! A project's own `steps`: when each runs, and its result.

use std::path::Path;

use crate::model::{Hook, HookKind, HookResult, Moment, Operation};
use crate::plan::{Diagnostic, Secrets};
use crate::runner::files::read_redacted;
use crate::runner::invocation::{Exit, Invocation, Stage, When};
use crate::runner::spec::RunSpec;

/// The bytes of one step's output that a report shows. The run's log has all of it.
const OUTPUT_LIMIT: usize = 8_000;

fn is_due(RunSpec { operation, source, .. }: &RunSpec, moment: Moment) -> bool {
    let plans = matches!(operation, Operation::Plan(_) | Operation::Prove { .. });
    // The backend may need what these steps set. An apply has steps of its own for that.
    let sets_up = || {
        operation.as_apply().is_none()
            && source.steps.iter().any(|it| it.moment < Moment::AfterPlan && !it.kind.is_plain())
    };
    match moment {
        // Without a bundle, no run has the files that `init` may need from these steps.
        Moment::BeforePlan => plans || source.bundle.is_none() || sets_up(),
        Moment::AfterInit => plans || sets_up(),
        Moment::AfterPlan => matches!(operation, Operation::Plan(_)),
        Moment::BeforeApply => matches!(operation, Operation::Apply(_)),
        // A state edit deploys nothing for these steps to follow up.
        Moment::AfterApply => matches!(operation, Operation::Apply(_)) && operation.applied_edit().is_none(),
    }
}

/// The steps that are due at this moment and may run, each with its arguments for `sh`.
pub fn steps(spec: &RunSpec, moment: Moment) -> impl Iterator<Item = Invocation> {
    let due = move |(_, hook): &(usize, &Hook)| {
        hook.moment == moment && is_due(spec, moment) && (spec.allow_steps || !hook.runs_a_command())
    };
    let hooks = spec.source.steps.iter().enumerate().filter(due);
    hooks.map(|(index, hook)| Invocation::new(Stage::Hook(index), &["-c", "--", &hook.command]))
}

/// `init`, with the steps that go before and after it. `prepare` is `init` and the creation of the workspace.
pub fn around_init(spec: &RunSpec, prepare: Vec<Invocation>) -> Vec<Invocation> {
    let kind = |step: &Invocation| listed(spec, step.stage).map_or(&HookKind::Plain, |hook| &hook.kind);
    let mut all: Vec<_> = steps(spec, Moment::BeforePlan).collect();
    let mut before_apply: Vec<_> = steps(spec, Moment::BeforeApply).collect();
    // Atlantis applies without an `init`, so furrow's may need any variable that the apply gets.
    match before_apply.iter().position(|step| *kind(step) == HookKind::Script) {
        Some(first) => {
            all.extend(before_apply.drain(..first));
            all.extend(
                prepare
                    .first()
                    .filter(|first| first.stage == Stage::Init)
                    .map(|init| Invocation { stage: Stage::EarlyInit, ..init.clone() }),
            );
            all.append(&mut before_apply);
        }
        None => {
            let last = before_apply.iter().rposition(|step| kind(step).sets_variables());
            all.extend(before_apply.drain(..last.map_or(0, |last| last + 1)));
        }
    }
    let after_init: Vec<_> = steps(spec, Moment::AfterInit).collect();
    let recheck = (!after_init.is_empty()).then(|| Invocation::new(Stage::Recheck, &[]));
    all.into_iter().chain(prepare).chain(after_init).chain(recheck).chain(before_apply).collect()
}

pub fn follows_apply(spec: &RunSpec, exit: &Exit, stage: Stage) -> bool {
    hook_of(spec, exit, stage).is_some_and(|hook| hook.moment == Moment::AfterApply)
}

fn listed(spec: &RunSpec, stage: Stage) -> Option<&Hook> {
    if let Stage::Hook(index) = stage { spec.source.steps.get(index) } else { None }
}

/// A step, with the moment at which it ended.
fn hook_of(spec: &RunSpec, exit: &Exit, stage: Stage) -> Option<Hook> {
    let hook = listed(spec, stage)?;
    let moment = match exit.late_steps.iter().any(|index| stage == Stage::Hook(*index)) {
        true if hook.moment < Moment::BeforeApply => Moment::AfterPlan,
        true => Moment::AfterApply,
        false => hook.moment,
    };
    Some(Hook { moment, command: hook.label(), kind: hook.kind.clone() })
}

pub fn results(control: &Path, spec: &RunSpec, exit: &Exit, secrets: &Secrets) -> Vec<HookResult> {
    let result = |&(stage, succeeded): &(Stage, bool)| {
        let hook = hook_of(spec, exit, stage)?;
        Some(HookResult {
            hook: Hook { command: secrets.redact(&hook.command), ..hook },
            succeeded,
            output: printed(&stage.file(control, "out"), secrets),
        })
    };
    exit.steps.iter().filter_map(result).collect()
}

/// A program's output, as a report shows it.
pub fn printed(file: &Path, secrets: &Secrets) -> String {
    // Redacted again, since a colour code inside a secret hides it from the first redaction.
    shorten(secrets.redact(&strip_escapes(&read_redacted(file, secrets))).trim_end())
}

/// Says which step failed, or that the server did not let the steps run.
pub fn diagnostics(spec: &RunSpec, exit: &Exit, secrets: &Secrets) -> Option<Diagnostic> {
    let ran = || exit.steps.iter().filter_map(|(stage, succeeded)| Some((hook_of(spec, exit, *stage)?, *succeeded)));
    let Some((hook, _)) = ran().find(|(_, succeeded)| !succeeded) else {
        let were_due = spec.source.steps.iter().any(|hook| is_due(spec, hook.moment));
        let went_well = exit.allows(When::NothingFailed) && exit.allows(When::MainRan);
        let remedy = "The operator can set `allow_steps = true` for this repository in the server file.";
        return (were_due && went_well && ran().next().is_none())
            .then(|| Diagnostic::warning("The project's steps did not run", remedy));
    };
    let consequence = match hook.moment {
        Moment::BeforePlan | Moment::AfterInit => "so nothing was planned",
        Moment::AfterPlan => "so the plan cannot be applied",
        Moment::BeforeApply if hook.kind == HookKind::Script => "before furrow had applied anything",
        Moment::BeforeApply => "so nothing was applied",
        Moment::AfterApply => "but the apply itself succeeded",
    };
    let key = if hook.kind.is_plain() { format!("`{}`", hook.moment) } else { "the workflow".to_owned() };
    let diagnostic = if hook.moment == Moment::AfterApply { Diagnostic::warning } else { Diagnostic::error };
    Some(diagnostic(format!("A step of {key} failed, {consequence}"), shorten(&secrets.redact(&hook.command))))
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
