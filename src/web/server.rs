//! The HTTP server: accepts connections, and limits the time and memory that an anonymous client can use.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, getrlimit};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tower_http::timeout::RequestBodyTimeoutLayer;

use super::connections::{Connection, Connections};
use crate::service::Reloader;

/// The longest wait for a request's headers, for the next request on a connection, or for the next part of a body.
const READ_TIMEOUT: Duration = Duration::from_secs(30);
const HEADERS_LIMIT: usize = 64 << 10;
const MOST_CONNECTIONS: u64 = 512;
/// How many connections may wait in the kernel's accept queue, where they use no file descriptor.
const BACKLOG: u32 = 4096;

pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Serves until `stop` completes, then finishes the requests that are in flight.
pub async fn serve(mut listener: TcpListener, reloader: Arc<Reloader>, stop: impl Future<Output = ()>) {
    // The store, git and the runners need the other descriptors.
    let limit = getrlimit(Resource::Nofile).current.map_or(MOST_CONNECTIONS, |all| MOST_CONNECTIONS.min(all / 4));
    let (connections, shutdown) = (Connections::new(limit as usize), GracefulShutdown::new());
    let router = super::router(reloader).layer(RequestBodyTimeoutLayer::new(READ_TIMEOUT));
    let mut stop = pin!(stop);
    loop {
        let stream = tokio::select! {
            (stream, _) = Listener::accept(&mut listener) => stream,
            () = &mut stop => return shutdown.shutdown().await,
        };
        tokio::spawn(serve_connection(stream, router.clone(), connections.admit().await, shutdown.watcher()));
    }
}

async fn serve_connection(stream: TcpStream, router: Router, connection: Connection, shutdown: Watcher) {
    let router = TowerToHyperService::new(router);
    let answer = hyper::service::service_fn(|mut request: http::Request<_>| {
        connection.begin_request();
        request.extensions_mut().insert(connection.clone());
        hyper::service::Service::call(&router, request)
    });
    let served = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(READ_TIMEOUT)
        .max_buf_size(HEADERS_LIMIT)
        .serve_connection(TokioIo::new(stream), answer);
    tokio::select! { _ = shutdown.watch(served) => {}, () = connection.evicted() => {} }
    connection.close();
}
