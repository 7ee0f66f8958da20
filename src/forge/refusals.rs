//! What a forge's refusal means for a pass.

use anyhow::Result;

use crate::forge::{self, ForgeError};

/// What the forge will not tell counts as a no. What it cannot tell just now fails the pass, which
/// is made again.
pub fn or_default<T: Default>(result: forge::Result<T>) -> Result<T> {
    match result {
        Err(error @ (ForgeError::NotFound(_) | ForgeError::Refused(_))) => {
            tracing::warn!("{error}");
            Ok(T::default())
        }
        other => Ok(other?),
    }
}
