//! The keys that sign tokens, and which of them signs or is published at a given time.

use std::time::Duration;

use anyhow::{Context, Result};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::{KeyPair as _, RSA_PKCS1_SHA256};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::model::Digest;

/// A replaced key is published for at least this long, and as long past its last token, since clocks differ.
const OVERLAP: Duration = Duration::from_secs(3600);

/// An RSA key, since Azure takes only RS256. Its numbers are in base64.
#[derive(Clone, Serialize, Deserialize)]
pub struct SigningKey {
    pub id: String,
    modulus: String,
    exponent: String,
    pkcs8: String,
}

impl SigningKey {
    pub fn generate() -> Result<Self> {
        let pair = KeyPair::generate(KeySize::Rsa2048).context("cannot make a signing key")?;
        let modulus = BASE64.encode(pair.public_key().modulus().big_endian_without_leading_zero());
        Ok(Self {
            id: format!("furrow-{}", Digest::of(&modulus).prefix(16)),
            exponent: BASE64.encode(pair.public_key().exponent().big_endian_without_leading_zero()),
            pkcs8: BASE64.encode(pair.as_der()?.as_ref()),
            modulus,
        })
    }

    /// A JSON Web Token. `kid` comes first in its header, which is how redaction knows a token of furrow's.
    pub fn sign(&self, claims: &Value) -> Result<String> {
        let header = format!(r#"{{"kid":"{}","alg":"RS256","typ":"JWT"}}"#, self.id);
        let signed = format!("{}.{}", BASE64.encode(header), BASE64.encode(claims.to_string()));
        let pair = KeyPair::from_pkcs8(&BASE64.decode(&self.pkcs8)?)?;
        let mut signature = vec![0; pair.public_modulus_len()];
        pair.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)?;
        Ok(format!("{signed}.{}", BASE64.encode(signature)))
    }

    pub(super) fn public_jwk(&self) -> Value {
        json!({ "kty": "RSA", "use": "sig", "alg": "RS256", "kid": self.id, "n": self.modulus, "e": self.exponent })
    }
}

#[derive(Clone)]
pub struct StoredKey {
    pub key: SigningKey,
    /// Until then it is only published, so that verifiers have it before its first token.
    pub signs_from: Timestamp,
    /// No token that it has signed lasts longer.
    pub needed_until: Timestamp,
    /// A copy of the public documents has it, so a rotation needs the operator.
    pub is_exported: bool,
}

/// Every stored key, by `signs_from`. There is at least one.
pub struct KeyRing(pub Vec<StoredKey>);

impl KeyRing {
    pub fn signer(&self, now: Timestamp) -> &StoredKey {
        self.0.iter().rfind(|key| key.signs_from <= now).unwrap_or(&self.0[0])
    }

    /// When a key leaves the public documents. `None` until it has a successor.
    pub fn withdrawn_at(&self, key: &StoredKey) -> Option<Timestamp> {
        let successor = self.0.iter().find(|other| other.signs_from > key.signs_from)?;
        Some(successor.signs_from.max(key.needed_until) + OVERLAP)
    }

    pub fn published(&self, now: Timestamp) -> impl Iterator<Item = &StoredKey> {
        self.0.iter().filter(move |key| self.is_published(key, now))
    }

    pub fn is_published(&self, key: &StoredKey, now: Timestamp) -> bool {
        self.withdrawn_at(key).is_none_or(|at| now < at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::{HIDDEN, Secrets};

    #[test]
    fn a_key_is_published_before_it_signs_and_until_its_last_token_has_expired() {
        let (key, at) = (SigningKey::generate().unwrap(), |hour: i64| Timestamp::from_second(hour * 3600).unwrap());
        let stored = |id: &str, signs_from, needed_until| StoredKey {
            key: SigningKey { id: id.into(), ..key.clone() },
            signs_from: at(signs_from),
            needed_until: at(needed_until),
            is_exported: false,
        };
        let ring = KeyRing(vec![stored("a", 1, 22), stored("b", 10, 0), stored("c", 30, 0)]);
        for (hour, signer, published) in
            [(0, "a", "abc"), (9, "a", "abc"), (10, "b", "abc"), (23, "b", "bc"), (30, "c", "bc"), (31, "c", "c")]
        {
            let keys = ring.published(at(hour));
            let ids: String = keys.map(|key| key.key.id.as_str()).collect();
            assert_eq!((ring.signer(at(hour)).key.id.as_str(), ids.as_str()), (signer, published), "{hour}");
        }
    }

    #[test]
    fn a_token_is_hidden_without_being_known() {
        let token = SigningKey::generate().unwrap().sign(&json!({ "run_id": "7" })).unwrap();
        assert_eq!(Secrets::default().redact(&format!("jwt=\"{token}\" ok")), format!("jwt=\"{HIDDEN}\" ok"));
        assert_eq!(crate::identity::run_named_by(token.as_bytes()).unwrap(), "7");
    }
}
