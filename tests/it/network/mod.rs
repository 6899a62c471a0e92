//! The proxied network and secrets.
