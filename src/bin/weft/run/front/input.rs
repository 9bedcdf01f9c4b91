//! Standard input for rank 0.

use std::io::{self, IsTerminal, PipeReader, PipeWriter, Write};
use std::time::Duration;

use rustix::io::Errno;
use rustix::termios::tcgetpgrp;

use crate::run::sys;

/// No signal tells a running job that it has been brought to the foreground.
const FOREGROUND_CHECK: Duration = Duration::from_millis(200);

/// A pipe or a file is inherited (`None`), so that nothing is read that the rank does not read.
/// A terminal is relayed, because the rank is outside its job control and would go on reading
/// from the background.
pub fn for_rank_zero() -> io::Result<Option<PipeReader>> {
    if !io::stdin().is_terminal() {
        return Ok(None);
    }
    let (reader, writer) = io::pipe()?;
    std::thread::Builder::new().spawn(move || relay(writer))?;
    Ok(Some(reader))
}

fn relay(mut rank: PipeWriter) -> io::Result<()> {
    // Reading from the background now fails, where it would have stopped the launcher.
    sys::block(libc::SIGTTIN);
    let terminal = rustix::stdio::stdin();
    let mut buffer = [0; 4096];
    loop {
        match rustix::io::read(terminal, &mut buffer) {
            Ok(0) => return Ok(()),
            Ok(count) => rank.write_all(&buffer[..count])?,
            Err(Errno::IO) if tcgetpgrp(terminal).is_err() => return Ok(()),
            Err(Errno::IO | Errno::AGAIN | Errno::INTR) => std::thread::sleep(FOREGROUND_CHECK),
            Err(error) => return Err(error.into()),
        }
    }
}
