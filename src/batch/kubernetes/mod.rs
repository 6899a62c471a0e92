//! A batch as an Indexed Job. Kubernetes schedules and retries the pods; each runs this binary on its share.

mod follow;
mod kubectl;
mod manifest;
mod order;

pub use follow::follow;
pub use kubectl::Kubectl;
pub use manifest::{Manifests, Pods, SHARE_VERB};
pub use order::{Order, verdict};
