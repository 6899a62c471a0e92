//! The gate: showing a draft, and letting it out.
