//! The PMI-1 client.
//!
//! Each request waits for its reply, because Slurm takes whatever one `read` returns for one request.

use std::env;
use std::io::{self, BufRead, BufReader, Read};
use std::mem::ManuallyDrop;
use std::os::unix::net::UnixStream;

use rustix::io::retry_on_intr;
use rustix::net::{SendFlags, send};

use super::wire::{self, Message};
use super::{Bootstrap, Error, mapping};

/// Slurm reads at most 1024 bytes of a request, the store's name and the key included.
const PIECE: usize = 1024 - wire::MAX_STORE_NAME - wire::MAX_KEY - 64;

/// Ends the reading of an address whose pieces never end. Escaping can triple its 1 MiB.
const MAX_PIECES: usize = (3 << 20) / PIECE + 1;

/// Each piece of an address starts with one of these.
const MORE_FOLLOWS: char = '+';
const LAST_PIECE: char = '.';

pub(super) struct Client {
    /// Open until exit: the programs that this rank starts look for it (see `inherited`).
    socket: ManuallyDrop<BufReader<UnixStream>>,
    rank: u32,
    size: u32,
    app_number: u32,
    spans_hosts: bool,
    store: String,
    /// Part of each key, as PMI does not let a key be written twice.
    exchanges: u32,
    finalized: bool,
    /// Whether the launcher has offered the `rest` request, which only Weft's has.
    can_rest: bool,
    /// Whether it has offered the `trace` request, likewise.
    takes_trace: bool,
}

impl Client {
    pub(super) fn join(socket: UnixStream, rank: u32, size: u32) -> Result<Self, Error> {
        let mut client = Self {
            socket: ManuallyDrop::new(BufReader::new(socket)),
            rank,
            size,
            app_number: 0,
            spans_hosts: false,
            store: String::new(),
            exchanges: 0,
            finalized: false,
            can_rest: false,
            takes_trace: false,
        };
        let init = Message::new("init").with("pmi_version", 1).with("pmi_subversion", 1);
        let offers = client.ask(&init, "response_to_init")?;
        (client.can_rest, client.takes_trace) =
            (offers.field("rest").is_some(), offers.field("trace").is_some());
        client.store = client.ask_for(&Message::new("get_my_kvsname"), "my_kvsname", "kvsname")?;
        // Slurm answers -1.
        let reply = client.ask(&Message::new("get_appnum"), "appnum")?;
        client.app_number = reply.number("appnum").unwrap_or(0);
        client.spans_hosts = size > 1 && !client.is_known_to_be_one_host()?;
        Ok(client)
    }

    fn is_known_to_be_one_host(&mut self) -> Result<bool, Error> {
        // Slurm sets no such variable, and passes on that of an outer launcher.
        let neighbours = env::var("MPI_LOCALNRANKS").ok().and_then(|text| text.parse().ok());
        if let (Some::<u32>(neighbours), None) = (neighbours, env::var_os("PMI_JOBID")) {
            return Ok(neighbours == self.size);
        }
        let get = Message::new("get").with("kvsname", &self.store);
        match self.ask_for(&get.with("key", "PMI_process_mapping"), "get_result", "value") {
            Ok(text) => Ok(mapping::is_one_host(&text, self.size) == Some(true)),
            Err(Error::Refused { .. }) => Ok(false),
            Err(error) => Err(error),
        }
    }

    fn about_piece(&self, command: &str, rank: u32, piece: usize) -> Message {
        let key = format!("weft-{}-{rank}-{piece}", self.exchanges);
        Message::new(command).with("kvsname", &self.store).with("key", key)
    }

    fn ask_for(&mut self, request: &Message, answer: &str, field: &str) -> Result<String, Error> {
        let reply = self.ask(request, answer)?;
        let value = reply.field(field).map(str::to_owned);
        value.ok_or_else(|| refused(request.command(), &reply))
    }

    fn ask(&mut self, request: &Message, answer: &str) -> Result<Message, Error> {
        self.send(request)?;
        let mut line = Vec::new();
        let mut limited = self.socket.by_ref().take(wire::MAX_LINE as u64);
        if limited.read_until(b'\n', &mut line)? == 0 {
            let closed = io::Error::new(io::ErrorKind::UnexpectedEof, "it closed the connection");
            return Err(closed.into());
        }
        let reply = Message::parse(&line);
        let succeeded = reply.field("rc").is_none_or(|code| code == "0");
        if line.ends_with(b"\n") && reply.command() == answer && succeeded {
            Ok(reply)
        } else {
            Err(refused(request.command(), &reply))
        }
    }

    fn send(&self, request: &Message) -> io::Result<()> {
        let line = request.to_line();
        let mut rest = line.as_slice();
        while !rest.is_empty() {
            // A C program does not ignore SIGPIPE.
            let sent = retry_on_intr(|| send(self.socket.get_ref(), rest, SendFlags::NOSIGNAL))?;
            rest = &rest[sent..];
        }
        Ok(())
    }
}

/// Values are left out, since they hold the job's key and the ranks' tokens.
fn refused(request: &str, reply: &impl ToString) -> Error {
    let reply = reply.to_string();
    let shown = reply.split_inclusive("value=").next().unwrap_or_default();
    Error::Refused { request: request.to_owned(), reply: shown.chars().take(200).collect() }
}

impl Bootstrap for Client {
    fn rank(&self) -> u32 {
        self.rank
    }

    fn parent(&self) -> Option<super::Parent> {
        super::Parent::from_env()
    }

    fn size(&self) -> u32 {
        self.size
    }

    fn app_number(&self) -> u32 {
        self.app_number
    }

    fn spans_hosts(&self) -> bool {
        self.spans_hosts
    }

    fn exchange(&mut self, address: &str) -> Result<(), Error> {
        self.exchanges += 1;
        let escaped = wire::escape(address);
        let mut rest = escaped.as_str();
        for index in 0.. {
            let piece;
            (piece, rest) = rest.split_at(rest.len().min(PIECE));
            let mark = match rest {
                "" => LAST_PIECE,
                _ => MORE_FOLLOWS,
            };
            let put = self.about_piece("put", self.rank, index);
            self.ask(&put.with("value", format!("{mark}{piece}")), "put_result")?;
            if rest.is_empty() {
                break;
            }
        }
        self.ask(&Message::new("barrier_in"), "barrier_out")?;
        Ok(())
    }

    fn address_of(&mut self, rank: u32) -> Result<String, Error> {
        if rank >= self.size || self.exchanges == 0 {
            return Err(Error::NoAddress(rank));
        }
        let damaged = || {
            Error::other(format!(
                "rank {rank} is not running Weft, or the launcher damaged its address"
            ))
        };
        let mut escaped = String::new();
        for index in 0..MAX_PIECES {
            let get = self.about_piece("get", rank, index);
            let value = self.ask_for(&get, "get_result", "value")?;
            let piece = value.strip_prefix([MORE_FOLLOWS, LAST_PIECE]);
            escaped += piece.ok_or_else(damaged)?;
            if value.starts_with(LAST_PIECE) {
                return wire::unescape(&escaped).ok_or_else(damaged);
            }
        }
        Err(Error::other(format!("the address of rank {rank} is longer than 1 MiB")))
    }

    fn set_resting(&mut self, resting: bool) {
        if self.can_rest && !self.finalized {
            // A launcher that is gone needs no telling.
            let _ = self.ask(&Message::new(if resting { "rest" } else { "resume" }), "rest_ack");
        }
    }

    fn write_trace(&mut self, mut text: &str) -> Option<io::Result<()>> {
        self.takes_trace.then(|| {
            loop {
                // Escaping can triple it.
                let most = text.len().min(wire::MAX_LINE / 3 - 16);
                let piece;
                (piece, text) =
                    text.split_at((0..=most).rfind(|&at| text.is_char_boundary(at)).unwrap_or(0));
                let request =
                    Message::new("trace").with("text", format!(".{}", wire::escape(piece)));
                let reply = self.ask(&request, "trace_ack").map_err(io::Error::other)?;
                if let Some(why) = reply.field("failure").and_then(wire::unescape) {
                    return Err(io::Error::other(why));
                } else if text.is_empty() {
                    return Ok(());
                }
            }
        })
    }

    fn finalize(&mut self) -> Result<(), Error> {
        if !std::mem::replace(&mut self.finalized, true) {
            self.ask(&Message::new("finalize"), "finalize_ack")?;
        }
        Ok(())
    }

    fn abort(&mut self, status: i32, reason: &str) {
        let mut request = Message::new("abort").with("exitcode", status);
        if !reason.is_empty() {
            // Escaping can triple the length.
            let cut = (0..=PIECE / 3).rev().find_map(|end| reason.get(..end));
            request = request.with("message", wire::escape(cut.unwrap_or_default()));
        }
        // There is no reply, and a launcher that is gone needs no telling.
        let _ = self.send(&request);
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::net::Shutdown;

    use proptest::prelude::*;

    use super::*;

    const REPLIES: &str = "cmd=response_to_init rc=0\ncmd=my_kvsname kvsname=k\ncmd=appnum appnum=-1\n\
        cmd=put_result rc=0\ncmd=barrier_out\n\
        cmd=get_result rc=0 value=+a%2\ncmd=get_result rc=0 value=.0b\n";

    /// Joins, and reads an address, from a launcher that says this and then no more.
    fn converse(replies: &[u8]) -> Result<String, Error> {
        let (ours, mut launcher) = UnixStream::pair()?;
        launcher.write_all(replies)?;
        launcher.shutdown(Shutdown::Write)?;
        let mut client = Client::join(ours, 0, 1)?;
        client.exchange("a b")?;
        client.address_of(0)
    }

    #[test]
    fn pieces_are_joined_before_they_are_unescaped() {
        assert_eq!(converse(REPLIES.as_bytes()).unwrap(), "a b");
    }

    #[test]
    fn errors_show_no_part_of_an_address() {
        for value in ["secret\n", ".secret%\n", ".secret"] {
            let error = converse(REPLIES.replace(".0b\n", &value.replace('.', ".0")).as_bytes());
            assert!(!error.unwrap_err().to_string().contains("secret"), "{value}");
        }
    }

    #[test]
    fn an_endless_line_is_refused() {
        let error = converse(&[b'x'; 2 * wire::MAX_LINE]).unwrap_err();
        assert!(matches!(error, Error::Refused { reply, .. } if reply.len() == 200));
    }

    proptest! {
        // Each case leaves a socket open.
        #![proptest_config(crate::support::seeded::cases(64))]

        #[test]
        fn replies_that_are_cut_short_are_an_error(
            length in 0..REPLIES.len(),
            damage in (0..REPLIES.len(), 0x80..=0xffu8),
        ) {
            let mut replies = REPLIES.as_bytes().to_vec();
            replies[damage.0] = damage.1;
            prop_assert!(converse(&replies[..length]).is_err());
        }
    }
}
