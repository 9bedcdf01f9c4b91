//! Standard input for rank 0.

use std::io::{self, IsTerminal, PipeReader, Write};
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use super::mailbox::Poster;
use crate::run::link::Order;
use crate::run::sys;

/// How much is on its way to a remote rank at a time.
const PIECE: usize = 256 * 1024;

/// No signal tells a running job that it has been brought to the foreground.
const FOREGROUND_CHECK: Duration = Duration::from_millis(200);

/// A pipe or a file is inherited (`None`), so that nothing is read that the rank does not read.
/// A terminal is relayed, because the rank is outside its job control and would go on reading
/// from the background.
pub fn for_rank_zero() -> io::Result<Option<PipeReader>> {
    if !io::stdin().is_terminal() {
        return Ok(None);
    }
    let (reader, mut writer) = io::pipe()?;
    std::thread::Builder::new().spawn(move || relay(|bytes| writer.write_all(bytes).is_ok()))?;
    Ok(Some(reader))
}

/// Sends input over the link, one more piece each time that the result is told to.
pub fn send_to_rank_zero(orders: Poster) -> io::Result<Sender<()>> {
    let (taken, await_taken) = mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        relay(|bytes| {
            orders.post(Order::Input, bytes.to_vec());
            await_taken.recv().is_ok()
        });
        orders.post(Order::Input, Vec::new());
    })?;
    Ok(taken)
}

/// Reads until the input ends, or `deliver` returns false.
fn relay(mut deliver: impl FnMut(&[u8]) -> bool) {
    // Reading from the background now fails, where it would have stopped the launcher.
    sys::block(libc::SIGTTIN);
    let terminal = rustix::stdio::stdin();
    let mut buffer = vec![0; PIECE];
    loop {
        match rustix::io::read(terminal, &mut buffer) {
            Ok(count @ 1..) if deliver(&buffer[..count]) => {}
            Err(Errno::IO) if sys::foreground_group(terminal).is_ok() => {
                std::thread::sleep(FOREGROUND_CHECK)
            }
            Err(Errno::AGAIN | Errno::INTR) => {
                let _ = poll(&mut [PollFd::new(&terminal, PollFlags::IN)], None);
            }
            _ => return,
        }
    }
}
