//! furrow as an OpenID Connect issuer: who a run is, the tokens that say so, and how each cloud is to read and trust
//! them. No I/O.

mod claims;
pub mod documents;
mod grant;
mod keys;
pub mod trust;
mod verifier;

pub use claims::{Claims, NEW_PROJECT, Phase, Principal, run_named_by};
pub use grant::Grant;
pub use keys::{KeyRing, SigningKey, StoredKey};
pub use verifier::{Cloud, Identity, Verifier};
