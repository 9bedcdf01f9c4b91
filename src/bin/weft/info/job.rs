//! `weft info` as the ranks of a job: one rank of each host reports to rank 0.

use anyhow::Result;
use weft::endpoint::Builder;
use weft::mpi::{Communicator, Mpi};
use weft::{Settings, boot};

/// Gives rank 0 every host's name and what `describe` said there, and the others `None`.
pub fn survey(
    settings: &Settings,
    describe: impl FnOnce() -> String,
) -> Result<Option<Vec<(String, String)>>> {
    let bootstrap = boot::from_environment()?;
    // Not over the backends that are being asked about, which may be broken.
    let mut settings = settings.clone();
    settings.set("WEFT_TRANSPORT", if bootstrap.spans_hosts() { "shm,tcp" } else { "shm" })?;
    let mpi = Mpi::builder()
        .endpoint(Builder::default().settings(settings))
        .bootstrap(bootstrap)
        .init()?;
    let world = mpi.world();

    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let hosts = all_texts(&world, &host)?;
    let speaks = hosts.iter().position(|other| *other == host) == Some(world.rank() as usize);
    let report = if speaks { describe() } else { String::new() };
    let reports = world.gatherv(report.as_bytes(), 0)?.map(split);
    mpi.finalize()?;
    Ok(reports.map(|reports| {
        hosts.into_iter().zip(reports).filter(|(_, report)| !report.is_empty()).collect()
    }))
}

fn all_texts(world: &Communicator, own: &str) -> Result<Vec<String>> {
    Ok(split(world.allgatherv(own.as_bytes())?))
}

fn split((bytes, lengths): (Vec<u8>, Vec<usize>)) -> Vec<String> {
    let mut rest = bytes.as_slice();
    let next =
        |length| String::from_utf8_lossy(rest.split_off(..length).unwrap_or_default()).into_owned();
    lengths.into_iter().map(next).collect()
}
