//! What the guest wrote, kept between runs.
