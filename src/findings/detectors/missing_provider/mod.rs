//! `missing-provider`: a `provider` block was removed together with the resources that need it to be destroyed.

pub mod stub;

use std::collections::{BTreeMap, BTreeSet};

use crate::findings::changes::with_action;
use crate::findings::sentences::{finding, list, plural};
use crate::findings::source::Module;
use crate::findings::{Evidence, Explained, Note, Prover};
use crate::model::{Finding, FindingKind, Fix, Prose};
use crate::plan::{Action, Address};

/// A provider configuration that the state names and the source lacks.
struct Missing<'a> {
    /// The address of the module that held it; empty for the root.
    module: &'a str,
    /// Such as `aws.west`.
    provider: String,
    orphans: BTreeSet<String>,
}

impl Missing<'_> {
    fn calls(&self) -> Vec<&str> {
        let address = Address::parse(self.module);
        address.calls(if self.module.is_empty() { 0 } else { address.segments.len() })
    }
}

pub fn find(evidence: &Evidence, _: &mut Explained, prover: &mut Prover) -> Option<Finding> {
    let missing = missing(evidence);
    let advice = say!(
        "Put the `provider` block back. If its module was removed, keep a module of the same name that holds only \
         that block. Apply to destroy the resources, and then remove the block."
    );
    let found = finding(FindingKind::MissingProvider, missing.iter().map(explain), advice)?;
    Some(Finding { alternative: targeted_destroy(evidence, &missing), fix: fix(evidence, &missing, prover), ..found })
}

fn missing(evidence: &Evidence) -> Vec<Missing<'_>> {
    let mut named: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    for (object, provider) in evidence.errors("Provider configuration not present").filter_map(parse_error) {
        named.entry(provider).or_default().insert(object.to_owned());
    }
    let all = named.into_iter().filter_map(|(address, reported)| {
        let (module, rest) = address.split_once("provider[\"")?;
        let (source, alias) = rest.split_once("\"]")?;
        // The engine may report only the first few resources, but the state lists them all.
        let made = evidence.resources.iter().filter(|resource| resource.provider == address);
        let recorded: BTreeSet<String> = made.map(|resource| resource.address.clone()).collect();
        Some(Missing {
            module: module.trim_end_matches('.'),
            provider: format!("{}{alias}", source.rsplit('/').next().unwrap_or(source)),
            orphans: if recorded.is_empty() { reported } else { recorded },
        })
    });
    all.collect()
}

/// Parses the orphaned resource and its provider configuration out of the error. A resource that is still in the source
/// but misspells an alias gets the same error without `(orphan)`, and is skipped.
fn parse_error(detail: &str) -> Option<(&str, &str)> {
    let (object, rest) =
        detail.strip_prefix("To work with ")?.split_once(" its original provider configuration at ")?;
    Some((object.rsplit_once(" (")?.0, rest.split_once(" is required")?.0))
}

fn explain(missing: &Missing) -> Prose {
    let holder = if missing.module.is_empty() { say!("The root module") } else { say!("{}", missing.module) };
    say!(
        "{} configured the provider {}. This change removes that `provider` block together with {}. A resource cannot \
         be destroyed without its provider configuration, so the plan fails.",
        holder,
        &missing.provider,
        list(&missing.orphans),
    )
}

/// Suggests `furrow destroy -target` as an alternative, if every missing provider was in a removed module.
fn targeted_destroy(evidence: &Evidence, missing: &[Missing]) -> Option<Prose> {
    let source = evidence.source.as_ref().filter(|_| evidence.before.is_some())?;
    let removed_call = |missing: &Missing<'_>| {
        let address = Address::parse(missing.module);
        let segment = (0..missing.calls().len()).find(|segment| source.block(&address, *segment).is_none())?;
        Some(address.up_to_name(segment).to_owned())
    };
    let targets: BTreeSet<String> = missing.iter().map(removed_call).collect::<Option<_>>()?;
    let is_inside =
        |address: &str| targets.iter().any(|target| Address::parse(address).is_within(&Address::parse(target)));
    let dependents =
        evidence.resources.iter().filter(|resource| resource.depends_on.iter().any(|other| is_inside(other)));
    let outside: Vec<_> = dependents.map(|resource| &resource.address).filter(|address| !is_inside(address)).collect();
    let flags: String = targets.iter().map(|target| format!(" -target={target}")).collect();
    Some(say!(
        "Or comment {}. That plans from the base branch, where the module still exists, and includes everything that \
         depends on the module{}.",
        format!("furrow destroy{flags}"),
        if outside.is_empty() {
            say!(". The state shows no such resource outside it")
        } else {
            say!(": it would also destroy {}", list(&outside))
        },
    ))
}

fn fix(evidence: &Evidence, missing: &[Missing], prover: &mut Prover) -> Option<Fix> {
    let places: BTreeSet<Vec<&str>> = missing.iter().map(Missing::calls).collect();
    let edits = stub::edits(evidence.source.as_ref()?, evidence.before.as_ref()?, &places)?;
    let summary = say!(
        "Keep only the `provider` block until its resources are destroyed. furrow will say when you can remove it."
    );
    let orphans: BTreeSet<&str> = missing.iter().flat_map(|one| &one.orphans).map(String::as_str).collect();
    prover.prove(edits, summary, |fixed| {
        let is_orphan = |address: &String| Address::parse(address).prefixes().any(|outer| orphans.contains(outer));
        fixed.changes.iter().any(|change| is_orphan(&change.address))
    })
}

/// Whether the module is a stub: it and its child modules configure a provider, and have no resources or outputs.
pub fn is_stub(modules: &[(Vec<String>, Module)], calls: &[String]) -> bool {
    let inside: Vec<_> = modules.iter().filter(|(own, _)| own.starts_with(calls)).collect();
    let count = |kind: &str| inside.iter().map(|(_, module)| module.blocks(kind).count()).sum::<usize>();
    let calls_are_local = count("module") + 1 == inside.len();
    count("provider") > 0 && count("resource") + count("output") == 0 && calls_are_local
}

/// Tells the author when a stub, or a `provider` block that a fix restored, can be removed.
pub fn stubs(evidence: &Evidence) -> Option<Note> {
    let is_whole = !evidence.operation.is_partial() && !evidence.operation.destroy;
    let (plan, source) = (evidence.successful_plan().filter(|_| is_whole)?, evidence.source.as_ref()?);
    if !plan.has_module_providers && !source.mentions(stub::MARK) {
        return None;
    }
    let modules = source.modules();
    let mut removable: Vec<Prose> = Vec::new();
    let mut stubs: Vec<&[String]> = Vec::new();
    for (calls, module) in &modules {
        if stubs.iter().any(|outer| calls.starts_with(outer)) {
            continue;
        }
        if !calls.is_empty() && module.blocks("resource").next().is_none() && is_stub(&modules, calls) {
            stubs.push(calls);
            removable.push(say!("the stub {} and its directory {}", calls.join("."), &module.dir));
        } else {
            let restored = module.blocks("provider").filter(|(file, block)| file.line_above(&block.span) == stub::MARK);
            removable.extend(restored.map(|(file, block)| say!("the block {} in {}", block.address(), &file.path)));
        }
    }
    let (number, named) = (removable.len(), list(removable));
    let can_go =
        say!("No resource needs {} any more: you can remove {} now.", named.clone(), plural(number, "it", "them"));
    let note = match with_action(plan, Action::Delete).next() {
        Some(_) => {
            Note { now: say!("Once this plan is applied, and not before, remove {}.", named), next: Some(can_go) }
        }
        None => Note { now: can_go.clone(), next: Some(can_go) },
    };
    (number > 0).then_some(note)
}
