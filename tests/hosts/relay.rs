//! The network between a forge and its webhook's receiver. It can lose, double, delay and reorder
//! deliveries.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use http::HeaderMap;
use tokio::net::TcpListener;
use tokio::sync::mpsc;

use super::Dice;

#[derive(Clone)]
pub struct Relay {
    route: Arc<Mutex<Route>>,
    client: reqwest::Client,
    in_order: mpsc::UnboundedSender<reqwest::RequestBuilder>,
}

#[derive(Default)]
struct Route {
    url: Option<String>,
    copies: usize,
    held: Option<Vec<(HeaderMap, Bytes)>>,
    storm: Option<Dice>,
    tally: Deliveries,
}

/// What a storm has done to the webhooks.
#[derive(Debug, Default, Clone, Copy)]
pub struct Deliveries {
    pub made: usize,
    pub lost: usize,
    pub doubled: usize,
    pub delayed: usize,
}

impl Relay {
    pub fn start() -> Self {
        let (in_order, mut deliveries) = mpsc::unbounded_channel::<reqwest::RequestBuilder>();
        tokio::spawn(async move {
            while let Some(delivery) = deliveries.recv().await {
                // Like a forge, it does not try again when the receiver is down.
                let _ = delivery.send().await;
            }
        });
        let route = Route { copies: 1, ..Route::default() };
        Self { route: Arc::new(Mutex::new(route)), client: loopback_client(), in_order }
    }

    fn route(&self) -> MutexGuard<'_, Route> {
        self.route.lock().unwrap()
    }

    pub fn deliver_to(&self, url: &str) {
        self.route().url = Some(url.to_owned());
    }

    pub fn set_copies(&self, copies: usize) {
        self.route().copies = copies;
    }

    pub fn hold(&self) {
        self.route().held = Some(Vec::new());
    }

    pub fn release_newest_first(&self) {
        let held = self.route().held.take().unwrap();
        for (headers, body) in held.iter().rev() {
            self.send(headers, body);
        }
    }

    pub fn set_storm(&self, dice: Option<Dice>) {
        self.route().storm = dice;
    }

    pub fn tally(&self) -> Deliveries {
        self.route().tally
    }

    pub fn is_faithful(&self) -> bool {
        let route = self.route();
        route.copies == 1 && route.held.is_none()
    }

    pub fn send(&self, headers: &HeaderMap, body: &Bytes) {
        let mut route = self.route();
        if let Some(held) = &mut route.held {
            return held.push((headers.clone(), body.clone()));
        }
        let Some(delays) = route.stormy_delays() else {
            for _ in 0..route.copies {
                let Some(delivery) = self.request(&route, headers, body) else { break };
                // The receiving end is gone only once the test is over.
                let _ = self.in_order.send(delivery);
            }
            return;
        };
        for delay in delays {
            let (relay, headers, body) = (self.clone(), headers.clone(), body.clone());
            tokio::spawn(async move {
                tokio::time::sleep(delay).await;
                let delivery = relay.request(&relay.route(), &headers, &body)?;
                delivery.send().await.ok()
            });
        }
    }

    /// `None` while there is no receiver.
    fn request(&self, route: &Route, headers: &HeaderMap, body: &Bytes) -> Option<reqwest::RequestBuilder> {
        Some(self.client.post(route.url.as_ref()?).headers(headers.clone()).body(body.clone()))
    }
}

impl Route {
    /// When each copy of a delivery arrives, if there is a storm. Later ones overtake the delayed.
    fn stormy_delays(&mut self) -> Option<Vec<Duration>> {
        let dice = self.storm.as_ref()?;
        let copies = *dice.pick(&[0, 1, 1, 1, 2]);
        let delay = |_| if dice.percent(30) { dice.millis(100..4000) } else { Duration::ZERO };
        let delays: Vec<_> = (0..copies).map(delay).collect();
        self.tally.made += 1;
        self.tally.lost += usize::from(copies == 0);
        self.tally.doubled += usize::from(copies == 2);
        self.tally.delayed += usize::from(delays.iter().any(|delay| !delay.is_zero()));
        Some(delays)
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
