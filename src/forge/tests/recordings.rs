//! Payloads recorded from the real GitHub and GitLab. They belong to other projects, so they are
//! read from `../shared/payloads` where that exists.

use std::fs;
use std::io::Write;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::{Value, from_value};

use super::World;
use super::hosts::{Delivery, Kind};
use crate::forge::github_like::wire as hub;
use crate::forge::gitlab::wire as lab;
use crate::forge::{About, Event, github};
use crate::model::{Comment, IssueNumber, Pull, PullNumber, PullState, Thread, User, UserId};

struct Recording {
    /// Such as `pull_request.closed.merged`.
    name: String,
    bytes: Vec<u8>,
    json: Value,
}

impl Recording {
    fn all(forge: &str) -> Vec<Self> {
        let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/payloads").join(forge);
        let Ok(files) = fs::read_dir(&dir) else {
            // Past the test harness, which would swallow `eprintln!`.
            let notice = format!("not checked: there are no recordings in {}\n", dir.display());
            std::io::stderr().write_all(notice.as_bytes()).unwrap();
            return Vec::new();
        };
        let read = |path: &Path| {
            let bytes = fs::read(path).unwrap();
            Self {
                name: path.file_stem().unwrap().to_str().unwrap().to_owned(),
                json: serde_json::from_slice(&bytes).unwrap(),
                bytes,
            }
        };
        files.map(|file| read(&file.unwrap().path())).collect()
    }

    fn at<T: DeserializeOwned>(&self, pointer: &str) -> T {
        let value = self.json.pointer(pointer).cloned().unwrap_or_default();
        from_value(value).unwrap_or_else(|error| panic!("{} at {pointer:?}: {error}", self.name))
    }

    fn words(&self) -> Vec<&str> {
        self.name.split('.').collect()
    }

    fn read_by(&self, world: &World, event_header: &'static str) -> Option<Event> {
        let mut headers = world.host.signed_delivery(Delivery::Pull, &self.bytes);
        headers.insert(event_header, self.words()[0].parse().unwrap());
        let reading = world.forge.read_webhook(&headers, &self.bytes);
        reading.unwrap_or_else(|error| panic!("{}: {error}", self.name))
    }

    fn comment(&self, thread: Thread, [id, author, body]: [&str; 3]) -> About {
        About::Comment { thread, id: self.at(id), author: self.at(author), body: self.at(body) }
    }

    fn event(&self, [id, path]: [&str; 2], about: About) -> Event {
        Event { repo_id: self.at(id), repo_path: self.at(path), about }
    }
}

#[tokio::test]
async fn every_github_recording_reads_right() {
    let world = World::start(Kind::GitHub).await;
    for it in Recording::all("github") {
        let comment = |thread| it.comment(thread, ["/comment/id", "/comment/user/id", "/comment/body"]);
        let about = match it.words()[..] {
            ["api", ..] => {
                check_github_reply(&it);
                continue;
            }
            ["pull_request", ..] => {
                check_embedded_pull(&it);
                Some(About::Pull(it.at("/number")))
            }
            ["pull_request_review", ..] => Some(About::Pull(PullNumber(8))),
            ["issue_comment", "created", "on-pull"] => Some(comment(Thread::Pull(PullNumber(5)))),
            ["issue_comment", "created", _] => Some(comment(Thread::Issue(IssueNumber(296)))),
            ["push" | "delete", ..] => Some(About::Branch("feature-branch".to_owned())),
            ["ping"] => Some(About::Ping),
            ["merge_group", _] => Some(About::Branch("gh-readonly-queue/main".to_owned())),
            ["issue_comment", "edited", _] => Some(About::Edit {
                thread: Thread::Issue(it.at("/issue/number")),
                id: it.at("/comment/id"),
                author: it.at("/comment/user/id"),
                body: it.at("/comment/body"),
            }),
            _ => panic!("nothing is expected of {}", it.name),
        };
        let expected = about.map(|about| it.event(["/repository/id", "/repository/full_name"], about));
        assert_eq!(it.read_by(&world, "x-github-event"), expected, "{}", it.name);
    }
}

/// A webhook holds the pull request as the API would give it.
fn check_embedded_pull(it: &Recording) {
    let pull = Pull::from(it.at::<hub::Pull>("/pull_request"));
    let state = match it.words()[1..] {
        ["closed", "merged"] => PullState::Merged { commit: Some(it.at("/pull_request/merge_commit_sha")) },
        ["closed", _] => PullState::Closed,
        _ => PullState::Open,
    };
    assert_eq!(pull.state, state, "{}", it.name);
    assert_eq!(pull.foreign, it.name.ends_with(".fork"), "{}", it.name);
    assert_eq!(pull.draft, it.name.ends_with("to_draft"), "{}", it.name);
}

fn check_github_reply(it: &Recording) {
    match it.words()[1] {
        "pull" => {
            let pull = Pull::from(it.at::<hub::Pull>(""));
            assert_eq!((pull.number, pull.state), (PullNumber(309), PullState::Open));
            assert_eq!((&*pull.head_branch, &*pull.base_branch), ("test/mergeable_branch", "main"));
        }
        "comment" => {
            let comment = it.at::<hub::Comment>("").by_account().unwrap();
            assert_eq!((comment.author.id, &*comment.body), (UserId(412_878), "First comment"));
        }
        "reviews" => assert_eq!(it.at::<hub::Review>("/0").verdict(), hub::Verdict::Undecided),
        "permission" => {
            let user = it.at::<hub::User>("/user").account().unwrap();
            assert!(!it.at::<hub::Permission>("").lets_write(&user));
        }
        "deployment" => {
            let record: github::deployments::Record = it.at("");
            assert_eq!((record.id, record.sha.short()), (315_601_563, "e53a04ca"));
        }
        _ => panic!("nothing is expected of {}", it.name),
    }
}

#[tokio::test]
async fn every_gitlab_recording_reads_right() {
    let world = World::start(Kind::GitLab).await;
    for it in Recording::all("gitlab") {
        let fields = ["/object_attributes/id", "/object_attributes/author_id", "/object_attributes/note"];
        let about = match it.words()[..] {
            ["api", ..] => {
                check_gitlab_reply(&it);
                continue;
            }
            ["merge_request", ..] => About::Pull(it.at("/object_attributes/iid")),
            ["note", "on-merge-request", _] => it.comment(Thread::Pull(it.at("/merge_request/iid")), fields),
            ["note", "on-plain-issue"] => it.comment(Thread::Issue(IssueNumber(1)), fields),
            ["push", _] => About::Branch("feature".to_owned()),
            _ => panic!("nothing is expected of {}", it.name),
        };
        let expected = it.event(["/project/id", "/project/path_with_namespace"], about);
        assert_eq!(it.read_by(&world, "x-gitlab-event"), Some(expected), "{}", it.name);
    }
}

fn check_gitlab_reply(it: &Recording) {
    match it.words()[1] {
        "merge_request" => {
            let request: lab::MergeRequest = it.at("");
            assert_eq!(request.own_pipeline().unwrap().id, 488_598);
            let pull = request.into_pull().unwrap();
            assert_eq!((pull.number, pull.state), (PullNumber(13), PullState::Open));
            assert_eq!((pull.head.short(), pull.foreign, pull.draft), ("cb86d70f", false, false));
        }
        "note" => {
            let comment = Comment::from(it.at::<lab::Note>(""));
            assert_eq!((comment.id.0, &*comment.body), (301, "Comment for MR"));
        }
        "commit_status" => assert!(it.at::<lab::Job>("").awaits(&it.at::<String>("/name"))),
        "approvals" => {
            let approvals: lab::Approvals = it.at("");
            assert_eq!(approvals.approvals_left, Some(1));
            let ids = approvals.approved_by.into_iter().map(|it| User::from(it.user).id.0);
            assert_eq!(ids.collect::<Vec<_>>(), [1, 2]);
        }
        _ => panic!("nothing is expected of {}", it.name),
    }
}
