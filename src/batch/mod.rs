//! One command over many repositories.
