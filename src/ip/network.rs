//! This host's interfaces: which to use, and which of a peer's addresses to try first.

use std::io;
use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;

use super::address::{Address, MAX_CANDIDATES};
use crate::settings::Interfaces;
use crate::support::namespace;
use crate::transport::Error;

pub struct Network {
    interfaces: Vec<Interface>,
    /// As in [`Address::place`].
    pub place: u64,
}

struct Interface {
    name: String,
    net: IpNet,
    up: bool,
}

impl Network {
    /// A sandbox may hide the interfaces. Loopback and explicit addresses work all the same.
    pub fn survey() -> Self {
        let describe = |found: if_addrs::Interface| {
            let prefix = match &found.addr {
                if_addrs::IfAddr::V4(address) => address.prefixlen,
                if_addrs::IfAddr::V6(address) => address.prefixlen,
            };
            let (net, up) =
                (IpNet::new(found.ip(), prefix).ok()?, found.is_oper_up() || found.is_loopback());
            // A link-local IPv6 address means nothing without the caller's own interface number.
            let scoped = matches!(net.addr(), IpAddr::V6(ip) if ip.is_unicast_link_local());
            (!scoped).then_some(Interface { name: found.name, net, up })
        };
        let found = if_addrs::get_if_addrs().unwrap_or_default();
        let mut interfaces: Vec<_> = found.into_iter().filter_map(describe).collect();
        interfaces.sort_by_key(|interface| (!interface.up, interface.net.addr().is_ipv6()));
        Self { interfaces, place: place().unwrap_or(0) }
    }

    /// The addresses that `WEFT_IFACE` selects, in its order. Without it, all but loopback.
    pub fn chosen(&self, wanted: &Interfaces) -> Result<Vec<IpAddr>, Error> {
        let all = self.interfaces.iter();
        if wanted.is_empty() {
            return Ok(all.map(|one| one.net.addr()).filter(|ip| !ip.is_loopback()).collect());
        }
        let rank =
            |one: &Interface| Some((wanted.rank(&one.name, one.net.addr())?, one.net.addr()));
        let mut ranked: Vec<_> = all.clone().filter_map(rank).collect();
        ranked.sort_by_key(|&(rank, _)| rank);
        if ranked.is_empty() {
            let known: Vec<_> = all.map(|one| format!("{} {}", one.name, one.net)).collect();
            return Err(Error::Unavailable(format!(
                "WEFT_IFACE={wanted} matches no interface of {}, which has: {}",
                host_name(),
                known.join(", ")
            )));
        }
        Ok(ranked.into_iter().take(MAX_CANDIDATES).map(|(_, ip)| ip).collect())
    }

    /// The chosen addresses, as `weft info` shows them.
    pub fn describe(&self, wanted: &Interfaces) -> Result<Vec<String>, Error> {
        let describe = |ip| {
            let Interface { name, net, up } =
                self.interfaces.iter().find(|one| one.net.addr() == ip)?;
            Some(format!("{name} {net}{}", if *up { "" } else { " (down)" }))
        };
        Ok(self.chosen(wanted)?.into_iter().filter_map(describe).collect())
    }

    /// The addresses of `peer` that are worth calling, best first.
    pub fn rank(&self, peer: &Address) -> Result<Vec<SocketAddr>, Error> {
        let nets = || self.interfaces.iter().map(|interface| interface.net);
        let own = |ip: IpAddr| ip.is_loopback() || nets().any(|net| net.addr() == ip);
        let elsewhere = peer.place != self.place && peer.place != 0 && self.place != 0;
        let mut candidates = peer.candidates.clone();
        candidates.retain(|candidate| !(elsewhere && own(candidate.ip())));
        candidates.sort_by_key(|candidate| !nets().any(|net| net.contains(&candidate.ip())));
        if candidates.is_empty() {
            let listed: Vec<_> = peer.candidates.iter().map(SocketAddr::to_string).collect();
            return Err(Error::Unreachable(format!(
                "{} listens only at {}, which from here leads back to this host. \
                 Choose an interface that joins the two with WEFT_IFACE",
                peer.host,
                listed.join(", ")
            )));
        }
        Ok(candidates)
    }
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

fn place() -> io::Result<u64> {
    let boot = std::fs::read("/proc/sys/kernel/random/boot_id")?;
    let namespace = namespace::network()?;
    let mut place = [0; 8];
    let mut hasher = blake3::Hasher::new();
    hasher.update(&boot).update(&namespace.to_le_bytes()).finalize_xof().fill(&mut place);
    Ok(u64::from_le_bytes(place))
}
