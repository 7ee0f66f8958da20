//! A command's options, and the words that are left over.

use anyhow::{Context, Result, bail, ensure};

use super::{MergeOptions, Origin, Scope, Selector};
use crate::model::{MergeMethod, Refresh};
use crate::paths;
use crate::report::markdown::code;
use crate::suggest::nearest;

pub(super) const SEE_HELP: &str = "Comment `furrow help` for the list.";
/// Atlantis users type these, and `--` before the engine's options. They ask for nothing that furrow does not do anyway.
const WITHOUT_EFFECT: [&str; 5] = ["", "verbose", "no-color", "compact-warnings", "input"];
/// These need no value, and take `=true` or `=false`.
const SWITCHES: [&str; 4] = ["all", "refresh", "refresh-only", "auto-merge-disabled"];

#[derive(Default)]
pub(super) struct Arguments {
    pub selector: Selector,
    pub scope: Scope,
    pub from: Option<Origin>,
    pub state_lock: Option<String>,
    pub merge: MergeOptions,
    pub plain: Vec<String>,
}

impl Arguments {
    pub fn read(verb: &str, words: impl Iterator<Item = String>) -> Result<Self> {
        let (mut found, mut words) = (Self::default(), words.peekable());
        while let Some(word) = words.next() {
            if !word.starts_with('-') {
                found.plain.push(word);
                continue;
            }
            let (flag, attached) =
                word.split_once('=').map_or((word.as_str(), None), |(flag, value)| (flag, Some(value)));
            let name = flag.trim_start_matches('-').to_lowercase();
            if WITHOUT_EFFECT.contains(&name.as_str()) {
                continue;
            }
            if !options_of(verb).any(|known| known == name) {
                // An id in base64 may start with a dash.
                let is_last = words.peek().is_none_or(|next| next.starts_with('-'));
                if verb == "import" && found.plain.len() == 1 && is_last && attached.is_none() {
                    found.plain.push(word);
                    continue;
                }
                let remedy = remedy_for_option(verb, &name);
                bail!("`furrow {verb}` has no option {}. {remedy}", code(flag));
            }
            let is_switch = SWITCHES.contains(&name.as_str());
            let value = attached.map(str::to_owned).or_else(|| words.next_if(|it| !is_switch || truth(it).is_some()));
            if is_switch {
                let is_on = value.map_or(Some(true), |value| truth(&value));
                found.switch(&name, is_on.with_context(|| format!("{} takes `true` or `false`.", code(flag)))?)?;
            } else {
                let value = value.filter(|value| !value.is_empty());
                found.set(&name, value.with_context(|| format!("{} needs a value after it.", code(flag)))?)?;
            }
        }
        let Scope { replaces, refresh, .. } = &found.scope;
        ensure!(
            *refresh != Refresh::Only || replaces.is_empty(),
            "`-refresh-only` and `-replace` do not go together. Leave one out."
        );
        Ok(found)
    }

    /// `option` is one that [`options_of`] lists.
    fn set(&mut self, option: &str, value: String) -> Result<()> {
        match option {
            "p" | "project" => self.selector.names.push(value),
            "d" | "dir" => self.selector.dirs.push(paths::join("", value.trim_start_matches('/')).unwrap_or(value)),
            "w" | "workspace" => self.selector.workspaces.push(value),
            "state" => self.state_lock = Some(value),
            "target" => self.scope.targets.push(value),
            "replace" => self.scope.replaces.push(value),
            "from" => self.from = Some(value.parse().ok().context("Type `--from head` or `--from default`.")?),
            "auto-merge-method" => self.merge.method = Some(merge_method(&value)?),
            _ => unreachable!("`{option}` is listed as an option, but never read"),
        }
        Ok(())
    }

    fn switch(&mut self, option: &str, is_on: bool) -> Result<()> {
        let refresh = match (option, is_on) {
            ("refresh", false) => Refresh::Skip,
            ("refresh-only", true) => Refresh::Only,
            _ => {
                self.selector.adds_all |= option == "all" && is_on;
                self.merge.is_disabled |= option == "auto-merge-disabled" && is_on;
                return Ok(());
            }
        };
        ensure!(
            [Refresh::Usual, refresh].contains(&self.scope.refresh),
            "`-refresh-only` and `-refresh=false` do not go together. Leave one out."
        );
        self.scope.refresh = refresh;
        Ok(())
    }
}

fn truth(word: &str) -> Option<bool> {
    word.to_lowercase().parse().ok()
}

fn merge_method(typed: &str) -> Result<MergeMethod> {
    Ok(match typed.to_lowercase().as_str() {
        "merge" => MergeMethod::Merge,
        "squash" => MergeMethod::Squash,
        "rebase" => MergeMethod::Rebase,
        _ => bail!("`--auto-merge-method` takes `merge`, `squash` or `rebase`."),
    })
}

fn options_of(verb: &str) -> impl Iterator<Item = &'static str> {
    let own: &[&str] = match verb {
        "plan" => &["target", "replace", "all", "refresh", "refresh-only"],
        "apply" => &["auto-merge-disabled", "auto-merge-method"],
        "destroy" => &["target", "from"],
        "unlock" => &["state"],
        _ => &[],
    };
    ["p", "d", "w", "project", "dir", "workspace"].into_iter().chain(own.iter().copied())
}

fn remedy_for_option(verb: &str, unknown: &str) -> String {
    let remedy = match (verb, unknown) {
        (_, "destroy") => "Comment `furrow destroy`, or set `destroy: true` for a standing project.",
        (_, "var" | "var-file") => {
            "A plan is made from the code alone, so commit the value, in a var file or the project's `vars`."
        }
        ("apply", "refresh" | "refresh-only" | "target" | "replace") => {
            "An apply runs the plan that the report shows, so give that option to `furrow plan`."
        }
        ("apply", "all") => "Without `-p` it applies every plan in the report.",
        ("import" | "state", "dry-run") => "Leave it out: the command is always tried on a copy of the state first.",
        _ => match nearest(unknown, options_of(verb).filter(|known| known.len() > 1)) {
            Some(meant) => return format!("Did you mean `-{meant}`?"),
            None => SEE_HELP,
        },
    };
    remedy.to_owned()
}
