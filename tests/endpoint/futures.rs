//! The async calls, under tokio and polled by hand.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;
use std::{fs, future, thread};

use tokio::runtime;
use tokio::task::{JoinSet, yield_now};
use tokio::time::{sleep, timeout};
use weft::endpoint::{Endpoint, Error, Event, Filter, Peer, Refusal};

use crate::harness::{BACKENDS, LONG, MOMENT, builder_on, isolated, pair, pair_from, timed_tests};

/// Runs `test` on each backend under each of tokio's runtimes.
fn everywhere<F: Future<Output = ()> + Send + 'static>(test: impl Fn(&'static str) -> F) {
    for backend in BACKENDS {
        for mut builder in
            [runtime::Builder::new_current_thread(), runtime::Builder::new_multi_thread()]
        {
            let runtime = builder.worker_threads(3).enable_time().build().unwrap();
            runtime.block_on(runtime.spawn(test(backend))).unwrap();
        }
    }
}

/// With as little buffering at the receiver as there can be.
fn tight_pair(backend: &str) -> [(Endpoint, Peer); 2] {
    pair_from(|| builder_on(backend).set("WEFT_EAGER_BUDGET", "0").linger(Duration::ZERO))
}

struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) as usize % bound
    }

    /// Drops `work` at some point: before its first poll, while it spins, or while it sleeps.
    async fn interrupt<R>(&mut self, work: impl Future<Output = R>) -> Option<R> {
        let turns = match self.below(4) {
            0 => return timeout(Duration::from_millis(self.below(2) as u64), work).await.ok(),
            _ => self.below(6),
        };
        tokio::select! {
            biased;
            () = async { for _ in 0..turns { yield_now().await } } => None,
            result = work => Some(result),
        }
    }
}

fn content(tag: u64) -> Vec<u8> {
    let mut dice = Dice(tag);
    let longest = [2, 100, 9000, 9000, LONG, 15 * LONG][dice.below(6)];
    let len = dice.below(longest);
    let pattern: Vec<u8> = (0..251).map(|index| (index + tag) as u8).collect();
    pattern.repeat(len / 251 + 1)[..len].to_vec()
}

/// Sends until it is held back, and says how many messages went.
async fn fill(sender: &Endpoint, peer: Peer, len: usize) -> u64 {
    let (data, mut sent) = (vec![1u8; len], 0);
    while let Ok(result) = timeout(MOMENT, sender.send_async(peer, sent, &data)).await {
        result.unwrap();
        sent += 1;
        assert!(sent as usize * (len + 256) < 4 << 20, "{sent} messages of {len} bytes went");
    }
    sent
}

#[derive(Default)]
struct Wakes(AtomicUsize);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

/// A future that is polled only when the test says so.
struct ByHand<F>(Pin<Box<F>>, Arc<Wakes>);

impl<F: Future> ByHand<F> {
    /// Polls until it has stopped waking itself.
    fn asleep(future: F) -> Self {
        let mut this = Self(Box::pin(future), Arc::default());
        while this.poll().is_pending() {
            if !this.is_woken() {
                return this;
            }
        }
        panic!("it did not wait");
    }

    fn poll(&mut self) -> Poll<F::Output> {
        self.1.0.store(0, SeqCst);
        self.0.as_mut().poll(&mut Context::from_waker(&Waker::from(Arc::clone(&self.1))))
    }

    fn is_woken(&self) -> bool {
        self.1.0.load(SeqCst) > 0
    }

    fn await_wake(&self) {
        while !self.is_woken() {
            thread::sleep(MOMENT / 20);
        }
    }

    fn finish(mut self) -> F::Output {
        loop {
            self.await_wake();
            if let Poll::Ready(result) = self.poll() {
                return result;
            }
        }
    }
}

timed_tests! {
    fn cancelling_at_random_loses_repeats_and_tears_nothing() {
        const TASKS: u64 = 3;
        const EACH: u64 = 120;
        everywhere(|backend| async move {
            let [(sender, to_receiver), (receiver, _)] = tight_pair(backend);
            let (mut senders, mut receivers) = (JoinSet::new(), JoinSet::new());
            for task in 0..TASKS {
                let (sender, receiver) = (sender.clone(), receiver.clone());
                senders.spawn(async move {
                    let (mut dice, mut sent) = (Dice(task), Vec::new());
                    for tag in task * EACH..(task + 1) * EACH {
                        let mut data = content(tag);
                        let send = dice.interrupt(sender.send_async(to_receiver, tag, &data)).await;
                        sent.extend(send.transpose().unwrap().map(|()| tag));
                        data.fill(0);
                    }
                    sent
                });
                receivers.spawn(async move {
                    let (mut dice, mut received) = (Dice(!task), Vec::<u64>::new());
                    loop {
                        let message = dice.interrupt(receiver.recv_async(Filter::ANY)).await;
                        let Some(message) = message.transpose().unwrap() else { continue };
                        let tag = message.tag();
                        if tag == u64::MAX {
                            return received;
                        }
                        assert!(*message == content(tag), "message {tag} is torn");
                        assert!(received.iter().all(|&old| old / EACH != tag / EACH || old < tag));
                        received.push(tag);
                    }
                });
            }
            let mut sent = senders.join_all().await.concat();
            for _ in 0..TASKS {
                sender.send_async::<u8>(to_receiver, u64::MAX, &[]).await.unwrap();
            }
            let mut received = receivers.join_all().await.concat();
            sent.sort_unstable();
            received.sort_unstable();
            assert_eq!(received, sent);
            assert!((1..TASKS * EACH).contains(&(sent.len() as u64)));
            assert_eq!(sender.flush_async().await, Ok(()));
        });
    }

    fn a_slow_receiver_holds_its_sender_back() {
        everywhere(|backend| async move {
            let [(sender, to_receiver), (receiver, to_sender)] = tight_pair(backend);
            let elsewhere = tokio::spawn({
                let receiver = receiver.clone();
                async move { receiver.recv_async(Filter::ANY.tag(u64::MAX)).await }
            });
            for len in [8, 4000, LONG] {
                let sent = fill(&sender, to_receiver, len).await;
                for tag in 0..sent {
                    assert_eq!(receiver.recv_async(to_sender).await.unwrap().tag(), tag);
                }
                sender.flush_async().await.unwrap();
                assert_eq!(receiver.try_recv(to_sender), Ok(None));
            }
            receiver.close().unwrap();
            assert_eq!(elsewhere.await.unwrap(), Err(Error::Closed));
        });
    }

    fn every_waiting_task_is_woken_by_its_own_message() {
        everywhere(|backend| async move {
            let [(client, to_server), (server, to_client)] = tight_pair(backend);
            let mut tasks = JoinSet::new();
            for id in 0..20 {
                let (client, server) = (client.clone(), server.clone());
                // No timer polls these again, so a lost wake-up hangs.
                tasks.spawn(async move {
                    for _ in 0..5 {
                        let call = server.recv_async(Filter::ANY).await.unwrap();
                        sleep(Duration::from_millis(id % 3)).await;
                        server.send_async(to_client, call.tag(), &call).await.unwrap();
                    }
                });
                tasks.spawn(async move {
                    for tag in 5 * id..5 * id + 5 {
                        client.send_async(to_server, tag, &content(tag)).await.unwrap();
                        let answer = client.recv_async(Filter::from(to_server).tag(tag)).await;
                        assert!(*answer.unwrap() == content(tag));
                    }
                });
            }
            tasks.join_all().await;
        });
    }

    fn callers_are_accepted_once_each_even_if_they_have_left() {
        everywhere(|backend| async move {
            let (server, mut dice) = (builder_on(backend).build().unwrap(), Dice(1));
            assert!(timeout(MOMENT, server.accept_async()).await.is_err());
            for number in 0..4 {
                let client = builder_on(backend).build().unwrap();
                let to_server = client.connect(server.address()).unwrap();
                client.send_async(to_server, number, b"hello").await.unwrap();
                client.flush_async().await.unwrap();
                drop(client);
                assert!(matches!(server.event_async().await, Ok(Event::Joined(_))));
                assert!(matches!(server.event_async().await, Ok(Event::Left(_))));
            }
            for number in 0..4 {
                let caller = loop {
                    if let Some(caller) = dice.interrupt(server.accept_async()).await {
                        break caller.unwrap();
                    }
                };
                assert_eq!(server.recv_async(caller).await.unwrap().tag(), number);
                assert_eq!(server.recv_async(caller).await, Err(Error::Left(caller)));
            }
            let (accepted, ()) = tokio::join!(server.accept_async(), async {
                sleep(MOMENT).await;
                server.close().unwrap();
            });
            assert_eq!(accepted, Err(Error::Closed));
        });
    }

    fn a_request_can_be_awaited_again_after_a_timeout() {
        everywhere(|backend| async move {
            let [(sender, to_receiver), (receiver, to_sender)] = tight_pair(backend);
            let receive = receiver.start_recv(to_sender, vec![0u8; LONG]);
            assert!(timeout(MOMENT, receive.done_async()).await.is_err());
            let send = sender.start_send(to_receiver, 0, vec![5u8; LONG]);
            tokio::join!(send.done_async(), receive.done_async());
            assert!(send.is_done() && receive.is_done());
            assert!(receive.wait().1 == send.wait().1);
        });
    }

    fn a_queued_message_that_is_refused_is_reported() {
        everywhere(|backend| async move {
            let [(sender, peer), (receiver, _)] = pair_from(|| builder_on(backend).max_message(10));
            sender.send_async(peer, 3, &vec![0u8; LONG]).await.unwrap();
            assert!(matches!(receiver.recv_async(Filter::ANY).await, Err(Error::TooLarge { .. })));
            let flushed = sender.flush_async().await;
            assert!(matches!(flushed, Err(Error::Refused { reason: Refusal::TooLarge, .. })));
            let event = sender.event_async().await;
            assert!(matches!(event, Ok(Event::Refused { envelope, .. }) if envelope.tag == 3));
            assert_eq!(sender.flush_async().await, Ok(()));
        });
    }

    fn a_loop_that_never_waits_lets_other_tasks_run() {
        let [(sender, peer), _receiver] = pair();
        sender.disconnect(peer);
        let mut busy = pin!(async { while sender.send_async(peer, 0, b"").await.is_err() {} });
        assert!(busy.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    }

    fn a_message_wakes_one_receive_which_passes_it_on_if_dropped() {
        let [(sender, peer), (receiver, _)] = pair();
        let receive = |tag| ByHand::asleep(receiver.recv_async(Filter::ANY.tag(tag)));
        let [first, second, third] = [0; 3].map(receive);
        let others: Vec<_> = (1..50).map(receive).collect();
        sender.send(peer, 0, b"one").unwrap();
        first.await_wake();
        assert!(!second.is_woken() && !others.iter().any(ByHand::is_woken));
        drop(first);
        assert_eq!(*second.finish().unwrap(), *b"one");
        // Each that goes may ask one other to spin in its place.
        assert!(others.iter().filter(|other| other.is_woken()).count() <= 2);
        assert!(!third.is_woken());
    }

    fn a_future_that_is_set_aside_while_it_spins_holds_up_no_other() {
        let [(sender, peer), (receiver, _)] = pair();
        let waiting = ByHand::asleep(receiver.recv_async(Filter::ANY));
        let mut aside = ByHand(Box::pin(receiver.recv_async(Filter::ANY.tag(1))), Arc::default());
        assert!(aside.poll().is_pending());
        sender.send(peer, 0, b"past").unwrap();
        assert_eq!(*waiting.finish().unwrap(), *b"past");
    }

    fn a_blocking_call_and_a_future_share_an_endpoint() {
        everywhere(|backend| async move {
            let [(client, to_server), (server, to_client)] = tight_pair(backend);
            let blocked = thread::spawn({
                let client = client.clone();
                move || (0..20).for_each(|_| _ = client.recv(Filter::ANY.tag(1)).unwrap())
            });
            for _ in 0..20 {
                let (received, ()) = tokio::join!(client.recv_async(Filter::from(to_server).tag(0)), async {
                    sleep(Duration::from_millis(1)).await;
                    server.send_async(to_client, 1, b"thread").await.unwrap();
                    server.send_async(to_client, 0, b"task").await.unwrap();
                });
                assert_eq!(*received.unwrap(), *b"task");
            }
            blocked.join().unwrap();
        });
    }
}

/// The status of each of this process's threads that wakes futures.
fn progress_threads() -> Vec<String> {
    let tasks = fs::read_dir("/proc/self/task").unwrap();
    let statuses =
        tasks.filter_map(|task| fs::read_to_string(task.ok()?.path().join("status")).ok());
    statuses.filter(|status| status.contains("weft-progress")).collect()
}

#[test]
fn the_thread_starts_on_need_takes_no_signals_sleeps_and_ends() {
    isolated(|| {
        for backend in BACKENDS {
            let [(sender, peer), (receiver, _)] = tight_pair(backend);
            sender.send(peer, 0, b"blocking").unwrap();
            receiver.recv(Filter::ANY).unwrap();
            assert_eq!(progress_threads().len(), 0);

            let clone = receiver.clone();
            drop(receiver);
            let waiting = ByHand::asleep(clone.recv_async(Filter::ANY));
            sender.send(peer, 0, b"async").unwrap();
            assert_eq!(*waiting.finish().unwrap(), *b"async");
            let field = |name: &str, radix| {
                let [status] = &progress_threads()[..] else { panic!("not one thread") };
                let value = status.split(name).nth(1).unwrap().split_whitespace().next().unwrap();
                u64::from_str_radix(value, radix).unwrap()
            };
            let unblockable = 1 << (libc::SIGKILL - 1) | 1 << (libc::SIGSTOP - 1);
            assert_eq!((field("SigBlk:", 16) | unblockable) & 0x7fff_ffff, 0x7fff_ffff);

            let waiting = ByHand::asleep(clone.recv_async(Filter::ANY));
            let sleeps = field("\nvoluntary_ctxt_switches:", 10);
            thread::sleep(10 * MOMENT);
            assert!(field("\nvoluntary_ctxt_switches:", 10) < sleeps + 20);
            drop(waiting);
            drop(clone);
            // The kernel lists a thread for a moment after it has been joined.
            while !progress_threads().is_empty() {
                thread::yield_now();
            }
        }
    });
}

#[test]
fn a_killed_peer_fails_whatever_waits_for_it() {
    isolated(|| {
        if let Ok(parent) = std::env::var("TEST_PARENT") {
            let (backend, address) = parent.split_once(' ').unwrap();
            let endpoint = builder_on(backend).build().unwrap();
            let parent = endpoint.connect(&address.parse().unwrap()).unwrap();
            let _ = endpoint.recv(Filter::from(parent).tag(u64::MAX));
            std::process::exit(0);
        }
        everywhere(|backend| async move {
            let endpoint = builder_on(backend).build().unwrap();
            let mut child = std::process::Command::new(std::env::current_exe().unwrap())
                .args(std::env::args_os().skip(1))
                .env("TEST_PARENT", format!("{backend} {}", endpoint.address()))
                .stdout(std::process::Stdio::null())
                .spawn()
                .unwrap();
            let peer = endpoint.accept_async().await.unwrap();
            fill(&endpoint, peer, LONG).await;
            let (mut waits, data) = (JoinSet::new(), vec![0u8; LONG]);
            for kind in 0..8 {
                let (endpoint, data) = (endpoint.clone(), data.clone());
                let mut wait = Box::pin(async move {
                    match kind % 4 {
                        0 => endpoint.send_async(peer, 0, &data).await,
                        1 => endpoint.recv_async(peer).await.map(drop),
                        2 => endpoint.recv_async(Filter::ANY).await.map(drop),
                        _ if kind == 3 => endpoint.flush_async().await,
                        _ => endpoint.recv_async(Filter::from(peer).tag(1)).await.map(drop),
                    }
                });
                // Twice, since a poll may only give other tasks a turn.
                for _ in 0..2 {
                    let poll = future::poll_fn(|context| Poll::Ready(wait.as_mut().poll(context)));
                    assert!(poll.await.is_pending());
                }
                waits.spawn(wait);
            }
            sleep(MOMENT).await;
            child.kill().unwrap();
            child.wait().unwrap();
            for result in waits.join_all().await {
                assert!(
                    matches!(result, Err(Error::Lost { peer: lost, .. }) if lost == peer),
                    "{result:?}"
                );
            }
        });
    });
}
