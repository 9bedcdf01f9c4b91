//! The two TCP drivers: a hub sends a burst to each peer, and a second thread echoes for them all.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use criterion::Criterion;
use weft::Settings;
use weft::conformance::built_in;
use weft::transport::{Error, Events, Header, LinkId, Scan, Transport, Urgency};

/// The link of each frame that came.
#[derive(Default)]
struct Arrivals(Vec<LinkId>);

impl Events for Arrivals {
    fn opened(&mut self, _: LinkId) {}
    fn departed(&mut self, _: LinkId, _: u64) {}
    fn read_done(&mut self, _: LinkId, _: u64, _: Result<(), Error>) {}
    fn closed(&mut self, _: LinkId, _: Error) {}

    fn frame(&mut self, link: LinkId, _: &Header, _: &[u8]) {
        self.0.push(link);
    }
}

struct Side<T> {
    tcp: T,
    arrivals: Arrivals,
    polls: u32,
}

impl<T: Transport> Side<T> {
    fn poll(&mut self) {
        self.polls = self.polls.wrapping_add(1);
        let scan = if self.polls.is_multiple_of(64) { Scan::All } else { Scan::Busy };
        self.tcp.poll(scan, &mut self.arrivals);
    }

    fn send(&mut self, link: LinkId) {
        let header = Header { len: 8, ..Header::default() };
        while self.tcp.lend(link, header.payload()).is_none() {
            self.poll();
        }
        self.tcp.commit(link, &header, Urgency::Soon);
    }
}

fn drivers(criterion: &mut Criterion) {
    for (peers, burst) in [(2, 1), (2, 64), (64, 1), (64, 64)] {
        for driver in ["sockets", "uring"] {
            let mut settings = Settings::default();
            settings.set("WEFT_TCP_DRIVER", driver).unwrap();
            let side = |tcp| Side { tcp, arrivals: Arrivals::default(), polls: 0 };
            let start = || built_in("tcp", &settings).map(side);
            let (Ok(mut hub), Ok(mut echo)) = (start(), start()) else {
                eprintln!("the {driver} driver does not work here");
                continue;
            };
            let address = echo.tcp.profile().address;
            let links: Vec<_> = (0..peers).map(|_| hub.tcp.connect(&address).unwrap()).collect();
            let done = AtomicBool::new(false);
            std::thread::scope(|threads| {
                threads.spawn(|| {
                    while !done.load(Ordering::Relaxed) {
                        echo.poll();
                        std::mem::take(&mut echo.arrivals.0).into_iter().for_each(|l| echo.send(l));
                    }
                });
                let name = format!("{peers}-peers/burst-{burst}/{driver}");
                criterion.bench_function(&name, |bencher| {
                    bencher.iter(|| {
                        links.iter().for_each(|&link| (0..burst).for_each(|_| hub.send(link)));
                        while hub.arrivals.0.len() < peers * burst {
                            hub.poll();
                        }
                        hub.arrivals.0.clear();
                    });
                });
                done.store(true, Ordering::Relaxed);
            });
        }
    }
}

fn main() {
    let mut criterion = Criterion::default()
        .sample_size(20)
        .nresamples(1000)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1))
        .configure_from_args();
    drivers(&mut criterion);
}
