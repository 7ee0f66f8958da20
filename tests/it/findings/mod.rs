//! The plans that hurt, and their fixes.
