//! Weft's C API.
