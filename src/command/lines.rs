//! Finds the lines of a comment that are addressed to furrow.

use comrak::nodes::NodeValue;
use comrak::{Arena, Options};

use super::parse::{COMMENT_LIMIT, PAST_THE_LIMIT, is_command};

/// Enough to tell that a comment holds more than one command.
const MOST_LINES: usize = 2;

/// The text after `furrow` on each line that is addressed to it. Block quotes, code blocks, lists and HTML are
/// skipped, as are sentences such as "furrow is quick". `others` are the repository's `command_words`.
pub fn addressed_lines(comment: &str, bot: &str, others: &[String]) -> Vec<String> {
    let end = match comment.len() > COMMENT_LIMIT {
        true => comment[..comment.floor_char_boundary(COMMENT_LIMIT)].rfind(['\n', '\r']).unwrap_or(0),
        false => comment.len(),
    };
    let (text, unread) = (normalise(&comment[..end]), normalise(&comment[end..]));
    let names = others.iter().map(|word| word.trim_start_matches('/')).chain(["furrow"]);
    let mentions = [bot, bot.trim_end_matches("[bot]")].map(|login| format!("@{login}"));
    let words: Vec<String> = names.flat_map(|name| [name.to_owned(), format!("/{name}")]).chain(mentions).collect();
    if unread.lines().any(|line| after_word(line, &words).is_some()) {
        return vec![PAST_THE_LIMIT.to_owned()];
    }
    let lowered = text.to_lowercase();
    if !words.iter().any(|word| lowered.contains(&word.to_lowercase())) {
        return Vec::new();
    }
    let lines: Vec<&str> = text.lines().collect();
    let arena = Arena::new();
    let mut found = Vec::new();
    for block in comrak::parse_document(&arena, &text, &Options::default()).children() {
        let block = block.data.borrow();
        // Headings count too: Markdown parses the line above an email signature's `--` as a heading.
        if !matches!(&block.value, NodeValue::Paragraph | NodeValue::Heading(_)) {
            continue;
        }
        let own = lines.iter().take(block.sourcepos.end.line).skip(block.sourcepos.start.line - 1);
        found.extend(own.filter_map(|line| after_word(line, &words)));
    }
    found.dedup();
    found.truncate(MOST_LINES);
    found
}

/// Replaces the smart quotes, dashes and special spaces that editors, phones and mail clients insert.
fn normalise(text: &str) -> String {
    let text = text.replace("\r\n", "\n");
    let mut plain = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\r' => plain.push('\n'),
            '\u{feff}' | '\u{200b}' => {}
            '\u{a0}' | '\u{202f}' | '\u{3000}' => plain.push(' '),
            '“' | '”' | '„' => plain.push('"'),
            '‘' | '’' => plain.push('\''),
            '–' | '−' => plain.push('-'),
            '—' => plain.push_str("--"),
            other => plain.push(other),
        }
    }
    plain.trim_start().to_owned()
}

fn after_word(line: &str, words: &[String]) -> Option<String> {
    let line = without_final_punctuation(line.trim());
    let line = line.strip_prefix('`').and_then(|inner| inner.strip_suffix('`')).unwrap_or(line).trim();
    let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let word = word.trim_end_matches([':', ',']);
    let rest = rest.trim();
    // `/furrow …` and `@bot WORD` are always commands. After a bare `furrow`, the rest may be an ordinary sentence.
    let is_meant = word.starts_with('/') || (word.starts_with('@') && !rest.contains(' ')) || is_command(rest);
    (words.iter().any(|known| known.eq_ignore_ascii_case(word)) && is_meant).then(|| rest.to_owned())
}

/// Removes a final `.` or `!`, except in `-d .`, where the dot is a directory, and from an import's id, which may be a
/// DNS name.
fn without_final_punctuation(line: &str) -> &str {
    let bare = line.trim_end_matches(['.', '!']);
    let ends_in_an_id = line.split_whitespace().nth(1).is_some_and(|verb| verb.eq_ignore_ascii_case("import"))
        && line.split_whitespace().rev().take(2).all(|word| !word.starts_with('-'))
        && !bare.ends_with(['`', '"', '\'']);
    let flag = bare.split_whitespace().next_back().unwrap_or_default().trim_end_matches('=');
    let awaits_a_dir = bare.ends_with([' ', '\t', '='])
        && ["-d", "--d", "-dir", "--dir"].iter().any(|known| known.eq_ignore_ascii_case(flag));
    if awaits_a_dir || ends_in_an_id { line.trim_end_matches('!') } else { bare }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(comment: &str) -> Vec<String> {
        addressed_lines(comment, "infra-bot[bot]", &["atlantis".into()])
    }

    #[test]
    fn commands_are_found_as_people_send_them() {
        for comment in [
            "furrow plan",
            "\u{feff}  Furrow   plan \r\n",
            "/FURROW plan.",
            "@infra-bot plan",
            "@Infra-Bot[bot]: plan",
            "`furrow plan`",
            "Atlantis plan",
            "/atlantis plan",
            "furrow\u{a0}plan",
            "Looks fine to me.\r\nfurrow plan\r\nThanks!",
            "furrow plan\n--\nSent from a phone\n\n> furrow apply 0123abcd",
            "furrow plan\nfurrow plan",
        ] {
            assert_eq!(lines(comment), ["plan"], "{comment:?}");
        }
        for (comment, line) in [
            ("furrow aply", "aply"),
            ("furrow import a.b i-1", "import a.b i-1"),
            ("/furrow dance", "dance"),
            ("furrow why prod", "why prod"),
        ] {
            assert_eq!(lines(comment), [line]);
        }
        assert_eq!(lines("furrow destroy —from head"), ["destroy --from head"]);
    }

    #[test]
    fn a_last_full_stop_is_a_directory_only_where_one_is_due() {
        for line in ["plan -d .", "plan --dir .", "plan -d=.", "plan --dir=.", "destroy -d", "destroy -d .."] {
            assert_eq!(lines(&format!("furrow {line}")), [line]);
        }
        assert_eq!(lines("furrow plan -d .!"), ["plan -d ."]);
        assert_eq!(lines("furrow plan -d web."), ["plan -d web"]);
        assert_eq!(lines("furrow import -p dns a.b example.com."), ["import -p dns a.b example.com."]);
        assert_eq!(lines("furrow import a.b example.com. -p dns."), ["import a.b example.com. -p dns"]);
    }

    #[test]
    fn quotes_code_and_prose_are_no_commands() {
        for comment in [
            "> furrow apply",
            "> someone wrote\nfurrow apply",
            "```\nfurrow apply\n```",
            "~~~sh\nfurrow apply\n~~~",
            "Type this:\n\n    furrow apply",
            "<!--\nfurrow apply\n-->",
            "Now type `furrow apply`",
            "furrowed brows all round",
            "furrow is quick today",
            "furrow plans look right to me",
            "furrow plan looks right to me",
            "Furrow rocks!",
            "furrow why is pr-1 red",
            "furrow state is kept on the server",
            "@someone apply",
        ] {
            assert_eq!(lines(comment), [""; 0], "{comment:?}");
        }
    }
}
