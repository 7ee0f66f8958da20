//! Checks a detached OpenPGP signature.

use anyhow::{Context, Result, ensure};
use pgp::composed::{Deserializable, DetachedSignature, SignedPublicKey};
use pgp::types::KeyDetails;

/// With a `fingerprint`, only that key of `keys` is trusted. Both files may be armoured or binary.
pub fn verify(keys: &[u8], fingerprint: Option<&str>, signature: &[u8], content: &[u8]) -> Result<()> {
    let keys = SignedPublicKey::from_reader_many(keys).ok().into_iter().flat_map(|(keys, _)| keys.flatten());
    let is_trusted =
        |key: &SignedPublicKey| fingerprint.is_none_or(|it| hex::encode(key.fingerprint().as_bytes()) == it);
    let keys: Vec<_> = keys.filter(is_trusted).collect();
    ensure!(!keys.is_empty(), "the signing key is not an OpenPGP public key, or not the makers'");
    let (signature, _) =
        DetachedSignature::from_reader_single(signature).ok().context("the signature cannot be read")?;
    let has_signed = |key: &SignedPublicKey| {
        // Anyone can append a subkey to the file, but only the key's owner can bind one.
        let mut subkeys = key.public_subkeys.iter().filter(|subkey| subkey.verify_bindings(&key.primary_key).is_ok());
        signature.verify(key, content).is_ok() || subkeys.any(|subkey| signature.verify(subkey, content).is_ok())
    };
    ensure!(keys.iter().any(has_signed), "the signature does not match the checksums and the signing key");
    Ok(())
}
