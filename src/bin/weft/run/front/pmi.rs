//! The PMI-1 server: the job's key-value store and its barrier. It does no I/O.

use std::collections::HashMap;

use weft::boot::wire::{self, Message};

use crate::run::{Job, placement};

/// For each rank: far above what any MPI publishes.
const MAX_PUBLISHED_BYTES: usize = 16 << 20;

pub struct Server {
    job_name: String,
    /// `PMI_process_mapping`, unless it is too long to serve.
    mapping: Option<String>,
    clients: Vec<Client>,
    /// By the name of the store, and key.
    values: HashMap<(String, String), String>,
    in_barrier: usize,
    takes_trace: bool,
}

#[derive(Clone, Default)]
struct Client {
    app: u32,
    /// A script may run one MPI program after another, and each gets a store of its own.
    programs: u32,
    published_bytes: usize,
    in_barrier: bool,
}

/// What a request comes to.
#[derive(Debug, PartialEq)]
pub enum Outcome {
    Reply(Message),
    Joined(Message),
    Finalized(Message),
    /// The rank waits in the barrier.
    Wait,
    /// The barrier is complete.
    ReplyToAll(Message),
    Abort {
        code: i32,
        reason: String,
    },
    /// More of the trace, or if empty its start. The reply is [`traced`].
    Trace(String),
    NotUnderstood,
}

impl Server {
    pub fn new(job_name: String, job: &Job) -> Self {
        Self {
            job_name,
            mapping: placement::process_mapping(&job.host_of, wire::MAX_VALUE - 1),
            clients: job.app_of.iter().map(|&app| Client { app, ..Client::default() }).collect(),
            values: HashMap::new(),
            in_barrier: 0,
            takes_trace: job.trace.is_some(),
        }
    }

    pub fn serve(&mut self, rank: u32, line: &[u8]) -> Outcome {
        if line.len() > wire::MAX_LINE {
            return Outcome::NotUnderstood;
        }
        let request = Message::parse(line);
        let size = self.clients.len();
        let client = &mut self.clients[rank as usize];
        Outcome::Reply(match request.command() {
            "init" => {
                let reply = Message::new("response_to_init")
                    .with("pmi_version", 1)
                    .with("pmi_subversion", 1);
                if request.number("pmi_version") != Some(1) {
                    return Outcome::Reply(reply.with("rc", -1));
                }
                client.programs += 1;
                let reply = if self.takes_trace { reply.with("trace", 1) } else { reply };
                return Outcome::Joined(reply.with("rc", 0).with("rest", 1));
            }
            "get_maxes" => success("maxes")
                .with("kvsname_max", wire::MAX_STORE_NAME)
                .with("keylen_max", wire::MAX_KEY)
                .with("vallen_max", wire::MAX_VALUE),
            "get_appnum" => success("appnum").with("appnum", client.app),
            "get_universe_size" => success("universe_size").with("size", size),
            "get_my_kvsname" => {
                let store = format!("{}-{}", self.job_name, client.programs);
                success("my_kvsname").with("kvsname", store)
            }
            "put" => match self.put(rank, &request) {
                Ok(()) => success("put_result"),
                Err(why) => failure("put_result", why),
            },
            "get" => match self.get(&request) {
                Some(value) => success("get_result").with("value", value),
                None => failure("get_result", "key_not_found"),
            },
            "barrier_in" => return self.enter_barrier(rank),
            "finalize" => return Outcome::Finalized(success("finalize_ack")),
            // Weft's own: a rank keeps its link after `MPI_Finalize`, since a session may follow.
            "rest" => return Outcome::Finalized(success("rest_ack")),
            "resume" => return Outcome::Joined(success("rest_ack")),
            // Weft's own: the trace goes to this host, wherever rank 0 is.
            "trace" if self.takes_trace => {
                let text =
                    request.field("text").and_then(|text| wire::unescape(text.strip_prefix('.')?));
                return text.map_or(Outcome::NotUnderstood, Outcome::Trace);
            }
            "abort" => {
                let reason = request.field("message").and_then(wire::unescape);
                return Outcome::Abort {
                    code: request.number("exitcode").unwrap_or(1),
                    reason: reason.unwrap_or_default(),
                };
            }
            _ => return Outcome::NotUnderstood,
        })
    }

    fn put(&mut self, rank: u32, request: &Message) -> Result<(), &'static str> {
        let (place, value) = place(request).zip(request.field("value")).ok_or("missing_field")?;
        if place.1.len() > wire::MAX_KEY || value.len() > wire::MAX_VALUE {
            return Err("key_or_value_too_long");
        }
        let published = &mut self.clients[rank as usize].published_bytes;
        *published += place.0.len() + place.1.len() + value.len();
        if *published > MAX_PUBLISHED_BYTES {
            return Err("store_is_full");
        }
        self.values.insert(place, value.to_owned());
        Ok(())
    }

    fn get(&self, request: &Message) -> Option<String> {
        let place = place(request)?;
        if place.1 == "PMI_process_mapping" {
            return self.mapping.clone();
        }
        self.values.get(&place).cloned()
    }

    fn enter_barrier(&mut self, rank: u32) -> Outcome {
        if std::mem::replace(&mut self.clients[rank as usize].in_barrier, true) {
            return Outcome::NotUnderstood;
        }
        self.in_barrier += 1;
        if self.in_barrier < self.clients.len() {
            return Outcome::Wait;
        }
        self.in_barrier = 0;
        for client in &mut self.clients {
            client.in_barrier = false;
        }
        Outcome::ReplyToAll(success("barrier_out"))
    }

    pub fn barrier_is_pending(&self) -> bool {
        self.in_barrier > 0
    }
}

/// The reply to a part of the trace.
pub fn traced(written: std::io::Result<()>) -> Message {
    match written {
        Ok(()) => success("trace_ack"),
        Err(error) => success("trace_ack").with("failure", wire::escape(&error.to_string())),
    }
}

fn place(request: &Message) -> Option<(String, String)> {
    Some((request.field("kvsname")?.into(), request.field("key")?.into()))
}

fn success(command: &str) -> Message {
    Message::new(command).with("rc", 0)
}

fn failure(command: &str, why: &str) -> Message {
    Message::new(command).with("rc", -1).with("msg", why)
}
