//! What every part of a report is written with, and the loop that makes the whole fit.

use super::fit::{Loss, Losses, Node, Parts};
use super::style::Style;
use super::wording::count;
use crate::plan::Secrets;

pub struct Writer<'a> {
    pub style: Style,
    pub secrets: &'a Secrets,
    pub parts: Parts,
    /// Whether changes that do the same to different objects share one diff.
    pub folds: bool,
    /// The most characters that one diff or one error may take, so that it cannot crowd out the rest.
    pub longest_part: usize,
}

impl Writer<'_> {
    /// Text from a plan or a user, redacted and inert.
    pub fn code(&self, text: &str) -> String {
        self.style.code(&self.secrets.redact(text))
    }

    /// A paragraph with a label. One item shares the label's line; several make a list under it.
    pub fn labelled<'n>(&self, label: &str, items: Vec<Node<'n>>, is_single: bool) -> Node<'n> {
        let opening = format!("{label}{}", if is_single { " " } else { "\n" });
        Node::list([opening, "\n".to_owned()], items, |more| format!("- … and {more} more\n"))
    }
}

/// One item for [`Writer::labelled`].
pub fn item(text: &str, is_single: bool) -> String {
    format!("{}{text}\n", if is_single { "" } else { "- " })
}

/// Writes the first of these that fits: the whole report; with like changes folded; with one giant
/// part clipped; with long parts clipped and others shed.
///
/// `ending` is given `None` for a whole report, and otherwise what was left out. The result is
/// `None` if even the parts that cannot be shed are too long.
pub fn within<'a>(
    limit: usize,
    style: Style,
    secrets: &Secrets,
    write: impl Fn(&mut Writer) -> Node<'a>,
    ending: impl Fn(Option<&Losses>) -> String,
) -> Option<String> {
    let draft = |folds, longest_part| {
        let mut writer = Writer { style, secrets, parts: Parts::new(limit), folds, longest_part };
        (write(&mut writer), writer.parts)
    };
    let shortened = |losses: &Losses| ending(Some(losses));
    let unshed = |folds, longest_part, ending: &dyn Fn(&Losses) -> String| {
        let (report, parts) = draft(folds, longest_part);
        parts.whole(&report, ending)
    };
    unshed(false, usize::MAX, &|_| ending(None))
        .or_else(|| unshed(true, usize::MAX, &shortened))
        .or_else(|| unshed(true, limit / 4 * 3, &shortened))
        .or_else(|| {
            let (report, parts) = draft(true, limit / 5);
            parts.fit(&report, shortened)
        })
}

/// "Shortened to fit. Left out: …".
pub fn apology(losses: &Losses, style: Style) -> String {
    let phrases: Vec<String> = losses
        .iter()
        .map(|(loss, &number)| match loss {
            Loss::DestructiveName => style.alarm(&format!("the names of {}", count(number, "destructive change"))),
            Loss::Command => style.alarm(&format!("{} that the apply runs", count(number, "command"))),
            Loss::Finding => style.alarm(&count(number, "finding")),
            Loss::FindingDetail => format!("{} of findings, such as a patch", count(number, "detail")),
            Loss::Diff => format!("the diffs of {}", count(number, "change")),
            Loss::DiffEnd => format!("part of {}", count(number, "long diff")),
            Loss::Name => format!("the names of {}", count(number, "non-destructive change")),
            Loss::Section => count(number, "project section"),
            Loss::Row => count(number, "table row"),
            Loss::Diagnostic => count(number, "error or warning message"),
            Loss::DiagnosticDetail => format!("the details of {}", count(number, "message")),
            Loss::Note => count(number, "note"),
            Loss::Drift => count(number, "drifted resource"),
            Loss::Difference => format!("{} from the previous plan", count(number, "difference")),
            Loss::Output => count(number, "output"),
        })
        .collect();
    let lead = style.strong("Shortened to fit.");
    if phrases.is_empty() {
        format!("{lead} Identical changes share one diff.")
    } else {
        format!("{lead} Left out: {}.", phrases.join("; "))
    }
}
