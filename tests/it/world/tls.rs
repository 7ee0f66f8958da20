//! TLS in front of a server, under a private certificate authority.

use std::process::Command;
use std::sync::Arc;

use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;

/// Writes the authority's certificate to `authority`. Returns the URL that leads to the root of `url`'s server.
pub async fn behind_tls(url: &str, authority: &str) -> String {
    let dir = tempfile::tempdir().unwrap();
    for line in [
        format!("-subj /CN=authority -keyout ca.key -out {authority}"),
        format!(
            "-subj /CN=server -keyout key -out certificate -CA {authority} -CAkey ca.key \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        ),
    ] {
        let mut openssl = Command::new("openssl");
        let output = openssl
            .args("req -x509 -newkey rsa:2048 -nodes".split(' ').chain(line.split(' ')))
            .current_dir(&dir)
            .output();
        assert!(output.as_ref().unwrap().status.success(), "{output:?}");
    }
    let certificate = PemObject::from_pem_file(dir.path().join("certificate")).unwrap();
    let key = PemObject::from_pem_file(dir.path().join("key")).unwrap();
    let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let acceptor = TlsAcceptor::from(Arc::new(config.with_single_cert(vec![certificate], key).unwrap()));

    let (listener, plain) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), url.split('/').nth(2).unwrap().to_owned());
    let url = format!("https://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (client, server) = (acceptor.accept(client), TcpStream::connect(plain.clone()));
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client.await?, &mut server.await?).await });
        }
    });
    url
}
