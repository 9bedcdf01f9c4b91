//! What ranks tell each other through their launcher.
//!
//! Every rank publishes its address. Rank 0 puts its preamble and the job's random key in front,
//! in hexadecimal, and then what it observes, all separated by spaces. The preamble comes first in
//! every release.

use zerocopy::IntoBytes;

use crate::Settings;
use crate::boot::Bootstrap;
use crate::endpoint::Address;
use crate::mpi::{Error, ErrorClass, Result};
use crate::transport::Key;
use crate::transport::preamble::{Likeness, Preamble};

/// Publishes this rank's address, checks its build against rank 0's, and returns the job's key.
pub fn exchange(
    bootstrap: &mut dyn Bootstrap,
    address: &Address,
    settings: &Settings,
) -> Result<Key> {
    let rank = bootstrap.rank();
    let fail = |why: &str| {
        Error::new(ErrorClass::Other, format_args!("rank {rank} cannot join rank 0: {why}"))
    };
    if rank == 0 {
        let key = Key::random()
            .map_err(|error| Error::new(ErrorClass::Other, format_args!("getrandom: {error}")))?;
        let preamble = hex::encode(Preamble::own().as_bytes());
        bootstrap.exchange(&format!(
            "{preamble} {} {} {address}",
            key.to_hex(),
            observations(settings)
        ))?;
        return Ok(key);
    }
    bootstrap.exchange(&address.to_string())?;
    let record = bootstrap.address_of(0)?;
    let mut words = record.split(' ');
    let preamble = words.next().and_then(|word| Preamble::parse(&hex::decode(word).ok()?));
    let likeness = if settings.same_build { Likeness::Build } else { Likeness::Wire };
    preamble
        .ok_or_else(|| fail("it is not running Weft"))?
        .check(likeness)
        .map_err(|why| fail(&why))?;
    let key = words.next().and_then(Key::from_hex).ok_or_else(|| fail("it published no key"))?;
    if words.next() != Some(&observations(settings)) {
        return Err(fail(
            "they differ in WEFT_CHECK, WEFT_PROFILE or WEFT_TRACE; set those for the whole job",
        ));
    }
    Ok(key)
}

/// Which of the settings are on that have the ranks exchange further messages.
fn observations(settings: &Settings) -> String {
    [settings.check, settings.profile, !settings.trace.is_empty()]
        .map(|is_on| if is_on { "1" } else { "0" })
        .concat()
}

pub fn address_of(bootstrap: &mut dyn Bootstrap, rank: u32) -> Result<Address> {
    Ok(bootstrap.address_of(rank)?.rsplit(' ').next().unwrap_or_default().parse()?)
}
