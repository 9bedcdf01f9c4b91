//! A TCP link's stream: it reads the same however it is cut, and writes only where it was asked to.
#![no_main]

mod private;

use private::{support, tcp, transport};
use tcp::inbox::{Arrival, Inbox, Violation};
use transport::Region;

const READS: [usize; 3] = [1, 40, 300];
const GUARD: u8 = 0xee;

fn read(stream: &[u8], piece: usize) -> (Result<(), Violation>, Vec<String>, [[u8; 400]; 3]) {
    let (mut memory, mut inbox, mut log) = ([[GUARD; 400]; 3], Inbox::default(), Vec::new());
    for (id, (buffer, len)) in (0..).zip(memory.iter_mut().zip(READS)) {
        let address = buffer[50..].as_mut_ptr().expose_provenance();
        // SAFETY: the memory is not looked at until the inbox is gone.
        assert!(unsafe { inbox.expect(id, Region { address, len }) });
    }
    let mut note = |arrival: Arrival<'_>| {
        log.push(match arrival {
            Arrival::Frame(header, payload) => format!("{header:?} {}", blake3::hash(payload)),
            Arrival::Request { region, len } => format!("request {region} {len}"),
            Arrival::ReadDone { id, whole } => format!("read {id} {whole}"),
        });
        Ok(())
    };
    let result = stream.chunks(piece).try_for_each(|bytes| inbox.feed(bytes, &mut note));
    drop(inbox);
    for (buffer, len) in memory.iter().zip(READS) {
        assert!(buffer[..50].iter().chain(&buffer[50 + len..]).all(|&byte| byte == GUARD));
    }
    (result, log, memory)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [piece, stream @ ..] = bytes else { return };
    assert_eq!(read(stream, usize::from(*piece) + 1), read(stream, usize::MAX));
});
