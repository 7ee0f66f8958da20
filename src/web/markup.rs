//! Renders reports and logs as HTML, filtered by the search box. All their text is escaped here.

use comrak::nodes::NodeValue;
use comrak::{Arena, Options};
use regex::{Regex, RegexBuilder};

/// A longer log shows its end, and links to the whole.
const LOG_LINES_SHOWN: usize = 2_000;
const LOG_LINE_BYTES: usize = 4_000;
/// In characters. The rest of a longer search is ignored.
const LONGEST_NEEDLE: usize = 500;
/// The only raw HTML that is allowed in a report: its collapsible sections.
const FOLD_TAGS: [&str; 7] =
    ["<details open>", "<details>", "</details>", "<summary>", "</summary>", "<code>", "</code>"];

/// A search that ignores letter case, and highlights its matches. An empty search matches everything.
#[derive(Default)]
pub(super) struct Search {
    needle: Option<Regex>,
    /// How many matches it has marked.
    pub hits: usize,
}

pub(super) struct Log {
    pub html: String,
    /// Earlier lines that are not shown.
    pub left_out: usize,
}

impl Search {
    pub fn new(typed: &str) -> Self {
        let text = regex::escape(&String::from_iter(typed.trim().chars().take(LONGEST_NEEDLE)));
        Self {
            needle: RegexBuilder::new(&text).case_insensitive(true).build().ok().filter(|_| !text.is_empty()),
            hits: 0,
        }
    }

    pub fn is_on(&self) -> bool {
        self.needle.is_some()
    }

    pub fn markdown(&mut self, markdown: &str) -> String {
        let mut options = Options::default();
        (options.extension.table, options.render.escape) = (true, true);
        let arena = Arena::new();
        let root = comrak::parse_document(&arena, markdown, &options);
        for node in root.descendants() {
            let value = &mut node.data_mut().value;
            *value = NodeValue::Raw(match &*value {
                NodeValue::Text(text) => self.marked(text),
                NodeValue::Code(code) => format!("<code>{}</code>", self.marked(&code.literal)),
                NodeValue::CodeBlock(block) if block.info == "diff" => self.diff(&block.literal),
                NodeValue::CodeBlock(block) if block.info == "mermaid" => pre(&self.marked(&arrows(&block.literal))),
                NodeValue::CodeBlock(block) => pre(&self.marked(&block.literal)),
                NodeValue::HtmlBlock(block) if is_fold(&block.literal) => {
                    block.literal.replace("<details>", if self.is_on() { "<details open>" } else { "<details>" })
                }
                _ => continue,
            });
        }
        let mut html = String::new();
        comrak::format_html(root, &options, &mut html).expect("writing to a string cannot fail");
        html
    }

    pub fn log(&mut self, log: &str) -> Log {
        let lines: Vec<&str> = log.lines().filter(|line| self.finds(line)).collect();
        let left_out = lines.len().saturating_sub(LOG_LINES_SHOWN);
        let shown = lines[left_out..].iter().map(|line| {
            let (start, rest) = line.split_at(line.floor_char_boundary(LOG_LINE_BYTES));
            self.marked(start) + if rest.is_empty() { "\n" } else { "…\n" }
        });
        Log { html: shown.collect(), left_out }
    }

    /// Resources are separated by blank lines. A search shows the whole of each resource that matches.
    fn diff(&mut self, diff: &str) -> String {
        let changes: Vec<&str> = diff.split("\n\n").filter(|change| self.finds(change)).collect();
        if changes.is_empty() {
            return "<p class=\"quiet\">No change here matches.</p>".to_owned();
        }
        let shown = changes.join("\n\n");
        let lines = shown.lines().map(|line| {
            let class = match line.as_bytes() {
                [b'+', ..] => "added",
                [b'-', ..] => "removed",
                [b'!', ..] => "changed",
                _ if line.starts_with("    # ") => "named",
                _ => "same",
            };
            format!("<span class=\"{class}\">{}\n</span>", self.marked(line))
        });
        format!("<pre class=\"diff\" tabindex=\"0\"><code>{}</code></pre>", lines.collect::<String>())
    }

    fn finds(&self, text: &str) -> bool {
        self.needle.as_ref().is_none_or(|needle| needle.is_match(text))
    }

    fn marked(&mut self, text: &str) -> String {
        let Some(needle) = &self.needle else { return escaped(text) };
        let (mut html, mut copied) = (String::new(), 0);
        for found in needle.find_iter(text) {
            let (start, end) = (found.start(), found.end());
            html += &format!("{}<mark>{}</mark>", escaped(&text[copied..start]), escaped(&text[start..end]));
            (copied, self.hits) = (end, self.hits + 1);
        }
        html + &escaped(&text[copied..])
    }
}

fn pre(html: &str) -> String {
    format!("<pre tabindex=\"0\">{html}</pre>")
}

fn escaped(text: &str) -> String {
    let mut html = String::new();
    comrak::html::escape(&mut html, text).expect("writing to a string cannot fail");
    html
}

fn is_fold(html: &str) -> bool {
    html.match_indices('<').all(|(at, _)| FOLD_TAGS.iter().any(|tag| html[at..].starts_with(tag)))
}

/// Writes a Mermaid flow chart as lines of `a → b`, because the dashboard has no script to draw it.
fn arrows(chart: &str) -> String {
    let label = |node: &str| {
        let written = chart.lines().find_map(|line| line.trim().strip_prefix(node)?.strip_prefix("[\""))?;
        let mut parts = written.strip_suffix("\"]")?.split('#');
        let start = parts.next()?.to_owned();
        parts.try_fold(start, |text, part| {
            let (number, rest) = part.split_once(';')?;
            Some(format!("{text}{}{rest}", char::from_u32(number.parse().ok()?)?))
        })
    };
    let pairs = chart.lines().filter_map(|line| line.trim().split_once(" --> "));
    pairs.filter_map(|(first, then)| Some(format!("{} → {}\n", label(first)?, label(then)?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_reports_own_folds_pass_as_markup() {
        let html = Search::default().markdown(
            "<details><summary>In <code>a</code></summary>\n\n<details onclick=x>\n\n<script>x</script>\n\n\
             a <b> `<i>` [x](javascript:x)\n\n```diff\n+ <u>\n```\n\n```text\n<s>\n```\n\n</details>\n",
        );
        assert!(
            html.starts_with("<details><summary>In <code>a</code></summary>")
                && html.trim_end().ends_with("</details>")
        );
        for markup in ["<details onclick", "<script", "<b>", "<i>", "<u>", "<s>", "javascript:"] {
            assert!(!html.contains(markup), "{markup} is in {html}");
        }
    }

    #[test]
    fn a_search_keeps_whole_changes_and_the_end_of_a_long_log() {
        let mut search = Search::new(" <é> ");
        let html = search.markdown("```diff\n    # one\n+ a = <É>\n\n    # two\n+ a = 2\n```");
        assert!(html.contains("# one") && html.contains("<mark>&lt;É&gt;</mark>") && !html.contains("two"), "{html}");
        let log = search.log(&"other\nx <É>\n".repeat(LOG_LINES_SHOWN + 3));
        assert_eq!((log.left_out, search.hits, log.html.contains("other")), (3, LOG_LINES_SHOWN + 1, false));
    }

    #[test]
    fn a_flow_chart_reads_as_its_arrows() {
        let chart = "flowchart LR\n  n1[\"a.b#91;0#93;\"]\n  n10[\"c.d ×2\"]\n  n10 --> n1\n";
        assert_eq!(arrows(chart), "c.d ×2 → a.b[0]\n");
    }
}
