//! The fuzz targets for what the service reads from a run that is going: its output, its requests and its pod.

use std::hint::black_box;
use std::path::Path;
use std::time::Duration;

use http::Method;
use serde_json::Value;

use super::kubernetes::diagnosis::{self, PodState, Wait};
use super::kubernetes::manifest::{self, JobSpec};
use super::live_log::disclosure::Disclosure;
use super::live_log::render;
use super::module_proxy::address::GitSource;
use super::module_proxy::{read_lfs_target, read_target};
use crate::config::{self, Kubernetes};
use crate::identity::Phase;
use crate::model::{Period, Printed, Stream};
use crate::plan::Secrets;

/// The text as the end of each stream, and as the plan that says how much may be shown.
pub fn live_log(text: &str) {
    const SECRET: &str = "hunter2-hunter2";
    let secrets = Secrets::new([SECRET.to_owned()]);
    black_box(Disclosure::of_apply(Some(text.as_bytes()), &[], false));
    for (stream, is_cut) in [(Stream::Init, false), (Stream::Events, false), (Stream::After, true)] {
        let printed = [Printed { stream, text: text.to_owned(), is_cut, is_open: is_cut }];
        for disclosure in [Disclosure::Blocks, Disclosure::Everything] {
            let log = render::lines(&printed, disclosure, &secrets).join("\n");
            assert!(!log.contains(SECRET), "the live log shows a secret");
            assert!(!log.contains('\u{1b}'), "the live log has an escape code");
        }
    }
}

/// A module's `source`, and the target of a request to the module proxy.
pub fn proxy(text: &str) -> bool {
    let forges = ["https://github.com", "http://forge.invalid:3000/git"].map(|url| url.parse().unwrap());
    let sources = Vec::from_iter(forges.iter().filter_map(|forge| GitSource::on_forge(forge, text)));
    let of_git = [Method::GET, Method::POST].map(|method| Some(read_target(&method, text)?.0));
    let of_lfs = read_lfs_target(&Method::GET, text).map(|(path, _)| path);
    let paths = Vec::from_iter(sources.iter().map(|it| &*it.repo).chain(of_git.into_iter().flatten()).chain(of_lfs));
    for path in &paths {
        let url = reqwest::Url::parse(&format!("https://forge.invalid/{path}.git")).unwrap();
        assert_eq!(url.path(), format!("/{path}.git"), "the forge would be asked for another repository");
    }
    !paths.is_empty()
}

/// The operator's pod template, and a pod as the API server describes it.
pub fn pod(input: &[u8]) -> bool {
    if let Ok(pod) = serde_json::from_slice::<Value>(input) {
        black_box(diagnosis::why_stopped(&pod));
        for is_taken in [false, true] {
            let [silence, limit] = [200, 900].map(Duration::from_secs);
            let wait = Wait { is_taken, silence, limit, now: jiff::Timestamp::UNIX_EPOCH };
            black_box(diagnosis::diagnose(&PodState::Exists(pod.clone()), &wait));
        }
    }
    let Ok(pod_template) = config::pod_template("pod.yaml", input).map_err(|error| error.to_string()) else {
        return false;
    };
    let [namespace, image, url] = ["runs", "furrow", "http://furrow.invalid"].map(str::to_owned);
    let settings = Kubernetes { namespace, image, url, pod_template, start_timeout: Period::seconds(60) };
    let run = JobSpec {
        name: "job",
        run: "1",
        repository: "acme/infra",
        project: "app",
        phase: Phase::Plan,
        writes: false,
        time_limit: Duration::from_secs(60),
        service_account: Some("plans"),
        data_dir: Path::new("/data"),
    };
    let pod = &manifest::job(&settings, &run)["spec"]["template"];
    assert_eq!(pod["metadata"]["labels"]["furrow/phase"], "plan");
    assert_eq!(pod["spec"]["serviceAccountName"], "plans");
    assert_eq!(pod["spec"]["restartPolicy"], "Never");
    assert_eq!(pod["spec"]["containers"][0]["name"], Kubernetes::CONTAINER);
    assert_eq!(pod["spec"]["containers"][0]["args"][0], "pod");
    true
}
