//! The headers with which each forge names and signs a delivery.

use hmac::{Hmac, KeyInit, Mac};
use http::{HeaderMap, HeaderName};
use sha2::Sha256;

use super::{Kind, WEBHOOK_SECRET};

pub fn hmac(key: &[u8], message: &[u8]) -> Vec<u8> {
    let mac = Hmac::<Sha256>::new_from_slice(key).unwrap();
    mac.chain_update(message).finalize().into_bytes().to_vec()
}

pub fn headers(kind: Kind, event: &str, body: &[u8]) -> HeaderMap {
    let signature = hex::encode(hmac(WEBHOOK_SECRET.as_bytes(), body));
    let (event_header, proof_header, proof) = match kind {
        Kind::Gitea => ("x-gitea-event", "x-gitea-signature", signature),
        Kind::GitHub => ("x-github-event", "x-hub-signature-256", format!("sha256={signature}")),
        Kind::GitLab => ("x-gitlab-event", "x-gitlab-token", WEBHOOK_SECRET.to_owned()),
    };
    header_map(&[("content-type", "application/json"), (event_header, event), (proof_header, &proof)])
}

pub fn header_map(pairs: &[(&'static str, &str)]) -> HeaderMap {
    pairs.iter().map(|(name, value)| (HeaderName::from_static(name), value.parse().unwrap())).collect()
}
