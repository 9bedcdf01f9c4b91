//! How long a small message and its answer take while 5 GiB go to the same peer.
//!
//! Run it with `cargo bench --bench interleaving`, and name backends after `--` to choose among
//! them. It needs 5 GiB of free memory, and fails if a 99th percentile is over 10 ms.

use std::env;
use std::error::Error;
use std::process::Command;
use std::time::{Duration, Instant};

use weft::endpoint::{Endpoint, Filter};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const HUGE: usize = 5 << 30;
const LIMIT: Duration = Duration::from_millis(10);
const PING: u64 = 0;
const PAYLOAD: u64 = 1;

fn main() -> Result<()> {
    if let Ok(sender) = env::var("INTERLEAVING_SENDER") {
        let (backend, address) = sender.split_once(' ').ok_or("no address")?;
        return receive(backend, address);
    }
    let mut backends: Vec<String> = env::args().skip(1).filter(|a| !a.starts_with('-')).collect();
    if backends.is_empty() {
        backends = vec!["shm".to_owned(), "tcp".to_owned()];
    }
    let mut worst = Duration::ZERO;
    for backend in &backends {
        worst = worst.max(measure(backend)?);
    }
    if worst > LIMIT { Err(format!("p99 is over {LIMIT:?}").into()) } else { Ok(()) }
}

fn start(backend: &str) -> Result<Endpoint> {
    let mut builder = Endpoint::builder().set("WEFT_TRANSPORT", backend);
    if backend == "tcp" {
        builder = builder.listen(([127, 0, 0, 1], 0).into());
    }
    Ok(builder.build()?)
}

/// Prints the round trips' percentiles, and returns the 99th.
fn measure(backend: &str) -> Result<Duration> {
    let endpoint = start(backend)?;
    let sender = format!("{backend} {}", endpoint.address());
    let mut child = Command::new(env::current_exe()?).env("INTERLEAVING_SENDER", sender).spawn()?;
    let peer = endpoint.recv(Filter::ANY)?.peer();

    // Memory that was never written takes no room, so only the receiver needs it.
    let began = Instant::now();
    let transfer = endpoint.start_send(peer, PAYLOAD, vec![0u8; HUGE]);
    let mut trips = Vec::new();
    while !transfer.is_done() {
        let sent = Instant::now();
        endpoint.send(peer, PING, &[0u64])?;
        endpoint.recv(peer)?;
        trips.push(sent.elapsed());
    }
    let speed = transfer.wait().0?.len as f64 / began.elapsed().as_secs_f64() / 1e9;
    endpoint.close()?;
    child.wait()?.success().then_some(()).ok_or("the receiver failed")?;

    trips.sort_unstable();
    let last = trips.len().checked_sub(1).ok_or("no small message was sent")?;
    let [p50, p99, max] = [50, 99, 100].map(|percent| trips[(last * percent).div_ceil(100)]);
    println!(
        "{backend}: 5 GiB at {speed:.1} GB/s; {} round trips of 8 bytes meanwhile: \
         p50 {p50:.2?}, p99 {p99:.2?}, longest {max:.2?}",
        trips.len()
    );
    Ok(p99)
}

fn receive(backend: &str, address: &str) -> Result<()> {
    let endpoint = start(backend)?;
    let peer = endpoint.connect(&address.parse()?)?;
    let transfer = endpoint.start_recv(Filter::from(peer).tag(PAYLOAD), vec![0u8; HUGE]);
    endpoint.send::<u8>(peer, PING, &[])?;
    while let Ok(ping) = endpoint.recv(Filter::from(peer).tag(PING)) {
        endpoint.send(peer, PING, &ping)?;
    }
    Ok(transfer.wait().0.map(drop)?)
}
