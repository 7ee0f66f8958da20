//! Recognises the resource types whose data is lost when they are destroyed, such as databases and buckets.
//!
//! Types are matched by how their names end, so that `aws_s3_bucket` counts and
//! `aws_s3_bucket_policy` does not. A type that is missing here is still reported, without the mark.

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::plan::{Change, Kind};

const KINDS: [(&str, &str); 7] = [
    (
        "database",
        "database database_instance database_cluster db_instance rds_cluster rds_global_cluster \
         docdb_cluster neptune_cluster redshift_cluster redshiftserverless_namespace dynamodb_table \
         dynamodb_global_table keyspaces_table timestreamwrite_table elasticache_cluster \
         elasticache_replication_group elasticache_serverless_cache memorydb_cluster \
         opensearch_domain elasticsearch_domain alloydb_cluster spanner_instance bigtable_instance \
         bigtable_table bigquery_dataset bigquery_table redis_instance redis_cluster redis_cache \
         cosmosdb_account cosmosdb_sql_container cosmosdb_mongo_collection mssql_server \
         mssql_managed_instance mysql_server mysql_flexible_server postgresql_server \
         postgresql_flexible_server postgresql_schema storage_table mongodbatlas_cluster \
         mongodbatlas_advanced_cluster snowflake_schema snowflake_table cognito_user_pool",
    ),
    (
        "bucket",
        "bucket storage_account storage_container glacier_vault ecr_repository container_registry \
         artifact_registry_repository",
    ),
    (
        "volume",
        "volume volume_v3 disk file_system filesystem filestore_instance storage_share \
         persistent_volume_v1 persistent_volume_claim persistent_volume_claim_v1",
    ),
    ("backup", "snapshot backup_vault recovery_services_vault"),
    (
        "key",
        "kms_key kms_external_key kms_replica_key kms_crypto_key key_vault key_vault_key \
         key_vault_secret secretsmanager_secret secret_manager_secret tls_private_key vault_mount",
    ),
    ("queue", "sqs_queue kinesis_stream msk_cluster kafka_topic servicebus_queue pubsub_subscription eventhub"),
    ("logs", "cloudwatch_log_group log_analytics_workspace"),
];

/// These end like a type above, but only refer to a disk or a bucket.
const LOOKALIKES: [&str; 2] = ["attached_disk", "backend_bucket"];

/// A word for what the resource is, if it holds data.
pub fn kind_of(change: &Change) -> Option<&'static str> {
    kind_of_type(&change.type_name).filter(|_| change.kind == Kind::Resource)
}

fn kind_of_type(type_name: &str) -> Option<&'static str> {
    static BY_ENDING: LazyLock<HashMap<&str, Option<&str>>> = LazyLock::new(|| {
        let stores = KINDS.iter().flat_map(|(kind, endings)| endings.split(' ').map(|ending| (ending, Some(*kind))));
        stores.chain(LOOKALIKES.map(|ending| (ending, None))).collect()
    });
    // The longest ending decides.
    let mut endings = std::iter::successors(Some(type_name), |ending| Some(ending.split_once('_')?.1));
    *endings.find_map(|ending| BY_ENDING.get(ending))?
}

#[cfg(test)]
mod tests {
    use super::kind_of_type;

    #[test]
    fn a_store_is_marked_and_its_accessories_are_not() {
        for (type_name, kind) in [
            ("aws_db_instance", Some("database")),
            ("google_sql_database_instance", Some("database")),
            ("aws_s3_bucket", Some("bucket")),
            ("azurerm_managed_disk", Some("volume")),
            ("aws_kms_key", Some("key")),
            ("aws_s3_bucket_policy", None),
            ("aws_volume_attachment", None),
            ("google_compute_attached_disk", None),
            ("aws_db_subnet_group", None),
            ("aws_instance", None),
        ] {
            assert_eq!(kind_of_type(type_name), kind, "{type_name}");
        }
    }
}
