//! Who am I, and who are my peers: how the ranks of a job find each other.
