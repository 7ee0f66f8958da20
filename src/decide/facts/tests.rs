use std::sync::Arc;

use jiff::Timestamp;

use super::former_id::former_id;
use super::{Locator, ProjectTree};
use crate::decide::tests::scene::{PULL, locator, project, repo, sha};
use crate::model::*;

/// A value that starts with `var.` is an expression.
fn backend(kind: &str, settings: &[(&str, &str)]) -> Backend {
    let literal = |value: &str| (!value.starts_with("var.")).then(|| value.to_owned());
    Backend {
        kind: kind.into(),
        settings: settings.iter().map(|(key, value)| ((*key).into(), literal(value))).collect(),
    }
}

fn s3(key: &str) -> Backend {
    backend("s3", &[("bucket", "b"), ("key", key)])
}

fn root(name: &str, backend: Option<Backend>, change: impl FnOnce(&mut Entry, &mut Root)) -> Project {
    let mut entry = Entry::discovered(name);
    let mut root = Root { backend, ..Root::clone(&project(entry.clone(), Some(1)).root.unwrap()) };
    change(&mut entry, &mut root);
    Project { entry: Arc::new(entry), root: Some(Arc::new(root)) }
}

fn with_step(entry: &mut Entry, _: &mut Root) {
    entry.rules.steps.push(Hook::new(Moment::BeforePlan, "./write-backend"));
}

fn reading(keys: &[&str]) -> impl FnOnce(&mut Entry, &mut Root) {
    let read = |key: &&str| Some(RemoteState { backend: s3(key), workspace: DEFAULT_WORKSPACE.into() });
    move |_, root| root.remote_states = keys.iter().map(read).collect()
}

fn tree(known: &KnownRoots, origin: Option<PullNumber>, projects: &[Project]) -> ProjectTree {
    ProjectTree::new(locator(&repo(), known), origin, "main", &sha(1), projects.to_vec())
}

fn locate(project: Project) -> Result<StateId, LocateError> {
    tree(&KnownRoots::default(), None, &[project]).located[0].location.clone().map(|location| location.state_id)
}

/// What is known once a run of `origin`'s code has found this backend.
fn observed(project: &Project, origin: Option<PullNumber>, backend: Backend, surprises: u32) -> KnownRoots {
    let tree = tree(&KnownRoots::default(), origin, std::slice::from_ref(project));
    let key = tree.source(&tree.located[0], None).key.unwrap();
    let row =
        ObservedRoot { key: key.clone(), backend: Some(backend), reads: None, links: None, surprises, failure: None };
    KnownRoots { observed: [(key.place, vec![row])].into(), ..KnownRoots::default() }
}

#[test]
fn the_ids_of_the_previous_release_can_still_be_worked_out() {
    let (remote, local) =
        (former_id(&s3("web"), DEFAULT_WORKSPACE).unwrap(), locate(root("web", None, |_, _| {})).unwrap());
    assert_eq!(format!("{remote} {local}"), "13013b5fa0cc55d7202a5ea7 cfe2573375e0f25d6a2b3d41");
}

#[test]
fn a_record_from_before_addresses_keeps_its_id_however_its_state_is_spelled() {
    let (former, web) = (former_id(&s3("web"), DEFAULT_WORKSPACE).unwrap(), root("web", Some(s3("web")), |_, _| {}));
    let unclaimed = KnownRoots { unclaimed_ids: [former.clone()].into(), ..KnownRoots::default() };
    let location = tree(&unclaimed, None, &[web]).located[0].location.clone().unwrap();
    assert_eq!(location.claims.as_ref(), Some(&former));

    let claimed = KnownRoots { former_ids: [(location.address, former.clone())].into(), ..KnownRoots::default() };
    let respelled = backend("s3", &[("bucket", "b"), ("key", "web"), ("endpoint", "s3.amazonaws.com")]);
    assert_eq!(tree(&claimed, None, &[root("moved", Some(respelled), |_, _| {})]).located[0].state_id(), Some(&former));
}

#[test]
fn there_is_no_guess_where_only_the_engine_can_tell() {
    for project in [
        root("a", Some(s3("var.key")), |_, _| {}),
        root("a", Some(backend("http", &[])), |_, _| {}),
        root("a", Some(s3("a")), |_, root| root.has_opaque_backend = true),
        root("a", None, with_step),
    ] {
        assert_eq!(locate(project.clone()), Err(LocateError::NotYet { failure: None }), "{project:?}");
    }
    assert!(locate(root("a", Some(s3("a")), with_step)).is_ok());

    let (repo, known) = (repo(), KnownRoots::default());
    let arguments = |name: &str| (name == "TF_CLI_ARGS_init").then(|| "-backend-config=key=b".to_owned());
    let locator = Locator { variable: &|_, _, name| arguments(name), ..locator(&repo, &known) };
    let tree = ProjectTree::new(locator, None, "main", &sha(1), vec![root("a", Some(s3("a")), |_, _| {})]);
    assert!(tree.located[0].awaits(Question::State));
}

#[test]
fn two_projects_with_one_backend_block_are_refused_unless_a_step_may_tell_them_apart() {
    let locations = |change: fn(&mut Entry, &mut Root)| {
        let projects = ["a", "b"].map(|name| root(name, Some(s3("KEY")), change));
        tree(&KnownRoots::default(), None, &projects).located[1].location.clone().unwrap_err()
    };
    assert_eq!(locations(|_, _| {}), LocateError::Shared(vec!["a".into(), "b".into()]));
    assert_eq!(locations(with_step), LocateError::NotYet { failure: None });
}

#[test]
fn a_preview_needs_a_state_for_each_pull_request() {
    let preview = |key: &'static str| {
        locate(root("a", Some(s3("prod")), |entry, root| {
            (entry.ephemeral, root.backend_config) = (true, vec![format!("{key}=pr-{{pr}}")]);
            root.backend_settings.insert(key.into(), Some("pr-{pr}".into()));
        }))
    };
    assert_eq!(preview("profile"), Err(LocateError::SameForEveryPull));
    assert_eq!(preview("key"), locate(root("b", Some(s3("pr-1")), |_, _| {})));
}

#[test]
fn the_engine_overrules_the_guess_and_a_pull_request_is_believed_only_about_itself() {
    let project = root("a", Some(s3("guessed")), with_step);
    let [guessed, real] = ["guessed", "real"].map(|key| locate(root("b", Some(s3(key)), |_, _| {})).ok());
    let seen_by = |known: &KnownRoots, origin| {
        let located = tree(known, origin, std::slice::from_ref(&project)).located[0].clone();
        (located.state_id().cloned(), located.awaits(Question::State))
    };
    let by_pull = observed(&project, Some(PULL), s3("real"), 1);
    assert_eq!(seen_by(&by_pull, Some(PULL)), (real.clone(), false));
    assert_eq!(seen_by(&by_pull, Some(PullNumber(2))), (guessed.clone(), false));
    assert_eq!(seen_by(&by_pull, None), (guessed, true));

    let by_branch = observed(&project, None, s3("real"), 0);
    assert_eq!([None, Some(PULL)].map(|origin| seen_by(&by_branch, origin)), [(real.clone(), false), (real, false)]);
    let unsteady = observed(&project, None, s3("real"), 2);
    assert_eq!(tree(&unsteady, None, &[project]).located[0].location, Err(LocateError::Unsteady));
}

#[test]
fn a_failed_inspection_holds_nobody_up_and_is_tried_again_later() {
    let project = root("a", None, with_step);
    for (seconds_ago, inspection) in [(10, None), (999, Some(Inspection { question: Question::State, is_retry: true }))]
    {
        let mut known = observed(&project, None, s3("a"), 0);
        let row = &mut known.observed.values_mut().next().unwrap()[0];
        (row.backend, row.failure) = (None, Some((Timestamp::from_second(-seconds_ago).unwrap(), "denied".into())));
        let tree = tree(&known, None, std::slice::from_ref(&project));
        assert_eq!(tree.located[0].location, Err(LocateError::NotYet { failure: Some("denied".into()) }));
        assert_eq!((tree.located[0].inspection, tree.open_questions), (inspection, Vec::new()));
    }
}

#[test]
fn a_project_whose_variables_lead_to_another_state_does_not_keep_its_rules() {
    let dev = root("dev", Some(s3("var.key")), |entry, _| entry.rules.approve = Approve::Auto);
    let default = tree(&observed(&dev, None, s3("dev"), 0), None, std::slice::from_ref(&dev));
    for (key, approve) in [("dev", Approve::Auto), ("prod", Approve::Manual)] {
        let proposed = tree(&observed(&dev, Some(PULL), s3(key), 0), Some(PULL), std::slice::from_ref(&dev));
        assert_eq!(default.rules_for(&proposed.located[0]).approve, approve, "{key}");
    }
}

#[test]
fn a_read_is_a_dependency_unless_it_closes_a_circle() {
    let projects = [
        root("app", Some(s3("app")), reading(&["net", "another-repository"])),
        root("dns", Some(s3("dns")), reading(&["app", "dns"])),
        root("net", Some(s3("net")), reading(&["dns"])),
        root("web", Some(s3("web")), reading(&["var.key"])),
    ];
    let tree = tree(&KnownRoots::default(), None, &projects);
    let shown = |it: &LocatedProject| format!("{:?} {:?} {}", it.reads, it.depends_on, it.awaits(Question::Reads));
    assert_eq!(
        Vec::from_iter(tree.located.iter().map(shown)),
        [r#"["net"] ["net"] false"#, r#"["app"] ["app"] false"#, r#"["dns"] [] false"#, "[] [] true"]
    );
}

#[test]
fn only_the_default_branch_gives_a_project_its_name_and_a_patterns_rules() {
    let (repo, known) = (repo(), KnownRoots::default());
    let at = |name: &str, dir: &str, key: &str| {
        root(dir, Some(s3(key)), |entry, _| {
            (entry.name, entry.is_from_pattern, entry.rules.approve) = (name.into(), true, Approve::Auto);
        })
    };
    let default = tree(&known, None, &[at("prod", "a/prod", "prod"), at("dev", "a/dev", "dev")]);
    let retired = locate(at("old", "a/old", "old")).unwrap();
    let unmerged = "waits for the merge";
    // The pull request's own project, and what the default branch's pattern makes of its directory.
    for (own, by_pattern, expected) in [
        (at("prod", "a/dev", "dev"), None, "dev Auto"),
        (at("prod", "moved", "prod"), None, "prod Manual"),
        (at("prod", "a/prod", "other"), Some(at("prod", "a/prod", "other")), unmerged),
        (at("prod-2", "new", "new"), None, unmerged),
        (at("other", "new", "new"), None, "- Manual"),
        (at("prod-2", "a/qa", "qa"), Some(at("qa", "a/qa", "qa")), "qa Auto"),
        (at("prod", "b/prod", "new"), Some(at("prod", "b/prod", "new")), unmerged),
        (at("qa", "a/qa", "prod"), Some(at("qa", "a/qa", "prod")), "- Manual"),
        (at("qa", "a/qa", "old"), Some(at("qa", "a/qa", "old")), "- Manual"),
    ] {
        let locator = Locator {
            default: Some(&default),
            by_patterns: by_pattern.as_slice(),
            is_anothers: &|state_id, _| *state_id == retired,
            credentials: &|key| key.known.filter(|(name, _)| name.starts_with("prod")).map(|_| 0),
            ..locator(&repo, &known)
        };
        let located = &ProjectTree::new(locator, Some(PULL), "new", &sha(2), vec![own.clone()]).located[0];
        let found = match located.location {
            Ok(_) => format!("{} {:?}", located.known_as.as_deref().unwrap_or("-"), default.rules_for(located).approve),
            Err(_) => unmerged.to_owned(),
        };
        assert_eq!(found, expected, "{} in {}", own.entry.name, own.entry.dir);
    }
}

#[test]
fn a_name_that_a_cloud_may_trust_comes_only_with_its_protection() {
    let (repo, known) = (repo(), KnownRoots::default());
    let at = |name: &str, dir: &str, ephemeral: bool, is_guarded: bool| {
        root(dir, Some(s3(name)), |entry, _| {
            (entry.name, entry.is_from_pattern, entry.ephemeral) = (name.into(), true, ephemeral);
            entry.workspace = if ephemeral { "pr-{pr}" } else { "default" }.into();
            entry.rules.require.extend(is_guarded.then_some(Requirement::Approved));
        })
    };
    let default = tree(&known, None, &[at("prod", "a/prod", false, true), at("demo", "a/demo", true, true)]);
    for (own, is_by_pattern, has_identity, expected) in [
        (at("demo", "moved", true, false), false, true, (Some("demo"), 1)),
        (at("prod-x", "sandbox/prod-x", false, false), true, true, (None, 1)),
        (at("prod-x", "sandbox/prod-x", false, false), true, false, (Some("prod-x"), 0)),
        (at("prod-x", "a/prod-x", false, true), true, true, (Some("prod-x"), 1)),
    ] {
        let by_patterns = Vec::from_iter(is_by_pattern.then(|| own.clone()));
        let has_identity = &|_: CredentialsKey| has_identity;
        let locator =
            Locator { default: Some(&default), by_patterns: &by_patterns, has_identity, ..locator(&repo, &known) };
        let located = &ProjectTree::new(locator, Some(PULL), "new", &sha(2), vec![own.clone()]).located[0];
        assert_eq!(
            (located.known_as.as_deref(), default.rules_for(located).require.len()),
            expected,
            "{}",
            own.entry.dir
        );
    }
}
