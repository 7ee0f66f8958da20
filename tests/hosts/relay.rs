//! The network between a forge and its webhook's receiver. It can lose and double deliveries.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use http::HeaderMap;
use tokio::net::TcpListener;
use tokio::sync::mpsc;

#[derive(Clone)]
pub struct Relay {
    route: Arc<Mutex<Route>>,
    queue: mpsc::UnboundedSender<(String, HeaderMap, Bytes)>,
}

struct Route {
    url: Option<String>,
    copies: usize,
}

impl Relay {
    pub fn start() -> Self {
        let (queue, mut deliveries) = mpsc::unbounded_channel::<(String, HeaderMap, Bytes)>();
        tokio::spawn(async move {
            let client = loopback_client();
            while let Some((url, headers, body)) = deliveries.recv().await {
                // Like a forge, it does not try again when the receiver is down.
                let _ = client.post(url).headers(headers).body(body).send().await;
            }
        });
        let route = Route { url: None, copies: 1 };
        Self { route: Arc::new(Mutex::new(route)), queue }
    }

    pub fn deliver_to(&self, url: &str) {
        self.route.lock().unwrap().url = Some(url.to_owned());
    }

    pub fn set_copies(&self, copies: usize) {
        self.route.lock().unwrap().copies = copies;
    }

    pub fn is_faithful(&self) -> bool {
        self.route.lock().unwrap().copies == 1
    }

    pub fn send(&self, headers: &HeaderMap, body: &Bytes) {
        let route = self.route.lock().unwrap();
        let Some(url) = &route.url else { return };
        for _ in 0..route.copies {
            // The receiving end is gone only once the test is over.
            let _ = self.queue.send((url.clone(), headers.clone(), body.clone()));
        }
    }
}

pub fn loopback_client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(Duration::from_secs(60)).build().unwrap()
}

/// Serves on a free loopback port until the test ends. Returns the URL.
pub async fn serve(app: Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, app).into_future());
    url
}
