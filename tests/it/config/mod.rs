//! Profiles, files and trust.
