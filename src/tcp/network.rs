//! This host's interfaces: where to listen, and which of a peer's addresses to try first.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::MetadataExt;

use ipnet::IpNet;
use socket2::{Domain, Socket, Type};

use super::address::{Address, MAX_CANDIDATES};
use crate::Settings;
use crate::settings::{Interfaces, Ports};
use crate::transport::{Company, Error, Setup};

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

/// Listening sockets, and the addresses at which peers may find them.
pub type Listening = (Vec<Socket>, Vec<SocketAddr>);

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

    /// Opens the ports that the settings and the setup ask for, which may be none.
    pub fn listen(&self, settings: &Settings, setup: &Setup) -> Result<Listening, Error> {
        let (chosen, ports) = (self.chosen(&settings.iface)?, settings.tcp_ports);
        let named = settings.transport.iter().any(|name| name == "tcp");
        let loopback = vec![IpAddr::from(Ipv4Addr::LOCALHOST)];
        let (sockets, mut candidates) = if let Some(address) = setup.listen {
            let socket = bind_within(address, ports)?;
            if address.ip().is_unspecified() {
                on_wildcard(socket, chosen)?
            } else {
                let bound = local_address(&socket)?;
                (vec![socket], vec![bound])
            }
        } else if !settings.iface.is_empty() {
            on_each(&chosen, ports)?
        } else if setup.company == Company::ManyHosts {
            let any = |ip: IpAddr| bind_within(SocketAddr::new(ip, 0), ports);
            let socket = any(Ipv6Addr::UNSPECIFIED.into());
            on_wildcard(socket.or_else(|_| any(Ipv4Addr::UNSPECIFIED.into()))?, chosen)?
        } else if named {
            on_each(&loopback, ports)?
        } else {
            Listening::default()
        };
        candidates.truncate(MAX_CANDIDATES);
        Ok((sockets, candidates))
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
    let namespace = std::fs::metadata("/proc/thread-self/ns/net")?.ino();
    let mut place = [0; 8];
    let mut hasher = blake3::Hasher::new();
    hasher.update(&boot).update(&namespace.to_le_bytes()).finalize_xof().fill(&mut place);
    Ok(u64::from_le_bytes(place))
}

fn on_wildcard(socket: Socket, mut ips: Vec<IpAddr>) -> Result<Listening, Error> {
    let bound = local_address(&socket)?;
    ips.retain(|ip| ip.is_ipv4() || bound.is_ipv6());
    if ips.is_empty() {
        ips.push(Ipv4Addr::LOCALHOST.into());
    }
    Ok((vec![socket], ips.into_iter().map(|ip| SocketAddr::new(ip, bound.port())).collect()))
}

/// An address may refuse, as a tentative IPv6 one does. One that works is enough.
fn on_each(ips: &[IpAddr], ports: Ports) -> Result<Listening, Error> {
    let (mut sockets, mut failure) = (Vec::new(), None);
    for &ip in ips {
        match bind_within(SocketAddr::new(ip, 0), ports) {
            Ok(socket) => sockets.push(socket),
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    let candidates = sockets.iter().map(local_address).collect::<Result<_, _>>()?;
    failure.filter(|_| sockets.is_empty()).map_or(Ok((sockets, candidates)), Err)
}

/// Listens at `address`, or if its port is 0, at a free one of `ports`.
fn bind_within(address: SocketAddr, ports: Ports) -> Result<Socket, Error> {
    let failed = |why| Error::Unavailable(format!("{} cannot listen {why}", host_name()));
    let Some(range) = ports.range().filter(|_| address.port() == 0) else {
        return bind(address).map_err(|error| failed(format!("at {address}: {error}")));
    };
    let ip = address.ip();
    for port in range {
        match bind(SocketAddr::new(ip, port)) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
            other => {
                return other.map_err(|error| failed(format!("at {ip}, port {port}: {error}")));
            }
        }
    }
    Err(failed(format!(
        "at {ip}: every port in WEFT_TCP_PORTS={ports} is taken. Allow one for each process"
    )))
}

fn bind(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    // A restart must not wait for the old connections to leave TIME_WAIT.
    socket.set_reuse_address(address.port() != 0)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.bind(&address.into())?;
    socket.listen(i32::MAX)?;
    // Accepted sockets inherit it, so a port that the kernel chose can be taken again too.
    socket.set_reuse_address(true)?;
    Ok(socket)
}

fn local_address(socket: &Socket) -> Result<SocketAddr, Error> {
    let address = socket.local_addr().ok().and_then(|address| address.as_socket());
    address.ok_or(Error::Unavailable("a listening socket has no address".to_owned()))
}
