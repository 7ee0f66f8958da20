//! The infrastructure files that a pull request changes.

/// A `.tf`, `.tofu`, `.tfvars` or `.hcl` file, in either syntax, or a submodule.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ChangedFile {
    pub path: String,
    pub kind: FileKind,
    pub is_deleted: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    Configuration,
    Variables,
    Hcl,
    Submodule,
}
