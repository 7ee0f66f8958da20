//! The `tofu` and `terraform` that a step finds on its `PATH`. They run the project's own engine, and hand a script's
//! `plan` or `apply` over to the runner.

use std::fs::{DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rustix::fs::{CWD, Mode, mkfifoat};

use super::context::distribution;
use crate::model::{HookKind, STATE_CHANGES};
use crate::runner::host::Host;
use crate::runner::run_dir::RunDir;
use crate::runner::spec::RunSpec;

/// Names the directory in which a script's call is left for the runner. Only a step that may hand one over has it.
pub const CALL_VARIABLE: &str = "FURROW_CALL";
/// Names the file that has the step's output.
pub const LOG_VARIABLE: &str = "FURROW_STEP_LOG";
/// The pipe on which the call waits for its exit code.
pub const REPLY: &str = "reply";

const BODY: &str = r#"
# A wrapper may look the engine up on PATH, and must not find this script.
case $PATH in *"$own:"*) PATH=${PATH%%"$own:"*}${PATH#*"$own:"} ;; esac
unset TF_DATA_DIR
verb=
for word; do
    case $verb/$word in /-*) ;; /*) verb=$word ;; state/*) verb="state $word" ;; esac
done
if [ "$verb" = "$handed_over" ] && [ -n "${FURROW_CALL-}" ] && mkdir "$FURROW_CALL" 2>/dev/null; then
    printf '%s\0' "$PWD" "$@" >"$FURROW_CALL/arguments"
    /usr/bin/env -0 >"$FURROW_CALL/environment"
    : >"$FURROW_CALL/ready"
    read -r status <"$own/reply" || exit 1
    # The text is for the script's own use. The report has the plan already, and hides more of it.
    if [ "$verb" = plan ] && [ "$status" != 1 ] && ! [ /dev/stdout -ef "$FURROW_STEP_LOG" ]; then
        "$engine" show -no-color "$plan" 2>/dev/null
    fi
    exit "$status"
fi
case $refused in *"/$verb/"*)
    echo "furrow changes a state only by the approved plan, once, so this '$verb' was not run." >&2
    exit 1
    ;;
esac
exec "$engine" "$@"
"#;

pub fn dir(control: &Path) -> PathBuf {
    control.join("bin")
}

pub fn path(control: &Path, rest: Option<String>) -> String {
    format!("{}:{}", dir(control).display(), rest.as_deref().unwrap_or("/usr/local/bin:/usr/bin:/bin"))
}

pub fn lay_out(spec: &RunSpec, run_dir: &RunDir, host: &Host) -> Result<()> {
    if spec.source.steps.is_empty() {
        return Ok(());
    }
    let (own, kind) = (dir(&run_dir.control), spec.source.engine);
    let is_scripted = spec.source.steps.iter().any(|step| step.kind == HookKind::Script);
    let quoted = |path: &Path| shell_words::quote(&path.to_string_lossy()).into_owned();
    // A plain step around an apply has passed the gate with it.
    let refused = if is_scripted || spec.operation.as_apply().is_none() { &STATE_CHANGES[..] } else { &["-"] };
    let script = format!(
        "#!/bin/sh\nown={}\nengine={}\nplan={}\nhanded_over={}\nrefused={}{BODY}",
        quoted(&own),
        quoted(&host.program),
        quoted(&run_dir.plan_file()),
        if spec.operation.as_apply().is_some() { "apply" } else { "plan" },
        shell_words::quote(&format!("/{}/", refused.join("/"))),
    );
    // A script's plan is made by the project's engine under either name. Another step may mean the other program.
    let mut names = vec![kind.to_string()];
    names.extend(["tofu", "terraform"].into_iter().filter(|_| is_scripted).map(str::to_owned));
    let versioned = ["terraform", "tofu", distribution(kind)].into_iter();
    names.extend(versioned.filter_map(|name| Some(format!("{name}{}", host.version?))));
    DirBuilder::new().create(&own)?;
    for name in names {
        File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o755)
            .open(own.join(name))?
            .write_all(script.as_bytes())?;
    }
    Ok(mkfifoat(CWD, own.join(REPLY), Mode::RUSR | Mode::WUSR)?)
}
