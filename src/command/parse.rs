//! Parses one command line, such as `plan -p web`. It is split into words here, and never reaches a shell.

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::options::{Arguments, SEE_HELP};
use super::{Command, Scope, Verb};
use crate::model::{FindingKind, Period, PlanId, StateEdit};
use crate::report::markdown::code;
use crate::suggest::nearest;

const VERBS: [&str; 14] = [
    "plan", "apply", "destroy", "up", "extend", "forget", "cancel", "unlock", "fix", "override", "import", "state",
    "why", "help",
];
/// What people type out of habit from other tools, and what to do here instead.
const HABITS: [(&str, &str); 10] = [
    ("approve", "Did you mean `furrow apply`?"),
    ("deploy", "Did you mean `furrow apply`?"),
    ("approve_policies", "To accept a plan's policy failures, comment `furrow override` with its id."),
    ("down", "Did you mean `furrow destroy`?"),
    ("stop", "Did you mean `furrow cancel`?"),
    ("init", "Did you mean `furrow plan`?"),
    ("replan", "Did you mean `furrow plan`?"),
    ("retry", "Did you mean `furrow plan`?"),
    ("status", "Did you mean `furrow why`?"),
    ("version", SEE_HELP),
];
const LINE_LIMIT: usize = 4_000;
/// Only the start of a longer comment is read as Markdown.
pub(super) const COMMENT_LIMIT: usize = 65_536;
/// Returned instead of a command that comes after [`COMMENT_LIMIT`]. No real line can equal it.
pub(super) const PAST_THE_LIMIT: &str = "\n";
const LONGEST_EXTENSION: Period = Period::days(90);

/// Whether the words after a bare `furrow` are meant as a command, mistyped or not, rather than as prose.
pub(super) fn is_command(rest: &str) -> bool {
    let mut words = rest.split_whitespace();
    let Some(verb) = words.next().map(|verb| verb.to_lowercase().replace("why?", "why")) else {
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
        // "furrow why is this red" is prose.
        "why" => others.len() < 2 || others[0].starts_with('-'),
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
    let name = words.next().map_or("help".to_owned(), |name| name.to_lowercase().replace("why?", "why"));
    let name = if matches!(name.as_str(), "-h" | "--help") { "help" } else { &name };
    if !VERBS.contains(&name) {
        let remedy = remedy_for_verb(name).unwrap_or_else(|| SEE_HELP.to_owned());
        bail!("There is no command {}. {remedy}", code(name));
    }
    let Arguments { selector, scope, from, state_lock, merge, plain } = Arguments::read(name, words)?;
    let verb = match (name, plain.as_slice()) {
        ("help", _) => Verb::Help,
        ("plan", []) => Verb::Plan { commit: None, scope },
        ("plan", [commit]) => Verb::Plan { commit: Some(hex_word(commit, 7, "a commit")?), scope },
        ("apply", []) => Verb::Apply { id: None, merge },
        ("apply", [id]) => Verb::Apply { id: Some(PlanId(hex_word(id, 8, "a plan id")?)), merge },
        ("destroy", []) if scope.targets.is_empty() => Verb::Destroy { from },
        ("destroy", []) if from.is_none() => Verb::Plan { commit: None, scope: Scope { destroy: true, ..scope } },
        ("destroy", []) => bail!("`--from` and `-target` do not go together. Leave one out."),
        ("extend", words) => Verb::Extend(extension(&words.join(" "))?),
        ("import" | "state", words) => {
            Verb::Plan { commit: None, scope: Scope { edit: Some(state_edit(name, words)?), ..scope } }
        }
        ("why", []) => Verb::Why,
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

fn state_edit(verb: &str, words: &[String]) -> Result<StateEdit> {
    let action = words.first().map(|word| word.to_lowercase());
    Ok(match (verb, action.as_deref(), words) {
        ("import", _, [address, id]) => StateEdit::Import { address: address.clone(), id: id.clone() },
        ("import", ..) => bail!(
            "`furrow import` takes an address and an id, as in `furrow import aws_s3_bucket.logs my-logs`. Put quotes \
             around an id that has a space."
        ),
        (_, Some("mv"), [_, from, to]) => StateEdit::Move { from: from.clone(), to: to.clone() },
        (_, Some("mv"), _) => bail!("`furrow state mv` takes two addresses: the one in the state, and the new one."),
        (_, Some("rm"), [_]) => bail!("`furrow state rm` takes one or more addresses. Add those to forget."),
        (_, Some("rm"), [_, addresses @ ..]) => StateEdit::Remove(addresses.to_vec()),
        _ => bail!(
            "Type `furrow state mv FROM TO` or `furrow state rm ADDRESS`. The operator can run the engine's other \
             `state` commands, with `furrow envs exec`."
        ),
    })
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
    use crate::command::{MergeOptions, Origin, Selector};
    use crate::model::{MergeMethod, Refresh};

    fn read(line: &str) -> Result<Command> {
        parse(&[line.to_owned()])
    }

    #[test]
    fn verbs_take_their_arguments() {
        let destroy_one = Scope { targets: vec!["a.b".into()], destroy: true, ..Scope::default() };
        let plan = |refresh, edit| Verb::Plan { commit: None, scope: Scope { refresh, edit, ..Scope::default() } };
        let edit = |edit| plan(Refresh::Usual, Some(edit));
        let merge = MergeOptions { is_disabled: true, method: Some(MergeMethod::Squash) };
        for (line, verb) in [
            ("plan -- -refresh=false", plan(Refresh::Skip, None)),
            ("plan -refresh False --all", plan(Refresh::Skip, None)),
            ("plan -refresh=true --refresh-only -p web", plan(Refresh::Only, None)),
            (
                "import -p db 'a.b[\"x y\"]' arn:aws:x#1",
                edit(StateEdit::Import { address: "a.b[\"x y\"]".into(), id: "arn:aws:x#1".into() }),
            ),
            ("state MV a.b[0] a.c -d .", edit(StateEdit::Move { from: "a.b[0]".into(), to: "a.c".into() })),
            ("state -p db rm a.b `module.c`", edit(StateEdit::Remove(vec!["a.b".into(), "module.c".into()]))),
            ("apply --auto-merge-disabled --auto-merge-method squash", Verb::Apply { id: None, merge }),
            ("import a.b -Xz_9", edit(StateEdit::Import { address: "a.b".into(), id: "-Xz_9".into() })),
            ("Why?", Verb::Why),
            ("", Verb::Help),
            ("APPLY `3F9A1C2E`", Verb::Apply { id: Some(PlanId("3f9a1c2e".into())), merge: MergeOptions::default() }),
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
                workspaces: vec!["blue".into()],
                adds_all: false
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
            "plan -refresh=no",
            "plan -refresh-only -refresh=false",
            "apply -refresh-only",
            "state list",
            "state rm",
            "import a.b",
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
        `-refresh` takes `true` or `false`.
        `-refresh-only` and `-refresh=false` do not go together. Leave one out.
        `furrow apply` has no option `-refresh-only`. An apply runs the plan that the report shows, so give that option to `furrow plan`.
        Type `furrow state mv FROM TO` or `furrow state rm ADDRESS`. The operator can run the engine's other `state` commands, with `furrow envs exec`.
        `furrow state rm` takes one or more addresses. Add those to forget.
        `furrow import` takes an address and an id, as in `furrow import aws_s3_bucket.logs my-logs`. Put quotes around an id that has a space.
        "#);
        assert!(parse(&["plan".into(), "apply".into()]).is_err());
    }
}
