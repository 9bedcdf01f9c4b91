//! The messages between the two measured ranks.

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use weft::mpi::Communicator;

const DATA: u32 = 0;
const CONTROL: u32 = 1;

pub struct Link<'a> {
    world: &'a Communicator,
    peer: u32,
}

impl<'a> Link<'a> {
    pub fn new(world: &'a Communicator, peer: u32) -> Self {
        Self { world, peer }
    }

    /// This rank, then its peer.
    pub fn ranks(&self) -> [u32; 2] {
        [self.world.rank(), self.peer]
    }

    pub fn backend(&self) -> Result<&'static str> {
        Ok(self.world.backend_to(self.peer)?)
    }

    #[inline]
    pub fn send(&self, data: &[u8]) -> Result<()> {
        Ok(self.world.send(data, self.peer, DATA)?)
    }

    #[inline]
    pub fn receive(&self, buffer: &mut [u8]) -> Result<()> {
        self.world.recv(buffer, self.peer, DATA)?;
        Ok(())
    }

    /// Starts `count` messages of `len` bytes in each direction that is given, and waits for all.
    #[inline]
    pub fn stream(
        &self,
        len: usize,
        count: usize,
        outbox: Option<&[u8]>,
        inbox: Option<&mut [u8]>,
    ) -> Result<()> {
        Ok(self.world.scope(|scope| {
            // By count, not by chunks, because `len` may be zero.
            if let Some(mut rest) = inbox {
                for _ in 0..count {
                    let (buffer, later) = rest.split_at_mut(len);
                    scope.irecv(buffer, self.peer, DATA)?;
                    rest = later;
                }
            }
            if let Some(outbox) = outbox {
                for index in 0..count {
                    scope.isend(&outbox[index * len..][..len], self.peer, DATA)?;
                }
            }
            Ok(())
        })?)
    }

    /// Sends a value, outside the timed part, for the peer to [`hear`](Self::hear).
    pub fn tell(&self, value: &impl Serialize) -> Result<()> {
        Ok(self.world.send(&serde_json::to_vec(value)?, self.peer, CONTROL)?)
    }

    pub fn hear<T: DeserializeOwned>(&self) -> Result<T> {
        let (bytes, _) = self.world.recv_vec::<u8>(self.peer, CONTROL)?;
        serde_json::from_slice(&bytes)
            .with_context(|| format!("rank {} is not running the same `weft bench`", self.peer))
    }

    /// A barrier for the two.
    pub fn meet(&self) -> Result<()> {
        self.tell(&())?;
        self.hear()
    }
}
