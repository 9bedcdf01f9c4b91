//! The public endpoint, and the conformance suite.

mod abandoning;
mod admission;
mod calls;
mod chaos;
mod churn;
mod conformance;
mod examples;
mod futures;
mod harness;
mod other_job;
mod peers;
mod processes;
