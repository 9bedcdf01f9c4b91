//! The public endpoint, and the conformance suite.

mod conformance;
