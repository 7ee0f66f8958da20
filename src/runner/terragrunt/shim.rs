//! The engine that Terragrunt is given, and the `terragrunt` that a step finds on its `PATH`.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::model::{Engine, Version};
use crate::runner::job::UnitJob;
use crate::runner::run_dir::ANSWER_FILE;
use crate::runner::steps::shim::{self, quoted};

/// How the directories start in which Terragrunt's calls are left for the runner. Only the runner's own Terragrunt has it.
pub const CALL_VARIABLE: &str = "FURROW_UNIT_CALL";
pub const REPLY: &str = "unit-reply";
/// In the run's temporary directory, the other units whose outputs Terragrunt has asked for.
pub const ASKED_FILE: &str = "furrow-asked";

const ENGINE: &str = r#"
case $1 in -version | --version) [ -z "$version" ] || exec echo "$version" ;; esac
from=${PWD%/.terragrunt-cache/*}
if [ "$from" != "$PWD" ] && ! [ "$from" -ef "$unit" ]; then
    case $* in
    init*) exit 0 ;;
    "output -json" | "output -no-color -json" | "output -json -no-color")
        printf '%s\n' "$from" >>"$TMPDIR/$asked"
        cat "$from/$answer" 2>/dev/null || echo '{}'
        exit 0
        ;;
    esac
    echo "furrow gives a unit the outputs of another only through a dependency block." >&2
    exit 1
fi
if [ -n "${FURROW_UNIT_CALL-}" ] && [ -z "${TG_CTX_HOOK_NAME-}" ] && { [ "$1" = init ] || [ "$1" = "$verb" ]; }; then
    if mkdir "$FURROW_UNIT_CALL-$1" 2>/dev/null; then
        hand_over "$FURROW_UNIT_CALL-$1" "$reply" "$@"
        exit "$status"
    fi
    [ "$1" = init ] && exit 0
    echo "furrow runs '$1' only once." >&2
    exit 1
fi
exec "$engine" "$@"
"#;

/// A script's `plan` or `apply` goes to the runner, which starts Terragrunt itself.
const TERRAGRUNT: &str = r#"
verb=
for word; do
    case $word in init | plan | apply) verb=$word && break ;; esac
done
[ -n "$verb" ] && [ -n "${FURROW_CALL-}" ] || exec "$terragrunt" "$@"
[ "$verb" = init ] && exit 0
for word; do
    shift
    case $word in
    run | -- | --*non-interactive | --*no-color | --*log-* | --*forward*stdout | --*source-update) ;;
    *) set -- "$@" "$word" ;;
    esac
done
if [ "$1" != "$verb" ]; then
    echo "furrow runs Terragrunt on this unit alone, and with no '${1%%=*}': remove that." >&2
    exit 1
fi
exec "$engine" "$@"
"#;

pub fn engine(control: &Path) -> PathBuf {
    shim::dir(control).join("unit-engine")
}

pub fn lay_out(job: &UnitJob, kind: Engine, version: Option<Version>, control: &Path) -> Result<()> {
    let own = shim::dir(control);
    let word = |text: &str| shell_words::quote(text).into_owned();
    let settings = [
        ("engine", quoted(&own.join(kind.to_string()))),
        ("terragrunt", quoted(&job.program)),
        ("unit", quoted(&job.dir())),
        ("verb", word(job.verb())),
        // This spares the start of a process.
        ("version", word(&version.map(|version| format!("{} v{version}", kind.title())).unwrap_or_default())),
        ("reply", REPLY.to_owned()),
        ("asked", ASKED_FILE.to_owned()),
        ("answer", ANSWER_FILE.to_owned()),
    ];
    shim::write(&engine(control), &settings, ENGINE)?;
    shim::write(&own.join("terragrunt"), &settings, TERRAGRUNT)?;
    shim::make_pipe(&own.join(REPLY))
}
