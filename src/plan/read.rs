//! Turns the output of `show -json PLAN` into a [`Plan`].
//!
//! Fields that furrow does not know are skipped. A change that it cannot read fails the whole plan,
//! because a report that leaves a change out is worse than none.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::configuration::{BlockConfigs, Configuration, NamedValue, Snapshot};
use super::raw_values::{RawSide, RawValues};
use super::secrets::MarkedTexts;
use super::{
    Action, Change, Drift, FailedCheck, Kind, PathStep, Plan, PlanError, Reason, Secrets, change, digest, input,
    remote_states,
};

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a, Entry: Deserialize<'de>"))]
struct RawPlan<'a, Entry = ResourceEntry> {
    format_version: String,
    resource_changes: Option<Vec<Entry>>,
    resource_drift: Option<Vec<Entry>>,
    action_invocations: Option<Vec<&'a RawValue>>,
    output_changes: Option<BTreeMap<String, &'a RawValue>>,
    variables: Option<BTreeMap<String, NamedValue<'a>>>,
    configuration: Option<Configuration<'a>>,
    planned_values: Option<Snapshot<'a>>,
    prior_state: Option<PriorState<'a>>,
    checks: Option<Vec<Check>>,
    errored: Option<bool>,
    complete: Option<bool>,
}

/// `None` for a resource that never enters the state.
struct ResourceEntry(Option<Change>);

impl<'de> Deserialize<'de> for ResourceEntry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Resource::deserialize(deserializer).map(resource).map(Self)
    }
}

#[derive(Deserialize)]
struct PriorState<'a> {
    #[serde(borrow, default)]
    values: Snapshot<'a>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Resource<'a> {
    address: String,
    previous_address: Option<String>,
    mode: Option<String>,
    #[serde(rename = "type", default)]
    type_name: String,
    #[serde(default)]
    name: String,
    index: Option<PathStep>,
    deposed: Option<String>,
    #[serde(default)]
    provider_name: String,
    action_reason: Option<String>,
    change: RawChange<'a>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct RawChange<'a> {
    actions: Vec<String>,
    replace_paths: Option<Vec<Vec<PathStep>>>,
    importing: Option<Import>,
    before: Option<&'a RawValue>,
    before_sensitive: Option<&'a RawValue>,
    after: Option<&'a RawValue>,
    after_unknown: Option<&'a RawValue>,
    after_sensitive: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Import {
    #[serde(default)]
    id: String,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Invocation<'a> {
    address: String,
    #[serde(rename = "type", default)]
    type_name: String,
    #[serde(default)]
    name: String,
    lifecycle_action_trigger: Option<Trigger>,
    config_values: Option<&'a RawValue>,
    config_unknown: Option<&'a RawValue>,
    config_sensitive: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Trigger {
    triggering_resource_address: String,
    action_trigger_event: String,
}

/// A checked object, or one of its instances.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Check {
    address: CheckAddress,
    status: String,
    instances: Vec<Check>,
    problems: Vec<Problem>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CheckAddress {
    to_display: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Problem {
    message: String,
}

pub fn plan(bytes: &[u8], known: &Secrets) -> Result<Plan, PlanError> {
    let text = input::decode(bytes)?;
    let mut raw_plan = RawPlan::read(&text).or_else(|error| check_entries(&text).and(Err(error)))?;

    let (mut reader, mut secrets) = (Reader::default(), known.clone());
    raw_plan
        .add_secrets(&mut secrets, &mut reader.marked)
        .map_err(|error| PlanError::malformed("a sensitive value", &error))?;
    let has_configuration = raw_plan.configuration.is_some();
    let has_lookups = raw_plan.configuration.as_ref().is_none_or(|it| it.root_module.has_lookups());
    let has_module_providers = raw_plan.configuration.as_ref().is_some_and(Configuration::has_module_providers);
    let with_logins =
        raw_plan.configuration.as_ref().map(Configuration::providers_with_read_logins).unwrap_or_default();
    raw_plan.configuration.take().unwrap_or_default().root_module.collect_block_configs("", &mut reader.arguments);

    let mut changes =
        reader.list("resource_changes", raw_plan.resource_changes.take(), |ResourceEntry(change)| Ok(change))?;
    // Taken now, because reading the drift below would add to both.
    let (unchanged, changes_objects) = (std::mem::take(&mut reader.unchanged), reader.has_existing_objects);
    if raw_plan.format_version.starts_with('1') {
        mark_destroy_plan(&mut changes);
    }
    changes.extend(reader.list("action_invocations", raw_plan.action_invocations.take(), invocation)?);
    reader.add_outputs(&raw_plan, &mut changes)?;
    let drifted = |entry: ResourceEntry| Ok(entry.0.map(|change| Change { drift: Some(Drift::Recorded), ..change }));
    let refreshed = reader.list("resource_drift", raw_plan.resource_drift, drifted)?;
    let [drift, filled_in] = change::changed_and_filled_in(&refreshed, &changes);
    let errored = raw_plan.errored.unwrap_or(false);
    let prior = raw_plan.prior_state.map(|state| state.values).unwrap_or_default();
    let objects = prior.objects();
    let holds_login = changes.iter().any(|change| with_logins.contains(&change.provider)) && prior.has_data_sources();
    // One that waits for another resource is read at apply, but its backend may be known already.
    let deferred = changes.iter().filter(|change| change.type_name == remote_states::TYPE);
    let deferred = deferred.filter_map(|change| remote_states::read(serde_json::from_str(change.raw.after()?).ok()?));
    reader.marked.add_to(&mut secrets);
    Ok(Plan {
        remote_states: prior.remote_states().into_iter().chain(deferred).collect(),
        holds_login,
        data_credentials: if holds_login { prior.data_credentials() } else { Default::default() },
        changes: changes.into(),
        unchanged: unchanged.into(),
        // `-target` leaves the other objects out of the changes, and early formats have no prior state.
        has_existing_objects: changes_objects || !objects.is_empty(),
        objects: objects.into(),
        has_configuration,
        has_lookups,
        has_module_providers,
        drift: drift.into(),
        filled_in: filled_in.into(),
        refreshed: refreshed.into(),
        is_refresh_only: false,
        failed_checks: raw_plan.checks.into_iter().flatten().flat_map(Check::failures).collect(),
        errored,
        is_partial: raw_plan.complete == Some(false) && !errored,
        secrets,
    })
}

/// Reads a plan that has failed again, entry by entry, to say which is malformed. That is too slow for every plan.
fn check_entries(text: &str) -> Result<(), PlanError> {
    let raw_plan = RawPlan::<&RawValue>::read(text)?;
    for (field, entries) in
        [("resource_changes", raw_plan.resource_changes), ("resource_drift", raw_plan.resource_drift)]
    {
        for (position, entry) in entries.into_iter().flatten().enumerate() {
            serde_json::from_str::<Resource>(entry.get()).map_err(|error| malformed_entry(field, position, &error))?;
        }
    }
    Ok(())
}

fn malformed_entry(field: &str, position: usize, error: &serde_json::Error) -> PlanError {
    PlanError::malformed(format!("`{field}[{position}]`"), error)
}

impl<'a, Entry: Deserialize<'a>> RawPlan<'a, Entry> {
    fn read(text: &'a str) -> Result<Self, PlanError> {
        match serde_json::from_str::<Self>(text) {
            Ok(raw_plan) if raw_plan.is_a_plan() => input::check_version(&raw_plan.format_version).and(Ok(raw_plan)),
            other => Err(input::identify(text, other.err().as_ref())),
        }
    }

    /// `format_version` is not enough, because state JSON and the engines' other outputs have one too.
    fn is_a_plan(&self) -> bool {
        self.planned_values.is_some()
            || self.resource_changes.is_some()
            || self.output_changes.is_some()
            || self.action_invocations.is_some()
            || self.errored.is_some()
    }

    fn snapshots(&self) -> impl Iterator<Item = &Snapshot<'_>> {
        self.planned_values.iter().chain(self.prior_state.iter().map(|state| &state.values))
    }

    fn add_secrets(&self, secrets: &mut Secrets, marked: &mut MarkedTexts) -> serde_json::Result<()> {
        if let Some(configuration) = &self.configuration {
            configuration.root_module.add_secrets(self.variables.as_ref().unwrap_or(&BTreeMap::new()), secrets)?;
        }
        self.snapshots().try_for_each(|snapshot| snapshot.add_secrets(secrets, marked))
    }
}

#[derive(Default)]
struct Reader {
    marked: MarkedTexts,
    arguments: BlockConfigs,
    unchanged: Vec<Change>,
    has_existing_objects: bool,
}

impl Reader {
    fn list<Entry>(
        &mut self,
        field: &str,
        entries: Option<Vec<Entry>>,
        parse: fn(Entry) -> serde_json::Result<Option<Change>>,
    ) -> Result<Vec<Change>, PlanError> {
        // Collecting reuses the vector of the entries.
        let changes = entries.unwrap_or_default().into_iter().enumerate().filter_map(|(position, entry)| {
            let change = parse(entry).and_then(|change| change.map_or(Ok(None), |change| self.complete_change(change)));
            change.map_err(|error| malformed_entry(field, position, &error)).transpose()
        });
        let mut changes: Vec<Change> = changes.collect::<Result<_, _>>()?;
        changes.shrink_to_fit();
        Ok(changes)
    }

    fn add_outputs(&mut self, raw_plan: &RawPlan, changes: &mut Vec<Change>) -> Result<(), PlanError> {
        let malformed = |error| PlanError::malformed("`output_changes`", &error);
        for (name, entry) in raw_plan.output_changes.iter().flatten() {
            let raw: RawChange = serde_json::from_str(entry.get()).map_err(malformed)?;
            let change = Change {
                name: name.clone(),
                // Early formats mark an output only in the snapshots.
                wholly_sensitive: raw_plan.snapshots().any(|snapshot| snapshot.output_is_sensitive(name)),
                ..raw.into_change(Kind::Output, format!("output.{name}"))
            };
            changes.extend(self.complete_change(change).map_err(malformed)?);
        }
        Ok(())
    }

    /// Collects a change's secrets and computes its hashes. `None` if it changes nothing.
    fn complete_change(&mut self, mut change: Change) -> serde_json::Result<Option<Change>> {
        let values = change.parse_values()?;
        self.marked.add_marked(&values.before);
        self.marked.add_marked(&values.after);
        if !change.is_no_op() {
            (change.fingerprint, change.diff_hash) =
                (digest::fingerprint(&change, &values), digest::diff_hash(&change, &values));
        }
        if let Some(configured) = self.arguments.get(&change.block_address()) {
            change.configured = configured.clone();
        }
        self.has_existing_objects |= change.kind == Kind::Resource && change.action != Action::Create;
        if change.is_no_op() {
            if change.kind == Kind::Resource && change.address.contains('[') {
                self.unchanged.push(change);
            }
            return Ok(None);
        }
        // Early engines list a data source that leaves the state as a deletion.
        if change.kind == Kind::DataSource && change.action == Action::Delete {
            return Ok(None);
        }
        Ok(Some(change))
    }
}

fn resource(resource: Resource) -> Option<Change> {
    let kind = match resource.mode.as_deref() {
        Some("data") => Kind::DataSource,
        // It lasts for one run, and never enters the state.
        Some("ephemeral") => return None,
        _ => Kind::Resource,
    };
    Some(Change {
        reason: resource.action_reason.as_deref().map(Reason::from),
        type_name: resource.type_name,
        name: resource.name,
        index: resource.index,
        previous_address: resource.previous_address.filter(|previous| *previous != resource.address),
        deposed: resource.deposed,
        provider: resource.provider_name,
        ..resource.change.into_change(kind, resource.address)
    })
}

impl RawChange<'_> {
    fn into_change(self, kind: Kind, address: String) -> Change {
        let raw = RawValues::new(
            RawSide { value: self.before, unknown: None, sensitive: self.before_sensitive },
            RawSide { value: self.after, unknown: self.after_unknown, sensitive: self.after_sensitive },
        );
        Change {
            import_id: self.importing.map(|import| import.id),
            replace_paths: self.replace_paths.unwrap_or_default(),
            action: self.actions.join(", ").as_str().into(),
            kind,
            address,
            raw,
            ..Change::default()
        }
    }
}

/// From format 1.0 on, only the deletions of a destroy plan come without a reason.
fn mark_destroy_plan(changes: &mut [Change]) {
    if changes.iter().all(|change| matches!(change.action, Action::Delete | Action::Forget)) {
        for change in changes.iter_mut().filter(|change| change.action == Action::Delete) {
            change.reason.get_or_insert(Reason::DestroyPlan);
        }
    }
}

fn invocation(entry: &RawValue) -> serde_json::Result<Option<Change>> {
    let invocation: Invocation = serde_json::from_str(entry.get())?;
    let Invocation { config_values: value, config_unknown: unknown, config_sensitive: sensitive, .. } = invocation;
    let raw = RawValues::new(RawSide::default(), RawSide { value, unknown, sensitive });
    Ok(Some(Change {
        reason: invocation.lifecycle_action_trigger.map(|trigger| {
            let Trigger { action_trigger_event: event, triggering_resource_address: resource } = trigger;
            Reason::Event(format!("{event} of {resource}").into())
        }),
        type_name: invocation.type_name,
        name: invocation.name,
        kind: Kind::Invocation,
        address: invocation.address,
        action: Action::Invoke,
        raw,
        ..Change::default()
    }))
}

impl Check {
    fn failures(self) -> Vec<FailedCheck> {
        if !matches!(self.status.as_str(), "fail" | "error") {
            Vec::new()
        } else if self.instances.is_empty() {
            let messages = self.problems.into_iter().map(|problem| problem.message).collect();
            vec![FailedCheck { address: self.address.to_display, messages }]
        } else {
            self.instances.into_iter().flat_map(Self::failures).collect()
        }
    }
}
