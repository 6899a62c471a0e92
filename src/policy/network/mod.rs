//! Network rules.

/// All that a policy says about the network.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Grants {}
