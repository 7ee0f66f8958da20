//! `absolute-path`: a planned value holds the path of the run's own checkout, which differs for every pull request.

use crate::findings::sentences::{finding, list, plural};
use crate::findings::{Evidence, Explained, Prover};
use crate::model::{Finding, FindingKind};
use crate::plan::{Change, Kind, Value};

pub fn find(evidence: &Evidence, _: &mut Explained, _: &mut Prover) -> Option<Finding> {
    let (plan, checkout) = (evidence.successful_plan()?, evidence.checkout.as_deref()?);
    let case = |change: &Change| {
        let after = change.values().after;
        let holding = after.unmarked().attributes().iter().filter(|(_, value)| holds(value, checkout));
        let names: Vec<&str> = holding.map(|(name, _)| name).collect();
        let place = match names.is_empty() {
            true => say!("{} holds", change.address.clone()),
            false => say!("In {}, {} {}", change.address.clone(), list(&names), plural(names.len(), "holds", "hold")),
        };
        say!(
            "{} the path of this run's checkout. Each pull request has another path, so this value changes in every \
             plan.",
            place
        )
    };
    let changes = plan.changes.iter().filter(|change| change.kind != Kind::DataSource && change.may_set(checkout));
    let advice = say!(
        "Use a relative path: `path.module` or `path.root`, without `abspath`, `path.cwd` or `pathexpand`. Where a \
         provider needs an absolute one, list the argument under `ignore_changes`."
    );
    finding(FindingKind::AbsolutePath, Vec::from_iter(changes).into_iter().map(case), advice)
}

fn holds(value: &Value, text: &str) -> bool {
    match value.unmarked() {
        Value::String(own) => own.contains(text),
        other => other.children().any(|child| holds(child, text)),
    }
}
