//! A backend's address, as text: `IP:PORT,IP:PORT/HOST/PLACE/TOKEN`, or a typed `HOST:PORT`.

use std::net::{SocketAddr, ToSocketAddrs};

use crate::transport::{Error, Key};

/// The address of a backend that only calls.
pub const NOT_LISTENING: &str = "none";
/// Keeps a whole address within the 1024 bytes of a PMI value.
pub const MAX_CANDIDATES: usize = 12;

#[derive(Clone, Debug)]
pub struct Address {
    pub candidates: Vec<SocketAddr>,
    /// For error messages only.
    pub host: String,
    /// Names a network namespace on one running kernel. Zero if unknown.
    pub place: u64,
    pub token: Option<Key>,
}

impl Address {
    /// Reads either form. A typed host name is looked up, which may take a while.
    pub fn resolve(text: &str) -> Result<Self, Error> {
        if text == NOT_LISTENING {
            let why = "it does not listen; give it a listen address, or set WEFT_IFACE there";
            return Err(Error::Unreachable(why.to_owned()));
        }
        if text.contains(['/', ',']) {
            // The text is not shown, since it may hold a token.
            let why = "its address is damaged; pass it on whole, or give HOST:PORT";
            return Self::parse(text).ok_or(Error::Unreachable(why.to_owned()));
        }
        let found = text.to_socket_addrs().map_err(|error| {
            Error::Unreachable(format!("{text:.100} is not a known HOST:PORT: {error}"))
        })?;
        let host = text.rsplit_once(':').map_or(text, |(host, _)| host).to_owned();
        Ok(Self { candidates: found.take(MAX_CANDIDATES).collect(), host, place: 0, token: None })
    }

    /// Reads what [`to_text`](Self::to_text) wrote.
    pub fn parse(text: &str) -> Option<Self> {
        let parts: Vec<&str> = text.splitn(4, '/').collect();
        let [candidates, host, place, token] = parts[..] else { return None };
        let candidates = candidates.splitn(MAX_CANDIDATES, ',').map(|one| one.parse().ok());
        Some(Self {
            candidates: candidates.collect::<Option<_>>()?,
            host: printable(host),
            place: u64::from_str_radix(place, 16).ok()?,
            token: Some(Key::from_hex(token)?),
        })
    }

    /// It holds the token, so this is not `Display`.
    pub fn to_text(&self) -> String {
        let candidates: Vec<_> = self.candidates.iter().map(SocketAddr::to_string).collect();
        let token = self.token.as_ref().map(Key::to_hex).unwrap_or_default();
        format!("{}/{}/{:x}/{token}", candidates.join(","), printable(&self.host), self.place)
    }
}

fn printable(host: &str) -> String {
    let keep = |c: char| if c.is_ascii_alphanumeric() || "-._".contains(c) { c } else { '_' };
    host.chars().take(64).map(keep).collect()
}
