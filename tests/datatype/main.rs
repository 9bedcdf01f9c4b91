//! The datatype engine, against a naive walk of the type map and at its limits.

mod corners;
mod model;
mod properties;
