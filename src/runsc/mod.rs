//! The runsc binary: finding and installing it.
