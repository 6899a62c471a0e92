//! Reading profiles, files and flags into a policy.
