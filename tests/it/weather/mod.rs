//! Outages, merge queues and chaos.
