//! The timed loops. The leader says how many steps come next, and only it reads the clock.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::buffers::{Buffers, Messages};
use super::link::Link;
use super::report::{Benchmark, Flow, Row, Summary};

/// A batch's first step only starts the clock, so this gives three samples.
const MIN_STEPS: usize = 4;
const MAX_STEPS: usize = 1 << 16;
/// A measurement ends early once it has this many samples, which bounds its memory.
pub const ENOUGH_SAMPLES: usize = 1 << 21;
/// Batches are sized to give about this many, and the warm-up lasts as long as one.
pub const BATCHES: u32 = 10;
/// For longer messages, a batch's first step is warm-up enough.
const MAX_WARMED_UP: usize = 16 << 20;

/// Measures with a peer that is in [`follow`].
pub fn lead(
    link: &Link,
    buffers: &mut Buffers,
    benchmark: Benchmark,
    time: Duration,
) -> Result<Row> {
    let mut messages = buffers.prepare(benchmark);
    let mut pace = Pace { steps: MIN_STEPS, batch: time / BATCHES };
    let warm_up = if messages.len > MAX_WARMED_UP { Duration::ZERO } else { pace.batch };
    pace.sample(link, &mut messages, warm_up)?;
    messages.forget_received();
    let mut samples = pace.sample(link, &mut messages, time)?;
    messages.verify()?;
    link.meet()?;

    if benchmark == Benchmark::Latency {
        samples.iter_mut().for_each(|round_trip| *round_trip /= 2.0);
    }
    let (count, time) = (samples.len(), Summary::of(samples));
    let flow = |directions: usize| {
        let messages_per_second = (directions * messages.window) as f64 * 1e9 / time.mean_ns;
        Flow {
            message_bytes: messages.len as u64,
            window_messages: messages.window,
            bytes_per_second: (messages_per_second * messages.len as f64).round(),
            messages_per_second,
        }
    };
    let flow = match benchmark {
        Benchmark::Latency => None,
        Benchmark::Bandwidth => Some(flow(1)),
        Benchmark::BidirectionalBandwidth => Some(flow(2)),
    };
    let (ranks, backend, size_bytes) = (link.ranks().into(), link.backend()?.into(), messages.size);
    Ok(Row { benchmark, load: None, ranks, backend, size_bytes, samples: count, time, flow })
}

pub fn follow(link: &Link, buffers: &mut Buffers, benchmark: Benchmark) -> Result<()> {
    let mut messages = buffers.prepare(benchmark);
    answer(link, &mut messages)?;
    messages.forget_received();
    answer(link, &mut messages)?;
    messages.verify()?;
    link.meet()
}

/// Shortens the window until a step fits in a batch, so that a slow link does not take long. Both
/// ranks call it.
pub fn fit_window(link: &Link, buffers: &mut Buffers, time: Duration) -> Result<()> {
    let (leads, batch) = (buffers.leads, time / BATCHES);
    buffers.max_window = 1;
    let mut messages = buffers.prepare(Benchmark::Bandwidth);
    if !leads {
        answer(link, &mut messages)?;
        buffers.max_window = link.hear()?;
        return Ok(());
    }
    link.meet()?;
    // The first messages on a new connection are slow.
    let (start, mut best) = (Instant::now(), Duration::MAX);
    for _ in (0..MIN_STEPS).take_while(|&tried| tried == 0 || start.elapsed() < time) {
        link.tell(&Some(1))?;
        let began = Instant::now();
        best = best.min(lead_step(link, &mut messages)? - began);
    }
    link.tell(&None::<usize>)?;
    buffers.max_window = (batch.div_duration_f64(best) as u64).max(1);
    link.tell(&buffers.max_window)
}

/// How many steps make a batch. It is revised after each, so a change of speed costs little time.
struct Pace {
    steps: usize,
    batch: Duration,
}

impl Pace {
    /// Runs batches for `time`, and returns the nanoseconds of each step.
    fn sample(&mut self, link: &Link, messages: &mut Messages, time: Duration) -> Result<Vec<f64>> {
        link.meet()?;
        let (mut samples, mut spent) = (Vec::new(), Duration::ZERO);
        while spent < time && samples.len() < ENOUGH_SAMPLES {
            let began = Instant::now();
            // Filled now, so that no page fault is timed.
            let mut stamps = vec![began; self.steps];
            link.tell(&Some(self.steps))?;
            for stamp in &mut stamps {
                *stamp = lead_step(link, messages)?;
            }
            samples.extend(stamps.windows(2).map(|pair| (pair[1] - pair[0]).as_nanos() as f64));
            let took = began.elapsed();
            spent += took;
            let growth = self.batch.div_duration_f64(took).min(4.0);
            self.steps = ((self.steps as f64 * growth) as usize).clamp(MIN_STEPS, MAX_STEPS);
        }
        link.tell(&None::<usize>)?;
        Ok(samples)
    }
}

/// The other side of [`Pace::sample`].
fn answer(link: &Link, messages: &mut Messages) -> Result<()> {
    link.meet()?;
    while let Some(steps) = link.hear::<Option<usize>>()? {
        for _ in 0..steps {
            follow_step(link, messages)?;
        }
    }
    Ok(())
}

/// Returns the time at the same point of every step.
#[inline]
fn lead_step(link: &Link, messages: &mut Messages) -> Result<Instant> {
    let Messages { len, window, .. } = *messages;
    let outbox = messages.outbox.as_deref();
    match messages.benchmark {
        Benchmark::Latency => {
            link.send(outbox.unwrap_or(messages.inbox))?;
            // While the message is in flight this rank has nothing to do, so the clock is free.
            let now = Instant::now();
            link.receive(messages.inbox)?;
            return Ok(now);
        }
        Benchmark::Bandwidth => {
            link.stream(len, window, Some(outbox.unwrap_or(messages.inbox)), None)?;
            link.receive(&mut [])?;
        }
        Benchmark::BidirectionalBandwidth => {
            link.stream(len, window, outbox, Some(messages.inbox))?
        }
    }
    Ok(Instant::now())
}

#[inline]
fn follow_step(link: &Link, messages: &mut Messages) -> Result<()> {
    let Messages { len, window, .. } = *messages;
    let outbox = messages.outbox.as_deref();
    match messages.benchmark {
        Benchmark::Latency => {
            link.receive(messages.inbox)?;
            link.send(outbox.unwrap_or(messages.inbox))
        }
        Benchmark::Bandwidth => {
            link.stream(len, window, None, Some(messages.inbox))?;
            link.send(&[])
        }
        Benchmark::BidirectionalBandwidth => link.stream(len, window, outbox, Some(messages.inbox)),
    }
}

/// The nanoseconds that one reading of the clock takes, at best over a few tries.
pub fn clock_cost() -> f64 {
    const READINGS: u32 = 1000;
    let try_once = |_| {
        let began = Instant::now();
        for _ in 0..READINGS {
            black_box(Instant::now());
        }
        began.elapsed()
    };
    (0..10).map(try_once).min().unwrap_or_default().as_nanos() as f64 / f64::from(READINGS)
}
