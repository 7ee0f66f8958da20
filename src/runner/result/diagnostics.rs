//! The engine's errors and warnings, with what furrow knows of a failure that they leave unclear.

use crate::config::SandboxMode;
use crate::plan::{Diagnostic, Secrets, Severity};
use crate::runner::files::read;
use crate::runner::invocation::{Exit, Stage, Stop};
use crate::runner::job::Job;
use crate::runner::run_dir::RunDir;
use crate::runner::spec::RunSpec;
use crate::runner::steps::hooks;

const MOST_DIAGNOSTICS: usize = 100;
const ERROR_TEXT_LIMIT: usize = 8_000;
const TARGET_WARNINGS: [&str; 2] = ["Resource targeting is in effect", "Applied changes may be incomplete"];

impl RunDir {
    /// `failed_step` is the one that made the run fail.
    pub(super) fn diagnostics(
        &self,
        spec: &RunSpec,
        exit: &Exit,
        mut said: Vec<Diagnostic>,
        failed_step: Option<Stage>,
        secrets: &Secrets,
    ) -> Vec<Diagnostic> {
        // A rollback's targets are furrow's own, and its report says what they leave out.
        if spec.operation.planned().is_some_and(|planned| planned.rollback.is_some()) {
            said.retain(|one| !TARGET_WARNINGS.contains(&one.summary.as_str()));
        }
        said.sort_by_key(|diagnostic| diagnostic.severity != Severity::Error);
        said.truncate(MOST_DIAGNOSTICS);
        match failed_step.filter(|_| said.iter().all(|one| one.severity != Severity::Error)) {
            Some(Stage::Hook(_)) | None => {}
            Some(Stage::Main) if exit.was_killed => said.insert(
                0,
                Diagnostic::error("The engine's process was killed", "The machine may have run out of memory."),
            ),
            Some(step) => said.insert(0, self.step_error(step, secrets)),
        }
        said.splice(0..0, explanation(spec, exit, &said));
        said.extend(hooks::diagnostics(spec, exit, secrets));
        said
    }

    /// A step without an event stream explains itself on standard error.
    fn step_error(&self, step: Stage, secrets: &Secrets) -> Diagnostic {
        let text = secrets.redact(&String::from_utf8_lossy(&read(&step.file(&self.control, "err"))));
        let text = text.find("Error: ").map_or(text.as_str(), |start| &text[start + "Error: ".len()..]).trim();
        let (summary, detail) =
            text[..text.floor_char_boundary(ERROR_TEXT_LIMIT)].split_once('\n').unwrap_or((text, ""));
        Diagnostic::error(
            if summary.is_empty() { "The engine failed and gave no reason" } else { summary },
            detail.trim(),
        )
    }

    /// Two of furrow's own refusals reach the user only in another program's words.
    pub(super) fn hint(&self, log: &str) -> Option<Diagnostic> {
        let is_confined = Job::read(&self.control)?.sandbox.mode != SandboxMode::Off;
        let (summary, remedy) = if log.contains("could not read Username") {
            (
                "A module's repository asked for a login",
                "furrow has a login only for this repository's own forge. For another host, the operator can give the \
                 engine one in the server file.",
            )
        } else if is_confined && (log.contains("permission denied") || log.contains("Permission denied")) {
            (
                "The sandbox may have refused a file",
                "A run can write only to its checkout and to $TMPDIR, and read little else but the system. The \
                 operator can open more with `read_paths` and `write_paths` in the server file.",
            )
        } else {
            return None;
        };
        Some(Diagnostic { severity: Severity::Warning, ..Diagnostic::error(summary, remedy) })
    }
}

/// What furrow knows of a failure that the engine's own words leave unclear.
fn explanation(spec: &RunSpec, exit: &Exit, said: &[Diagnostic]) -> Option<Diagnostic> {
    let mut errors = said.iter().filter(|one| one.severity == Severity::Error);
    if exit.stopped == Some(Stop::TimeLimit) {
        let key = if spec.operation.writes() { "apply_timeout" } else { "plan_timeout" };
        let remedy = format!("If it needs longer, the operator can raise `{key}` in the server file.");
        return Some(Diagnostic::error("The run reached its time limit and was interrupted", remedy));
    }
    errors.any(|one| one.detail.contains("plan files cannot be transferred")).then(|| {
        Diagnostic::error(
            "The engine is no longer the version that made this plan",
            "Nothing was applied. A plan runs only on the version that made it, so it must be made and approved again.",
        )
    })
}
