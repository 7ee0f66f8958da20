//! The store: PostgreSQL, replicas, migrations and collection.
