//! The fuzz targets for what the runner reads in a checkout and from the programs that it starts.

use std::collections::{BTreeMap, BTreeSet};
use std::hint::black_box;

use serde_json::Value;

use super::checkout::{bundle, lfs};
use super::host::cli_config::CliConfig;
use super::init::needs::Needs;
use super::init::{lock_file, workspace};
use super::lfs_client::{self, Pointer};
use super::result::sensitive::file::{Declarations, Literals};
use super::result::state_lock;
use super::steps::variables;
use super::terragrunt::rendered::{Place, Rendered};
use crate::model::{Backend, DEFAULT_WORKSPACE, StateAddress, UnitSource};
use crate::plan::Secrets;

/// The text as each kind of file in a checkout, and as the engine's own configuration.
pub fn checkout(text: &str) -> bool {
    let mut config = CliConfig { text: text.to_owned(), ..CliConfig::default() };
    config.find_dirs();
    assert!(config.dirs.iter().all(|dir| dir.is_absolute()), "the sandbox would open a relative path");

    let pointer = Pointer::parse(text);
    if let Some(Pointer { oid, .. }) = &pointer {
        assert_eq!(hex::decode(oid).map(|digest| digest.len()), Ok(32), "{oid:?} goes into a URL");
    }
    assert!(lfs_client::endpoint_of(text).starts_with("http"), "an LFS server is not reached by HTTP");
    black_box((lfs::patterns(text).is_ok(), bundle::plan_in(text.as_bytes()).is_ok()));

    let dir = tempfile::tempdir().unwrap();
    // A module's source would have it read whatever directory the fuzzer makes up.
    if !text.contains("..") {
        std::fs::write(dir.path().join("main.tf"), text).unwrap();
        black_box(Needs::of(dir.path()));
    }
    std::fs::write(dir.path().join(lock_file::NAME), text).unwrap();
    let locks = lock_file::read(dir.path());
    if let Some(locks) = &locks {
        lock_file::write(dir.path(), locks).unwrap();
        assert_eq!(lock_file::read(dir.path()).as_ref(), Some(locks), "the lock file was changed by writing it back");
    }
    pointer.is_some() || locks.is_some_and(|locks| !locks.is_empty())
}

/// The text as a module's file, a var file, a file of credentials, and what a step prints or sets.
pub fn secrets(text: &str) -> bool {
    let mut names = BTreeSet::from(["password".to_owned()]);
    for is_json in [false, true] {
        let mut declarations = Declarations::default();
        declarations.read(text, is_json);
        names.extend(declarations.follow_references(true));
        black_box(Literals::in_var_file(text, is_json, &names));
    }
    let literal = crate::plan::quoted(text);
    let found = Literals::in_var_file(&format!("password = {literal}\n"), false, &names);
    assert!(found.texts.concat() == text, "a var file's secret is read as {:?}", found.texts);

    let listed = variables::parse_list(text).unwrap_or_default();
    let of_steps = listed.iter().map(|(name, value)| variables::secrets_of(name, value));
    let of_files = ["credentials", ".netrc", ".pgpass"].map(|name| Secrets::of_file(name, text));
    let all = Vec::from_iter(of_steps.chain(of_files).chain([variables::secrets_of("TF_CLI_ARGS_plan", text)]));
    for secrets in &all {
        assert_eq!(secrets.redact_by_line(text).split('\n').count(), text.split('\n').count(), "lines have moved");
    }
    // The prefix makes it too long to be let off, and no part of the words that replace it.
    let secret = format!("s3cr3t-{text}");
    let known = Secrets::new([secret.clone()]);
    for spelling in [Value::from(&*secret).to_string(), secret] {
        assert!(!known.redact(&format!("error: {spelling}.")).contains("s3cr3t-"), "a secret is shown");
    }
    all.iter().any(|secrets| !secrets.is_empty())
}

/// The backend that `init` recorded, whose default state is deleted under another name.
pub fn recorded_backend(record: &str) {
    let address = |record: &str, workspace: &str| {
        let record: Value = serde_json::from_str(record).unwrap();
        StateAddress::of(&Backend::from_json("s3", &record["backend"]["config"]), workspace, &|_| None)
    };
    if let Some((changed, name)) = workspace::as_named_workspace(record) {
        assert_eq!(address(&changed, &name), address(record, DEFAULT_WORKSPACE), "another state would be deleted");
    }
}

/// The engine's refusal to take a lock, and what `terragrunt render` prints.
pub fn printed(text: &str) -> bool {
    let lock = state_lock::parse(text);
    assert!(lock.iter().all(|lock| !lock.id.is_empty() && !lock.id.contains('\n')), "a lock's id is not one line");

    let Ok(rendered) = serde_json::from_str::<Rendered>(text) else { return lock.is_some() };
    let place = Place { top: "/work", dir: "live/app" };
    let links = rendered.links(place);
    for dir in links.all() {
        assert!(!dir.starts_with('/') && dir.split('/').all(|part| part != ".."), "{dir:?} leaves the repository");
    }
    let given = BTreeMap::from_iter(links.reads.iter().map(|dir| (dir.clone(), [("id".into(), 1.into())].into())));
    let unit = UnitSource { used_outputs: [("db".into(), "id".into())].into(), ..UnitSource::default() };
    black_box((rendered.backend(), rendered.is_excluded(true), rendered.mocked(place, &given, &unit)));
    true
}
