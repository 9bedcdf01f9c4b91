//! Type maps compiled to copy programs.
