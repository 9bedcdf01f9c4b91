//! An RPC service under tokio, with no MPI and no launcher. Client processes make many calls at
//! once, and a call's tag pairs it with its answer. Then the service shows what idling costs.
//!
//! Run it with `cargo run --example rpc`.

use std::env;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use weft::endpoint::{Endpoint, Error, Filter, Peer};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const CLIENTS: usize = 2;
const CALLS: u64 = 100;
/// The tag of a client's last message.
const DONE: u64 = u64::MAX;

/// Runs the service, or one of its clients.
#[tokio::main]
pub async fn main() -> Result<()> {
    match env::var("RPC_ADDRESS") {
        Ok(address) => client(&address).await,
        Err(_) => service().await,
    }
}

async fn service() -> Result<()> {
    let endpoint = Endpoint::builder().max_message(1 << 20).build()?;
    let clients = (0..CLIENTS).map(|_| start_client(&endpoint)).collect::<Result<Vec<Child>>>()?;

    let (mut sessions, mut finished, mut answered) = (JoinSet::new(), 0, 0);
    while finished < CLIENTS {
        tokio::select! {
            caller = endpoint.accept_async() => {
                sessions.spawn(serve(endpoint.clone(), caller?));
            }
            Some(calls) = sessions.join_next() => {
                answered += calls??;
                finished += 1;
            }
        }
    }
    println!("answered {answered} calls from {finished} clients");

    let (began, used) = (Instant::now(), cpu_time()?);
    tokio::select! {
        request = endpoint.recv_async(Filter::ANY) => println!("unexpected: {request:?}"),
        () = sleep(Duration::from_secs(1)) => {
            let share = (cpu_time()? - used).div_duration_f64(began.elapsed());
            println!("idle, with its clients connected: {:.3}% of a core", 100.0 * share);
        }
    }

    endpoint.flush_async().await?;
    endpoint.close()?;
    for mut client in clients {
        client.wait()?.success().then_some(()).ok_or("a client failed")?;
    }
    Ok(())
}

/// Sums lists for one client. If it does not read its answers, only this task waits.
async fn serve(endpoint: Endpoint, client: Peer) -> Result<u64> {
    let mut answered = 0;
    loop {
        let request = endpoint.recv_async(client).await?;
        if request.tag() == DONE {
            return Ok(answered);
        }
        let sum: u64 = request.values::<u64>().ok_or("not a list")?.iter().sum();
        endpoint.send_async(client, request.tag(), &[sum]).await?;
        answered += 1;
    }
}

async fn client(address: &str) -> Result<()> {
    let endpoint = Endpoint::builder().build()?;
    let service = endpoint.connect(&address.parse()?)?;
    let mut calls = JoinSet::new();
    for id in 0..CALLS {
        let endpoint = endpoint.clone();
        calls.spawn(async move {
            let list: Vec<u64> = (0..id * id).collect();
            let sum = timeout(Duration::from_secs(60), call(&endpoint, service, id, &list)).await;
            assert_eq!(sum??, list.iter().sum::<u64>());
            Result::Ok(())
        });
    }
    calls.join_all().await.into_iter().collect::<Result<()>>()?;
    endpoint.send_async::<u8>(service, DONE, &[]).await?;
    match endpoint.recv_async(service).await {
        Err(Error::Left(_)) => Ok(()),
        other => Err(format!("expected the service to close, but got {other:?}").into()),
    }
}

async fn call(endpoint: &Endpoint, service: Peer, id: u64, list: &[u64]) -> Result<u64> {
    endpoint.send_async(service, id, list).await?;
    let answer = endpoint.recv_async(Filter::from(service).tag(id)).await?;
    Ok(answer.value().ok_or("not a sum")?)
}

fn start_client(endpoint: &Endpoint) -> Result<Child> {
    let mut command = Command::new(env::current_exe()?);
    command.args(env::args_os().skip(1)).env("RPC_ADDRESS", endpoint.address().to_string());
    Ok(command.spawn()?)
}

/// Of all this process's threads.
fn cpu_time() -> Result<Duration> {
    Ok(clock_gettime(ClockId::ProcessCPUTime).try_into()?)
}
