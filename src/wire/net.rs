//! Messages between the guest's relay and the host's proxy.
