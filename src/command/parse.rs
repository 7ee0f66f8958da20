//! Parses one command line, such as `plan -p web`. It is split into words here, and never reaches a shell.

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::{Command, Origin, Scope, Selector, Verb};
use crate::model::{FindingKind, Period, PlanId};
use crate::paths;
use crate::report::markdown::code;
use crate::suggest::nearest;

const VERBS: [&str; 11] =
    ["plan", "apply", "destroy", "up", "extend", "forget", "cancel", "unlock", "fix", "override", "help"];
/// What people type out of habit from other tools, and what to do here instead.
const HABITS: [(&str, &str); 12] = [
    ("approve", "Did you mean `furrow apply`?"),
    ("deploy", "Did you mean `furrow apply`?"),
    ("approve_policies", "To accept a plan's policy failures, comment `furrow override` with its id."),
    ("import", "Add an `import` block, which the plan then shows."),
    ("state", "Add a `moved` or `removed` block, which the plan then shows."),
    ("down", "Did you mean `furrow destroy`?"),
    ("stop", "Did you mean `furrow cancel`?"),
    ("init", "Did you mean `furrow plan`?"),
    ("replan", "Did you mean `furrow plan`?"),
    ("retry", "Did you mean `furrow plan`?"),
    ("status", "The report is always current."),
    ("version", SEE_HELP),
];
/// Atlantis users type these, and `--` before the engine's options. They ask for nothing that furrow does not do anyway.
const WITHOUT_EFFECT: [&str; 6] = ["", "verbose", "no-color", "compact-warnings", "input", "auto-merge-disabled"];
const SEE_HELP: &str = "Comment `furrow help` for the list.";
const LINE_LIMIT: usize = 4_000;
/// Only the start of a longer comment is read as Markdown.
pub(super) const COMMENT_LIMIT: usize = 65_536;
/// Returned instead of a command that comes after [`COMMENT_LIMIT`]. No real line can equal it.
pub(super) const PAST_THE_LIMIT: &str = "\n";
const LONGEST_EXTENSION: Period = Period::days(90);

/// Whether the words after a bare `furrow` are meant as a command, mistyped or not, rather than as prose.
pub(super) fn is_command(rest: &str) -> bool {
    let mut words = rest.split_whitespace();
    let Some(verb) = words.next().map(str::to_lowercase) else {
        return true;
    };
    let others: Vec<&str> = words.collect();
    let is_argument = |word: &&str| {
        let inside = word.trim_end_matches(['.', ',']);
        word.starts_with('-') || inside.contains(|c: char| c.is_ascii_digit() || "-_./=[".contains(c))
    };
    let has_an_argument = others.iter().take(2).any(is_argument);
    match verb.as_str() {
        "extend" | "help" => true,
        _ if VERBS.contains(&verb.as_str()) => others.len() < 2 || others.iter().any(is_argument),
        _ if verb.starts_with('-') || others.first().is_some_and(|word| word.starts_with('-')) => true,
        _ => remedy_for_verb(&verb).is_some() && (others.is_empty() || has_an_argument),
    }
}

fn remedy_for_verb(unknown_verb: &str) -> Option<String> {
    let habit = HABITS.iter().find(|(typed, _)| *typed == unknown_verb).map(|(_, remedy)| (*remedy).to_owned());
    habit.or_else(|| nearest(unknown_verb, VERBS).map(|meant| format!("Did you mean `furrow {meant}`?")))
}

/// Reads the lines that [`super::addressed_lines`] found in one comment. An error is Markdown that ends with what to
/// type instead.
pub fn parse(lines: &[String]) -> Result<Command> {
    let [line] = lines else {
        bail!("That comment contains more than one command, so none ran. Send each in a comment of its own.");
    };
    ensure!(
        line != PAST_THE_LIMIT,
        "That comment is over the limit of {COMMENT_LIMIT} bytes, so no command ran. Send it in a comment of its own."
    );
    ensure!(
        line.chars().count() <= LINE_LIMIT,
        "That command is over the limit of {LINE_LIMIT} characters. Shorten it."
    );
    let mut words = split(line)?.into_iter();
    let name = words.next().map_or("help".to_owned(), |name| name.to_lowercase());
    let name = if matches!(name.as_str(), "-h" | "--help") { "help" } else { &name };
    if !VERBS.contains(&name) {
        let remedy = remedy_for_verb(name).unwrap_or_else(|| SEE_HELP.to_owned());
        bail!("There is no command {}. {remedy}", code(name));
    }
    let Arguments { selector, scope, from, state_lock, plain } = Arguments::read(name, words)?;
    let verb = match (name, plain.as_slice()) {
        ("help", _) => Verb::Help,
        ("plan", []) => Verb::Plan { commit: None, scope },
        ("plan", [commit]) => Verb::Plan { commit: Some(hex_word(commit, 7, "a commit")?), scope },
        ("apply", []) => Verb::Apply { id: None },
        ("apply", [id]) => Verb::Apply { id: Some(PlanId(hex_word(id, 8, "a plan id")?)) },
        ("destroy", []) if scope.targets.is_empty() => Verb::Destroy { from },
        ("destroy", []) if from.is_none() => Verb::Plan { commit: None, scope: Scope { destroy: true, ..scope } },
        ("destroy", []) => bail!("`--from` and `-target` do not go together. Leave one out."),
        ("extend", words) => Verb::Extend(extension(&words.join(" "))?),
        ("up", []) => Verb::Up,
        ("forget", []) => Verb::Forget,
        ("cancel", []) => Verb::Cancel,
        ("unlock", []) => state_lock.map_or(Verb::Unlock, Verb::UnlockState),
        ("fix", []) => Verb::Fix(None),
        ("fix", [name]) => Verb::Fix(Some(finding(name)?)),
        ("override", [id]) => Verb::Override(PlanId(hex_word(id, 8, "a plan id")?)),
        ("override", []) => bail!("An override applies to one plan. Add the plan id from the report."),
        (_, extra) => bail!(
            "`furrow {name}` does not take {}. Name a project with `-p`, and put other text on a line of its own.",
            code(&extra.join(" "))
        ),
    };
    Ok(Command { verb, selector })
}

#[derive(Default)]
struct Arguments {
    selector: Selector,
    scope: Scope,
    from: Option<Origin>,
    state_lock: Option<String>,
    plain: Vec<String>,
}

impl Arguments {
    fn read(verb: &str, mut words: impl Iterator<Item = String>) -> Result<Self> {
        let mut found = Self::default();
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
                let remedy = remedy_for_option(verb, &name);
                bail!("`furrow {verb}` has no option {}. {remedy}", code(flag));
            }
            let value = attached.map(str::to_owned).or_else(|| words.next()).filter(|value| !value.is_empty());
            let value = value.with_context(|| format!("{} needs a value after it.", code(flag)))?;
            found.set(&name, value)?;
        }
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
            _ => unreachable!("`{option}` is listed as an option, but never read"),
        }
        Ok(())
    }
}

fn options_of(verb: &str) -> impl Iterator<Item = &'static str> {
    let own: &[&str] = match verb {
        "plan" => &["target", "replace"],
        "destroy" => &["target", "from"],
        "unlock" => &["state"],
        _ => &[],
    };
    ["p", "d", "w", "project", "dir", "workspace"].into_iter().chain(own.iter().copied())
}

fn remedy_for_option(verb: &str, unknown: &str) -> String {
    if unknown == "destroy" {
        return "Comment `furrow destroy`, or set `destroy: true` for a standing project.".to_owned();
    }
    if matches!(unknown, "var" | "var-file") {
        return "A plan is made from the code alone, so commit the value, in a var file or the project's `vars`."
            .into();
    }
    match nearest(unknown, options_of(verb).filter(|known| known.len() > 1)) {
        Some(meant) => format!("Did you mean `-{meant}`?"),
        None => SEE_HELP.to_owned(),
    }
}

/// Splits a line into words as a shell does, except that backticks are quotes, `#` does not start a comment, and an
/// instance key keeps its quotes, as in `-target=aws_instance.web["a b"]`.
fn split(mut line: &str) -> Result<Vec<String>> {
    // Percent-encoding hides `#` and the keys from the splitter.
    let outside_key =
        |text: &str| text.replace('%', "%25").replace('#', "%23").replace('`', "\"").replace(char::is_whitespace, " ");
    let mut encoded = String::new();
    while let Some((before, rest)) = line.split_once("[\"")
        && let Some((key, after)) = rest.split_once("\"]")
    {
        encoded += &format!("{}[%22{}%22]", outside_key(before), utf8_percent_encode(key, NON_ALPHANUMERIC));
        line = after;
    }
    let words = shell_words::split(&(encoded + &outside_key(line)))
        .ok()
        .context("That command opens a quote and does not close it. Close it, or leave it out.")?;
    Ok(words
        .iter()
        .filter(|word| !word.is_empty())
        .map(|word| percent_decode_str(word).decode_utf8_lossy().into())
        .collect())
}

fn hex_word(word: &str, least: usize, what: &str) -> Result<String> {
    ensure!(
        (least..=64).contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_hexdigit()),
        "{} is not {what}, which has {least} or more hex digits. Copy it from the report, or name a project with `-p`.",
        code(word)
    );
    Ok(word.to_lowercase())
}

fn finding(typed: &str) -> Result<FindingKind> {
    let name = typed.to_lowercase().replace('_', "-");
    FindingKind::ALL.into_iter().find(|kind| kind.name() == name).with_context(|| {
        let remedy = match nearest(&name, FindingKind::ALL.map(FindingKind::name)) {
            Some(meant) => format!("Did you mean `furrow fix {meant}`?"),
            None => "Copy the name from the report, or leave it out.".to_owned(),
        };
        format!("No finding is named {}. {remedy}", code(typed))
    })
}

fn extension(text: &str) -> Result<Period> {
    text.parse().ok().filter(|period| *period <= LONGEST_EXTENSION).with_context(|| {
        format!("Say for how long, up to {LONGEST_EXTENSION}: for example `furrow extend 12h` or `furrow extend 3d`.")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Result<Command> {
        parse(&[line.to_owned()])
    }

    #[test]
    fn verbs_take_their_arguments() {
        let destroy_one = Scope { targets: vec!["a.b".into()], destroy: true, ..Scope::default() };
        for (line, verb) in [
            ("", Verb::Help),
            ("APPLY `3F9A1C2E`", Verb::Apply { id: Some(PlanId("3f9a1c2e".into())) }),
            ("plan 0123abc", Verb::Plan { commit: Some("0123abc".into()), scope: Scope::default() }),
            ("destroy --from Default", Verb::Destroy { from: Some(Origin::Default) }),
            ("destroy -target a.b", Verb::Plan { commit: None, scope: destroy_one }),
            ("extend 2 days", Verb::Extend(Period::days(2))),
            ("fix Index_Shift", Verb::Fix(Some(FindingKind::IndexShift))),
            ("override 3f9a1c2e", Verb::Override(PlanId("3f9a1c2e".into()))),
            ("unlock --state=Ab-1 --verbose", Verb::UnlockState("Ab-1".into())),
        ] {
            assert_eq!(read(line).unwrap().verb, verb, "{line}");
        }
    }

    #[test]
    fn the_manual_has_every_verb_and_no_other() {
        let manual = include_str!("../../docs/commands.md").split("\n## ").nth(1).unwrap();
        let rows = manual.lines().filter_map(|line| line.strip_prefix("| `")?.split([' ', '`']).next());
        assert_eq!(rows.collect::<std::collections::BTreeSet<_>>(), VERBS.into());
    }

    #[test]
    fn projects_are_named_in_several_ways() {
        let selector = read("apply -p web --project='my app' -d ./prod/db/ -d . -w blue").unwrap().selector;
        assert_eq!(
            selector,
            Selector {
                names: vec!["web".into(), "my app".into()],
                dirs: vec!["prod/db".into(), String::new()],
                workspaces: vec!["blue".into()]
            }
        );
    }

    #[test]
    fn an_address_keeps_the_quotes_of_its_key() {
        for typed in [r#"a.b["x y"]"#, r#"'a.b["x y"]'"#, r#""a.b[\"x y\"]""#] {
            let Verb::Plan { scope, .. } = read(&format!("plan -target={typed}")).unwrap().verb else {
                panic!("{typed}")
            };
            assert_eq!(scope.targets, [r#"a.b["x y"]"#], "{typed}");
        }
    }

    #[test]
    fn what_a_shell_would_drop_or_change_is_kept() {
        for (typed, word) in [
            ("#12", "#12"),
            ("50%25", "50%25"),
            (r#""maya's app""#, "maya's app"),
            (r#"`a.b["x y"]`"#, r#"a.b["x y"]"#),
            (r#""a.b["0"]""#, r#"a.b["0"]"#),
            (r#"module.a["it's #1"].b["é\"`%"]"#, r#"module.a["it's #1"].b["é\"`%"]"#),
        ] {
            assert_eq!(split(&format!("-p\u{2003}{typed} last")).unwrap(), ["-p", word, "last"]);
        }
        assert!(split(r#"-target=a.b["x"#).is_err());
    }

    #[test]
    fn mistakes_say_what_to_type() {
        let errors = [
            "aply",
            "dance",
            "apply web",
            "apply 0123abcd please",
            "plan -traget=a.b",
            "apply -auto-approve",
            "plan -p",
            "plan -p 'web",
            "extend",
            "extend 100d",
            "destroy --from main",
            "fix index-shfit",
            "override",
            "approve_policies",
            "plan -- -destroy",
        ]
        .map(|line| read(line).unwrap_err().to_string());
        insta::assert_snapshot!(errors.join("\n"), @r#"
        There is no command `aply`. Did you mean `furrow apply`?
        There is no command `dance`. Comment `furrow help` for the list.
        `web` is not a plan id, which has 8 or more hex digits. Copy it from the report, or name a project with `-p`.
        `furrow apply` does not take `0123abcd please`. Name a project with `-p`, and put other text on a line of its own.
        `furrow plan` has no option `-traget`. Did you mean `-target`?
        `furrow apply` has no option `-auto-approve`. Comment `furrow help` for the list.
        `-p` needs a value after it.
        That command opens a quote and does not close it. Close it, or leave it out.
        Say for how long, up to 90d: for example `furrow extend 12h` or `furrow extend 3d`.
        Say for how long, up to 90d: for example `furrow extend 12h` or `furrow extend 3d`.
        Type `--from head` or `--from default`.
        No finding is named `index-shfit`. Did you mean `furrow fix index-shift`?
        An override applies to one plan. Add the plan id from the report.
        There is no command `approve_policies`. To accept a plan's policy failures, comment `furrow override` with its id.
        `furrow plan` has no option `-destroy`. Comment `furrow destroy`, or set `destroy: true` for a standing project.
        "#);
        assert!(parse(&["plan".into(), "apply".into()]).is_err());
    }
}
