//! How to reach an endpoint, as text.

use std::fmt;
use std::str::FromStr;

use super::Error;

/// Everything needed to reach one endpoint: its identity, and its address on each backend.
///
/// It travels as one line of text, through `Display` and `FromStr`.
///
/// ```
/// let address: weft::endpoint::Address = "id=2a;shm=7c01".parse()?;
/// assert_eq!(address.to_string(), "id=2a;shm=7c01");
/// # Ok::<(), weft::endpoint::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    /// Random and never zero. Without it, the address means whoever answers there.
    pub(crate) id: Option<u64>,
    /// Backend names, each with that backend's own address.
    pub(crate) routes: Vec<(String, String)>,
}

impl Address {
    /// The longest text that is read as an address.
    pub const MAX_LEN: usize = 64 << 10;

    pub(crate) fn route(&self, backend: &str) -> Option<&str> {
        self.routes.iter().find(|(name, _)| name == backend).map(|(_, route)| route.as_str())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = self.id.map(|id| format!("id={id:x}"));
        let routes = self.routes.iter().map(|(name, route)| format!("{name}={route}"));
        formatter.write_str(&id.into_iter().chain(routes).collect::<Vec<_>>().join(";"))
    }
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let bad = || Error::BadAddress(text.chars().take(100).collect());
        if text.len() > Self::MAX_LEN {
            return Err(bad());
        }
        let mut address = Self { id: None, routes: Vec::new() };
        for part in text.trim().split(';') {
            let (name, value) = part.split_once('=').ok_or_else(bad)?;
            match name.to_ascii_lowercase() {
                name if name == "id" => {
                    let id = u64::from_str_radix(value, 16).ok().filter(|&id| id != 0);
                    address.id = Some(id.ok_or_else(bad)?);
                }
                name => address.routes.push((name, value.to_owned())),
            }
        }
        Ok(address)
    }
}
