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

/// Beside the shims, it has the directory in which a unit's engine works, once that is known.
pub const ROOT_FILE: &str = "root";

/// What every shim starts with. `hand_over` takes the call's directory, the pipe and the arguments.
const START: &str = r#"
# A wrapper may look the engine up on PATH, and must not find this script.
case $PATH in *"$own:"*) PATH=${PATH%%"$own:"*}${PATH#*"$own:"} ;; esac
hand_over() {
    call=$1 pipe=$own/$2
    shift 2
    printf '%s\0' "$PWD" "$@" >"$call/arguments"
    /usr/bin/env -0 >"$call/environment"
    : >"$call/ready"
    read -r status <"$pipe" || exit 1
}
"#;

const BODY: &str = r#"
unset TF_DATA_DIR
enter_root() {
    if [ "$PWD" -ef "$project" ] && [ -f "$own/root" ]; then cd "$(cat "$own/root")" || exit 1; fi
}
verb=
for word; do
    case $verb/$word in /-*) ;; /*) verb=$word ;; state/*) verb="state $word" ;; esac
done
if [ "$verb" = "$handed_over" ] && [ -n "${FURROW_CALL-}" ] && mkdir "$FURROW_CALL" 2>/dev/null; then
    hand_over "$FURROW_CALL" reply "$@"
    # The text is for the script's own use. The report has the plan already, and hides more of it.
    if [ "$verb" = plan ] && [ "$status" != 1 ] && ! [ /dev/stdout -ef "$FURROW_STEP_LOG" ]; then
        enter_root
        "$engine" show -no-color "$plan" 2>/dev/null
    fi
    exit "$status"
fi
case $refused in *"/$verb/"*)
    echo "furrow changes a state only by the approved plan, once, so this '$verb' was not run." >&2
    exit 1
    ;;
esac
enter_root
exec "$engine" "$@"
"#;

pub fn dir(control: &Path) -> PathBuf {
    control.join("bin")
}

pub fn path(control: &Path, rest: Option<String>) -> String {
    format!("{}:{}", dir(control).display(), rest.as_deref().unwrap_or("/usr/local/bin:/usr/bin:/bin"))
}

pub fn lay_out(spec: &RunSpec, run_dir: &RunDir, host: &Host) -> Result<()> {
    if spec.source.steps.is_empty() && spec.source.unit.is_none() {
        return Ok(());
    }
    let (own, kind) = (dir(&run_dir.control), spec.source.engine);
    let is_scripted = spec.source.steps.iter().any(|step| step.kind == HookKind::Script);
    // A plain step around an apply has passed the gate with it.
    let refused = if is_scripted || spec.operation.as_apply().is_none() { &STATE_CHANGES[..] } else { &["-"] };
    let settings = [
        ("engine", quoted(&host.program)),
        ("plan", quoted(&run_dir.plan_file())),
        ("project", quoted(&run_dir.root(spec))),
        ("handed_over", if spec.operation.as_apply().is_some() { "apply" } else { "plan" }.to_owned()),
        ("refused", shell_words::quote(&format!("/{}/", refused.join("/"))).into_owned()),
    ];
    // A script's plan is made by the project's engine under either name. Another step may mean the other program.
    let mut names = vec![kind.to_string()];
    names.extend(["tofu", "terraform"].into_iter().filter(|_| is_scripted).map(str::to_owned));
    let versioned = ["terraform", "tofu", distribution(kind)].into_iter();
    names.extend(versioned.filter_map(|name| Some(format!("{name}{}", host.version?))));
    DirBuilder::new().create(&own)?;
    names.iter().try_for_each(|name| write(&own.join(name), &settings, BODY))?;
    make_pipe(&own.join(REPLY))
}

pub fn quoted(path: &Path) -> String {
    shell_words::quote(&path.to_string_lossy()).into_owned()
}

/// `settings` are shell variables, with their values quoted.
pub fn write(path: &Path, settings: &[(&str, String)], body: &str) -> Result<()> {
    let own = quoted(path.parent().unwrap_or(path));
    let lines = String::from_iter(settings.iter().map(|(name, value)| format!("\n{name}={value}")));
    let mut file = File::options().write(true).create(true).truncate(true).mode(0o755).open(path)?;
    Ok(write!(file, "#!/bin/sh\nown={own}{lines}{START}{body}")?)
}

pub fn make_pipe(path: &Path) -> Result<()> {
    Ok(mkfifoat(CWD, path, Mode::RUSR | Mode::WUSR)?)
}
