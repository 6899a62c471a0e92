//! Images and platforms.
