//! Counts the bytes of nonblocking receives, which are known only when they complete.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Profile;
use crate::mpi::calls;
use crate::support::table::Key;

/// The open receives, each with the function that started it. It lives in the engine.
pub(crate) struct Receives {
    profile: Arc<Profile>,
    open: FxHashMap<Key, &'static str>,
}

impl Receives {
    pub fn new(profile: &Arc<Profile>) -> Box<Self> {
        Box::new(Self { profile: Arc::clone(profile), open: FxHashMap::default() })
    }

    /// This thread's call has started one.
    pub fn begin(&mut self, request: Key) {
        self.open.extend(calls::current().map(|name| (request, name)));
    }

    /// The bytes go to the function that started it, and to this call if it is one of that.
    #[cold]
    pub fn end(&mut self, request: Key, bytes: u64) {
        let Some(name) = self.open.remove(&request) else { return };
        let mut is_counted = false;
        calls::with_timing(|timing| {
            is_counted = timing.name == name;
            timing.count_bytes(0, if is_counted { bytes } else { 0 });
        });
        if !is_counted {
            let more = super::Total { received: bytes, ..Default::default() };
            self.profile.with_records(|records| records.totals.entry(name).or_default().add(more));
        }
    }
}
