//! What a wait is for, in the terms of the page.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{About, Observer};
use crate::endpoint::messenger::Messenger;
use crate::mpi::Communicator;
use crate::mpi::engine::Engine;
use crate::mpi::engine::context::Channel;
use crate::mpi::engine::matching::Pattern;
use crate::mpi::engine::request::{Request, RequestId, Work};
use crate::status::record::{Comm, Kind, Message, Need, Role, Run};
use crate::support::table::Key;

/// For one wait. Only the count of any more is told.
const MOST_NEEDS: usize = 32;
const MOST_UNMATCHED: usize = 8;

/// What a wait is for, as its caller knows it.
pub(crate) enum Subject {
    /// All that the program has started.
    Everything,
    Requests(Vec<RequestId>),
    /// A future on the caller's stack.
    Stack,
    Probe(Key, Option<Pattern>),
    /// Something of each of these ranks of a window.
    Window(Key, Kind, Vec<u32>),
}

/// What a condition in shared memory stands for.
#[derive(Clone, Copy)]
pub(crate) struct Cause {
    context: Key,
    kind: Kind,
    /// A collective's tag, or the rank whose lock is wanted.
    number: u32,
}

impl Cause {
    #[inline(always)]
    pub fn new(comm: &Communicator, kind: Kind, number: u32) -> Self {
        Self { context: comm.context().key(), kind, number }
    }
}

impl Subject {
    pub fn window(comm: &Communicator, kind: Kind, ranks: impl IntoIterator<Item = u32>) -> Self {
        Self::Window(comm.context().key(), kind, ranks.into_iter().collect())
    }
}

/// A [`Need`] of one peer, whose communicator is not spelt out.
#[derive(Clone, Copy)]
struct Item {
    kind: Kind,
    context: Option<Key>,
    peer: Option<u32>,
    tag: Option<u32>,
    bytes: u64,
    is_held: bool,
}

impl Item {
    fn matching(kind: Kind, context: Key, pattern: Pattern) -> Self {
        let number = |bits: u32| (bits >> 31 == 0).then_some(bits);
        let (peer, tag) = (number(pattern.source()), number(pattern.tag()));
        Self { kind, context: Some(context), peer, tag, bytes: 0, is_held: false }
    }

    /// The library's own messages are told as what they are part of.
    fn is_internal(&self) -> bool {
        matches!(self.kind, Kind::Collective | Kind::Answer)
    }

    fn whole(&self) -> (Option<Key>, Option<u32>) {
        (self.context, self.tag)
    }
}

impl Observer {
    fn about(&self, context: Option<Key>) -> Option<&About> {
        self.comms.get(&context?)
    }

    fn comm(&self, context: Option<Key>) -> Comm {
        self.about(context).map_or_else(Comm::default, |about| Comm {
            identity: about.identity,
            role: about.role,
            name: about.name.clone(),
            own_rank: about.rank,
            members: Run::compress(about.peers.processes().map(|process| process.0)),
        })
    }
}

impl Engine {
    /// The first needs, and how many more there are.
    pub(super) fn needs(
        &self,
        messenger: &Messenger,
        observer: &Observer,
        subject: Subject,
    ) -> (Vec<Need>, u64) {
        let held = self.requests.held_sends();
        let item = |request: &Request| {
            let is_held = matches!(request.work, Work::Sending(send, _) if held.contains(&send));
            Some(Item { is_held, ..self.item(messenger, observer, request)? })
        };
        let all = || self.requests.table.iter().filter_map(|(_, it)| Some((item(it)?, it)));
        // Nothing links a message to its future, but a task leaves its waker with one of each round's.
        let of_futures = |of_tasks: bool| {
            let internal = || all().filter(|(item, _)| item.is_internal());
            let awaited = internal().filter(|(_, request)| request.is_awaited_by_task());
            let tasks: FxHashSet<_> = awaited.map(|(item, _)| item.whole()).collect();
            let items = internal().map(|(item, _)| item);
            let items = items.filter(|item| tasks.contains(&item.whole()) == of_tasks);
            items.chain(self.watches.causes(of_tasks).map(watched)).collect::<Vec<_>>()
        };
        let items = match subject {
            Subject::Probe(_, None) => Vec::new(),
            Subject::Everything => {
                let own = all().map(|(item, _)| item).filter(|item| !item.is_internal());
                own.chain(of_futures(true)).collect()
            }
            Subject::Requests(ids) => {
                let mut parts = Vec::new();
                ids.into_iter().for_each(|id| self.pending_parts(id, &mut parts));
                let is_task =
                    |it: &&Request| matches!(it.work, Work::Promised | Work::Collective { .. });
                let tasks = if parts.iter().any(is_task) { of_futures(true) } else { Vec::new() };
                parts.into_iter().filter_map(item).chain(tasks).collect()
            }
            Subject::Stack => of_futures(false),
            Subject::Probe(context, Some(pattern)) => {
                let role = observer.about(Some(context)).map(|about| about.role);
                let kind = if role == Some(Role::Internal) { Kind::Answer } else { Kind::Probe };
                vec![Item::matching(kind, context, pattern)]
            }
            Subject::Window(context, kind, peers) => {
                return (
                    vec![Need {
                        kind,
                        comm: observer.comm(Some(context)),
                        peers,
                        ..Need::default()
                    }],
                    0,
                );
            }
        };
        gather(observer, items)
    }

    fn pending_parts<'a>(&'a self, id: RequestId, parts: &mut Vec<&'a Request>) {
        let Some(request) = self.requests.table.get_short(id.0) else { return };
        match request.work {
            Work::Done | Work::Buffered(_) | Work::Collective { done: true } => {}
            Work::Persistent { active, .. } => {
                active.into_iter().for_each(|it| self.pending_parts(it, parts))
            }
            Work::Exchange { send, receive } => {
                [receive, send].into_iter().for_each(|part| self.pending_parts(part, parts));
            }
            _ => parts.push(request),
        }
    }

    fn item(&self, messenger: &Messenger, observer: &Observer, request: &Request) -> Option<Item> {
        let (item, channel) = match request.work {
            Work::Posted { context, channel, pattern, .. } => {
                (Item::matching(Kind::Receive, context, pattern), channel as u16)
            }
            Work::Sending(send, context) => {
                let (peer, label, bytes) = messenger.envelope_of(send)?;
                let about = observer.about(Some(context));
                let is_it = |process| self.peer(process) == Some(peer);
                let rank = about.and_then(|about| about.peers.processes().position(is_it));
                let item = Item::matching(Kind::Send, context, Pattern::exact(label.words[1]));
                (Item { peer: rank.map(|rank| rank as u32), bytes, ..item }, label.channel)
            }
            Work::Receiving => {
                let status = request.status;
                let (peer, tag, bytes) = (status.source.get(), status.tag.get(), status.bytes);
                return Some(Item {
                    kind: Kind::Arrival,
                    context: None,
                    peer,
                    tag,
                    bytes,
                    is_held: false,
                });
            }
            _ => return None,
        };
        let is_users = observer.about(item.context).is_none_or(|it| it.role == Role::Communicator);
        Some(match channel {
            _ if channel == Channel::PointToPoint as u16 && is_users => item,
            _ if channel == Channel::Collective as u16 => Item { kind: Kind::Collective, ..item },
            // One from any rank is a server's, which nobody waits for.
            _ => Item { kind: Kind::Answer, peer: Some(item.peer?), ..item },
        })
    }

    /// The first of the program's messages that no receive has matched, and how many there are.
    pub(super) fn unmatched(&self, observer: &Observer) -> (Vec<Message>, u64) {
        let (mut first, mut count) = (Vec::new(), 0);
        for (context, queues) in self.contexts.iter() {
            let queue = &queues.matchers[Channel::PointToPoint as usize].unexpected;
            if queue.is_empty()
                || observer.about(Some(context)).is_none_or(|it| it.role != Role::Communicator)
            {
                continue;
            }
            count += queue.len() as u64;
            first.extend(queue.iter().take(MOST_UNMATCHED - first.len()).map(|arrival| Message {
                comm: observer.comm(Some(context)),
                source: arrival.envelope.source(),
                tag: arrival.envelope.tag(),
                bytes: arrival.status().bytes,
            }));
        }
        (first, count)
    }
}

fn watched(Cause { context, kind, number }: Cause) -> Item {
    let peer = matches!(kind, Kind::SharedLock | Kind::ExclusiveLock).then_some(number);
    let tag = (kind == Kind::Collective).then_some(number);
    Item { kind, context: Some(context), peer, tag, bytes: 0, is_held: false }
}

/// The messages of one collective become one need.
fn gather(observer: &Observer, items: Vec<Item>) -> (Vec<Need>, u64) {
    let (mut needs, mut places, mut untold) = (Vec::<Need>::new(), FxHashMap::default(), 0);
    for item in items {
        let Item { kind, context, peer, tag, bytes, is_held } = item;
        if let Some(&place) = places.get(&item.whole()).filter(|_| item.is_internal()) {
            let need: &mut Need = &mut needs[place];
            need.peers.extend(peer);
        } else if needs.len() < MOST_NEEDS {
            places.extend(item.is_internal().then_some((item.whole(), needs.len())));
            let (comm, peers) = (observer.comm(context), Vec::from_iter(peer));
            needs.push(Need { kind, comm, peers, tag, bytes, is_held });
        } else {
            untold += 1;
        }
    }
    (needs, untold)
}
