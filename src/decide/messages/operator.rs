//! Why an operator's command was refused, in plain sentences for a terminal.

use std::fmt;

use crate::decide::commands::OperatorRefusal;

impl std::error::Error for OperatorRefusal {}

impl fmt::Display for OperatorRefusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Busy => f.write_str(
                "the engine is at work on this environment; wait for it, and if the service is stopped, start it to \
                 collect the result",
            ),
            Self::HasDependant(label) => {
                write!(f, "{label} depends on this environment; destroy or forget that one first")
            }
            Self::StateInUse(label) => write!(
                f,
                "its state has the same lineage as that of {label}, which is in use, so both list the same objects; \
                 `furrow envs forget` drops this record and destroys nothing"
            ),
            Self::NoSource => f.write_str(
                "furrow has never applied this environment, so it has no source to run from; `furrow envs forget` \
                 drops the record",
            ),
            Self::ExecApplies => {
                f.write_str("an apply or a destroy must pass the gate; use `furrow envs destroy`, or a pull request")
            }
            Self::NotDestroyed(refusal) => write!(f, "not destroyed: {refusal}"),
            Self::Gate(refusal) => refusal.fmt(f),
        }
    }
}
