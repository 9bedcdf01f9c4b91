//! A job whose ranks are threads of one process.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use super::{Bootstrap, Error};
use crate::support::lock;

pub(super) fn job(size: u32) -> Vec<Box<dyn Bootstrap>> {
    let shared = Arc::new(Shared::default());
    let member = |rank| -> Box<dyn Bootstrap> {
        let shared = Arc::clone(&shared);
        Box::new(Member { rank, size, shared })
    };
    (0..size).map(member).collect()
}

struct Member {
    rank: u32,
    size: u32,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    board: Mutex<Board>,
    changed: Condvar,
}

#[derive(Default)]
struct Board {
    arriving: Vec<(u32, String)>,
    /// The last complete exchange, in order of rank.
    published: Vec<(u32, String)>,
    exchanges: u64,
    first_to_leave: Option<u32>,
}

impl Member {
    fn board(&self) -> MutexGuard<'_, Board> {
        lock(&self.shared.board)
    }

    /// Fails the exchanges that can no longer complete, so that one panic does not hang the rest.
    fn leave(&self) {
        self.board().first_to_leave.get_or_insert(self.rank);
        self.shared.changed.notify_all();
    }
}

impl Bootstrap for Member {
    fn rank(&self) -> u32 {
        self.rank
    }

    fn size(&self) -> u32 {
        self.size
    }

    fn exchange(&mut self, address: &str) -> Result<(), Error> {
        let mut board = self.board();
        let before = board.exchanges;
        board.arriving.retain(|(rank, _)| *rank != self.rank);
        board.arriving.push((self.rank, address.to_owned()));
        if board.arriving.len() == self.size as usize {
            board.published = std::mem::take(&mut board.arriving);
            board.published.sort_unstable();
            board.exchanges += 1;
            self.shared.changed.notify_all();
        }
        while board.exchanges == before {
            if let Some(rank) = board.first_to_leave {
                return Err(Error::RankLeft(rank));
            }
            let woken = self.shared.changed.wait(board);
            board = woken.unwrap_or_else(PoisonError::into_inner);
        }
        Ok(())
    }

    fn address_of(&mut self, rank: u32) -> Result<String, Error> {
        match self.board().published.get(rank as usize) {
            Some((_, address)) => Ok(address.clone()),
            None => Err(Error::NoAddress(rank)),
        }
    }

    fn finalize(&mut self) -> Result<(), Error> {
        self.leave();
        Ok(())
    }

    fn abort(&mut self, _status: i32, _reason: &str) {
        self.leave();
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.leave();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rank_that_goes_away_fails_the_exchange() {
        let mut ranks = job(2);
        let mut first = ranks.remove(0);
        let waiter = std::thread::spawn(move || first.exchange("here"));
        drop(ranks);
        assert!(matches!(waiter.join().unwrap(), Err(Error::RankLeft(1))));
    }

    #[test]
    fn only_published_addresses_are_found() {
        let mut alone = job(1).remove(0);
        assert!(matches!(alone.address_of(0), Err(Error::NoAddress(0))));
        alone.exchange("here").unwrap();
        assert_eq!(alone.address_of(0).unwrap(), "here");
        assert!(matches!(alone.address_of(1), Err(Error::NoAddress(1))));
    }
}
