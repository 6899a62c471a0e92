//! Network rules: what a run may reach, and the record of what it tried.

mod access;
mod address;
mod event;
mod grants;
mod host;
mod path;
mod rule;

pub use access::{Access, Denial, Permit, Request, Route};
pub use address::AddressClass;
pub use event::{NetAction, NetEvent, Refusal};
pub use grants::{Grants, HostEntry, Publish, SecretGrant, SecretSource};
pub use host::{Endpoint, Host, HostName};
pub use path::{PathPattern, RequestPath};
pub use rule::{HostPattern, Preset, Rule, Target};

/// Stores a type as the text that a user types for it.
macro_rules! serde_as_text {
    ($($name:ty),*) => {$(
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    )*};
}

serde_as_text!(Rule, Target, Host, HostEntry, Publish);
