//! Collective operations. Each algorithm is written once, as an `async fn`.

use super::engine::context::Channel;
use super::engine::point_to_point::{Receive, Send};
use super::{Communicator, Result};
use crate::datatype::{Sink, Source};

/// Dissemination: in round `k`, every rank signals the one `2^k` after it.
pub(super) async fn barrier(comm: &Communicator, tag: u32) -> Result<()> {
    let (rank, size, runtime) = (comm.rank(), comm.size(), comm.runtime());
    let mut distance = 1;
    while distance < size {
        let (to, from) = ((rank + distance) % size, (rank + size - distance) % size);
        let sent = Send::new(comm, Channel::Collective, to.into(), tag.into())?
            .start_standard(&Source::empty())?;
        let received = Receive::new(comm, Channel::Collective, from.into(), tag.into())?
            .start(Sink::empty())?;
        runtime.finished(sent).await.into_result()?;
        runtime.finished(received).await.into_result()?;
        distance *= 2;
    }
    Ok(())
}

impl Communicator {
    /// Returns once every rank has called it.
    pub fn barrier(&self) -> Result<()> {
        self.runtime().block_on(barrier(self, self.next_collective()))
    }
}
