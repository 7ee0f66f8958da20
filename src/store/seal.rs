//! Encryption of what the store holds.

use anyhow::{Context, Result, anyhow};
use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use chacha20poly1305::{XChaCha20Poly1305, XNonce};
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use serde::de::DeserializeOwned;

const NONCE_LENGTH: usize = 24;

/// Sealed bytes are a random nonce and then XChaCha20-Poly1305 ciphertext. They decrypt only with
/// the `purpose` that they were encrypted for, so one kind cannot be passed off as another.
#[derive(Clone)]
pub struct Seal(XChaCha20Poly1305);

impl Seal {
    pub(super) fn new(hex_key: &SecretString) -> Result<Self> {
        let key = hex::decode(hex_key.expose_secret().trim()).ok();
        key.and_then(|key| XChaCha20Poly1305::new_from_slice(&key).ok())
            .map(Self)
            .context("the key is not 64 hex digits")
    }

    pub(super) fn close_bytes(&self, purpose: &str, bytes: &[u8]) -> Result<Vec<u8>> {
        let mut nonce = [0; NONCE_LENGTH];
        getrandom::fill(&mut nonce)?;
        let sealed = self.0.encrypt(&XNonce::from(nonce), Payload { msg: bytes, aad: purpose.as_bytes() });
        Ok([&nonce[..], &sealed.map_err(|_| anyhow!("cannot encrypt the {purpose}"))?].concat())
    }

    pub(super) fn open_bytes(&self, purpose: &str, sealed: &[u8]) -> Result<Vec<u8>> {
        let opened = sealed.split_first_chunk::<NONCE_LENGTH>().and_then(|(nonce, msg)| {
            self.0.decrypt(&XNonce::from(*nonce), Payload { msg, aad: purpose.as_bytes() }).ok()
        });
        opened.with_context(|| format!("the stored {purpose} cannot be decrypted with this key"))
    }

    pub(super) fn nonce(sealed: &[u8]) -> &[u8] {
        sealed.get(..NONCE_LENGTH).unwrap_or(sealed)
    }

    pub fn close(&self, purpose: &str, value: &impl Serialize) -> Result<Vec<u8>> {
        self.close_bytes(purpose, &serde_json::to_vec(value)?)
    }

    pub fn open<T: DeserializeOwned>(&self, purpose: &str, sealed: &[u8]) -> Result<T> {
        serde_json::from_slice(&self.open_bytes(purpose, sealed)?)
            .with_context(|| format!("the stored {purpose} is unreadable"))
    }
}
