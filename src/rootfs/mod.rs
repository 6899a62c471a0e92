//! The guest's view of the file system.
