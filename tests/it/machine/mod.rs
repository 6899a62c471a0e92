//! Setup, doctor and gc.
