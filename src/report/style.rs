//! Formats text as Markdown or for a terminal. A block ends with a blank line in both.

use std::borrow::Cow;

use super::markdown;

const BOLD: &str = "1";
const RED: &str = "31";
const GREEN: &str = "32";
const YELLOW: &str = "33";
const CYAN: &str = "36";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Markdown,
    Terminal { colour: bool },
}

impl Style {
    pub const PLAIN: Self = Self::Terminal { colour: false };

    /// Untrusted text, within a line.
    pub fn code(self, text: &str) -> String {
        if self == Self::Markdown { markdown::code(text) } else { markdown::one_line(text) }
    }

    /// Untrusted text, within a row of a table.
    pub fn cell(self, text: &str) -> String {
        if self == Self::Markdown { markdown::cell(text) } else { markdown::one_line(text) }
    }

    /// Untrusted text, within the title of a [`Self::collapsible`].
    pub fn title_code(self, text: &str) -> String {
        if self == Self::Markdown { markdown::html_code(text) } else { markdown::one_line(text) }
    }

    pub fn link(self, plain_url: &str) -> String {
        match self {
            Self::Markdown => format!("<{plain_url}>"),
            Self::Terminal { .. } => plain_url.to_owned(),
        }
    }

    pub fn strong(self, text: &str) -> String {
        match self {
            Self::Markdown => format!("**{text}**"),
            Self::Terminal { .. } => self.paint(BOLD, text),
        }
    }

    pub fn alarm(self, text: &str) -> String {
        match self {
            Self::Markdown => self.strong(text),
            Self::Terminal { .. } => self.paint(&format!("{BOLD};{RED}"), text),
        }
    }

    pub fn heading(self, level: usize, text: &str) -> String {
        match self {
            Self::Markdown => format!("{} {text}\n\n", "#".repeat(level)),
            Self::Terminal { .. } => self.strong(text) + "\n\n",
        }
    }

    /// The text before and after a part that the reader can collapse.
    pub fn collapsible(self, title: &str, is_open: bool) -> [String; 2] {
        match self {
            Self::Markdown => {
                let open = if is_open { " open" } else { "" };
                [format!("<details{open}><summary>{title}</summary>\n\n"), "</details>\n\n".to_owned()]
            }
            Self::Terminal { .. } => [self.heading(4, title), String::new()],
        }
    }

    /// What goes before and after lines of a diff that hold at most this many backticks in a row.
    pub fn diff_fence(self, backticks: usize) -> [String; 2] {
        let ticks = markdown::fence_ticks(backticks);
        match self {
            Self::Markdown => [format!("{ticks}diff\n"), format!("{ticks}\n\n")],
            Self::Terminal { .. } => [String::new(), "\n".to_owned()],
        }
    }

    /// Colours lines by their first column, as a forge does.
    pub fn diff<'a>(self, lines: Cow<'a, str>) -> Cow<'a, str> {
        if self != (Self::Terminal { colour: true }) {
            return lines;
        }
        let coloured = lines.lines().map(|line| match line.as_bytes() {
            [b'+', ..] => self.paint(GREEN, line) + "\n",
            [b'-', ..] => self.paint(RED, line) + "\n",
            [b'!', ..] => self.paint(YELLOW, line) + "\n",
            [b' ', b'<', ..] => self.paint(CYAN, line) + "\n",
            _ => format!("{line}\n"),
        });
        Cow::Owned(coloured.collect())
    }

    /// Untrusted text, as a block.
    pub fn verbatim(self, text: &str) -> String {
        match self {
            Self::Markdown => markdown::fence("text", text) + "\n\n",
            Self::Terminal { .. } => {
                let lines = markdown::fenced_lines(text);
                lines.lines().map(|line| format!("    {line}\n")).collect::<String>() + "\n"
            }
        }
    }

    fn paint(self, codes: &str, text: &str) -> String {
        match self {
            Self::Terminal { colour: true } => format!("\x1b[{codes}m{text}\x1b[0m"),
            _ => text.to_owned(),
        }
    }
}
