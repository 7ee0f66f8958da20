//! `missing-provider`: a provider block was removed together with the objects that it made.

pub(super) mod stub;

use std::collections::{BTreeMap, BTreeSet};

use super::address::Address;
use super::changes::with_action;
use super::prose::{agreeing, finding, list};
use super::source::Module;
use super::{Explained, Lab, Note, Scene};
use crate::model::{Finding, FindingKind, Fix, Prose};
use crate::plan::Action;

/// A provider configuration that the state names and the source lacks.
struct Missing<'a> {
    /// The address of the module that held it; empty for the root.
    module: &'a str,
    /// Such as `aws.west`.
    provider: String,
    stranded: BTreeSet<String>,
}

impl Missing<'_> {
    fn calls(&self) -> Vec<&str> {
        let address = Address::parse(self.module);
        address.calls(if self.module.is_empty() { 0 } else { address.steps.len() })
    }
}

pub fn find(scene: &Scene, _: &mut Explained, lab: &mut Lab) -> Option<Finding> {
    let missing = missing(scene);
    let advice = say!(
        "Put the `provider` block back. If its module was removed, keep a module of the same name that holds \
                 only that block. Apply to destroy the resources, and then remove the block."
    );
    let found = finding(FindingKind::MissingProvider, missing.iter().map(explain), advice)?;
    Some(Finding { alternative: targeted_destroy(scene, &missing), fix: fix(scene, &missing, lab), ..found })
}

fn missing<'a>(scene: &Scene<'a>) -> Vec<Missing<'a>> {
    let mut named: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    for (object, provider) in scene.errors("Provider configuration not present").filter_map(parties) {
        named.entry(provider).or_default().insert(object.to_owned());
    }
    let all = named.into_iter().filter_map(|(address, reported)| {
        let (module, rest) = address.split_once("provider[\"")?;
        let (origin, alias) = rest.split_once("\"]")?;
        // The engine may stop at the first few, and the state knows them all.
        let made = scene.resources.iter().filter(|resource| resource.provider == address);
        let recorded: BTreeSet<String> = made.map(|resource| resource.address()).collect();
        Some(Missing {
            module: module.trim_end_matches('.'),
            provider: format!("{}{alias}", origin.rsplit('/').next().unwrap_or(origin)),
            stranded: if recorded.is_empty() { reported } else { recorded },
        })
    });
    all.collect()
}

/// The orphan and the provider configuration that the error's detail names. A resource that is still in
/// the source, and misspells an alias, has the same error without `(orphan)`.
fn parties(detail: &str) -> Option<(&str, &str)> {
    let (object, rest) =
        detail.strip_prefix("To work with ")?.split_once(" its original provider configuration at ")?;
    Some((object.rsplit_once(" (")?.0, rest.split_once(" is required")?.0))
}

fn explain(missing: &Missing) -> Prose {
    let holder = if missing.module.is_empty() { say!("The root module") } else { say!("{}", missing.module) };
    say!(
        "{} configured the provider {}. This change removes that `provider` block together with {}. A \
                 resource cannot be destroyed without its provider configuration, so the plan fails.",
        holder,
        &missing.provider,
        list(&missing.stranded),
    )
}

/// The other way out, for modules whose call is gone.
fn targeted_destroy(scene: &Scene, missing: &[Missing]) -> Option<Prose> {
    let source = scene.source.filter(|_| scene.before.is_some())?;
    let removed_call = |missing: &Missing<'_>| {
        let address = Address::parse(missing.module);
        let step = (0..missing.calls().len()).find(|step| source.block(&address, *step).is_none())?;
        Some(address.up_to_name(step).to_owned())
    };
    let targets: BTreeSet<String> = missing.iter().map(removed_call).collect::<Option<_>>()?;
    let is_inside =
        |address: &str| targets.iter().any(|target| Address::parse(address).is_within(&Address::parse(target)));
    let dependents = scene.resources.iter().filter(|resource| resource.dependencies().any(|other| is_inside(other)));
    let outside: Vec<String> =
        dependents.map(|resource| resource.address()).filter(|address| !is_inside(address)).collect();
    let flags: String = targets.iter().map(|target| format!(" -target={target}")).collect();
    Some(say!(
        "Or comment {}. That plans from the base branch, where the module still exists, and includes \
                 everything that depends on the module{}.",
        format!("furrow destroy{flags}"),
        if outside.is_empty() {
            say!(". The state shows no such resource outside it")
        } else {
            say!(": it would also destroy {}", list(&outside))
        },
    ))
}

fn fix(scene: &Scene, missing: &[Missing], lab: &mut Lab) -> Option<Fix> {
    let places: BTreeSet<Vec<&str>> = missing.iter().map(Missing::calls).collect();
    let edits = stub::edits(scene.source?, scene.before?, &places)?;
    let summary =
        say!("Keep only the `provider` block until its resources are destroyed. furrow will say when you can \
                 remove it.");
    let stranded: BTreeSet<&str> = missing.iter().flat_map(|one| &one.stranded).map(String::as_str).collect();
    lab.prove(None, edits, summary, |fixed| {
        let is_stranded = |address: &String| Address::parse(address).prefixes().any(|outer| stranded.contains(outer));
        fixed.changes().iter().any(|change| is_stranded(&change.address))
    })
}

/// Whether the module at these calls, with all that it calls, configures a provider and does nothing else.
pub fn is_stub(modules: &[(Vec<String>, Module)], calls: &[String]) -> bool {
    let inside: Vec<_> = modules.iter().filter(|(own, _)| own.starts_with(calls)).collect();
    let count = |kind: &str| inside.iter().map(|(_, module)| module.blocks(kind).count()).sum::<usize>();
    let calls_are_local = count("module") + 1 == inside.len();
    count("provider") > 0 && count("resource") + count("output") == 0 && calls_are_local
}

/// Says when a stub, or a provider block that a fix put back, has done its job.
pub fn stubs(scene: &Scene) -> Option<Note> {
    let is_whole = scene.task.is_some_and(|task| !task.is_partial() && !task.destroy);
    let (plan, source) = (scene.sound_plan().filter(|_| is_whole)?, scene.source?);
    if !plan.has_module_providers() && !source.mentions(stub::MARK) {
        return None;
    }
    let modules = source.modules();
    let mut spent: Vec<Prose> = Vec::new();
    let mut stubs: Vec<&[String]> = Vec::new();
    for (calls, module) in &modules {
        if stubs.iter().any(|outer| calls.starts_with(outer)) {
            continue;
        }
        if !calls.is_empty() && module.blocks("resource").next().is_none() && is_stub(&modules, calls) {
            stubs.push(calls);
            spent.push(say!("the stub {} and its directory {}", calls.join("."), &module.dir));
        } else {
            let restored = module.blocks("provider").filter(|(file, block)| file.line_above(&block.span) == stub::MARK);
            spent.extend(restored.map(|(file, block)| say!("the block {} in {}", block.address(), &file.path)));
        }
    }
    let (number, named) = (spent.len(), list(spent));
    let can_go = say!("No resource needs {} any more: you can remove {} now.", named.clone(), agreeing(number, "it", "them"));
    let note = match with_action(plan, Action::Delete).next() {
        Some(_) => {
            Note { now: say!("Once this plan is applied, and not before, remove {}.", named), next: Some(can_go) }
        }
        None => Note { now: can_go.clone(), next: Some(can_go) },
    };
    (number > 0).then_some(note)
}
