//! The process's one libpsm2 endpoint, behind safe calls.
//!
//! The library cannot be opened twice, so this is never closed. Nor can it take back a send or a
//! matched receive, so it is given only buffers that live here until it has finished with them.

use std::ffi::{CStr, c_int};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::abi::{self, Code, Functions, Handle};
use super::mail::{self, Arrival, Mailbox};
use crate::support::lock;
use crate::transport::{Error, Header};

const DEVICE: &str = "/dev/hfi1_0";
/// Peers must agree on it before they have exchanged anything. Mailboxes keep jobs apart.
const JOB: [u8; 16] = *b"weft over psm2 1";
/// The least time that the library will wait for a peer to answer.
pub const CONNECT_WAIT: Duration = Duration::from_secs(2);
/// The largest payload of an active message, on the shared-memory path.
const MAX_PAYLOAD: u32 = 8128;
/// The mailbox, and then the header.
type Arguments = [u64; 4];

/// Whether this host has an Omni-Path adapter. It does not load the library.
pub(crate) fn adapter_present() -> bool {
    std::fs::metadata(DEVICE).is_ok_and(|file| file.file_type().is_char_device())
}

pub struct Library {
    /// The endpoint's address on the fabric.
    pub epid: u64,
    /// The largest payload of an active message, in whole dwords.
    pub max_payload: u32,
    /// Held for every call into the library.
    state: Mutex<State>,
}

struct State {
    call: Functions,
    endpoint: Handle,
    queue: Handle,
    handler: u32,
    transfers: FxHashMap<usize, Transfer>,
    started: usize,
}

// SAFETY: the library may be called from any thread, one at a time.
unsafe impl Send for State {}

struct Transfer {
    buffer: Vec<u8>,
    /// Who waits for it, if it is a receive, and under which tag.
    receiver: Option<(Mailbox, u64)>,
}

/// A connected endpoint. It stays valid, since Weft never has the library disconnect.
#[derive(Clone, Copy)]
pub struct Peer(Handle);

// SAFETY: it is used only under the library's lock.
unsafe impl Send for Peer {}

impl Library {
    pub fn get() -> Result<&'static Self, Error> {
        static LIBRARY: OnceLock<Result<Library, String>> = OnceLock::new();
        // The library itself would wait 15 s for the device to appear.
        if !Path::new(DEVICE).exists() {
            return Err(Error::Unavailable(format!(
                "there is no Omni-Path adapter: {DEVICE} is missing. If one is fitted, load the \
                 hfi1 driver"
            )));
        }
        LIBRARY.get_or_init(Self::open).as_ref().map_err(|why| Error::Unavailable(why.clone()))
    }

    fn open() -> Result<Self, String> {
        configure();
        let call = Functions::load().map_err(|error| {
            format!("libpsm2 cannot be loaded ({error}). Install libpsm2-2, or libpsm2 from RPM")
        })?;
        let check = |what, code| check(&call, what, code).map_err(|error| error.to_string());
        let (mut major, mut minor) = (abi::VERNO_MAJOR, abi::VERNO_MINOR);
        let (mut endpoint, mut queue, mut epid) = (null_mut(), null_mut(), 0);
        let (mut options, mut limits) = (abi::OpenOptions::default(), abi::AmParameters::default());
        let (handlers, mut handler) = ([on_message as abi::Handler], 0);
        // SAFETY: this runs once, in the documented order, and each pointer is to a live local.
        unsafe {
            let code = (call.error_register_handler)(null_mut(), abi::ERRHANDLER_NO_HANDLER);
            check("turn off its error handler", code)?;
            check("start", (call.init)(&mut major, &mut minor))?;
            check("give its defaults", (call.ep_open_opts_get_defaults)(&mut options))?;
            options.affinity = abi::EP_OPEN_AFFINITY_SKIP;
            options.timeout = CONNECT_WAIT.as_nanos() as i64;
            let code = (call.ep_open)(JOB.as_ptr(), &options, &mut endpoint, &mut epid);
            check("open the adapter", code)?;
            let code = (call.mq_init)(endpoint, abi::MQ_ORDERMASK_NONE, null(), 0, &mut queue);
            check("make a matched queue", code)?;
            let size = size_of_val(&limits);
            check(
                "give its limits",
                (call.am_get_parameters)(endpoint, &mut limits, size, &mut 0),
            )?;
            let code = (call.am_register_handlers)(endpoint, handlers.as_ptr(), 1, &mut handler);
            check("register a handler", code)?;
        }
        let (handler, transfers) = (handler as u32, FxHashMap::default());
        let state = Mutex::new(State { call, endpoint, queue, handler, transfers, started: 0 });
        Ok(Self { epid, max_payload: limits.max_request_short.min(MAX_PAYLOAD) & !3, state })
    }

    /// Blocks until that endpoint polls, or gives `None` after [`CONNECT_WAIT`].
    pub fn connect(&self, epid: u64) -> Result<Option<Peer>, Error> {
        // The library aborts on an address format that is newer than its own.
        if epid & 7 != self.epid & 7 {
            let why = "its libpsm2 has another address format; give both the same PSM2_ADDR_FMT";
            return Err(Error::Failed(why.to_owned()));
        }
        let (state, wait) = (lock(&self.state), CONNECT_WAIT.as_nanos() as i64);
        let (mut error, mut peer) = (abi::OK, null_mut());
        // SAFETY: each array has the one element that is announced.
        let code = unsafe {
            (state.call.ep_connect)(state.endpoint, 1, &epid, null(), &mut error, &mut peer, wait)
        };
        if code == abi::TIMEOUT {
            return Ok(None);
        }
        check(&state.call, "connect to it", code).map(|()| Some(Peer(peer)))
    }

    /// Sends an active message. `sender`, if any, gets [`Arrival::Departed`] for it.
    pub fn send(
        &self,
        (peer, mailbox): (Peer, Mailbox),
        header: &Header,
        payload: &[u8],
        sender: Option<Mailbox>,
    ) -> Result<(), Error> {
        assert!(payload.len().is_multiple_of(4) && payload.len() <= self.max_payload as usize);
        let [first, second, third]: [u64; 3] = zerocopy::transmute!(*header);
        let arguments: Arguments = [mailbox, first, second, third];
        let state = lock(&self.state);
        // SAFETY: the peer is connected, and the library copies both arrays before it returns.
        let code = unsafe {
            (state.call.am_request_short)(
                peer.0,
                state.handler,
                arguments.as_ptr(),
                arguments.len() as c_int,
                payload.as_ptr(),
                payload.len(),
                abi::AM_FLAG_NOREPLY,
                sender.map(|_| on_departure as abi::Completion),
                sender.unwrap_or(0) as usize,
            )
        };
        check(&state.call, "send", code)
    }

    /// Sends bytes through the matched queue, padded to whole dwords, once they are asked for.
    pub fn send_piece(&self, peer: Peer, tag: u64, bytes: &[u8]) -> Result<(), Error> {
        let mut buffer = Vec::with_capacity(bytes.len().next_multiple_of(4));
        buffer.extend_from_slice(bytes);
        buffer.resize(bytes.len().next_multiple_of(4), 0);
        let state = &mut *lock(&self.state);
        let (start, len, id) = state.keep(Transfer { buffer, receiver: None });
        let (flags, request) = (abi::MQ_FLAG_SENDSYNC, &mut null_mut());
        // SAFETY: the peer is connected, and the buffer is kept until the send has ended.
        let code = unsafe {
            (state.call.mq_isend)(state.queue, peer.0, flags, tag, start, len, id, request)
        };
        check(&state.call, "send", code)
    }

    /// Receives what [`send_piece`](Self::send_piece) sent, as an [`Arrival::Piece`].
    pub fn receive_piece(&self, mailbox: Mailbox, tag: u64, len: usize) -> Result<(), Error> {
        let buffer = vec![0; len.next_multiple_of(4)];
        let state = &mut *lock(&self.state);
        let (start, len, id) = state.keep(Transfer { buffer, receiver: Some((mailbox, tag)) });
        // SAFETY: the buffer is kept, and left alone, until the receive has ended.
        let code = unsafe {
            (state.call.mq_irecv)(state.queue, tag, u64::MAX, 0, start, len, id, &mut null_mut())
        };
        check(&state.call, "receive", code)
    }

    /// Delivers all that has arrived. Returns whether the library did anything.
    pub fn poll(&self) -> bool {
        let state = &mut *lock(&self.state);
        // SAFETY: the endpoint is open.
        let mut active = unsafe { (state.call.poll)(state.endpoint) } == abi::OK;
        while !state.transfers.is_empty() {
            let (mut request, mut status) = (null_mut(), abi::MqStatus::default());
            // SAFETY: the request that is tested is the one that the queue has just named.
            let ended = unsafe {
                (state.call.mq_ipeek)(state.queue, &mut request, null_mut()) == abi::OK
                    && (state.call.mq_test)(&mut request, &mut status) == abi::OK
            };
            if !ended {
                break;
            }
            active = true;
            if let Some(Transfer { buffer, receiver: Some((mailbox, tag)) }) =
                state.transfers.remove(&status.context)
            {
                let whole = status.error_code == abi::OK && status.nbytes as usize == buffer.len();
                mail::deliver(mailbox, Arrival::Piece { tag, bytes: whole.then_some(buffer) });
            }
        }
        active
    }
}

impl State {
    /// Gives the buffer's start and length, and the context that names it.
    fn keep(&mut self, transfer: Transfer) -> (*mut u8, u32, usize) {
        self.started += 1;
        let buffer = &mut self.transfers.entry(self.started).or_insert(transfer).buffer;
        let len = buffer.len().try_into().expect("a piece is far below 4 GiB");
        (buffer.as_mut_ptr(), len, self.started)
    }
}

/// Sets what the library takes only from the environment.
fn configure() {
    let required = [
        ("PSM2_RCVTHREAD", "0"),
        ("HFI_NO_CPUAFFINITY", "1"),
        // Older releases install signal handlers without this.
        ("HFI_NO_BACKTRACE", "1"),
        // It aborts if a peer dies while the kernel copies from it.
        ("PSM2_KASSIST_MODE", "none"),
    ];
    // Its shared-memory path does not survive every death of a peer, and Weft has its own.
    let defaults = [("PSM2_DEVICES", "self,hfi"), ("PSM2_NO_VERBOSE_ERRORS", "1")];
    let unset = defaults.into_iter().filter(|(name, _)| std::env::var_os(name).is_none());
    for (name, value) in required.into_iter().chain(unset) {
        if std::env::var_os(name).is_none_or(|present| present != value) {
            // SAFETY: Rust's readers take the same lock. Another thread's `getenv` in C could
            // race with it, which docs/psm2.md tells such programs how to avoid.
            unsafe { std::env::set_var(name, value) };
        }
    }
}

fn check(call: &Functions, what: &str, code: Code) -> Result<(), Error> {
    if code == abi::OK {
        return Ok(());
    }
    // SAFETY: it gives a static string for any code.
    let why = unsafe { CStr::from_ptr((call.error_get_string)(code)) }.to_string_lossy();
    Err(Error::Failed(format!("libpsm2 could not {what}: {why}")))
}

/// Only queues the message, since a handler may not send.
unsafe extern "C" fn on_message(
    _token: Handle,
    arguments: *const u64,
    count: c_int,
    payload: *const u8,
    len: u32,
) -> c_int {
    if count as usize == size_of::<Arguments>() / size_of::<u64>() {
        // SAFETY: the library passes `count` arguments.
        let [mailbox, header @ ..] = unsafe { arguments.cast::<Arguments>().read_unaligned() };
        let payload = match len {
            0 => Vec::new(),
            // SAFETY: the library passes `len` bytes.
            _ => unsafe { std::slice::from_raw_parts(payload, len as usize) }.to_vec(),
        };
        mail::deliver(mailbox, Arrival::Message(zerocopy::transmute!(header), payload));
    }
    0
}

extern "C" fn on_departure(mailbox: usize) {
    mail::deliver(mailbox as Mailbox, Arrival::Departed);
}
