//! The two public documents from which a verifier learns furrow's keys.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::claims::Claims;
use super::keys::KeyRing;

/// Both are below the issuer's URL.
pub const DISCOVERY: &str = "/.well-known/openid-configuration";
pub const KEYS: &str = "/.well-known/jwks.json";

pub fn discovery(issuer: &str) -> Value {
    json!({
        "issuer": issuer,
        "jwks_uri": format!("{issuer}{KEYS}"),
        "response_types_supported": ["id_token"],
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": ["RS256"],
        "claims_supported": Claims::NAMES,
    })
}

pub fn keys(ring: &KeyRing, now: Timestamp) -> Value {
    json!({ "keys": Vec::from_iter(ring.published(now).map(|stored| stored.key.public_jwk())) })
}
