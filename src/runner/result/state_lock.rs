//! Finds out who holds a state's lock, from the engine's refusal to take it.

use std::path::Path;

use crate::model::{StateLock, StateStorage};
use crate::plan::{Diagnostic, Secrets};
use crate::runner::files::read_redacted;
use crate::runner::invocation::Stage;
use crate::runner::spec::RunSpec;

const REFUSAL: &str = "Error acquiring the state lock";
const FIELD_LIMIT: usize = 200;

/// Always `None` for a local state, whose lock ends with its process and cannot be forced.
pub fn found(control: &Path, spec: &RunSpec, diagnostics: &[Diagnostic], secrets: &Secrets) -> Option<StateLock> {
    let probed = read_redacted(&Stage::Probe.file(control, "err"), secrets);
    let refusals = diagnostics.iter().filter(|one| one.summary.contains(REFUSAL)).map(|one| one.detail.as_str());
    let mut texts = refusals.chain(probed.split_once(REFUSAL).map(|(_, detail)| detail));
    texts.find_map(parse).filter(|_| spec.source.storage != StateStorage::Local)
}

pub fn parse(detail: &str) -> Option<StateLock> {
    let (message, info) = detail.split_once("Lock Info:")?;
    let field = |name: &str| info.lines().find_map(|line| line.trim().strip_prefix(name)).map(str::trim);
    // With the http backend, Terraform names the holder in the message and then describes its own attempt.
    let named = message.split_once("ID=").and_then(|(_, rest)| rest.split_whitespace().next());
    let id = named.or(field("ID:")).filter(|id| (1..=FIELD_LIMIT).contains(&id.len()))?;
    let holder = |name| field(name).filter(|_| field("ID:") == Some(id));
    let created = holder("Created:").and_then(|time| {
        let mut parts = time.split(' ');
        format!("{}T{}{}", parts.next()?, parts.next()?, parts.next()?).parse::<jiff::Timestamp>().ok()
    });
    Some(StateLock {
        id: id.to_owned(),
        who: holder("Who:").unwrap_or_default().chars().take(FIELD_LIMIT).collect(),
        // Go prints the year 1 for a time that is not known.
        created: created.filter(|time| time.as_second() > 0),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const INFO: &str = "Lock Info:\n  ID:        abc-1\n  Path:      \n  Operation: OperationTypeApply\n  Who:       \
         me@host\n  Version:   \n  Created:   2026-12-25 15:00:00.123 +0000 UTC\n  Info:      \n";

    #[test]
    fn the_holder_is_read_and_never_taken_for_the_one_who_asked() {
        let held =
            StateLock { id: "abc-1".into(), who: "me@host".into(), created: "2026-12-25T15:00:00.123Z".parse().ok() };
        assert_eq!(parse(&format!("Error message: ConditionalCheckFailedException\n{INFO}")), Some(held));
        assert_eq!(
            parse(&format!("Error message: HTTP remote state already locked: ID=other\n{INFO}")),
            Some(StateLock { id: "other".into(), who: String::new(), created: None })
        );
        assert_eq!(parse("Error message: HTTP remote state endpoint invalid auth"), None);
    }
}
