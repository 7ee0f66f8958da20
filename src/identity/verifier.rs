//! Who a project's tokens are for, as its `identity` says.

use std::time::Duration;

use super::claims::Phase;
use crate::model::Period;

/// Unreviewed code can copy a plan's token. An apply's must last through an outage of furrow, or its state is not saved.
const PLAN_LIFETIME: Period = Period::seconds(15 * 60);
const APPLY_LIFETIME: Period = Period::seconds(3600);

#[derive(Debug, Clone)]
pub struct Identity {
    pub lifetime: Option<Period>,
    /// Each gets a token of its own, so that none can replay it to another.
    pub verifiers: Vec<Verifier>,
}

#[derive(Debug, Clone)]
pub struct Verifier {
    pub cloud: Cloud,
    pub audience: String,
    /// A role, a service account or a client id.
    pub plan_role: Option<String>,
    pub apply_role: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cloud {
    Aws,
    /// `provider` is `projects/N/locations/global/workloadIdentityPools/POOL/providers/NAME`.
    Google {
        provider: String,
    },
    Azure {
        tenant_id: String,
    },
    Vault,
    /// Whatever the project's own code hands the token to.
    Other,
}

impl Identity {
    pub(super) fn lifetime(&self, phase: Phase) -> Duration {
        self.lifetime.unwrap_or(if phase == Phase::Apply { APPLY_LIFETIME } else { PLAN_LIFETIME }).duration()
    }

    /// How often a run's tokens are replaced.
    pub fn renewal(&self, phase: Phase) -> Duration {
        self.lifetime(phase) / 4
    }

    /// The variables that a run must not get from anywhere else: those of the presets, and the keys that win over them.
    pub fn reserved_variables(&self) -> impl Iterator<Item = &'static str> + '_ {
        self.verifiers.iter().flat_map(|verifier| verifier.cloud.reserved_variables()).copied()
    }
}

impl Verifier {
    /// As with `env` and `apply_env`, an apply has the plan's unless it is given its own.
    pub fn role(&self, phase: Phase) -> Option<&str> {
        self.apply_role.as_deref().filter(|_| phase == Phase::Apply).or(self.plan_role.as_deref())
    }
}

impl Cloud {
    /// Also the name of its token's file.
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Aws => "aws",
            Self::Google { .. } => "google",
            Self::Azure { .. } => "azure",
            Self::Vault => "vault",
            Self::Other => "token",
        }
    }

    /// Whether its provider keeps the token that it started with, which must then last the whole run.
    pub(super) fn reads_once(&self) -> bool {
        matches!(self, Self::Azure { .. } | Self::Vault)
    }

    fn reserved_variables(&self) -> &'static [&'static str] {
        match self {
            Self::Aws => &[
                "AWS_ACCESS_KEY_ID",
                "AWS_ACCESS_KEY",
                "AWS_SECRET_ACCESS_KEY",
                "AWS_SECRET_KEY",
                "AWS_ROLE_ARN",
                "AWS_ROLE_SESSION_NAME",
                "AWS_WEB_IDENTITY_TOKEN",
                "AWS_WEB_IDENTITY_TOKEN_FILE",
            ],
            Self::Google { .. } => &[
                "GOOGLE_CREDENTIALS",
                "GOOGLE_BACKEND_CREDENTIALS",
                "GOOGLE_CLOUD_KEYFILE_JSON",
                "GCLOUD_KEYFILE_JSON",
                "GOOGLE_OAUTH_ACCESS_TOKEN",
                "GOOGLE_APPLICATION_CREDENTIALS",
                "CLOUDSDK_AUTH_ACCESS_TOKEN",
                "CLOUDSDK_AUTH_ACCESS_TOKEN_FILE",
                "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE",
            ],
            Self::Azure { .. } => &[
                "ARM_CLIENT_SECRET",
                "ARM_CLIENT_SECRET_FILE_PATH",
                "ARM_CLIENT_CERTIFICATE",
                "ARM_CLIENT_CERTIFICATE_PATH",
                "ARM_ACCESS_KEY",
                "ARM_SAS_TOKEN",
                "ARM_OIDC_TOKEN",
                "ARM_OIDC_TOKEN_FILE_PATH",
                "ARM_USE_OIDC",
                "ARM_CLIENT_ID",
                "ARM_CLIENT_ID_FILE_PATH",
                "ARM_TENANT_ID",
            ],
            Self::Vault => &["VAULT_TOKEN", "TERRAFORM_VAULT_AUTH_JWT", "TF_VAR_furrow_vault_role_file"],
            Self::Other => &["FURROW_IDENTITY_TOKEN_FILE"],
        }
    }
}
