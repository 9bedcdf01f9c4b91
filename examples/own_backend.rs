//! A backend written outside Weft, in safe code, on Unix stream sockets. It passes the conformance
//! suite, and then carries MPI.
//!
//! Run it with `cargo run --example own_backend`.

#![forbid(unsafe_code)]

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::atomic::{AtomicU64, Ordering};

use slab::Slab;
use weft::Endpoint;
use weft::conformance::Suite;
use weft::mpi::Mpi;
use weft::transport::{
    Departure, Dwords, Error, Events, Header, LinkId, Profile, Scan, Sleep, Transport, Urgency,
};
use zerocopy::{FromBytes, IntoBytes};

const MAX_PAYLOAD: Dwords = Dwords::covering(16 << 10);
const HEADER: usize = size_of::<Header>();

struct Sockets {
    name: String,
    listener: UnixListener,
    links: Slab<Link>,
}

struct Link {
    socket: UnixStream,
    closed: bool,
    /// What the socket has not yet taken of the last frame. Until it has, the link is full.
    outgoing: VecDeque<u8>,
    /// The start of a frame whose end has not come.
    incoming: Vec<u8>,
}

impl Sockets {
    fn start() -> io::Result<Self> {
        static INSTANCES: AtomicU64 = AtomicU64::new(0);
        let instance = INSTANCES.fetch_add(1, Ordering::Relaxed);
        let name = format!("own-backend-{}-{instance}", std::process::id());
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
        listener.set_nonblocking(true)?;
        Ok(Self { name, listener, links: Slab::new() })
    }

    fn add(&mut self, socket: UnixStream) -> io::Result<LinkId> {
        socket.set_nonblocking(true)?;
        let link = Link { socket, closed: false, outgoing: VecDeque::new(), incoming: Vec::new() };
        Ok(LinkId(self.links.insert(link) as u32))
    }
}

impl Link {
    /// Returns whether the frame has gone. A broken socket is noticed by `receive`.
    fn flush(&mut self) -> bool {
        if let Ok(written) = self.socket.write(self.outgoing.make_contiguous()) {
            self.outgoing.drain(..written);
        }
        self.outgoing.is_empty()
    }

    /// Returns whether any bytes came.
    fn receive(&mut self, id: LinkId, events: &mut dyn Events) -> Result<bool, Error> {
        let mut chunk = [0; 32 << 10];
        match self.socket.read(&mut chunk) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
            Ok(0) | Err(_) => return Err(Error::Closed),
            Ok(len) => self.incoming.extend_from_slice(&chunk[..len]),
        }
        let mut used = 0;
        while let Ok((header, rest)) = Header::read_from_prefix(&self.incoming[used..]) {
            if header.payload() > MAX_PAYLOAD {
                return Err(Error::Failed(format!("it sent a frame of {} bytes", header.len)));
            }
            let Some(padded) = rest.get(..header.payload().bytes()) else { break };
            events.frame(id, &header, &padded[..header.len as usize]);
            used += HEADER + padded.len();
        }
        self.incoming.drain(..used);
        Ok(true)
    }
}

impl Transport for Sockets {
    fn profile(&self) -> Profile {
        Profile::new("unix", self.name.clone(), MAX_PAYLOAD)
    }

    fn connect(&mut self, address: &str) -> Result<LinkId, Error> {
        SocketAddr::from_abstract_name(address)
            .and_then(|address| self.add(UnixStream::connect_addr(&address)?))
            .map_err(|error| Error::Unreachable(error.to_string()))
    }

    fn disconnect(&mut self, link: LinkId) {
        self.links.remove(link.0 as usize);
    }

    fn lend(&mut self, link: LinkId, payload: Dwords) -> Option<&mut [u8]> {
        let link = &mut self.links[link.0 as usize];
        (!link.closed && link.outgoing.is_empty()).then(|| {
            link.outgoing.resize(HEADER + payload.bytes(), 0);
            &mut link.outgoing.make_contiguous()[HEADER..]
        })
    }

    fn commit(&mut self, link: LinkId, header: &Header, _: Urgency) -> Departure {
        let link = &mut self.links[link.0 as usize];
        link.outgoing.make_contiguous()[..HEADER].copy_from_slice(header.as_bytes());
        if link.flush() { Departure::Gone } else { Departure::Held }
    }

    fn poll(&mut self, scan: Scan, events: &mut dyn Events) -> bool {
        let mut active = false;
        while scan == Scan::All
            && let Ok(link) = self.listener.accept().and_then(|(socket, _)| self.add(socket))
        {
            events.opened(link);
            active = true;
        }
        for (index, link) in self.links.iter_mut().filter(|(_, link)| !link.closed) {
            let id = LinkId(index as u32);
            if !link.outgoing.is_empty() && link.flush() {
                events.departed(id, 1);
                active = true;
            }
            active |= link.receive(id, events).unwrap_or_else(|cause| {
                link.closed = true;
                events.closed(id, cause);
                true
            });
        }
        active
    }

    /// With no descriptor, the endpoint sleeps in short steps. An epoll set would wake it sooner.
    fn prepare_to_sleep(&mut self) -> Sleep<'_> {
        Sleep { descriptor: None, timeout: None }
    }
}

/// Checks the backend, and passes a long message round a ring of ranks over it.
pub fn main() -> weft::mpi::Result<()> {
    let start = || Sockets::start().expect("cannot listen on a Unix socket");
    let report = Suite::new(start).run();
    print!("{report}");
    assert!(report.passed());

    let builder = |_| {
        let endpoint = Endpoint::builder().transport(start()).set("WEFT_TRANSPORT", "unix");
        Mpi::builder().endpoint(endpoint)
    };
    Mpi::threads_with(3, builder, |world| {
        let (rank, size) = (world.rank(), world.size());
        let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
        let mut received = vec![0; 100_000];
        world.sendrecv(&vec![rank; 100_000], (next, 0), &mut received, (previous, 0))?;
        assert_eq!(received, vec![previous; 100_000]);
        println!("rank {rank} heard from rank {previous} over {}", world.backend_to(previous)?);
        Ok::<_, weft::mpi::Error>(())
    })?;
    Ok(())
}
