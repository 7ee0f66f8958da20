use super::*;
use crate::decide::Review;
use crate::decide::tests::scene::{Scene, writer};
use crate::model::*;

/// All that a request borrows.
struct Given {
    plan: Run,
    environment: Environment,
    fingerprint: Digest,
}

impl Given {
    fn new(project: &str) -> Self {
        let mut scene = Scene::planned();
        let plan = scene.records.runs.iter().find(|run| run.project == project).unwrap().clone();
        Self {
            fingerprint: plan.as_plan().unwrap().fingerprint.clone(),
            environment: scene.environment(project).clone(),
            plan,
        }
    }

    fn operation(&mut self) -> &mut PlanOperation {
        let Operation::Plan(operation) = &mut self.plan.operation else { unreachable!() };
        operation
    }

    fn result(&mut self) -> &mut PlanResult {
        let Some(OperationResult::Plan(result)) = &mut self.plan.outcome.as_mut().unwrap().result else {
            unreachable!()
        };
        result
    }

    fn fail_policy(&mut self) {
        self.operation().policies = Some(Policies { source: None, paths: Vec::new(), server: true });
        self.result().policy = Some(PolicyVerdict { failures: vec!["no".into()], ..PolicyVerdict::default() });
    }

    /// A writer's bare `apply`, which is allowed.
    fn request(&self) -> ApplyRequest<'_> {
        let candidate = Candidate::by_id(&self.plan, self.plan.as_plan().unwrap(), &self.environment);
        ApplyRequest {
            actor: Actor::Person(writer()),
            attempt: String::new(),
            may_write: true,
            applies_allowed: true,
            require_plan_id: RequirePlanId::Destructive,
            typed_id: None,
            current_id: Ok(id()),
            posted_first: true,
            review: Review::UNREAD,
            author: Some(writer().id),
            is_draft: false,
            room: None,
            candidates: vec![Candidate {
                fingerprint: &self.fingerprint,
                conditions: Conditions { as_first_shown: true, ..Conditions::default() },
                ..candidate
            }],
        }
    }
}

fn id() -> PlanId {
    PlanId("current".into())
}

fn needs_id(project: &str, because: IdReason) -> Option<Refusal> {
    Some(Refusal::NeedsId { project: project.into(), id: id(), because })
}

/// Whatever the verdict, there is one audit entry for it, and write access only if it is allowed.
fn verdict(request: &ApplyRequest) -> Option<Refusal> {
    let mut audit = Vec::new();
    let verdict = allow_applies(request, &mut audit);
    assert_eq!(Vec::from_iter(audit.iter().map(|entry| entry.refusal.is_some())), [verdict.is_err()]);
    assert!(verdict.iter().all(|runs| matches!(runs[..], [(_, NewRun { access: Access::Write(_), .. })])));
    verdict.err()
}

type Ask = fn(&mut ApplyRequest);
type Prepare = fn(&mut Given);

#[test]
fn who_asks_and_how_is_judged() {
    static OTHERS: People = People(Vec::new());
    let prod = || "prod".to_owned();
    let cases: &[(Ask, Option<Refusal>)] = &[
        (|_| {}, None),
        (|it| it.may_write = false, Some(Refusal::NotAWriter)),
        (|it| (it.may_write, it.applies_allowed) = (false, false), Some(Refusal::NotAWriter)),
        (|it| it.applies_allowed = false, Some(Refusal::AppliesDisabled)),
        (|it| it.current_id = Err(Refusal::StillPlanning), Some(Refusal::StillPlanning)),
        (|it| it.candidates.clear(), Some(Refusal::AlreadyApplied(id()))),
        (|it| it.typed_id = Some(id()), None),
        (
            |it| it.typed_id = Some(PlanId("old".into())),
            Some(Refusal::Superseded { typed: PlanId("old".into()), current: id() }),
        ),
        (
            |it| it.candidates[0].conditions.excluded_by = Some(&OTHERS),
            Some(Refusal::NotAnApplier { project: prod(), appliers: OTHERS.clone() }),
        ),
        (|it| it.posted_first = false, needs_id("prod", IdReason::PostedAfterComment)),
        (
            |it| (it.posted_first, it.require_plan_id) = (false, RequirePlanId::Never),
            needs_id("prod", IdReason::PostedAfterComment),
        ),
        (|it| (it.posted_first, it.typed_id) = (false, Some(id())), None),
        (|it| it.require_plan_id = RequirePlanId::Always, needs_id("prod", IdReason::AlwaysRequired)),
        (|it| it.candidates[0].conditions.as_first_shown = false, needs_id("prod", IdReason::ChangedSinceFirstReport)),
        (|it| it.candidates[0].conditions.needs_id = true, needs_id("prod", IdReason::KindOfPlan)),
        (|it| it.candidates[0].conditions.destroys_protected = true, needs_id("prod", IdReason::DestroysProtected)),
        (|it| (it.candidates[0].conditions.destroys_protected, it.typed_id) = (true, Some(id())), None),
        (
            |it| {
                (it.candidates[0].conditions.destroys_protected, it.typed_id, it.actor) =
                    (true, Some(id()), Actor::Rule)
            },
            needs_id("prod", IdReason::DestroysProtected),
        ),
        (|it| it.candidates[0].conditions.waits_for_merge = true, Some(Refusal::AppliesOnMerge(prod()))),
        (|it| it.is_draft = true, Some(Refusal::Draft(prod()))),
        (
            |it| it.candidates[0].conditions.unsupported = Some(workflow()),
            Some(Refusal::Unsupported { project: prod(), key: workflow() }),
        ),
        (|it| it.candidates[0].conditions.awaits_proof = true, None),
        (
            |it| (it.candidates[0].conditions.awaits_proof, it.actor) = (true, Actor::Rule),
            Some(Refusal::AwaitsProof(prod())),
        ),
        (
            |it| it.candidates[0].conditions.locked_by = Some("#9".into()),
            Some(Refusal::Locked { project: prod(), holder: "#9".into() }),
        ),
        (
            |it| it.candidates[0].conditions.upstream = Some("db".into()),
            Some(Refusal::Upstream { project: prod(), upstream: "db".into() }),
        ),
        (
            |it| it.candidates[0].conditions.importer = Some("db".into()),
            Some(Refusal::Importer { project: prod(), importer: "db".into() }),
        ),
        (|it| it.room = Some((0, 3)), None),
    ];
    let given = Given::new("prod");
    for (row, (ask, expected)) in cases.iter().enumerate() {
        let mut request = given.request();
        ask(&mut request);
        assert_eq!(&verdict(&request), expected, "row {row}");
    }
}

#[test]
fn the_plan_and_its_environment_are_judged() {
    let web = || "web".to_owned();
    let stopped = || Some(Refusal::Policy { project: web(), id: id() });
    let cases: &[(Prepare, Ask, Option<Refusal>)] = &[
        (|it| it.fingerprint = Digest::of(&"a push"), |_| {}, Some(Refusal::Stale(web()))),
        (|it| it.environment.generation = RunId("an apply".into()), |_| {}, Some(Refusal::Stale(web()))),
        (|it| it.plan.outcome.as_mut().unwrap().verdict = Verdict::Failed, |_| {}, Some(Refusal::Stale(web()))),
        (|it| it.environment.writer = Some(RunId("other".into())), |_| {}, Some(Refusal::Busy(web()))),
        (|it| it.result().changes.as_mut().unwrap().destructive = true, |_| {}, needs_id("web", IdReason::Destructive)),
        (
            |it| it.result().changes.as_mut().unwrap().destructive = true,
            |it| it.require_plan_id = RequirePlanId::Never,
            None,
        ),
        (
            |it| (it.operation().destroy, it.operation().targets) = (true, vec!["a.b".into()]),
            |it| it.require_plan_id = RequirePlanId::Never,
            needs_id("web", IdReason::KindOfPlan),
        ),
        (Given::fail_policy, |_| {}, stopped()),
        (Given::fail_policy, |it| it.candidates[0].conditions.overridden = true, None),
        // A plan that should have a verdict and has none cannot even be overridden.
        (
            |it| {
                it.fail_policy();
                it.result().policy = None
            },
            |it| it.candidates[0].conditions.overridden = true,
            stopped(),
        ),
        (|_| {}, |it| it.is_draft = true, None),
        (|_| {}, |it| it.room = Some((1, 3)), None),
        (|_| {}, |it| it.room = Some((0, 3)), Some(Refusal::Full { cap: 3 })),
        (|it| it.operation().destroy = true, |it| it.room = Some((0, 3)), None),
    ];
    for (row, (prepare, ask, expected)) in cases.iter().enumerate() {
        let mut given = Given::new("web");
        prepare(&mut given);
        let mut request = given.request();
        ask(&mut request);
        assert_eq!(&verdict(&request), expected, "row {row}");
    }
}

#[test]
fn a_requirement_that_was_not_read_is_unmet() {
    use Requirement::*;
    let cases: &[(Requirement, Ask, Option<Unmet>)] = &[
        (Approved, |_| {}, Some(Unmet::NoApproval)),
        (Approved, |it| it.review.approved = true, None),
        (
            Approved,
            |it| (it.review.approved, it.candidates[0].conditions.is_not_from_head) = (true, true),
            Some(Unmet::NotFromHead),
        ),
        (UpToDate, |_| {}, Some(Unmet::BehindBase)),
        (UpToDate, |it| it.review.up_to_date = true, None),
        (Mergeable, |_| {}, Some(Unmet::MergeabilityUnknown)),
        (Mergeable, |it| it.review.mergeability = Mergeability::No("x"), Some(Unmet::NotMergeable("x"))),
        (Mergeable, |it| it.review.mergeability = Mergeability::Yes, None),
        (NotAuthor, |_| {}, Some(Unmet::IsAuthor)),
        (NotAuthor, |it| it.author = Some(UserId(2)), None),
        (NotAuthor, |it| it.actor = Actor::Rule, None),
    ];
    let given = Given::new("prod");
    for (row, (requirement, ask, unmet)) in cases.iter().enumerate() {
        let mut request = given.request();
        request.candidates[0].conditions.require.insert(*requirement);
        ask(&mut request);
        assert_eq!(
            verdict(&request),
            unmet.map(|because| Refusal::Unmet { project: "prod".into(), requirement: *requirement, because }),
            "row {row}"
        );
    }
}

#[test]
fn one_refused_plan_stops_the_whole_request() {
    let (prod, web) = (Given::new("prod"), Given::new("web"));
    let (mut request, mut audit) = (prod.request(), Vec::new());
    request.candidates.extend(web.request().candidates);
    request.room = Some((0, 1));
    assert!(allow_applies(&request, &mut audit).is_err());
    assert_eq!(audit.iter().filter(|entry| entry.refusal.is_some()).count(), 2);
}

#[test]
fn maintenance_gets_write_credentials_only_for_approved_code() {
    let (planned, applied) = (Scene::planned().environment("web").clone(), Scene::applied().environment("web").clone());
    let (mut busy, mut bare) = (applied.clone(), planned.clone());
    (busy.writer, bare.source) = (Some(RunId("other".into())), None);
    let (cleanup, unlock) = (applied.cleanup(), Operation::ForceUnlock("id".into()));
    let apply = Scene::applied().records.runs.pop().unwrap().operation;
    for (row, (operation, environment, applies_allowed, expected)) in [
        (&cleanup, &applied, true, Ok(true)),
        (&cleanup, &applied, false, Ok(false)),
        (&cleanup, &planned, true, Ok(false)),
        (&cleanup, &busy, true, Err(Refusal::Busy("web".into()))),
        (&cleanup, &bare, true, Err(Refusal::NoPlan)),
        (&unlock, &applied, true, Ok(true)),
        (&unlock, &applied, false, Err(Refusal::AppliesDisabled)),
        (&apply, &applied, true, Err(Refusal::NoPlan)),
    ]
    .into_iter()
    .enumerate()
    {
        let (asker, mut audit) = ((Actor::Operator, Digest::of(&0)), Vec::new());
        let verdict = allow_maintenance(operation.clone(), environment, applies_allowed, asker, &mut audit);
        assert_eq!(audit[0].refusal.is_some(), expected.is_err(), "row {row}");
        assert_eq!(verdict.map(|run| run.access != Access::Read), expected, "row {row}");
    }
}

fn workflow() -> crate::model::Unsupported {
    crate::model::Unsupported { key: "workflow".into(), instead: String::new(), blocks: true }
}
