//! The engine's errors and warnings, plus furrow's explanation where they leave a failure unclear.

use super::EndedRun;
use crate::config::SandboxMode;
use crate::model::{Hook, HookResult, Moment, UNIT_FILES};
use crate::plan::{Diagnostic, Secrets, Severity};
use crate::runner::files::read_redacted;
use crate::runner::invocation::{Exit, Stage, Stop, UnitStage};
use crate::runner::job::Job;
use crate::runner::spec::RunSpec;
use crate::runner::steps::hooks;

const MOST_DIAGNOSTICS: usize = 100;
const ERROR_TEXT_LIMIT: usize = 8_000;
/// How a remote run refuses the option that furrow passes to provoke this.
const REMOTE_REFUSAL: &str = "Custom parallelism values";
const TARGET_WARNINGS: [&str; 2] = ["Resource targeting is in effect", "Applied changes may be incomplete"];

impl EndedRun<'_> {
    /// `all` is what the engine reported, and `failed` is the stage that made the run fail.
    pub fn diagnostics(&self, mut all: Vec<Diagnostic>, failed: Option<Stage>, secrets: &Secrets) -> Vec<Diagnostic> {
        let Self { spec, exit, .. } = self;
        // furrow chose a rollback's targets itself, and the report already says what they leave out.
        if spec.operation.planned().is_some_and(|planned| planned.rollback.is_some()) {
            all.retain(|one| !TARGET_WARNINGS.contains(&one.summary.as_str()));
        }
        all.sort_by_key(|diagnostic| diagnostic.severity != Severity::Error);
        all.truncate(MOST_DIAGNOSTICS);
        match failed.filter(|_| all.iter().all(|one| one.severity != Severity::Error)) {
            Some(Stage::Hook(_)) | None => {}
            Some(Stage::Main) if exit.was_killed => all.insert(
                0,
                Diagnostic::error(
                    "The engine's process was killed",
                    "Its machine or its container may have run out of memory.",
                ),
            ),
            Some(stage @ Stage::Unit(_)) => all.insert(0, self.terragrunt_error(stage, secrets)),
            Some(stage) => all.insert(0, self.stage_error(stage, secrets)),
        }
        all.splice(0..0, explanation(spec, exit, &all));
        all.retain(|one| !one.summary.contains(REMOTE_REFUSAL));
        all.extend(hooks::diagnostics(spec, exit, secrets));
        all
    }

    /// The error of a stage that has no JSON event stream, read from its standard error.
    fn stage_error(&self, stage: Stage, secrets: &Secrets) -> Diagnostic {
        let text = read_redacted(&stage.file(&self.dir.control, "err"), secrets);
        let text = text.find("Error: ").map_or(text.as_str(), |start| &text[start + "Error: ".len()..]).trim();
        let (summary, detail) =
            text[..text.floor_char_boundary(ERROR_TEXT_LIMIT)].split_once('\n').unwrap_or((text, ""));
        Diagnostic::error(
            if summary.is_empty() { "The engine failed and gave no reason" } else { summary },
            detail.trim(),
        )
    }

    /// The runner's reason, and what Terragrunt and its hooks printed.
    fn terragrunt_error(&self, stage: Stage, secrets: &Secrets) -> Diagnostic {
        let Diagnostic { summary, detail, .. } = self.stage_error(stage, secrets);
        let printed = hooks::printed(&stage.file(&self.dir.control, "out"), secrets);
        // It names a dependency by furrow's stub.
        let printed =
            printed.replace(&format!("{}/", self.dir.source().display()), "").replace(UNIT_FILES[1], UNIT_FILES[0]);
        Diagnostic::error(summary, format!("{detail}\n\n{printed}").trim())
    }

    /// A hook of Terragrunt's that has failed after a change to the state, which stands all the same.
    pub fn late_hook(&self, secrets: &Secrets) -> Option<HookResult> {
        let finish = Stage::Unit(UnitStage::Finish);
        (self.spec.operation.writes() && self.exit.succeeded(finish) == Some(false)).then(|| HookResult {
            hook: Hook::new(Moment::AfterApply, "after_hook"),
            succeeded: false,
            output: self.terragrunt_error(finish, secrets).detail,
        })
    }

    /// Explains failures that furrow causes but another program reports: a git login prompt, a build of Terragrunt, and the sandbox.
    pub fn hint(&self, log: &str) -> Option<Diagnostic> {
        let is_confined = Job::read(&self.dir.control)?.sandbox.mode != SandboxMode::Off;
        let (summary, remedy) = if log.contains("could not read Username") {
            (
                "A module's repository asked for a login",
                "furrow has a login only for this repository's own forge. For another host, the operator can give the \
                 engine one in the server file.",
            )
        } else if log.contains("version of Terragrunt (0.0.0)") {
            (
                "This build of Terragrunt does not know its version",
                "So it meets no `terragrunt_version_constraint`. The operator can install a release from its makers.",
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
        Some(Diagnostic::warning(summary, remedy))
    }
}

/// Explains a time limit, remote execution, or a plan that was made by another version of the engine.
fn explanation(spec: &RunSpec, exit: &Exit, diagnostics: &[Diagnostic]) -> Option<Diagnostic> {
    let mut errors = diagnostics.iter().filter(|one| one.severity == Severity::Error);
    if exit.stopped == Some(Stop::TimeLimit) {
        let key = if spec.operation.writes() { "apply_timeout" } else { "plan_timeout" };
        let remedy = format!("If it needs longer, the operator can raise `{key}` in the server file.");
        return Some(Diagnostic::error("The run reached its time limit and was interrupted", remedy));
    }
    if errors.clone().any(|one| one.summary.contains(REMOTE_REFUSAL)) {
        return Some(Diagnostic::error(
            "This workspace runs its plans remotely, so furrow made none",
            "A remote run has its own variables and approvals, and gives furrow no saved plan to check and apply. Set \
             the workspace's execution mode to local.",
        ));
    }
    if errors.clone().any(|one| one.summary == "No value for required variable") {
        return Some(Diagnostic::error(
            "A required variable has no value",
            "furrow passes only what the project's entry and the server give it, and nothing of a wrapper's. Add the \
             value to the project's `var_files` or `vars`, or for a secret, as `TF_VAR_NAME` to the server's credentials.",
        ));
    }
    errors.any(|one| one.detail.contains("plan files cannot be transferred")).then(|| {
        Diagnostic::error(
            "The engine is no longer the version that made this plan",
            "Nothing was applied. A plan runs only on the version that made it, so it must be made and approved again.",
        )
    })
}
