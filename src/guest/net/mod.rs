//! DNS and the TCP relay inside the guest.
