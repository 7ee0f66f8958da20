//! The queues and the fences, on SQLite. `tests/it/stores` has them at work on PostgreSQL.

use super::*;
use crate::decide::Writes;
use crate::model::*;

async fn leased(store: &Store, number: u64) -> Lease {
    let repo = RepoKey { forge: "forge".into(), id: RepoId(1) };
    store.accept(&repo.subject(Topic::Pull(PullNumber(number))), "acme/infra", None).await.unwrap();
    store.claim_subject().await.unwrap().unwrap()
}

#[tokio::test]
async fn a_pass_that_lost_its_lease_writes_nothing() {
    let (_dir, store) = fresh().await;
    let lost = leased(&store, 1).await;
    assert!(store.claim_subject().await.unwrap().is_none());
    store.recover_at_start().await.unwrap();
    let held = store.claim_subject().await.unwrap().unwrap();

    let writes =
        Writes { subject_state: Some(SubjectState { runs_made: 7, ..SubjectState::default() }), ..Writes::default() };
    assert!(store.commit(&lost, &Index::default(), &writes).await.unwrap_err().is::<Conflict>());
    assert_eq!(store.subject_state(&held.subject).await.unwrap().runs_made, 0);
    store.commit(&held, &Index::default(), &writes).await.unwrap();
    assert_eq!(store.subject_state(&held.subject).await.unwrap().runs_made, 7);
}

#[tokio::test]
async fn locks_are_taken_all_together_or_not_at_all() {
    let (_dir, store) = fresh().await;
    let taking = |number, names: &[&str]| {
        let locks_taken = names.iter().map(|name| (StateId((*name).into()), PullNumber(number))).collect();
        Writes { locks_taken, ..Writes::default() }
    };
    let (one, two) = (leased(&store, 1).await, leased(&store, 2).await);
    store.commit(&one, &Index::default(), &taking(1, &["b"])).await.unwrap();
    assert!(store.commit(&two, &Index::default(), &taking(2, &["a", "b"])).await.unwrap_err().is::<Conflict>());
    let (records, _) = store.records(&two.subject).await.unwrap();
    assert_eq!(records.locks, [(StateId("b".into()), PullNumber(1))].into());
}

#[tokio::test]
async fn a_wake_during_a_pass_causes_another() {
    let (_dir, store) = fresh().await;
    let lease = leased(&store, 1).await;
    store.wake(std::slice::from_ref(&lease.subject), Urgency::Prompt).await.unwrap();
    store.release(&lease, None, 0).await.unwrap();
    let again = store.claim_subject().await.unwrap().unwrap();
    store.release(&again, None, 0).await.unwrap();
    assert!(store.claim_subject().await.unwrap().is_none());
}

#[tokio::test]
async fn a_wake_before_a_pass_has_read_anything_causes_no_other_unless_that_pass_is_over() {
    let (_dir, store) = fresh().await;
    let lost = leased(&store, 1).await;
    store.recover_at_start().await.unwrap();
    let held = store.claim_subject().await.unwrap().unwrap();
    let is_due = async || store.tally().await.unwrap().due == 1;
    store.wake(std::slice::from_ref(&held.subject), Urgency::Prompt).await.unwrap();
    store.clear_wakes(&lost).await.unwrap();
    assert!(is_due().await);
    store.clear_wakes(&held).await.unwrap();
    assert!(!is_due().await);
    store.release(&held, None, 0).await.unwrap();
    store.wake(std::slice::from_ref(&held.subject), Urgency::Prompt).await.unwrap();
    store.clear_wakes(&held).await.unwrap();
    assert!(is_due().await);
}

async fn fresh() -> (tempfile::TempDir, Store) {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(dir.path(), None).await.unwrap().upgraded().await.unwrap();
    (dir, store)
}

#[tokio::test]
async fn a_pass_that_lost_its_lease_may_not_post_and_its_statuses_are_posted_again() {
    let (_dir, store) = fresh().await;
    let lost = leased(&store, 1).await;
    store.check(&lost).await.unwrap();
    sqlx::query("UPDATE subjects SET lease_until = 0").execute(&store.writer).await.unwrap();
    let held = store.claim_subject().await.unwrap().unwrap();
    assert!(store.check(&lost).await.unwrap_err().is::<Conflict>());
    let head: Sha = "a".repeat(40).parse().unwrap();
    let newer = (head.clone(), "plan".to_owned(), StatusValue::new(StatusState::Success, "Planned"));
    // A closed pull request wants none.
    store.mark_posted(&held.subject, &newer).await.unwrap();
    store.release(&held, None, 0).await.unwrap();
    assert!(store.claim_subject().await.unwrap().is_none());

    store.release(&lost, None, 0).await.unwrap();
    assert!(store.claim_subject().await.unwrap().is_some());
    assert_eq!(store.posted_statuses(&held.subject, &head).await.unwrap(), [newer]);
    assert!(store.reposts(&held.subject, &head).await.unwrap()[0].2 <= jiff::Timestamp::now());
}

#[tokio::test]
async fn a_sweep_belongs_to_the_replica_that_claimed_it_last() {
    let (_dir, one) = fresh().await;
    let other = Store { replica: "other".into(), ..one.clone() };
    let repo = leased(&one, 1).await.subject.repo;
    let claims = async |store: &Store| store.claim_sweep(Period::days(1)).await.unwrap().is_some();
    assert!(claims(&one).await);
    other.recover_at_start().await.unwrap();
    assert!(!claims(&other).await);

    sqlx::query("UPDATE repos SET sweep_lease_until = 0").execute(&one.writer).await.unwrap();
    assert!(claims(&other).await);
    assert!(one.renew_sweep(&repo).await.unwrap_err().is::<Conflict>());
    one.end_sweep(&repo).await.unwrap();
    one.recover_at_start().await.unwrap();
    assert!(!claims(&one).await);
    other.release_at_stop().await.unwrap();
    assert!(claims(&one).await);
}

#[tokio::test]
async fn a_repository_whose_passes_hang_leaves_room_for_the_others() {
    let (_dir, store) = fresh().await;
    let pull =
        |repo, number| RepoKey { forge: "forge".into(), id: RepoId(repo) }.subject(Topic::Pull(PullNumber(number)));
    for subject in (1..=20).map(|number| pull(1, number)).chain([pull(2, 1)]) {
        store.accept(&subject, "acme/infra", None).await.unwrap();
    }
    let mut claimed = Vec::new();
    while let Some(lease) = store.claim_subject().await.unwrap() {
        claimed.push(lease.subject.repo.id.0);
    }
    assert_eq!((claimed, store.next_due().await.unwrap()), (vec![1, 1, 1, 1, 1, 1, 2], None));
}

#[tokio::test]
async fn a_pass_knows_what_woke_it_and_whether_anyone_waits() {
    use Cause::*;
    use Urgency::*;
    let (_dir, store) = fresh().await;
    let mut lease = leased(&store, 1).await;
    assert_eq!(lease.cause, Anything);
    let (past, future) = (Timestamp::UNIX_EPOCH, Timestamp::now() + Period::days(1));
    for (timer, failures, wakes, expected) in [
        (future, 0, &[(Runs, Prompt)][..], (Runs, Prompt)),
        (future, 0, &[(Runs, Idle), (Surroundings, Idle)], (Surroundings, Idle)),
        (future, 0, &[(Anything, Prompt), (Surroundings, Idle)], (Anything, Prompt)),
        (past, 0, &[(Runs, Idle)], (Anything, Prompt)),
        (future, 1, &[(Runs, Idle)], (Anything, Idle)),
    ] {
        store.release(&lease, Some(timer), failures).await.unwrap();
        let mut tx = store.write([], database::Flush::Later).await.unwrap();
        for (cause, urgency) in wakes {
            subjects::make_due(&mut tx, &lease.subject, *urgency, *cause).await.unwrap();
        }
        tx.commit().await.unwrap();
        lease = store.claim_subject().await.unwrap().unwrap();
        assert_eq!((lease.cause, lease.urgency), expected, "{timer} {failures} {wakes:?}");
    }
}

#[tokio::test]
async fn progress_causes_a_pass_only_some_seconds_after_the_last() {
    let (_dir, store) = fresh().await;
    let lease = leased(&store, 1).await;
    store.release(&lease, None, 0).await.unwrap();
    let mut tx = store.write([], database::Flush::Later).await.unwrap();
    for _ in 0..3 {
        subjects::wake_for_progress(&mut tx, &lease.subject).await.unwrap();
    }
    let gap: i64 = sqlx::query_scalar("SELECT due_at - passed_at FROM subjects").fetch_one(&mut *tx).await.unwrap();
    assert_eq!(gap, 10_000);
}

#[tokio::test]
async fn pull_requests_take_turns_with_the_statuses_of_a_commit_that_they_share() {
    let (_dir, store) = fresh().await;
    let (one, two, three) = (leased(&store, 1).await, leased(&store, 2).await, leased(&store, 3).await);
    let [shared, other] = ["a", "b"].map(|digit| digit.repeat(40).parse::<Sha>().unwrap());
    store.take_status_turn(&one, &shared).await.unwrap();
    let others_go_on = async {
        store.take_status_turn(&three, &other).await.unwrap();
        store.take_status_turn(&one, &shared).await.unwrap();
        let posting = sqlx::query("SELECT subject FROM subjects WHERE posting_on = $1").bind(shared.as_str());
        assert_eq!(posting.fetch_all(&store.readers).await.unwrap().len(), 1);
        store.release(&one, None, 0).await
    };
    tokio::try_join!(store.take_status_turn(&two, &shared), others_go_on).unwrap();
}
