//! Under `FURROW_TEST_EXECUTOR=kubernetes`, each world's runs are Jobs in a namespace of its own, on the cluster that
//! `scripts/cluster` has started. Its pods share the node's network, so they reach the test's servers on loopback.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::{env, io, thread};

use serde_json::{Value, json};

use super::balancer::Door;
use crate::hosts::until;
use crate::runs::on_path;

pub fn runs_are_jobs() -> bool {
    match env::var("FURROW_TEST_EXECUTOR").as_deref() {
        Ok("kubernetes") => true,
        Ok("local" | "") | Err(_) => false,
        Ok(other) => panic!("FURROW_TEST_EXECUTOR is `local` or `kubernetes`, not {other:?}"),
    }
}

/// Where tests keep the files that their runs use. Every pod has it mounted.
pub fn shared_with_runs() -> PathBuf {
    let dir = if runs_are_jobs() { "/run/furrow-tests".into() } else { env::temp_dir() };
    std::fs::create_dir_all(&dir).unwrap();
    dir
}

pub struct Cluster {
    namespace: String,
    /// As a Service does, it hands each connection to the next replica that is up.
    pub url: String,
    doors: Arc<Mutex<Vec<Door>>>,
}

impl Cluster {
    pub fn new() -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let namespace = format!("runs-{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::SeqCst));
        assert!(Command::new("kubectl").args(["create", "namespace", &namespace]).output().unwrap().status.success());
        let (listener, doors) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<Door>>>::default());
        let cluster =
            Self { namespace, url: format!("http://{}", listener.local_addr().unwrap()), doors: doors.clone() };
        thread::spawn(move || {
            for pod in listener.incoming().flatten() {
                let mut doors = doors.lock().unwrap();
                doors.rotate_left(1);
                let mut open = doors.iter().filter_map(|door| door.lock().unwrap().clone());
                let Some(replica) = open.find_map(|url| TcpStream::connect(&url["http://".len()..]).ok()) else {
                    continue;
                };
                for (mut from, mut to) in [(pod.try_clone().unwrap(), replica.try_clone().unwrap()), (replica, pod)] {
                    to.set_nodelay(true).unwrap();
                    thread::spawn(move || io::copy(&mut from, &mut to).and(to.shutdown(Shutdown::Both)));
                }
            }
        });
        cluster
    }

    /// Returns the server file's key.
    pub(super) fn serve(&self, door: &Door) -> String {
        self.doors.lock().unwrap().push(door.clone());
        let image = env::var("FURROW_TEST_IMAGE").expect("scripts/test --kubernetes starts the cluster");
        let Self { namespace, url, .. } = self;
        format!(
            "kubernetes = {{ namespace = {namespace:?}, image = {image:?}, url = {url:?}, pod_template = \"pod.yaml\" }}\n"
        )
    }

    /// It adds the programs that the image lacks. `spec` and `container` have further keys.
    pub fn template(spec: Value, container: Value) -> String {
        let program = |name: &str| (on_path(name).canonicalize().unwrap(), format!("/usr/local/bin/{name}"));
        let mounts =
            [(shared_with_runs(), shared_with_runs().display().to_string()), program("conftest"), program("terraform")];
        let each = |item: fn(String, &PathBuf, &String) -> Value| {
            Vec::from_iter(mounts.iter().enumerate().map(|(index, (from, to))| item(format!("v{index}"), from, to)))
        };
        let mut own = json!({
            "name": "run",
            "imagePullPolicy": "Never",
            "resources": {},
            "volumeMounts": each(|name, _, to| json!({ "name": name, "mountPath": to })),
        });
        own.as_object_mut().unwrap().extend(container.as_object().unwrap().clone());
        let volumes = each(|name, from, _| json!({ "name": name, "hostPath": { "path": from } }));
        let mut pod = json!({ "hostNetwork": true, "volumes": volumes, "containers": [own] });
        pod.as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
        json!({ "spec": pod }).to_string()
    }

    pub async fn kubectl(&self, args: &str, input: &str) -> String {
        let mut kubectl = Command::new("kubectl");
        kubectl.args(["--namespace", &self.namespace]).args(args.replace("NAMESPACE", &self.namespace).split(' '));
        let mut child = kubectl.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        io::Write::write_all(&mut child.stdin.take().unwrap(), input.as_bytes()).unwrap();
        let output = tokio::task::spawn_blocking(|| child.wait_with_output()).await.unwrap().unwrap();
        assert!(output.status.success(), "{args}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// `what` is a kind, and perhaps a selector.
    pub async fn objects(&self, what: &str) -> Vec<Value> {
        let list: Value = serde_json::from_str(&self.kubectl(&format!("get {what} --output json"), "").await).unwrap();
        list["items"].as_array().unwrap().clone()
    }

    pub async fn apply_pod(&self) -> Value {
        self.objects("pods --selector furrow/phase=apply").await.remove(0)
    }

    pub async fn becomes_empty(&self) {
        until("no Job, pod or Secret is left", async || {
            self.objects("jobs,pods,secrets").await.is_empty().then_some(())
        })
        .await;
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let kubectl =
            |args: &str| Command::new("kubectl").args(["--namespace", &self.namespace]).args(args.split(' ')).output();
        if thread::panicking() {
            for args in ["get pods,events", "logs --selector app.kubernetes.io/component=run"] {
                eprintln!("{}", String::from_utf8_lossy(&kubectl(args).unwrap().stdout));
            }
        }
        kubectl("delete jobs,pods --all --force --wait=false").ok();
    }
}
