//! Plan JSON and engine event streams, read into typed, redacted changes.
