//! The first bytes of a link, which end up in messages for a terminal.
#![no_main]

use weft::transport::preamble::{Likeness, Preamble};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some(preamble) = Preamble::parse(bytes) else { return };
    assert!(bytes.len() == Preamble::LEN && Preamble::may_start_with(bytes));
    let [wire, build] = [Likeness::Wire, Likeness::Build].map(|alike| preamble.check(alike).err());
    assert!(wire.is_none() || build.is_some());
    let shown = [preamble.host(), wire.unwrap_or_default(), build.unwrap_or_default()];
    assert!(!shown.concat().contains(char::is_control));
});
