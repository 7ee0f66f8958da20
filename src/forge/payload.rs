//! Helpers for reading any forge's webhooks: headers, signatures and refs.

use hmac::{Hmac, KeyInit, Mac};
use http::HeaderMap;
use secrecy::{ExposeSecret, SecretString};
use sha2::Sha256;

use super::{About, Event, WebhookError};

pub type Parsed = Result<Option<Event>, WebhookError>;

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// The HMAC-SHA256 of `parts`, one after the other. Its `verify_slice` takes constant time.
pub fn mac(key: &[u8], parts: &[&[u8]]) -> Hmac<Sha256> {
    let mut mac = Hmac::new_from_slice(key).expect("HMAC takes a key of any length");
    for part in parts {
        mac.update(part);
    }
    mac
}

pub fn verify_hex_signature(secret: &SecretString, signature: Option<&str>, body: &[u8]) -> Result<(), WebhookError> {
    let claimed = signature.and_then(|digits| hex::decode(digits).ok()).ok_or(WebhookError::Unauthentic)?;
    mac(secret.expose_secret().as_bytes(), &[body]).verify_slice(&claimed).map_err(|_| WebhookError::Unauthentic)
}

/// The branch of a full ref such as `refs/heads/main`. `None` for a tag.
pub fn pushed(git_ref: &str) -> Option<About> {
    let branch = git_ref.strip_prefix("refs/heads/")?;
    Some(About::Branch(branch.to_owned()))
}
