//! Tells a full disk from other I/O errors, since work that it stops is waited for and not failed.

use std::io::{Error, ErrorKind};

pub fn is_full(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge)
}
