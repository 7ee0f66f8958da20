//! A load balancer in front of replicas: each request goes to the next one that is up.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use http::{HeaderMap, StatusCode, Uri};

use crate::hosts::{loopback_client, serve};

/// A replica's URL, while it is neither dead nor paused.
pub type Door = Arc<Mutex<Option<String>>>;

pub async fn balance(doors: Vec<Door>) -> String {
    let (doors, client) = (Arc::new(Mutex::new(doors)), loopback_client());
    let forward = async move |uri: Uri, headers: HeaderMap, body: Bytes| {
        let open: Vec<String> = {
            let mut doors = doors.lock().unwrap();
            doors.rotate_left(1);
            doors.iter().filter_map(|door| door.lock().unwrap().clone()).collect()
        };
        for url in open {
            let request = client.post(format!("{url}{uri}")).headers(headers.clone()).body(body.clone());
            // One that has just been paused never answers.
            if let Ok(reply) = request.timeout(std::time::Duration::from_secs(10)).send().await {
                return reply.status();
            }
        }
        StatusCode::BAD_GATEWAY
    };
    serve(Router::new().fallback(forward)).await
}
