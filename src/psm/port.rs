//! The one UDP socket: where it is bound, and how packets leave it in batches.

use std::io::{self, ErrorKind, IoSlice};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use rustix::net::sockopt;
use socket2::{Domain, SockAddr, Socket, Type};
use zerocopy::{FromBytes, IntoBytes};

use super::protocol::packet::{HEAD, MAX_PACKET, MIN_PACKET};
use super::protocol::{Link, MAX_WINDOW, MIN_WINDOW, Offer, Outgoing};
use super::sys::{self, Message, Tray};
use crate::Settings;
use crate::ip::{MAX_CANDIDATES, Network, host_name};
use crate::settings::Ports;
use crate::transport::{Company, Error, Setup};

/// What is asked for each of the socket's buffers. The kernel may allow less.
const BUFFER: usize = 8 << 20;
/// The most datagrams that every kernel cuts one message into.
const MAX_SEGMENTS: usize = 64;
/// A packet up to this size is cheaper to copy than to describe.
const SMALL: usize = 256;

pub struct Port {
    pub socket: Socket,
    pub bound: SocketAddr,
    /// The credit that each link is given.
    pub window: usize,
    /// Whether the kernel cuts messages into datagrams.
    pub segments: bool,
    /// Whether a call has failed, so that the socket may hold reports.
    pub has_reports: bool,
}

impl Port {
    /// Opens the socket, and gives the addresses at which peers may find it.
    pub fn open(
        network: &Network,
        settings: &Settings,
        setup: &Setup,
    ) -> Result<(Self, Vec<SocketAddr>), Error> {
        let mut chosen = network.chosen(&settings.iface)?;
        let choices = match setup.listen {
            Some(address) => vec![address.ip()],
            None if !settings.iface.is_empty() => chosen.clone(),
            None if setup.company == Company::ManyHosts => {
                vec![Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()]
            }
            None => vec![Ipv4Addr::LOCALHOST.into()],
        };
        let mut port = Err(ErrorKind::AddrNotAvailable.into());
        for ip in choices {
            port = port.or_else(|_| Self::bind_within(ip, settings.psm_ports));
        }
        let port = port.map_err(|error| {
            let advice = "Check WEFT_IFACE, and allow a port for each process in WEFT_PSM_PORTS";
            Error::Unavailable(format!("{} cannot open a UDP port: {error}. {advice}", host_name()))
        })?;
        if !port.bound.ip().is_unspecified() {
            chosen = vec![port.bound.ip()];
        }
        chosen.retain(|ip| ip.is_ipv4() || port.bound.is_ipv6());
        if chosen.is_empty() {
            chosen.push(Ipv4Addr::LOCALHOST.into());
        }
        let at = |ip| SocketAddr::new(ip, port.bound.port());
        let candidates = chosen.into_iter().take(MAX_CANDIDATES).map(at).collect();
        Ok((port, candidates))
    }

    fn bind_within(ip: IpAddr, ports: Ports) -> io::Result<Self> {
        let at = |port| SocketAddr::new(ip, port);
        let socket = Socket::new(Domain::for_address(at(0)), Type::DGRAM.nonblocking(), None)?;
        if ip.is_ipv6() {
            socket.set_only_v6(false)?;
            sys::set_option(&socket, libc::SOL_IPV6, libc::IPV6_RECVERR, 1)?;
        }
        sys::set_option(&socket, libc::SOL_IP, libc::IP_RECVERR, 1)?;
        // Packets are never fragmented, which also spares the kernel numbering them.
        sys::set_option(&socket, libc::SOL_IP, libc::IP_MTU_DISCOVER, libc::IP_PMTUDISC_DO)?;
        socket.set_recv_buffer_size(BUFFER)?;
        socket.set_send_buffer_size(BUFFER)?;
        let is_taken = |result: &io::Result<()>| {
            result.as_ref().is_err_and(|error| error.kind() == ErrorKind::AddrInUse)
        };
        let mut tries = ports.range().unwrap_or(0..=0).map(|port| socket.bind(&at(port).into()));
        tries.find(|result| !is_taken(result)).unwrap_or(Err(ErrorKind::AddrInUse.into()))?;
        // Without either offload, packets simply go one by one.
        let _ = sys::set_option(&socket, libc::SOL_UDP, sys::UDP_GRO, 1);
        Ok(Self {
            segments: sys::set_option(&socket, libc::SOL_UDP, sys::UDP_SEGMENT, 0).is_ok(),
            bound: socket.local_addr()?.as_socket().ok_or(ErrorKind::AddrNotAvailable)?,
            window: (socket.recv_buffer_size()? / 8 * 4).clamp(MIN_WINDOW, MAX_WINDOW),
            has_reports: false,
            socket,
        })
    }

    /// Whether the socket can send there at all.
    pub fn reaches(&self, to: SocketAddr) -> bool {
        match self.bound.ip() {
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => true,
            own => own.is_ipv4() == to.is_ipv4(),
        }
    }

    /// An address in the socket's own family.
    pub fn name(&self, to: SocketAddr) -> SockAddr {
        match to {
            SocketAddr::V4(v4) if self.bound.is_ipv6() => {
                SocketAddr::new(v4.ip().to_ipv6_mapped().into(), v4.port()).into()
            }
            _ => to.into(),
        }
    }

    pub fn offer(&self, to: SocketAddr) -> Offer {
        Offer { packet: largest_packet(to), window: self.window }
    }

    /// Sends one packet. It fails only if there is no way to the address.
    pub fn send_one(&mut self, to: &SockAddr, packet: &[u8]) -> io::Result<()> {
        // The first failure may be news of an earlier packet, to anyone.
        let result = self.socket.send_to(packet, to).or_else(|_| {
            self.has_reports = true;
            self.socket.send_to(packet, to)
        });
        match result.as_ref().map_err(io::Error::raw_os_error) {
            Err(Some(libc::ENETUNREACH | libc::EINVAL | libc::EACCES)) => result.map(drop),
            _ => Ok(()),
        }
    }

    /// Sends a link's packets. Those that the kernel does not take count as lost on the way.
    pub fn send(&mut self, to: &SockAddr, link: &mut Link, packets: &[Outgoing]) {
        if let [packet] = packets
            && let body = link.body(packet)
            && HEAD + body.len() <= SMALL
        {
            let mut whole = [0; SMALL];
            whole[..HEAD].copy_from_slice(packet.head.as_bytes());
            whole[HEAD..][..body.len()].copy_from_slice(body);
            let _ = self.send_one(to, &whole[..HEAD + body.len()]);
            return;
        }
        let parts = packets.iter().flat_map(|packet| [packet.head.as_bytes(), link.body(packet)]);
        let slices: Vec<_> = parts.map(IoSlice::new).collect();
        let messages = self.group(packets);
        let (mut rest, mut has_failed) = (&messages[..], false);
        while let [first, ..] = rest {
            match sys::send(&self.socket, to, &slices, rest) {
                Ok(sent) => (rest, has_failed) = (&rest[sent..], false),
                Err(_) if !has_failed => (self.has_reports, has_failed) = (true, true),
                Err(error) => {
                    if let Some(libc::EMSGSIZE | libc::EINVAL | libc::EIO) = error.raw_os_error() {
                        // Either the path has narrowed, or its device cannot segment.
                        let fits = to.as_socket().map_or(MIN_PACKET, largest_packet);
                        self.segments &= first.segment.is_none_or(|size| usize::from(size) > fits);
                        link.narrow(fits);
                    }
                    return;
                }
            }
        }
    }

    /// Joins runs of packets of one size, of which the last may be shorter, into messages.
    fn group(&self, packets: &[Outgoing]) -> Vec<Message> {
        let size = |index: usize| HEAD + 4 * usize::from(packets[index].head.dwords);
        let (mut messages, mut start) = (Vec::new(), 0);
        while start < packets.len() {
            let segment = size(start);
            let most = if self.segments { MAX_SEGMENTS.min(MAX_PACKET / segment) } else { 1 };
            let (mut end, limit) = (start + 1, packets.len().min(start + most));
            while end < limit && size(end - 1) == segment && size(end) <= segment {
                end += 1;
            }
            let segment = (end - start > 1).then_some(segment as u16);
            messages.push(Message { slices: 2 * start..2 * end, segment });
            start = end;
        }
        messages
    }

    /// Empties the socket's queue of errors. Gives the tokens of packets that found no socket.
    pub fn refusals(&mut self, tray: &mut Tray) -> Vec<u64> {
        let mut tokens = Vec::new();
        while let Ok(count) = tray.receive(&self.socket, sys::BATCH, libc::MSG_ERRQUEUE) {
            let refused = (0..count).filter(|&index| tray.error(index) == Some(libc::ECONNREFUSED));
            let quotes = refused.filter_map(|index| tray.packets(index).next());
            tokens.extend(quotes.filter_map(|quote| Some(u64::read_from_prefix(quote).ok()?.0)));
        }
        self.has_reports = false;
        tokens
    }
}

/// What fits the path's MTU, which the kernel tells only to a connected socket. Nothing is sent.
fn largest_packet(to: SocketAddr) -> usize {
    let to = SocketAddr::new(to.ip().to_canonical(), to.port());
    let ask = || -> io::Result<u32> {
        let socket = Socket::new(Domain::for_address(to), Type::DGRAM, None)?;
        socket.connect(&to.into())?;
        Ok(match to {
            SocketAddr::V4(_) => sockopt::ip_mtu(&socket)?.saturating_sub(20 + 8),
            SocketAddr::V6(_) => sockopt::ipv6_mtu(&socket)?.saturating_sub(40 + 8),
        })
    };
    (ask().unwrap_or(0) as usize & !3).clamp(MIN_PACKET, MAX_PACKET)
}
