//! The writer that every part of a report uses, and the attempts to make the report fit its limit.

use super::fit::{Node, Omission, Omissions, Parts};
use super::style::Style;
use super::wording::count;
use crate::plan::Secrets;

pub struct Writer<'a> {
    pub style: Style,
    pub secrets: &'a Secrets,
    pub parts: Parts,
    /// Whether identical changes to different objects share one diff.
    pub shares_diffs: bool,
    /// The most characters that one diff or one error may take, so that it cannot crowd out the rest.
    pub longest_part: usize,
}

impl Writer<'_> {
    /// Text from a plan or a user, redacted and escaped.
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

/// Returns the first of these that fits: the whole report; identical changes sharing one diff; a giant part clipped as
/// well; long parts clipped and others omitted.
///
/// `ending` is given `None` for a whole report, and otherwise what was left out. The result is `None` if even the
/// required parts are too long.
pub fn within<'a>(
    limit: usize,
    style: Style,
    secrets: &Secrets,
    write: impl Fn(&mut Writer) -> Node<'a>,
    ending: impl Fn(Option<&Omissions>) -> String,
) -> Option<String> {
    let draft = |shares_diffs, longest_part| {
        let mut writer = Writer { style, secrets, parts: Parts::new(limit), shares_diffs, longest_part };
        (write(&mut writer), writer.parts)
    };
    let shortened = |omissions: &Omissions| ending(Some(omissions));
    let without_omitting = |shares_diffs, longest_part, ending: &dyn Fn(&Omissions) -> String| {
        let (report, parts) = draft(shares_diffs, longest_part);
        parts.whole(&report, ending)
    };
    without_omitting(false, usize::MAX, &|_| ending(None))
        .or_else(|| without_omitting(true, usize::MAX, &shortened))
        .or_else(|| without_omitting(true, limit / 4 * 3, &shortened))
        .or_else(|| {
            let (report, parts) = draft(true, limit / 5);
            parts.fit(&report, shortened)
        })
}

/// "Shortened to fit. Left out: …".
pub fn shortened_notice(omissions: &Omissions, style: Style) -> String {
    let phrases: Vec<String> = omissions
        .iter()
        .map(|(omission, &number)| match omission {
            Omission::DestructiveName => style.alarm(&format!("the names of {}", count(number, "destructive change"))),
            Omission::Command => style.alarm(&format!("{} that the apply runs", count(number, "command"))),
            Omission::Finding => style.alarm(&count(number, "finding")),
            Omission::FindingDetail => format!("{} of findings, such as a patch", count(number, "detail")),
            Omission::Diff => format!("the diffs of {}", count(number, "change")),
            Omission::DiffEnd => format!("part of {}", count(number, "long diff")),
            Omission::Name => format!("the names of {}", count(number, "non-destructive change")),
            Omission::Section => count(number, "project section"),
            Omission::Row => count(number, "table row"),
            Omission::Diagnostic => count(number, "error or warning message"),
            Omission::DiagnosticDetail => format!("the details of {}", count(number, "message")),
            Omission::Note => count(number, "note"),
            Omission::Drift => count(number, "drifted resource"),
            Omission::Difference => format!("{} from the previous plan", count(number, "difference")),
            Omission::Output => count(number, "output"),
        })
        .collect();
    let lead = style.strong("Shortened to fit.");
    if phrases.is_empty() {
        format!("{lead} Identical changes share one diff.")
    } else {
        format!("{lead} Left out: {}.", phrases.join("; "))
    }
}
