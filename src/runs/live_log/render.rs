//! Turns what a run has printed into the redacted lines of its live log. No I/O.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use serde_json::Value;

use super::disclosure::Disclosure;
use crate::model::{Printed, Stream};
use crate::plan::{HIDDEN, SHORTEST_COPY, Secrets};

const MOST_LINES: usize = 500;
const MOST_BYTES: usize = 64 << 10;
/// A longer line is held back whole. Cutting it could halve a secret that is hidden only when the log is read.
const LONGEST_LINE: usize = 2_000;

/// The events whose message has no value: only an address, the engine's own words, and an id in brackets.
const ABOUT_A_RESOURCE: [&str; 11] = [
    "apply_start",
    "apply_progress",
    "apply_complete",
    "apply_errored",
    "provision_start",
    "provision_complete",
    "provision_errored",
    "refresh_start",
    "refresh_complete",
    "planned_change",
    "resource_drift",
];
const ABOUT_THE_RUN: [&str; 3] = ["version", "change_summary", "outputs"];

/// The lines of `init` that name no more than a provider and its version.
static INIT_PROGRESS: LazyLock<Regex> = LazyLock::new(|| {
    let phases = r"Initializing [A-Za-z ]+\.\.\.|(OpenTofu|Terraform) has been successfully initialized!";
    let providers = r#"- (Finding|Installing|Installed|Using|Reusing) [A-Za-z0-9 ./"(),~<>=!_-]+"#;
    Regex::new(&format!("^({phases}|{providers})$")).expect("a valid pattern")
});
static INSTANCE_KEY: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"\["([^"\\]|\\.)*"\]"#).expect("a valid pattern"));

/// `None` is held back until the run ends.
type Line = Option<String>;

pub fn lines(printed: &[Printed], disclosure: Disclosure, secrets: &Secrets) -> Vec<String> {
    // What came before a gap would read as if it led up to what follows.
    let gap = printed.iter().rposition(|printed| printed.is_cut);
    let all = printed[gap.unwrap_or_default()..].iter().flat_map(|printed| match printed.stream {
        Stream::Events => printed.text.lines().flat_map(|line| event(line, disclosure, secrets)).collect(),
        Stream::Notice => text(printed, true, secrets),
        Stream::Init | Stream::Before => text(printed, disclosure == Disclosure::Everything, secrets),
        Stream::After => text(printed, disclosure.shows_text(), secrets),
    });
    let all = all.map(|line| line.filter(|line| line.len() <= LONGEST_LINE));
    let counted = all.dedup_by_with_count(|one, next| one.is_none() && next.is_none());
    let mut lines = Vec::from_iter(counted.map(|(count, line)| {
        let noun = if count == 1 { "line" } else { "lines" };
        line.unwrap_or_else(|| format!("[{count} {noun} held back until the run ends]"))
    }));
    let mut bytes = 0;
    let fitting = lines.iter().rev().take(MOST_LINES).take_while(|line| {
        bytes += line.len();
        bytes <= MOST_BYTES
    });
    let left_out = lines.len() - fitting.count();
    if left_out > 0 || gap.is_some() {
        lines.splice(..left_out, ["[Earlier lines are shown when the run ends]".to_owned()]);
    }
    lines
}

/// Like the finished log, it redacts an event both as JSON and as text.
fn event(line: &str, disclosure: Disclosure, secrets: &Secrets) -> Vec<Line> {
    let event: Value = serde_json::from_str(&secrets.redact(line)).unwrap_or_default();
    let words = event["@message"].as_str().and_then(|message| match event["diagnostic"]["detail"].as_str() {
        _ if !disclosure.shows_text() => without_values(&event, message, disclosure),
        Some(detail) => Some(format!("{message}\n{detail}")),
        None => Some(message.to_owned()),
    });
    words.map_or(vec![None], |words| readable(&words, secrets).lines().map(|line| Some(line.to_owned())).collect())
}

fn without_values(event: &Value, message: &str, disclosure: Disclosure) -> Option<String> {
    let kind = event["type"].as_str()?;
    if !ABOUT_A_RESOURCE.contains(&kind) {
        return ABOUT_THE_RUN.contains(&kind).then(|| message.to_owned());
    }
    let address = ["hook", "change"].iter().find_map(|key| event[key]["resource"]["addr"].as_str())?;
    let words = message.strip_prefix(address)?;
    let is_a_time = |rest: &str| rest.strip_suffix(" elapsed]").is_some_and(|it| it.chars().all(char::is_alphanumeric));
    let words = words.split_once(" [").filter(|(_, rest)| !is_a_time(rest)).map_or(words, |(words, _)| words);
    let address =
        if disclosure == Disclosure::Blocks { INSTANCE_KEY.replace_all(address, "[…]") } else { address.into() };
    Some(format!("{address}{words}"))
}

/// A secret of several lines is found only once they are all there, and its shorter lines are not hidden by themselves.
/// So wherever the text breaks off, it is left out as far as a line that cannot be inside such a secret.
fn text(printed: &Printed, is_shown: bool, secrets: &Secrets) -> Vec<Line> {
    let text = readable(&printed.text, secrets);
    let lines = Vec::from_iter(text.lines());
    let is_outside = |line: &&str| line.trim().chars().count() >= SHORTEST_COPY && !line.contains(HIDDEN);
    let start = if printed.is_cut { lines.iter().position(is_outside).map_or(lines.len(), |at| at + 1) } else { 0 };
    let end = if printed.is_open { lines.iter().rposition(is_outside).unwrap_or_default() } else { lines.len() };
    let shown = lines.iter().enumerate().filter_map(|(at, line)| match is_shown {
        _ if printed.stream == Stream::Init && INIT_PROGRESS.is_match(line) => Some(Some((*line).to_owned())),
        true => (start..end).contains(&at).then(|| Some((*line).to_owned())),
        false => (!line.trim().is_empty()).then_some(None),
    });
    shown.collect()
}

/// Redacts, and removes colours and control characters, which may have kept a secret's halves apart.
fn readable(text: &str, secrets: &Secrets) -> String {
    let text = secrets.redact(text);
    let bare = secrets.redact(&text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), ""));
    let plain = secrets.redact(&text.split('\t').map(strip_ansi_escapes::strip_str).join("\t"));
    // A stray escape swallows the text after it, which may be the middle of a secret.
    if bare.matches(HIDDEN).count() > plain.matches(HIDDEN).count() { bare } else { plain }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn printed(stream: Stream, text: &str) -> Printed {
        Printed { stream, text: text.to_owned(), is_cut: false, is_open: false }
    }

    fn shown(printed: &[Printed], disclosure: Disclosure) -> String {
        let secrets = Secrets::new(["hun\"ter2".to_owned(), "Qa\nQb\nQ-long-line\nQc".to_owned()]);
        lines(printed, disclosure, &secrets).join("\n").replace(HIDDEN, "█")
    }

    #[test]
    fn each_disclosure_shows_more_of_the_engines_output() {
        let event = |kind: &str, words: &str| {
            let address = "a.b[\"k\\\"] [ey\"]";
            json!({ "type": kind, "@message": format!("{address}: {words}"), "hook": { "resource": { "addr": address } } })
        };
        let events = [
            json!({ "type": "version", "@message": "OpenTofu 1.11.5" }),
            event("apply_progress", "Still creating... [1m10s elapsed]"),
            event("provision_progress", "(local-exec): \u{1b}[1mhun\u{1b}[0m\"ter2"),
            event("apply_complete", "Creation complete after 71s [id=i-1 elapsed]"),
            json!({ "type": "diagnostic", "@message": "Error: no", "diagnostic": { "detail": "It is hun\"ter2." } }),
            json!({ "type": "log", "@message": "Emergency state dump", "state": { "a": "VALUE" } }),
        ];
        let all = [
            printed(Stream::Init, "Downloading git::https://x.test?k=v for m...\n- Installing a/b v1.0.0...\n"),
            printed(Stream::Events, &events.iter().join("\n")),
            printed(Stream::After, "hun\u{1b}\"ter2 is deployed\n"),
        ];
        let levels = [Disclosure::Blocks, Disclosure::FromApply];
        insta::assert_snapshot!(levels.map(|level| shown(&all, level)).join("\n\n"), @r#"
        [1 line held back until the run ends]
        - Installing a/b v1.0.0...
        OpenTofu 1.11.5
        a.b[…]: Still creating... [1m10s elapsed]
        [1 line held back until the run ends]
        a.b[…]: Creation complete after 71s
        [3 lines held back until the run ends]

        [1 line held back until the run ends]
        - Installing a/b v1.0.0...
        OpenTofu 1.11.5
        a.b["k\"] [ey"]: Still creating... [1m10s elapsed]
        a.b["k\"] [ey"]: (local-exec): █
        a.b["k\"] [ey"]: Creation complete after 71s [id=i-1 elapsed]
        Error: no
        It is █.
        Emergency state dump
        █ is deployed
        "#);
        assert!(shown(&all, Disclosure::Instances).contains("ey\"]: Creation complete after 71s\n"));
        assert!(shown(&all, Disclosure::Everything).starts_with("Downloading git"));
    }

    #[test]
    fn no_window_shows_part_of_a_secret_of_several_lines() {
        let all = ["first line\n", "the key is Qa\n", "Qb\n", "Q-long-line\n", "Qc and so on\n", "last line\n"];
        for [start, end] in (0..=all.len()).array_combinations() {
            let window = printed(Stream::After, &all[start..end].concat());
            let window = [Printed { is_cut: start > 0, is_open: end < all.len(), ..window }];
            assert!(!shown(&window, Disclosure::Everything).contains('Q'), "{start}..{end}");
        }
        let whole = [printed(Stream::After, &all.concat())];
        assert_eq!(shown(&whole, Disclosure::Everything), "first line\nthe key is █ and so on\nlast line");
    }

    #[test]
    fn the_log_is_bounded_and_keeps_its_end() {
        for line in ["short\n".to_owned(), "x".repeat(LONGEST_LINE) + "\n"] {
            let text = line.repeat(600) + &"y".repeat(LONGEST_LINE + 1) + "\nend\n";
            let log = shown(&[printed(Stream::After, &text)], Disclosure::Everything);
            assert!(log.starts_with("[Earlier lines") && log.ends_with("[1 line held back until the run ends]\nend"));
            assert!(log.lines().count() <= MOST_LINES + 1 && log.len() <= MOST_BYTES + 2 * MOST_LINES);
        }
    }
}
