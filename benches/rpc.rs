//! Round trips to an echo service in another process under tokio, over an `Endpoint` and over
//! `tokio::net::TcpStream`.
//!
//! Run it with `cargo bench --bench rpc`.

use std::env;
use std::process::Command;
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{self, Runtime};
use weft::endpoint::{Endpoint, Peer};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const RUNTIMES: [&str; 2] = ["current-thread", "multi-thread"];
const CARRIERS: [&str; 3] = ["TcpStream", "shm", "tcp"];
/// Each row's size, and whether both sides have been idle before a call.
const ROWS: [(usize, bool); 5] =
    [(8, false), (1 << 10, false), (64 << 10, false), (1 << 20, false), (8, true)];
const IDLE: Duration = Duration::from_millis(3);
const ROUNDS: usize = 5;
const TURN: Duration = Duration::from_millis(100);

enum Link {
    /// A message is its length and its bytes, in one write. The buffer is kept between messages.
    Stream(BufReader<TcpStream>, Vec<u8>),
    Weft(Endpoint, Peer),
}

impl Link {
    fn stream(stream: TcpStream) -> Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self::Stream(BufReader::new(stream), Vec::new()))
    }

    async fn send(&mut self, data: &[u8]) -> Result<()> {
        match self {
            Self::Stream(stream, frame) => {
                frame.clear();
                frame.extend((data.len() as u32).to_be_bytes());
                frame.extend(data);
                Ok(stream.write_all(frame).await?)
            }
            Self::Weft(endpoint, peer) => Ok(endpoint.send_async(*peer, 0, data).await?),
        }
    }

    async fn recv(&mut self) -> Result<Vec<u8>> {
        match self {
            Self::Stream(stream, _) => {
                let mut message = vec![0; stream.read_u32().await? as usize];
                stream.read_exact(&mut message).await?;
                Ok(message)
            }
            Self::Weft(endpoint, peer) => Ok(endpoint.recv_async(*peer).await?.into_bytes()),
        }
    }
}

fn main() -> Result<()> {
    if let Ok(caller) = env::var("RPC_CALLER") {
        let words: Vec<String> = caller.split(' ').map(str::to_owned).collect();
        return run(&start_runtime(&words[0])?, async move { echo(&words[1], &words[2]).await });
    }
    for flavour in RUNTIMES {
        println!(
            "{flavour}, microseconds\n{:20}{}",
            "",
            CARRIERS.map(|c| format!("{c:>10}")).concat()
        );
        run(&start_runtime(flavour)?, compare(flavour))?;
    }
    Ok(())
}

fn start_runtime(flavour: &str) -> Result<Runtime> {
    let mut builder = match flavour {
        "current-thread" => runtime::Builder::new_current_thread(),
        _ => runtime::Builder::new_multi_thread(),
    };
    Ok(builder.enable_all().build()?)
}

/// As a task, which is how a service's code runs.
fn run(runtime: &Runtime, work: impl Future<Output = Result<()>> + Send + 'static) -> Result<()> {
    runtime.block_on(runtime.spawn(work))?
}

fn start_endpoint(backend: &str) -> Result<Endpoint> {
    let mut builder = Endpoint::builder().set("WEFT_TRANSPORT", backend);
    if backend == "tcp" {
        builder = builder.listen(([127, 0, 0, 1], 0).into());
    }
    Ok(builder.build()?)
}

async fn echo(carrier: &str, address: &str) -> Result<()> {
    let mut link = if carrier == "TcpStream" {
        Link::stream(TcpStream::connect(address).await?)?
    } else {
        let endpoint = start_endpoint(carrier)?;
        let peer = endpoint.connect(&address.parse()?)?;
        Link::Weft(endpoint, peer)
    };
    while let Ok(message) = link.recv().await {
        link.send(&message).await?;
    }
    Ok(())
}

async fn compare(flavour: &str) -> Result<()> {
    let (mut links, mut children) = (Vec::new(), Vec::new());
    for carrier in CARRIERS {
        let mut start_child = |address: String| {
            let caller = format!("{flavour} {carrier} {address}");
            children.push(Command::new(env::current_exe()?).env("RPC_CALLER", caller).spawn()?);
            Result::Ok(())
        };
        links.push(if carrier == "TcpStream" {
            let listener = TcpListener::bind("127.0.0.1:0").await?;
            start_child(listener.local_addr()?.to_string())?;
            Link::stream(listener.accept().await?.0)?
        } else {
            let endpoint = start_endpoint(carrier)?;
            start_child(endpoint.address().to_string())?;
            let peer = endpoint.accept_async().await?;
            Link::Weft(endpoint, peer)
        });
    }
    for (size, idle) in ROWS {
        let mut times = CARRIERS.map(|_| Vec::new());
        for _ in 0..ROUNDS {
            for (link, times) in links.iter_mut().zip(&mut times) {
                times.push(turn(link, size, idle).await?);
            }
        }
        let row = format!("{size} bytes{}", if idle { " after idle" } else { "" });
        let cells = times.map(|times| format!("{:10.1}", median(times).as_secs_f64() * 1e6));
        println!("{row:20}{}", cells.concat());
    }
    drop(links);
    children.iter_mut().try_for_each(|child| Ok(child.wait().map(drop)?))
}

/// The median round trip.
async fn turn(link: &mut Link, size: usize, idle: bool) -> Result<Duration> {
    let (request, mut times, began) = (vec![7u8; size], Vec::new(), Instant::now());
    while began.elapsed() < TURN {
        if idle {
            tokio::time::sleep(IDLE).await;
        }
        let sent = Instant::now();
        link.send(&request).await?;
        let answer = link.recv().await?;
        times.push(sent.elapsed());
        assert!(answer == request);
    }
    Ok(median(times))
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort_unstable();
    times[times.len() / 2]
}
