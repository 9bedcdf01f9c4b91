//! How to reach an endpoint, as text.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;

use super::Error;
use crate::ip;

/// Everything needed to reach one endpoint: its identity, and its address on each backend.
///
/// It travels as one line of text, through `Display` and `FromStr`. **Whoever has an endpoint's own
/// address can reach it**, unless it has a [key](super::Builder::key), so pass that on as you would
/// a password. `Debug` and errors leave the secret parts out.
///
/// `host:port`, or a [`SocketAddr`], is an address too. It means whoever listens there now, and
/// works only between endpoints that have the same key.
///
/// ```
/// use weft::endpoint::Address;
///
/// let address: Address = "node7:4000".parse()?;
/// assert_eq!(address.port(), Some(4000));
/// let address: Address = "id=2a;shm=7c01".parse()?;
/// assert_eq!(address.to_string(), "id=2a;shm=7c01");
/// # Ok::<(), weft::endpoint::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Address {
    /// Random and never zero. Without it, the address means whoever answers there.
    pub(crate) id: Option<u64>,
    /// Backend names, each with that backend's own address.
    pub(crate) routes: Vec<(String, String)>,
}

impl Address {
    /// The longest text that is read as an address.
    const MAX_LEN: usize = 64 << 10;

    /// The TCP port on which the endpoint listens, if it does.
    pub fn port(&self) -> Option<u16> {
        self.route("tcp")?.split([',', '/']).next()?.rsplit_once(':')?.1.parse().ok()
    }

    /// Leaves out what a caller can best do without, until the text has at most `room` characters
    /// or there is nothing more to leave out. TCP stands in for the other networks.
    pub(crate) fn shorten(&mut self, room: usize) {
        let Some(mut tcp) = self.route("tcp").and_then(ip::Address::parse) else { return };
        while self.to_string().len() > room {
            let spare = self.routes.iter().position(|(name, _)| name != "shm" && name != "tcp");
            match spare {
                Some(spare) => drop(self.routes.remove(spare)),
                None if !tcp.host.is_empty() => tcp.host.clear(),
                None if tcp.candidates.len() > 1 => drop(tcp.candidates.pop()),
                None => return,
            }
            for (_, route) in self.routes.iter_mut().filter(|(name, _)| name == "tcp") {
                *route = tcp.to_text();
            }
        }
    }

    fn at(host_and_port: String) -> Self {
        Self { id: None, routes: vec![("tcp".to_owned(), host_and_port)] }
    }

    pub(crate) fn route(&self, backend: &str) -> Option<&str> {
        self.routes.iter().find(|(name, _)| name == backend).map(|(_, route)| route.as_str())
    }
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        Self::at(address.to_string())
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let backends: Vec<_> = self.routes.iter().map(|(name, _)| name).collect();
        let mut fields = formatter.debug_struct("Address");
        fields.field("backends", &backends).field("port", &self.port()).finish_non_exhaustive()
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
        let bad = || Error::BadAddress(without_secrets(text));
        if text.len() > Self::MAX_LEN {
            return Err(bad());
        }
        if is_host_and_port(text.trim()) {
            return Ok(Self::at(text.trim().to_owned()));
        }
        let mut address = Self { id: None, routes: Vec::new() };
        for part in text.trim().split(';') {
            let (name, value) = part.split_once('=').ok_or_else(bad)?;
            if !part.bytes().all(|byte| byte.is_ascii_graphic()) {
                return Err(bad());
            }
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

fn is_host_and_port(text: &str) -> bool {
    let in_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    text.parse::<SocketAddr>().is_ok()
        || text.split_once(':').is_some_and(|(host, port)| {
            !host.is_empty() && host.bytes().all(in_name) && port.parse::<u16>().is_ok()
        })
}

/// The start of a faulty address, up to where a secret could begin: a value, or a long number.
fn without_secrets(text: &str) -> String {
    let mut digits = 0;
    let harmless = |character: &char| {
        digits = if character.is_ascii_hexdigit() { digits + 1 } else { 0 };
        *character != '=' && digits <= 6
    };
    let start: String = text.chars().take(100).take_while(harmless).collect();
    if start.len() < text.len() { start + "..." } else { start }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shortened_address_keeps_shared_memory_and_the_first_interfaces() {
        let end = format!("1f/{}", "a".repeat(64));
        let steps = [
            format!("id=2a;shm=7c;verbs=00/11;tcp=10.0.0.1:9,10.0.1.1:9/node7/{end}"),
            format!("id=2a;shm=7c;tcp=10.0.0.1:9,10.0.1.1:9/node7/{end}"),
            format!("id=2a;shm=7c;tcp=10.0.0.1:9,10.0.1.1:9//{end}"),
            format!("id=2a;shm=7c;tcp=10.0.0.1:9//{end}"),
        ];
        for (room, expected) in steps.iter().map(|text| (text.len(), text)).chain([(0, &steps[3])])
        {
            let mut address: Address = steps[0].parse().unwrap();
            address.shorten(room);
            assert_eq!(&address.to_string(), expected);
            assert!(address.route("tcp").and_then(ip::Address::parse).is_some());
        }
    }
}
