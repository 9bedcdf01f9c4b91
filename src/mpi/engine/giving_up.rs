//! Cancelling a request, and freeing one that has not completed.

use super::Core;
use super::request::{Owned, RequestId, Requests, Work};
use super::runtime::Runtime;
use crate::mpi::{Error, ErrorClass, Result};

impl Runtime {
    /// Withdraws a request if it has not been matched. It must still be waited for, and its
    /// status then says whether it was cancelled.
    pub fn cancel(&self, id: RequestId) -> Result<()> {
        if self.recall(id) {
            return Ok(());
        }
        self.driver.with(|core| {
            cancel(core, id)?;
            // Programs ask at once whether it worked, and a send to self depends on nobody else.
            while is_sending_to_self(core, id) && core.progress() {}
            Ok(())
        })
    }

    /// Gives up a request, which goes on until it completes. `memory` is dropped then, under the
    /// engine's lock, so its destructor must do nothing but free it. An active collective can be
    /// given up only together with its memory, which is for a destructor that cannot fail.
    pub fn free(&self, id: RequestId, memory: Option<Box<dyn Send>>) -> Result<()> {
        let owned = memory.map(|memory| Box::new(Owned { _memory: memory }));
        let starter = self.driver.with(|core| {
            if owned.is_none() {
                check_not_collective(&mut core.handler.requests, id, "freed")?;
            }
            core.handler.requests.abandon(id, owned)
        });
        starter.map(drop)
    }
}

/// Refuses to cancel or free a collective, or the round of a persistent one.
fn check_not_collective(requests: &mut Requests, id: RequestId, verb: &str) -> Result<()> {
    let Some((_, request)) = requests.table.find_short(id.0) else { return Ok(()) };
    match request.work {
        Work::Collective { .. } => {
            let message = format_args!(
                "an active collective or partitioned request cannot be {verb}; wait for it"
            );
            Err(Error::new(ErrorClass::Request, message).labelled(request.label))
        }
        Work::Persistent { active: Some(round), .. } => check_not_collective(requests, round, verb),
        _ => Ok(()),
    }
}

fn is_sending_to_self(core: &mut Core, id: RequestId) -> bool {
    let Some((_, request)) = core.handler.requests.table.find_short(id.0) else { return false };
    match request.work {
        Work::Sending(send, _) => core.messenger.is_to_self(send),
        Work::Persistent { active: Some(round), .. } => is_sending_to_self(core, round),
        _ => false,
    }
}

pub(super) fn cancel(core: &mut Core, id: RequestId) -> Result<()> {
    if id.is_sent() {
        return Ok(());
    }
    check_not_collective(&mut core.handler.requests, id, "cancelled")?;
    let (key, request) = core.handler.requests.find(id)?;
    match request.work {
        Work::Sending(send, _) => core.messenger.cancel(&mut core.handler, send),
        Work::Buffered(copy) => {
            if let Some(send) = core.handler.requests.reopen(key, copy) {
                core.messenger.cancel(&mut core.handler, send);
            }
        }
        Work::Posted { context, channel, pattern, .. } => {
            if let Some(queues) = core.handler.contexts.get_mut(context) {
                queues.matchers[channel as usize].posted.withdraw(pattern, |&other| other == key);
            }
            core.handler.requests.cancelled(key);
        }
        Work::Exchange { send, receive } => cancel(core, send).and(cancel(core, receive))?,
        Work::Persistent { active: Some(round), .. } => cancel(core, round)?,
        Work::Done | Work::Receiving | Work::Persistent { active: None, .. } => {}
        Work::Promised | Work::Collective { .. } => {}
    }
    Ok(())
}
