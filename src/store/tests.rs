//! The queues and the fences, on SQLite. `tests/it/stores` has them at work on PostgreSQL.

use super::*;
use crate::model::*;

async fn leased(store: &Store, number: u64) -> Lease {
    let repo = RepoKey { forge: "forge".into(), id: RepoId(1) };
    store.accept(&repo.subject(Topic::Pull(PullNumber(number))), "acme/infra", None).await.unwrap();
    store.claim_subject().await.unwrap().unwrap()
}

#[tokio::test]
async fn a_pass_that_lost_its_lease_writes_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(dir.path(), None).await.unwrap();
    let lost = leased(&store, 1).await;
    assert!(store.claim_subject().await.unwrap().is_none());
    store.take_over().await.unwrap();
    let held = store.claim_subject().await.unwrap().unwrap();

    let writes = Writes { memory: Some(Memory { runs_made: 7, ..Memory::default() }), ..Writes::default() };
    assert!(store.commit(&lost, &Index::default(), &writes).await.unwrap_err().is::<Conflict>());
    assert_eq!(store.memory(&held.subject).await.unwrap().runs_made, 0);
    store.commit(&held, &Index::default(), &writes).await.unwrap();
    assert_eq!(store.memory(&held.subject).await.unwrap().runs_made, 7);
}

#[tokio::test]
async fn locks_are_taken_all_together_or_not_at_all() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(dir.path(), None).await.unwrap();
    let taking = |number, names: &[&str]| {
        let locks_taken = names.iter().map(|name| (Address((*name).into()), PullNumber(number))).collect();
        Writes { locks_taken, ..Writes::default() }
    };
    let (one, two) = (leased(&store, 1).await, leased(&store, 2).await);
    store.commit(&one, &Index::default(), &taking(1, &["b"])).await.unwrap();
    assert!(store.commit(&two, &Index::default(), &taking(2, &["a", "b"])).await.unwrap_err().is::<Conflict>());
    let (records, _) = store.records(&two.subject).await.unwrap();
    assert_eq!(records.locks, [(Address("b".into()), PullNumber(1))].into());
}

#[tokio::test]
async fn a_wake_during_a_pass_earns_another() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(dir.path(), None).await.unwrap();
    let lease = leased(&store, 1).await;
    store.wake(std::slice::from_ref(&lease.subject), Urgency::Prompt).await.unwrap();
    store.release(&lease, None, 0).await.unwrap();
    let again = store.claim_subject().await.unwrap().unwrap();
    store.release(&again, None, 0).await.unwrap();
    assert!(store.claim_subject().await.unwrap().is_none());
}
