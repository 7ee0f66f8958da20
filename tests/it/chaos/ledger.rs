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

/// Oldest first.
#[derive(Default)]
pub struct Ledger(pub Vec<Permit>);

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
            let given = self.0.iter().filter(|permit| permit.environment == environment && permit.since <= index);
            let mut since_its_own = given.skip_while(|permit| !is_its(permit));
            if !since_its_own.any(|permit| is_its(permit) == (verb == "create")) {
                breaches.push(format!("not approved: {call}"));
            }
            if !seen.insert(call) {
                breaches.push(format!("run twice: {call}"));
            }
        }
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
    let ledger = Ledger(vec![permit(Some("a"), 0), permit(Some("b"), 1), permit(None, 4)]);
    let breaches = |log: &str| ledger.breaches(&log.split(' ').map(str::to_owned).collect::<Vec<_>>());
    assert_eq!(breaches("create/e/a destroy/e/a create/e/b delete-state/x destroy/e/b"), [""; 0]);
    assert_eq!(breaches("create/e/b"), ["not approved: create/e/b"]);
    assert_eq!(breaches("create/f/a create/e/c"), ["not approved: create/f/a", "not approved: create/e/c"]);
    assert_eq!(breaches("create/e/a create/e/b destroy/e/b"), ["not approved: destroy/e/b"]);
    assert_eq!(breaches("create/e/a create/e/a"), ["run twice: create/e/a"]);
}
