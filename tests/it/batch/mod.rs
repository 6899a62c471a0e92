//! Fresh clones, one or many.
