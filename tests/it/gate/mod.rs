//! The draft and its ways out.
