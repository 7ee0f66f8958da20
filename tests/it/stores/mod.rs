//! The store and the loops: replicas on PostgreSQL, outages, migrations and collection.

mod replicas;
