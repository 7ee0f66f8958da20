//! Recognises "disk full" errors. After one, furrow waits for space instead of failing the work.

use std::io::{Error, ErrorKind};

pub fn is_full(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge)
}
