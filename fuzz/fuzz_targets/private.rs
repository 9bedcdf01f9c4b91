//! Private parts of the library, included from their source. A target imports these modules at its
//! root, where that source expects them.
#![allow(dead_code, unused_imports)]

#[path = "../../src/support"]
pub mod support {
    pub mod random;
}

#[path = "../../src/transport"]
pub mod transport {
    pub mod handshake;
    mod key;
    pub(crate) use key::{Key, Proof};
    pub use weft::transport::*;
}

#[path = "../../src/ip"]
pub mod ip {
    pub mod address;
}

#[path = "../../src/tcp"]
pub mod tcp {
    pub mod inbox;
    pub mod wire;
}
