//! Reads one command line. Words are split here and never reach a shell.

use super::{Command, Origin, Scope, Selector, Verb};
use crate::model::{Period, PlanId};
use crate::paths;
use crate::report::markdown::code;
use crate::suggest::nearest;

const VERBS: [&str; 9] = ["plan", "apply", "destroy", "up", "extend", "forget", "cancel", "unlock", "help"];
const LINE_LIMIT: usize = 4_000;
const LONGEST_EXTENSION: Period = Period::days(90);

/// Why a line cannot be obeyed, in Markdown that ends with what to type.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ParseError(String);

/// Whether the words after `furrow` are meant as a command, mistyped or not, rather than as prose.
pub(super) fn is_command(rest: &str) -> bool {
    let mut words = rest.split_whitespace();
    let Some(verb) = words.next().map(str::to_lowercase) else {
        return true;
    };
    let second = words.next();
    let looks_like_an_argument = |word: &str| word.starts_with('-') || word.contains(|c: char| c.is_ascii_digit());
    VERBS.contains(&verb.as_str())
        || second.is_none_or(|word| word.starts_with('-'))
        || (nearest(&verb, VERBS).is_some() && second.is_some_and(looks_like_an_argument))
}

/// Reads the lines that [`super::addressed_lines`] found in one comment.
pub fn parse(lines: &[String]) -> Result<Command, ParseError> {
    let [line] = lines else {
        return Err(ParseError(
            "That comment holds more than one command, so none ran. Send each in a comment of its own.".into(),
        ));
    };
    if line.len() > LINE_LIMIT {
        return Err(ParseError(format!("That command is over the limit of {LINE_LIMIT} characters. Shorten it.")));
    }
    let mut words = split(line)?.into_iter();
    let name = words.next().map_or("help".to_owned(), |name| name.to_lowercase());
    let name = if matches!(name.as_str(), "-h" | "--help") { "help" } else { &name };
    if !VERBS.contains(&name) {
        let remedy = match nearest(name, VERBS) {
            Some(meant) => format!("Did you mean `furrow {meant}`?"),
            None => "Comment `furrow help` for the list.".to_owned(),
        };
        return Err(ParseError(format!("There is no command {}. {remedy}", code(name))));
    }
    let Arguments { selector, scope, from, plain } = Arguments::read(name, words)?;
    let verb = match (name, plain.as_slice()) {
        ("help", _) => Verb::Help,
        ("plan", []) => Verb::Plan { commit: None, scope },
        ("plan", [commit]) => Verb::Plan { commit: Some(hex_word(commit, 7, "a commit")?), scope },
        ("apply", []) => Verb::Apply { id: None },
        ("apply", [id]) => Verb::Apply { id: Some(PlanId(hex_word(id, 8, "a plan id")?)) },
        ("destroy", []) if scope.targets.is_empty() => Verb::Destroy { from },
        ("destroy", []) if from.is_none() => Verb::Plan { commit: None, scope: Scope { destroy: true, ..scope } },
        ("destroy", []) => return Err(ParseError("`--from` and `-target` do not go together. Leave one out.".into())),
        ("extend", words) => Verb::Extend(extension(&words.join(" "))?),
        ("up", []) => Verb::Up,
        ("forget", []) => Verb::Forget,
        ("cancel", []) => Verb::Cancel,
        ("unlock", []) => Verb::Unlock,
        (_, extra) => {
            return Err(ParseError(format!(
                "`furrow {name}` does not take {}. Name a project with `-p`, and put other text on a line of its own.",
                code(&extra.join(" "))
            )));
        }
    };
    Ok(Command { verb, selector })
}

#[derive(Default)]
struct Arguments {
    selector: Selector,
    scope: Scope,
    from: Option<Origin>,
    plain: Vec<String>,
}

impl Arguments {
    fn read(verb: &str, mut words: impl Iterator<Item = String>) -> Result<Self, ParseError> {
        let own: &[&str] = match verb {
            "plan" => &["target", "replace"],
            "destroy" => &["target", "from"],
            _ => &[],
        };
        let known = || ["p", "d", "project", "dir"].into_iter().chain(own.iter().copied());
        let mut found = Self::default();
        while let Some(word) = words.next() {
            if !word.starts_with('-') {
                found.plain.push(word);
                continue;
            }
            let (flag, attached) =
                word.split_once('=').map_or((word.as_str(), None), |(flag, value)| (flag, Some(value)));
            let name = flag.trim_start_matches('-').to_lowercase();
            if name.is_empty() {
                continue;
            }
            if !known().any(|known| known == name) {
                let remedy = match nearest(&name, known().filter(|known| known.len() > 1)) {
                    Some(meant) => format!("Did you mean `-{meant}`?"),
                    None => "Comment `furrow help` for the list.".to_owned(),
                };
                return Err(ParseError(format!("`furrow {verb}` has no option {}. {remedy}", code(flag))));
            }
            let value = attached.map(str::to_owned).or_else(|| words.next()).filter(|value| !value.is_empty());
            let value = value.ok_or_else(|| ParseError(format!("{} needs a value after it.", code(flag))))?;
            match (name.as_str(), value.to_lowercase().as_str()) {
                ("p" | "project", _) => found.selector.names.push(value),
                ("d" | "dir", _) => {
                    found.selector.dirs.push(paths::join("", value.trim_start_matches('/')).unwrap_or(value))
                }
                ("target", _) => found.scope.targets.push(value),
                ("replace", _) => found.scope.replaces.push(value),
                (_, "head") => found.from = Some(Origin::Head),
                (_, "default") => found.from = Some(Origin::Default),
                _ => return Err(ParseError("Type `--from head` or `--from default`.".into())),
            }
        }
        Ok(found)
    }
}

/// Splits on spaces outside quotes. Unlike a shell it keeps the quotes inside brackets, which
/// belong to the address in `-target=aws_instance.web["a b"]`.
fn split(line: &str) -> Result<Vec<String>, ParseError> {
    let mut words = vec![String::new()];
    let mut closer = None;
    let mut in_key = false;
    let mut characters = line.chars().peekable();
    while let Some(character) = characters.next() {
        let word = words.last_mut().expect("there is always a word in progress");
        match character {
            '\\' if in_key || characters.peek() == Some(&'"') => {
                word.extend(in_key.then_some('\\').filter(|_| closer != Some('"')));
                word.extend(characters.next());
            }
            '"' if in_key || word.ends_with('[') => {
                in_key = !in_key;
                word.push('"');
            }
            _ if in_key => word.push(character),
            _ if closer == Some(character) => closer = None,
            '"' | '\'' | '`' if closer.is_none() => closer = Some(character),
            _ if character.is_whitespace() && closer.is_none() => words.push(String::new()),
            _ => word.push(character),
        }
    }
    if closer.is_some() || in_key {
        return Err(ParseError("That command opens a quote and does not close it. Close it, or leave it out.".into()));
    }
    words.retain(|word| !word.is_empty());
    Ok(words)
}

fn hex_word(word: &str, least: usize, what: &str) -> Result<String, ParseError> {
    if (least..=64).contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Ok(word.to_lowercase());
    }
    Err(ParseError(format!(
        "{} is not {what}, which has {least} or more hex digits. Copy it from the report, or name a project with `-p`.",
        code(word)
    )))
}

fn extension(text: &str) -> Result<Period, ParseError> {
    text.parse().ok().filter(|period| *period <= LONGEST_EXTENSION).ok_or_else(|| {
        ParseError(format!(
            "Say for how long, up to {LONGEST_EXTENSION}: for example `furrow extend 12h` or `furrow extend 3d`."
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Result<Command, ParseError> {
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
        ] {
            assert_eq!(read(line).unwrap().verb, verb, "{line}");
        }
    }

    #[test]
    fn projects_are_named_in_several_ways() {
        let selector = read("apply -p web --project='my app' -d ./prod/db/ -d .").unwrap().selector;
        assert_eq!(
            selector,
            Selector { names: vec!["web".into(), "my app".into()], dirs: vec!["prod/db".into(), String::new()] }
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
        "#);
        assert!(parse(&["plan".into(), "apply".into()]).is_err());
    }
}
