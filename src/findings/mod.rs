//! Spots the plans that hurt, and proposes edits that mend them. No I/O.
