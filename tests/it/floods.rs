//! Strangers who hold connections open, or send large bodies.

use rustix::process::{Resource, Rlimit, getrlimit, prlimit, setrlimit};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::hosts::{Delivery, Kind, PATIENCE, loopback_client};
use crate::world::{Cloud, Settings, World, has, lacks};

const ROOT: (&str, &str) = ("prod/main.tf", "resource \"terraform_data\" \"a\" {}\n");

async fn stranger(world: &World, sends: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(world.service.url().trim_start_matches("http://")).await.unwrap();
    // It may be closed to make room.
    stream.write_all(sends).await.ok();
    stream
}

fn head(length: usize) -> Vec<u8> {
    format!("POST /webhooks/forge HTTP/1.1\r\nhost: x\r\ncontent-length: {length}\r\n\r\n").into_bytes()
}

fn peak_megabytes(world: &World) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", world.service.pid().as_raw_pid())).unwrap();
    status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse::<usize>().unwrap() >> 10
}

#[tokio::test]
async fn forged_bodies_take_bounded_memory_and_true_ones_get_through() {
    let world = World::start(Kind::GitHub, &[]).await;
    let (before, forged) = (peak_megabytes(&world), [head(24 << 20), vec![b'x'; 23 << 20]].concat());
    let _stalled = futures_util::future::join_all((0..40).map(|_| stranger(&world, &forged))).await;
    let _more = [stranger(&world, &forged).await, stranger(&world, &forged).await];

    let large = [&b"{}"[..], &vec![b' '; 20 << 20]].concat();
    let headers = world.host.signed_delivery(Delivery::Uninteresting, &large);
    let reply = loopback_client().post(world.webhook_url()).headers(headers).body(large).send().await.unwrap();
    assert_eq!(reply.status(), 200);
    assert!(peak_megabytes(&world) < before + 150, "{before} MB became {}", peak_megabytes(&world));
    has(&world.open("a", &[ROOT]).await.planned().await, &["1 to add"]);
}

#[tokio::test]
async fn idle_and_stalled_connections_make_way_and_are_closed() {
    let own = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: own.maximum, ..own }).unwrap();
    let world = World::start(Kind::GitHub, &[]).await;
    prlimit(Some(world.service.pid()), Resource::Nofile, Rlimit { current: Some(1024), maximum: Some(1024) }).unwrap();
    let mut strangers = Vec::new();
    for sends in [Vec::new(), b"GET / HT".to_vec(), head(100)].iter().cycle().take(1200) {
        strangers.push(stranger(&world, sends).await);
    }
    has(&world.open("a", &[ROOT]).await.planned().await, &["1 to add"]);
    lacks(&world.service.log(), &["Too many open files"]);
    for mut stream in strangers {
        let closed = tokio::time::timeout(PATIENCE, stream.read_to_end(&mut Vec::new())).await.is_ok();
        assert!(closed);
    }
}

#[tokio::test]
async fn a_runs_own_code_cannot_take_the_services_descriptors() {
    let cloud = Cloud::start().await;
    let call = cloud.state_url("x").replace("/state/", "/call/");
    let projects = format!("projects: [{{dir: prod, steps: {{before_plan: 'curl -sS --noproxy 127.0.0.1 {call}'}}}}]");
    let settings = Settings { repo: "allow_steps = true", ..Settings::default() };
    let world = World::start_with(Kind::GitHub, &[("furrow.yaml", &projects)], settings).await;
    let _pull = world.open("a", &[ROOT]).await;
    cloud.catch("x").await;

    let run = world.service.data_dir().join("runs").read_dir().unwrap().next().unwrap().unwrap().path();
    let job = std::fs::read_to_string(run.join("job.json")).unwrap();
    let proxy = job.split("/.extraHeader").next().unwrap().rsplit("://").next().unwrap();
    let descriptors = || std::fs::read_dir(format!("/proc/{}/fd", world.service.pid().as_raw_pid())).unwrap().count();
    let before = descriptors();
    let _idle = futures_util::future::try_join_all((0..100).map(|_| TcpStream::connect(proxy))).await.unwrap();
    loopback_client().get(world.service.url() + "/healthz").send().await.unwrap();
    assert!(descriptors() < before + 50);
}
