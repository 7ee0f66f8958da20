//! What a scan takes over from earlier ones.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use super::*;

#[test]
fn a_change_to_one_root_reads_nothing_of_the_others() {
    let repository = Repository::new();
    let main = call("../../modules/m");
    let first = repository.write(&[("envs/a/main.tf", &main), ("envs/b/main.tf", &main), ("modules/m/main.tf", "")]);
    let settings = Arc::default();
    let before = repository.mirror.scan(&first, &settings, None).unwrap();
    let second = repository.write(&[("envs/a/more.tf", RESOURCE)]);
    let remove = |name: String| {
        let id = repository.git(&["rev-parse", &name]);
        std::fs::remove_file(repository.dir.path().join(".git/objects").join(&id[..2]).join(&id[2..])).unwrap();
    };
    for path in ["envs/b/main.tf", "envs/b", "modules/m/main.tf", "modules"] {
        remove(format!("{first}:{path}"));
    }

    let after = repository.mirror.scan(&second, &settings, None).unwrap();
    assert!(Arc::ptr_eq(root(&before, "envs/b"), root(&after, "envs/b")));
    assert_ne!(root(&before, "envs/a").inputs, root(&after, "envs/a").inputs);
}

#[test]
fn a_checkout_that_was_taken_over_outlives_its_first_tree() {
    let repository = Repository::new();
    let first = root(&repository.scan(&[("a/main.tf", RESOURCE)]), "a").checkout.clone();
    (0..CACHED_SCANS).for_each(|round| drop(repository.scan(&[("note", &round.to_string())])));
    repository.git(&["prune"]);
    assert!(!repository.mirror.has(&first.tree).unwrap());
    assert_eq!(repository.packed(&[first]), [["a/main.tf"]]);
}

#[test]
fn a_scan_after_any_edits_equals_a_first_scan() {
    let paths =
        ["a/main.tf", "a/x.tf", "a/p.tfvars", "a/n/main.tf", "b/main.tf", "m/main.tf", "m/x", "l", "d/x", "d/y.js"];
    let contents = [
        DELETE.to_owned(),
        RESOURCE.to_owned(),
        BACKEND.to_owned(),
        call("../m"),
        call("../l"),
        "->m".to_owned(),
        "->../d/x".to_owned(),
        "->../m/main.tf".to_owned(),
        "x = file(\"../l/x\")".to_owned(),
        "x = \"../d/${var.x}\"".to_owned(),
        "x = templatefile(\"../d/x\", {})".to_owned(),
    ];
    let edits = prop::collection::vec((select(paths.to_vec()), select(contents.to_vec())), 25);
    let summary = |scan: &Scan| {
        let roots = scan.projects.iter().flatten().map(|project| {
            let any_tree = |root: &Root| Checkout { tree: "0".repeat(40).parse().unwrap(), ..root.checkout.clone() };
            (&project.entry, project.root.as_deref().map(|root| Root { checkout: any_tree(root), ..root.clone() }))
        });
        format!("{:#?} {:#?}", roots.collect::<Vec<_>>(), scan.unlisted_roots)
    };
    let config = Config { cases: 8, max_shrink_iters: 0, failure_persistence: None, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let outcome = runner.run(&edits, |edits| {
        let repository = Repository::new();
        let listed = "projects: [{dir: a, watch: '**/*.js'}, {dir: b, var_files: a/p.tfvars, watch: 'l/*'}]";
        repository.write(&[("furrow.yaml", listed), ("a/main.tf", ""), ("b/main.tf", "")]);
        for (path, content) in edits {
            let (tree, settings) = (repository.write(&[(path, &content)]), Arc::default());
            let fresh = Mirror::new(repository.dir.path().join(".git"));
            let [warm, cold] =
                [&repository.mirror, &fresh].map(|it| summary(&it.scan(&tree, &settings, None).unwrap()));
            prop_assert_eq!(warm, cold);
        }
        Ok(())
    });
    outcome.unwrap();
}
