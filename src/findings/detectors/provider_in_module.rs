//! `provider-in-module`: a pull request adds a `provider` block to a child module. Removing that module later would
//! cause `missing-provider`.

use std::collections::BTreeSet;

use super::missing_provider;
use crate::findings::sentences::{finding, list};
use crate::findings::{Evidence, Explained, Prover};
use crate::model::{Finding, FindingKind, Purpose};

pub fn find(evidence: &Evidence, _: &mut Explained, _: &mut Prover) -> Option<Finding> {
    let is_proposed = evidence.operation.purpose == Purpose::Proposal && !evidence.operation.destroy;
    let may_have_any = is_proposed && evidence.plan.as_ref()?.has_module_providers;
    let modules = evidence.source.as_ref().filter(|_| may_have_any)?.modules();
    let old_modules = evidence.before.as_ref().map(|before| before.modules()).unwrap_or_default();
    let mut seen = BTreeSet::new();
    let mut cases = Vec::new();
    for (calls, module) in modules.iter().filter(|(calls, _)| !calls.is_empty()) {
        let is_new = |provider: &String| {
            let mut same = old_modules.iter().filter(|(old_calls, old)| old_calls == calls || old.dir == module.dir);
            !same.any(|(_, old)| old.block(provider).is_some())
        };
        let added: Vec<String> = module.blocks("provider").map(|(_, block)| block.address()).filter(is_new).collect();
        if !added.is_empty() && !missing_provider::is_stub(&modules, calls) && seen.insert(&module.dir) {
            cases.push(say!(
                "{} now configures the provider {} itself. If you remove the module later, its `provider` block goes \
                 with it, and its resources cannot be destroyed without that block.",
                calls.join("."),
                list(added.iter().map(|provider| provider.trim_start_matches("provider."))),
            ));
        }
    }
    let advice =
        say!("Move the `provider` block to the root module, and pass it in with the module's `providers` argument.");
    finding(FindingKind::ProviderInModule, cases.into_iter(), advice)
}
