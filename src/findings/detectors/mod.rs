//! One module for each kind of finding, and `targets`, which only adds a note. `docs/findings.md` describes them.

mod absolute_path;
pub mod destroy_order;
mod index_hole;
pub mod index_shift;
mod lost_protection;
pub mod missing_provider;
mod protected;
mod provider_in_module;
mod rename;
pub mod targets;

use super::{Evidence, Explained, Prover};
use crate::model::{Finding, FindingKind};

type Detector = fn(&Evidence, &mut Explained, &mut Prover) -> Option<Finding>;

/// The order matters: a change belongs to the first detector that explains it.
pub(super) const DETECTORS: [(FindingKind, Detector); 9] = [
    (FindingKind::MissingProvider, missing_provider::find),
    (FindingKind::Protected, protected::find),
    (FindingKind::IndexShift, index_shift::find),
    (FindingKind::IndexHole, index_hole::find),
    (FindingKind::Rename, rename::find),
    (FindingKind::LostProtection, lost_protection::find),
    (FindingKind::DestroyOrder, destroy_order::find),
    (FindingKind::ProviderInModule, provider_in_module::find),
    (FindingKind::AbsolutePath, absolute_path::find),
];
