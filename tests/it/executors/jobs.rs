//! What only a cluster can do to a run. `scripts/test --kubernetes` runs these.

use serde_json::{Value, json};

use crate::hosts::{Kind, loopback_client, until};
use crate::runs::{Scratch, plain, provisioned};
use crate::world::processes::kill;
use crate::world::{Cloud, Cluster, Postgres, Pull, Settings, World, has, lacks};

/// An apply that has made `first`, and waits in the cloud for `name`.
async fn held_apply<'a>(world: &'a World, cloud: &Cloud, name: &str) -> Pull<'a> {
    let main =
        cloud.backend(name) + &plain("first") + &cloud.resource_with(name, "depends_on = [terraform_data.first]");
    let pull = world.open(name, &[(&format!("{name}/main.tf"), &main)]).await;
    pull.say(&format!("furrow apply {}", pull.new_id().await)).await;
    cloud.catch(&format!("create/default/{name}")).await;
    pull
}

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

async fn use_template(world: &World, spec: Value, container: Value) {
    world.service.put("pod.yaml", &Cluster::template(spec, container));
    has(&world.service.reload().await, &["reloaded"]);
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn an_apply_whose_pod_is_deleted_evicted_or_killed_is_told_so_and_not_run_again() {
    let (cloud, world) = (Cloud::start().await, World::start(Kind::GitHub, &[]).await);
    let cluster = world.cluster.as_ref().unwrap();
    for (name, cause) in [("deleted", "pod was deleted"), ("evicted", "EvictionByEvictionAPI")] {
        let (pull, pod) = (held_apply(&world, &cloud, name).await, cluster.apply_pod().await);
        let eviction = json!({ "apiVersion": "policy/v1", "kind": "Eviction", "metadata": { "name": name_of(&pod) } });
        let command = match name {
            "deleted" => format!("delete pod {} --wait=false", name_of(&pod)),
            _ => format!("create --raw /api/v1/namespaces/NAMESPACE/pods/{}/eviction --filename -", name_of(&pod)),
        };
        cluster.kubectl(&command, &eviction.to_string()).await;
        has(&pull.is_told(cause).await, &["- Finished: `terraform_data.first`"]);
        assert!(cloud.objects(name).contains_key("first") && cloud.lock().locked.is_empty());
        pull.new_id().await;
        cluster.becomes_empty().await;
    }

    // As the kernel does at a memory limit. The engine saves nothing, so what it reported is all that is known.
    let (pull, pod) = (held_apply(&world, &cloud, "killed").await, cluster.apply_pod().await);
    pull.report_says("with 1 done so far").await;
    let is_own = |pid: &i32| {
        std::fs::read(format!("/proc/{pid}/environ"))
            .is_ok_and(|it| String::from_utf8_lossy(&it).contains(name_of(&pod)))
    };
    let pids = std::fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    kill(&Vec::from_iter(pids.filter(is_own).filter_map(rustix::process::Pid::from_raw)));
    has(&pull.is_told("exit code 137").await, &["The apply is not run again", "terraform_data.first"]);
    pull.report_says("furrow unlock --state").await;
    assert_eq!(cloud.log(), ["deleted", "evicted", "killed"].map(|name| format!("create/default/{name}")));
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_second_pod_gets_no_work_and_a_token_opens_nothing_once_it_is_used() {
    let (cloud, world) = (Cloud::start().await, World::start(Kind::GitHub, &[]).await);
    let cluster = world.cluster.as_ref().unwrap();
    let (pull, pod) = (held_apply(&world, &cloud, "web").await, cluster.apply_pod().await);
    lacks(&pod.to_string(), &[&world.host.bot_token(), "serviceaccount"]);
    let twin = json!({ "apiVersion": "v1", "kind": "Pod", "metadata": { "name": "twin" }, "spec": pod["spec"] });
    cluster.kubectl("create --filename -", &twin.to_string()).await;
    cluster.kubectl("wait pod twin --for=jsonpath={.status.phase}=Failed --timeout=80s", "").await;
    has(&cluster.kubectl("logs twin", "").await, &["furrow has no run for this pod"]);
    cluster.kubectl("delete pod twin", "").await;

    let job = pod["metadata"]["labels"]["job-name"].as_str().unwrap();
    let token =
        cluster.kubectl(&format!("get secret {job} --output go-template={{{{.data.token|base64decode}}}}"), "").await;
    for route in ["take", "begin", "identity", "report", "result", "git", "providers/00"] {
        let request = loopback_client().post(format!("{}/pods/{job}/{route}", cluster.url)).bearer_auth(&token);
        assert_eq!(request.json(&json!({ "pod": "x", "key": token })).send().await.unwrap().status(), 410, "{route}");
    }
    cloud.hold(false);
    pull.is_told("**Applied**").await;
    assert_eq!(cloud.log(), ["create/default/web"]);
    cluster.becomes_empty().await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_replica_stops_at_once_and_another_reports_its_apply_even_if_it_never_returns() {
    let cloud = Cloud::start().await;
    let world = World::start_replicas(Postgres::shared().await, 2, Kind::GitHub, &[], Settings::default()).await;
    for (name, is_killed) in [("stopped", false), ("killed", true)] {
        let pull = held_apply(&world, &cloud, name).await;
        let holder = world.service.rows("SELECT replica FROM runs WHERE status = 'running'").await.remove(0);
        let replica = world.replicas().into_iter().find(|replica| replica.name() == holder).unwrap();
        if is_killed {
            replica.kill();
            replica.lapse_leases().await;
        } else {
            replica.terminate();
            until("it has stopped", async || replica.has_ended().then_some(())).await;
        }
        cloud.hold(false);
        pull.is_told("**Applied**").await;
        lacks(&pull.comments().await.concat(), &["unreachable"]);
        replica.start().await;
        world.at_rest().await;
    }
    assert_eq!(cloud.log(), ["create/default/stopped", "create/default/killed"]);
    world.cluster.as_ref().unwrap().becomes_empty().await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_pod_that_cannot_start_is_told_with_the_clusters_reason_and_changes_nothing() {
    // furrow's own proxy is not for the cluster, which NO_PROXY names.
    let settings = Settings { repo: "# frozen", env: &[("HTTPS_PROXY", "http://127.0.0.1:9")], ..Settings::default() };
    let (cloud, world) = (Cloud::start().await, World::start_with(Kind::GitHub, &[], settings).await);
    let cluster = world.cluster.as_ref().unwrap();
    let pull = world.open("a", &[("prod/main.tf", &(cloud.backend("prod") + &cloud.resource("web")))]).await;
    let id = pull.new_id().await;
    use_template(&world, json!({ "nodeSelector": { "pool": "none" } }), json!({})).await;
    pull.say(&format!("furrow apply {id}")).await;
    until("it has a pod", async || cluster.objects("pods --selector furrow/phase=apply").await.pop()).await;
    use_template(&world, json!({}), json!({})).await;
    pull.say("furrow cancel").await;
    pull.report_says("cancelled before it changed anything").await;

    // An apply that waits for its node survives a restart, and is still held to the server file when it gets one.
    let id = until("it is planned again", async || pull.id().await).await;
    use_template(&world, json!({ "schedulingGates": [{ "name": "example.com/hold" }] }), json!({})).await;
    cluster.becomes_empty().await;
    pull.say(&format!("furrow apply {id}")).await;
    let is_made = "SELECT name FROM jobs WHERE is_made = 1";
    until("its Job is made", async || world.service.rows(is_made).await.pop()).await;
    let pod = until("it has a pod", async || cluster.objects("pods").await.pop()).await;
    world.service.reconfigure("# frozen", "apply = false");
    world.service.put("pod.yaml", &Cluster::template(json!({}), json!({})));
    world.restart().await;
    cluster
        .kubectl(
            &format!("patch pod {} --type merge --patch {{\"spec\":{{\"schedulingGates\":[]}}}}", name_of(&pod)),
            "",
        )
        .await;
    has(&pull.is_told("apply = false").await, &["The run's pod could not execute", "**Nothing was changed"]);
    world.service.reconfigure("apply = false", "");

    world.service.reconfigure("pod_template =", "start_timeout = \"6s\", pod_template =");
    for (index, (spec, container, said)) in [
        (
            json!({ "nodeSelector": { "pool": "none" } }),
            json!({}),
            ["could not be scheduled", "node affinity/selector"],
        ),
        (json!({}), json!({ "image": "localhost/missing:1" }), ["could not pull its image", "localhost/missing:1"]),
        (json!({ "serviceAccountName": "nobody" }), json!({}), ["pod could not be created", "\"nobody\" not found"]),
        (json!({ "nodeSelecter": {} }), json!({}), ["Job could not be created", "nodeSelecter"]),
        (
            json!({}),
            json!({ "command": ["sh", "-c", "echo no furrow here; exit 3"] }),
            ["exit code 3", "no furrow here"],
        ),
    ]
    .into_iter()
    .enumerate()
    {
        use_template(&world, spec, container).await;
        pull.push(&[("prod/more.tf", &plain(&format!("n{index}")))]).await;
        has(&pull.report_says(said[0]).await, &said);
    }

    use_template(&world, json!({}), json!({})).await;
    pull.push(&[("prod/more.tf", "")]).await;
    has(&pull.planned().await, &["1 to add"]);
    use_template(&world, json!({}), json!({ "image": "localhost/missing:1" })).await;
    let reply = pull.ask(&format!("furrow apply {}", pull.id().await.unwrap())).await;
    has(&reply, &["could not pull its image", "**Nothing was changed"]);
    assert_eq!(cloud.log(), [""; 0]);
    world.at_rest().await;
    cluster.becomes_empty().await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn each_phase_has_its_service_account_a_pods_variables_are_secret_and_local_state_is_refused() {
    let scratch = Scratch::new();
    let note = format!(
        "cat /var/run/secrets/kubernetes.io/serviceaccount/token > {}/$PHASE; echo has $FROM_POD",
        scratch.path("notes")
    );
    let projects = format!("projects:\n- dir: prod\n  steps:\n    after_plan: {note:?}\n- dir: local\n- dir: keyed\n");
    let repo = "allow_steps = true\n[[repo.credentials]]\ndirs = [\"keyed\"]\nidentity.vault = { plan_role = \"a\" }\n\
        [[repo.credentials]]\nservice_account = \"reader\"\napply_service_account = \"writer\"\n\
        env = { PHASE = \"plan\" }\napply_env = { PHASE = \"apply\" }";
    let settings =
        Settings { server: &format!("issuer = \"https://id.example.com\"\n{}", scratch.opened()), repo, env: &[] };
    let world = World::start_with(Kind::GitHub, &[("furrow.yaml", &projects)], settings).await;
    let cluster = world.cluster.as_ref().unwrap();
    for account in ["reader", "writer"] {
        cluster.kubectl(&format!("create serviceaccount {account}"), "").await;
    }
    let env = json!([{ "name": "FROM_POD", "value": "pod-key-4471" }, { "name": "VAULT_TOKEN", "value": "static-9" }]);
    use_template(&world, json!({}), json!({ "env": env })).await;

    let pull = world.open("a", &[("prod/main.tf", &provisioned("a", &note))]).await;
    has(&pull.planned().await, &["has (sensitive value)"]);
    pull.apply().await;
    for (phase, account) in [("plan", ":reader\""), ("apply", ":writer\"")] {
        has(&crate::identity::claims(&scratch.note(phase))["sub"].to_string(), &[account]);
    }
    let local = format!("terraform {{\n backend \"local\" {{}}\n}}\n{}", plain("a"));
    let others = world.open("b", &[("local/main.tf", &local), ("keyed/main.tf", &plain("a"))]).await;
    has(&others.planned().await, &["This root has local state", "The run's pod sets VAULT_TOKEN"]);
    has(&String::from_utf8_lossy(&world.cli(&["doctor"]).await.stdout), &["ok    kubernetes"]);
}
