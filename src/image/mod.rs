//! OCI images as the guest's root.
