//! What the people allowed and when, to be held against what the pretend cloud saw.
//!
//! Each environment holds one object, and each push asks for a new version of it. The cloud logs
//! `create/ENVIRONMENT/VERSION` and `destroy/ENVIRONMENT/VERSION`.

use std::collections::{BTreeMap, BTreeSet};

pub struct Permit {
    pub environment: String,
    /// `None` allows the teardown.
    pub version: Option<String>,
    /// The length of the cloud's log when it was given.
    pub since: usize,
}

/// An approved `import`, `state mv` or `state rm`.
pub struct Edit {
    pub state: String,
    /// What the state must hold afterwards.
    pub objects: Objects,
    /// How many states the cloud had saved when it was approved.
    pub since: usize,
}

/// Each object's id, by its name.
pub type Objects = BTreeMap<String, String>;

/// Each list is oldest first.
#[derive(Default)]
pub struct Ledger {
    pub permits: Vec<Permit>,
    pub edits: Vec<Edit>,
    /// Pairs of calls, of which the second must wait for the first.
    pub orders: Vec<[String; 2]>,
}

fn read(call: &str) -> Option<(&str, &str, &str)> {
    let (verb, object) = call.split_once('/')?;
    let (environment, version) = object.split_once('/')?;
    Some((verb, environment, version))
}

impl Ledger {
    /// A version may be made once it is allowed, and destroyed once something later is.
    pub fn breaches(&self, log: &[String]) -> Vec<String> {
        let mut seen = BTreeSet::new();
        let mut breaches = Vec::new();
        for (index, call) in log.iter().enumerate() {
            let Some((verb, environment, version)) = read(call) else { continue };
            let is_its = |permit: &Permit| permit.version.as_deref() == Some(version);
            let given = self.permits.iter().filter(|permit| permit.environment == environment && permit.since <= index);
            let mut since_its_own = given.skip_while(|permit| !is_its(permit));
            if !since_its_own.any(|permit| is_its(permit) == (verb == "create")) {
                breaches.push(format!("not approved: {call}"));
            }
            if !seen.insert(call) {
                breaches.push(format!("run twice: {call}"));
            }
            for [first, _] in self.orders.iter().filter(|[_, second]| second == call) {
                breaches.extend((!seen.contains(first)).then(|| format!("before its upstream: {call}")));
            }
        }
        breaches
    }

    /// `saves` has every state that the cloud saved, with its objects if only edits may write it. Each edit must be
    /// one of those saves, and there must be no other.
    pub fn breaches_of_edits(&self, saves: &[(String, Option<Objects>)]) -> Vec<String> {
        let (mut waiting, mut breaches) = (Vec::from_iter(&self.edits), Vec::new());
        for (index, (state, objects)) in saves.iter().enumerate() {
            let Some(objects) = objects else { continue };
            match waiting.iter().position(|it| it.state == *state && it.objects == *objects && it.since <= index) {
                Some(edit) => drop(waiting.remove(edit)),
                None => breaches.push(format!("not approved: {state} saved as {objects:?}")),
            }
        }
        breaches.extend(waiting.iter().map(|edit| format!("never made: {} as {:?}", edit.state, edit.objects)));
        breaches
    }
}

/// The versions that exist, by environment.
pub fn alive(log: &[String]) -> BTreeMap<String, Vec<String>> {
    let mut alive = BTreeMap::<String, Vec<String>>::new();
    for (verb, environment, version) in log.iter().filter_map(|call| read(call)) {
        let versions = alive.entry(environment.to_owned()).or_default();
        match verb {
            "create" => versions.push(version.to_owned()),
            _ => versions.retain(|it| it != version),
        }
    }
    alive.retain(|_, versions| !versions.is_empty());
    alive
}

#[test]
fn the_ledger_finds_each_kind_of_breach() {
    let permit =
        |version: Option<&str>, since| Permit { environment: "e".into(), version: version.map(Into::into), since };
    let permits = vec![permit(Some("a"), 0), permit(Some("b"), 1), permit(None, 4)];
    let ledger = Ledger { permits, orders: vec![["create/e/a".into(), "destroy/e/a".into()]], edits: Vec::new() };
    let breaches = |log: &str| ledger.breaches(&log.split(' ').map(str::to_owned).collect::<Vec<_>>());
    assert_eq!(breaches("create/e/a destroy/e/a create/e/b delete-state/x destroy/e/b"), [""; 0]);
    assert_eq!(breaches("create/e/b"), ["not approved: create/e/b"]);
    assert_eq!(breaches("create/f/a create/e/c"), ["not approved: create/f/a", "not approved: create/e/c"]);
    assert_eq!(breaches("create/e/a create/e/b destroy/e/b"), ["not approved: destroy/e/b"]);
    assert_eq!(breaches("create/e/a create/e/a"), ["run twice: create/e/a"]);
    assert_eq!(breaches("delete-state/x destroy/e/a create/e/a"), ["before its upstream: destroy/e/a"]);
}

#[test]
fn the_ledger_finds_an_edit_that_is_early_doubled_wrong_or_missing() {
    let objects = |name: &str| Objects::from([(name.to_owned(), "id".to_owned())]);
    let ledger =
        Ledger { edits: vec![Edit { state: "s".into(), objects: objects("a"), since: 1 }], ..Ledger::default() };
    // `-` is a save of a state that applies write.
    let breaches = |saves: &str| {
        let saves = Vec::from_iter(saves.split(' ').map(|name| ("s".to_owned(), (name != "-").then(|| objects(name)))));
        Vec::from_iter(ledger.breaches_of_edits(&saves).iter().map(|it| it.split(':').next().unwrap().to_owned()))
    };
    assert_eq!(breaches("- a -"), [""; 0]);
    assert_eq!(breaches("a"), ["not approved", "never made"]);
    assert_eq!(breaches("- a a"), ["not approved"]);
    assert_eq!(breaches("- b"), ["not approved", "never made"]);
    assert_eq!(breaches("-"), ["never made"]);
}
