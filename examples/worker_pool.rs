//! A little runtime on `Endpoint`, with no MPI and no launcher: a pool of worker processes that
//! sort lists. Workers join unannounced, and the job of one that dies goes to another.
//!
//! Run it with `cargo run --example worker_pool`.

use std::collections::HashMap;
use std::env;
use std::process::{Child, Command};

use weft::endpoint::{Endpoint, Error, Filter, Peer};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const READY: u64 = 0;
const JOB: u64 = 1;
const SORTED: u64 = 2;

/// Runs the pool, or one of its workers.
pub fn main() -> Result<()> {
    match env::var("POOL_ADDRESS") {
        Ok(address) => work(&address),
        Err(_) => coordinate(),
    }
}

fn coordinate() -> Result<()> {
    let endpoint = Endpoint::builder().max_message(1 << 30).build()?;
    let workers = (0..3).map(|_| start_worker(&endpoint)).collect::<Result<Vec<Child>>>()?;

    let list = |len: u32| (0..len).map(|i| i.wrapping_mul(2_654_435_761)).collect();
    let mut waiting: Vec<Vec<u32>> = (0..16).map(|power| list(1 << power)).collect();
    let mut running: HashMap<Peer, Vec<u32>> = HashMap::new();
    let (mut idle, mut sorted, mut joined) = (Vec::new(), 0, 0);
    while !waiting.is_empty() || !running.is_empty() || joined < workers.len() {
        match endpoint.recv(Filter::ANY) {
            Ok(message) => {
                if let Some(job) = running.remove(&message.peer()) {
                    let result: Vec<u32> = message.values().ok_or("not a list")?;
                    assert!(result.is_sorted() && result.len() == job.len());
                    sorted += 1;
                }
                joined += usize::from(message.tag() == READY);
                idle.push(message.peer());
            }
            Err(Error::Lost { peer, .. }) if !endpoint.peers().is_empty() => {
                waiting.extend(running.remove(&peer));
            }
            Err(error) => return Err(error.into()),
        }
        while let Some(job) = waiting.last()
            && let Some(worker) = idle.pop()
        {
            if endpoint.send(worker, JOB, job).is_ok() {
                running.extend(waiting.pop().map(|job| (worker, job)));
            }
        }
    }

    endpoint.close()?;
    for mut worker in workers {
        worker.wait()?;
    }
    println!("{joined} workers sorted {sorted} lists");
    Ok(())
}

fn start_worker(endpoint: &Endpoint) -> Result<Child> {
    let mut command = Command::new(env::current_exe()?);
    command.args(env::args_os().skip(1)).env("POOL_ADDRESS", endpoint.address().to_string());
    Ok(command.spawn()?)
}

fn work(address: &str) -> Result<()> {
    let endpoint = Endpoint::builder().build()?;
    let pool = endpoint.connect(&address.parse()?)?;
    endpoint.send::<u8>(pool, READY, &[])?;
    loop {
        let mut list: Vec<u32> = match endpoint.recv(pool) {
            Err(Error::Left(_)) => return Ok(()),
            job => job?.values().ok_or("not a list")?,
        };
        list.sort_unstable();
        endpoint.send(pool, SORTED, &list)?;
    }
}
