//! The ports that the backend listens at.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use socket2::{Domain, Socket, Type};

use crate::Settings;
use crate::ip::{MAX_CANDIDATES, Network, host_name};
use crate::settings::Ports;
use crate::transport::{Company, Error, Setup};

/// Listening sockets, and the addresses at which peers may find them.
pub type Listening = (Vec<Socket>, Vec<SocketAddr>);

/// Opens the ports that the settings and the setup ask for, which may be none.
pub fn listen(network: &Network, settings: &Settings, setup: &Setup) -> Result<Listening, Error> {
    let (chosen, ports) = (network.chosen(&settings.iface)?, settings.tcp_ports);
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
    } else if named || setup.company == Company::OneHost {
        on_each(&loopback, ports)?
    } else {
        Listening::default()
    };
    candidates.truncate(MAX_CANDIDATES);
    Ok((sockets, candidates))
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
