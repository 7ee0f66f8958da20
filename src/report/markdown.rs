//! Escapes untrusted text for a comment. All such text must go through here.
//!
//! Whatever the text, it stays inside its code span or fence, starts no line that a forge or furrow would act on, and
//! cannot pose as the command that approves a plan. The caller redacts secrets first, because an escaped or shortened
//! secret is not recognised.

use std::fmt::Write;

/// The most characters that a code span shows. A longer text loses its middle.
const SPAN_CHARS: usize = 240;

/// Parsers give up on very long delimiters (80 backticks for a span), so longer runs are broken.
const LONGEST_BACKTICK_RUN: usize = 15;

const APPROVAL: &str = "furrow apply ";

/// A one-line code span. In a table, use [`cell`].
pub fn code(text: &str) -> String {
    let text = one_line(text);
    let ticks = "`".repeat(longest_backtick_run(&text) + 1);
    if text.trim().is_empty() {
        format!("` {text}`")
    } else if text.starts_with(['`', ' ']) || text.ends_with(['`', ' ']) {
        format!("{ticks} {text} {ticks}")
    } else {
        format!("{ticks}{text}{ticks}")
    }
}

/// A code span for a table, where a bar ends the cell even between backticks.
pub fn cell(text: &str) -> String {
    code(&text.replace('|', "\\u007c"))
}

/// A fenced block, without a final newline. It must start a line, outside any list or quote.
pub fn fence(info: &str, text: &str) -> String {
    let info: String = info.chars().filter(char::is_ascii_alphanumeric).collect();
    let lines = fenced_lines(text);
    let ticks = fence_ticks(longest_backtick_run(&lines));
    format!("{ticks}{info}\n{lines}{ticks}")
}

/// `@login` if that can only mean one user, and otherwise a code span.
pub fn mention(login: &str) -> String {
    let is_plausible = login.len() <= 64
        && login.starts_with(|c: char| c.is_ascii_alphanumeric())
        && login.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        // On GitLab this one notifies the whole project.
        && !login.trim_end_matches(['.', '-', '_']).eq_ignore_ascii_case("all");
    if is_plausible { format!("@{login}") } else { code(login) }
}

/// A code span for use inside an HTML element, where Markdown is not read.
pub(super) fn html_code(text: &str) -> String {
    format!("<code>{}</code>", with_entities(&one_line(text), "&#", |c| "&<>\"'`@".contains(c)))
}

/// A label in a Mermaid diagram, where markup is read.
pub(super) fn mermaid_text(text: &str) -> String {
    with_entities(text, "#", |c| !c.is_alphanumeric() && !" ._-×".contains(c))
}

/// Writes special characters as numeric entities, such as `&#60;`.
fn with_entities(text: &str, prefix: &str, is_special: fn(char) -> bool) -> String {
    text.chars().map(|c| if is_special(c) { format!("{prefix}{};", u32::from(c)) } else { c.to_string() }).collect()
}

/// Escaped text on one line of limited length.
pub(super) fn one_line(text: &str) -> String {
    shorten(&escape(text), SPAN_CHARS)
}

/// Escaped text for the inside of a fence. Every line ends with a newline.
pub(super) fn fenced_lines(text: &str) -> String {
    let mut lines = String::with_capacity(text.len() + 1);
    for line in text.lines() {
        // Some GitLab versions lose track of fences, and then run a line that starts with a slash.
        if (line.starts_with(['/', '@']) && !is_hunk_header(line)) || starts_with_any_case(line, "furrow") {
            lines.push(' ');
        }
        lines.push_str(&escape(line));
        lines.push('\n');
    }
    lines
}

/// Such as `@@ -1,3 +1,4 @@`, which must start its line for a patch to apply.
fn is_hunk_header(line: &str) -> bool {
    let ranges = line.strip_prefix("@@ -").and_then(|rest| rest.strip_suffix(" @@"));
    ranges.is_some_and(|ranges| ranges.chars().all(|c| c.is_ascii_digit() || ", +".contains(c)))
}

/// A fence delimiter that escaped text with this many backticks in a row cannot close.
pub(super) fn fence_ticks(longest_run: usize) -> String {
    "`".repeat((longest_run + 1).clamp(3, LONGEST_BACKTICK_RUN + 1))
}

pub(super) fn longest_backtick_run(text: &str) -> usize {
    if !text.contains('`') {
        return 0;
    }
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}

/// Cuts the middle out, because both ends of an address or an error matter most.
pub(super) fn shorten(text: &str, max_chars: usize) -> String {
    let length = text.chars().count();
    if length <= max_chars {
        return text.to_owned();
    }
    let kept = max_chars.saturating_sub(1) / 2;
    let (head, tail) = (text.chars().take(kept), text.chars().skip(length - kept));
    head.chain(['…']).chain(tail).collect()
}

/// Writes control characters, invisible characters, long runs of backticks and `furrow apply ID` with HCL escapes.
pub(super) fn escape(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    let mut backticks = 0;
    for c in text.chars() {
        backticks = if c == '`' { backticks + 1 } else { 0 };
        let must_escape = match c {
            '`' => backticks % (LONGEST_BACKTICK_RUN + 1) == 0,
            '\t' => false,
            _ => c.is_control() || is_invisible(c),
        };
        let _ = match c {
            _ if !must_escape => safe.write_char(c),
            '\n' => safe.write_str("\\n"),
            '\r' => safe.write_str("\\r"),
            '\0'..='\u{ffff}' => write!(safe, "\\u{:04x}", u32::from(c)),
            _ => write!(safe, "\\U{:08x}", u32::from(c)),
        };
    }
    // This comes last, because an escape can end in the first letter of the phrase.
    break_approvals(safe)
}

fn break_approvals(text: String) -> String {
    let spaces = text.match_indices(' ').map(|(at, _)| at);
    let mut broken = String::new();
    let mut copied = 0;
    for space in spaces.filter(|&space| is_inside_approval(&text, space)) {
        broken = broken + &text[copied..space] + "\\u0020";
        copied = space + 1;
    }
    if copied == 0 { text } else { broken + &text[copied..] }
}

/// Whether the space at this offset is the first one in `furrow apply <plan id>`.
fn is_inside_approval(text: &str, space: usize) -> bool {
    let Some(phrase) = space.checked_sub("furrow".len()).and_then(|start| text.get(start..)) else {
        return false;
    };
    starts_with_any_case(phrase, APPROVAL)
        && phrase.bytes().skip(APPROVAL.len()).take(8).filter(u8::is_ascii_hexdigit).count() == 8
}

fn starts_with_any_case(text: &str, prefix: &str) -> bool {
    text.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
}

/// Characters that have no width, break a line or reverse the writing direction.
fn is_invisible(c: char) -> bool {
    matches!(c,
        '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
        | '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e007f}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_outlasts_the_backticks_in_it() {
        assert_eq!(code("main"), "`main`");
        assert_eq!(code("a `b` c"), "``a `b` c``");
        assert_eq!(code("```"), "```` ``` ````");
        assert_eq!(code(""), "` `");
    }

    #[test]
    fn what_cannot_be_seen_is_spelled_out() {
        assert_eq!(code("a\r\n\x1b\u{202e}b"), r"`a\r\n\u001b\u202eb`");
    }

    #[test]
    fn a_long_span_keeps_both_ends() {
        let span = code(&format!("start{}end", "é".repeat(5000)));
        assert!(span.starts_with("`starté") && span.ends_with("éend`"));
        assert!(span.chars().count() <= SPAN_CHARS + 2);
    }

    #[test]
    fn no_fenced_line_can_act() {
        assert_eq!(
            fence("text", "```\r\n/close\n\r/merge\n@bot up\nFurrow apply 0123abcd"),
            "````text\n```\n /close\n\\r/merge\n @bot up\n Furrow\\u0020apply 0123abcd\n````"
        );
    }

    #[test]
    fn a_patch_keeps_its_hunk_headers() {
        assert_eq!(fence("diff", "@@ -1,2 +1 @@\n@@ -@bot @@"), "```diff\n@@ -1,2 +1 @@\n @@ -@bot @@\n```");
    }

    #[test]
    fn an_escape_cannot_complete_an_approval() {
        assert_eq!(code("\x1furrow apply 0123abcd"), r"`\u001furrow\u0020apply 0123abcd`");
    }

    #[test]
    fn a_command_without_a_plan_id_is_left_readable() {
        assert_eq!(code("furrow apply -p web"), "`furrow apply -p web`");
    }

    #[test]
    fn only_one_user_can_be_mentioned() {
        assert_eq!(mention("maya.k-2"), "@maya.k-2");
        for login in ["all", "ALL.", "acme/team", "renovate[bot]", "a b", ""] {
            assert_eq!(mention(login), code(login));
        }
    }
}
