//! The values of the TCP backend's settings.

use std::fmt;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use ipnet::IpNet;

use super::value::Value;

/// How the TCP backend talks to the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TcpDriver {
    /// The one that Weft recommends, which is `Sockets`.
    Auto,
    /// Nonblocking sockets and epoll.
    Sockets,
    /// io_uring. It is an error if the kernel forbids it.
    Uring,
}

impl Value for TcpDriver {
    fn parse(text: &str) -> Result<Self, &'static str> {
        match text.to_ascii_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "sockets" => Ok(Self::Sockets),
            "uring" | "io_uring" => Ok(Self::Uring),
            _ => Err("auto, sockets or uring"),
        }
    }

    fn show(&self) -> String {
        format!("{self:?}").to_ascii_lowercase()
    }
}

/// Network interfaces, each by name or by subnet, best first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interfaces(Vec<Interface>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Interface {
    Named(String),
    Within(IpNet),
}

impl Interfaces {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The position of the first entry that selects this address of this interface.
    pub(crate) fn rank(&self, name: &str, address: IpAddr) -> Option<usize> {
        self.0.iter().position(|entry| match entry {
            Interface::Named(wanted) => wanted == name,
            Interface::Within(net) => net.contains(&address),
        })
    }
}

impl Value for Interfaces {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let entry = |text: &str| match text.parse().or(text.parse::<IpAddr>().map(IpNet::from)) {
            Ok(net) => Ok(Interface::Within(net)),
            Err(_) if text.contains(['/', ' ']) => {
                Err("interface names or subnets, such as eth0 or 10.1.0.0/16, comma-separated")
            }
            Err(_) => Ok(Interface::Named(text.to_owned())),
        };
        let entries = text.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        entries.map(entry).collect::<Result<_, _>>().map(Self)
    }

    fn show(&self) -> String {
        let show = |entry: &Interface| match entry {
            Interface::Named(name) => name.clone(),
            Interface::Within(net) => net.to_string(),
        };
        self.0.iter().map(show).collect::<Vec<_>>().join(",")
    }
}

impl fmt::Display for Interfaces {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.show())
    }
}

/// A range of ports, or any port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ports(Option<(u16, u16)>);

impl Ports {
    /// The ports that may be used, or `None` for any.
    pub fn range(self) -> Option<RangeInclusive<u16>> {
        self.0.map(|(first, last)| first..=last)
    }
}

impl Value for Ports {
    fn parse(text: &str) -> Result<Self, &'static str> {
        if text.is_empty() {
            return Ok(Self(None));
        }
        let (first, last) = text.split_once(['-', ':']).unwrap_or((text, text));
        match (first.trim().parse(), last.trim().parse()) {
            (Ok(first @ 1..), Ok(last)) if first <= last => Ok(Self(Some((first, last)))),
            _ => Err("a range of ports within 1-65535, such as 50000-50100"),
        }
    }

    fn show(&self) -> String {
        self.0.map(|(first, last)| format!("{first}-{last}")).unwrap_or_default()
    }
}

impl fmt::Display for Ports {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.show())
    }
}
