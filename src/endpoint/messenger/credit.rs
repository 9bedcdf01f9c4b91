//! Flow control: bounds the memory that a receiver holds for messages nobody has asked for yet.
//!
//! A sender pays for each eager message from its credit, and is repaid once the receiver lets go
//! of the message. A sender that runs out asks for more, and is always answered: its window grows
//! while the receiver's budget lasts. Only after a refusal do its messages become offers, which
//! cost nothing, so a program that counts on buffering gets it for as long as there is memory.

/// The largest eager message on any backend.
pub const MAX_EAGER: usize = 64 << 10;
/// Covers the receiver's queue entry and its indexes.
const OVERHEAD: u64 = 256;
/// What every peer may send before it has heard anything.
const FIRST_WINDOW: u64 = 128 << 10;
/// Credit goes back in sums of at least this, which leaves room for the largest message.
const REPAYMENT: u64 = 48 << 10;
/// Steady traffic widens a window up to this, since each repayment costs a frame, and on TCP two
/// system calls. It takes only the first quarter of the budget.
const STEADY_WINDOW: u64 = 4 << 20;

#[inline]
pub fn cost(len: usize) -> u64 {
    len as u64 + OVERHEAD
}

/// What this side may still send to one peer.
pub struct Wallet {
    credit: u64,
    /// What the credit would be, had nothing been spent since the mark.
    marked: u64,
    /// All the credit that it has ever had.
    income: u64,
    plea: Plea,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Plea {
    NotMade,
    Pending,
    Refused,
}

impl Wallet {
    pub fn new() -> Self {
        Self {
            credit: FIRST_WINDOW,
            marked: FIRST_WINDOW,
            income: FIRST_WINDOW,
            plea: Plea::NotMade,
        }
    }

    #[inline]
    pub fn covers(&self, len: usize) -> bool {
        self.credit >= cost(len)
    }

    #[inline]
    pub fn spend(&mut self, len: usize) {
        self.credit -= cost(len);
    }

    #[inline]
    pub fn mark(&mut self) {
        self.marked = self.credit;
    }

    /// Whether nothing has been spent since the mark.
    pub fn is_as_marked(&self) -> bool {
        self.credit == self.marked
    }

    /// The cost of all messages so far.
    pub fn spent(&self) -> u64 {
        self.income.wrapping_sub(self.credit)
    }

    /// Says how things stood. After `NotMade`, the caller must ask for credit.
    pub fn plead(&mut self) -> Plea {
        let before = self.plea;
        if before == Plea::NotMade {
            self.plea = Plea::Pending;
        }
        before
    }

    pub fn receive(&mut self, bytes: u64, answer: bool) {
        self.credit = self.credit.saturating_add(bytes);
        self.marked = self.marked.saturating_add(bytes);
        self.income = self.income.wrapping_add(bytes);
        if answer && !self.covers(MAX_EAGER) {
            self.plea = Plea::Refused;
        } else if answer || self.plea == Plea::Refused {
            self.plea = Plea::NotMade;
        }
    }
}

/// The memory that no peer's window has claimed.
pub struct Budget {
    total: u64,
    free: u64,
}

impl Budget {
    pub fn new(total: u64) -> Self {
        Self { total, free: total }
    }
}

/// What one peer may still send to this side.
pub struct Account {
    window: u64,
    /// The peer's credit, plus the cost of what is on its way here.
    granted: u64,
    /// The cost of messages that are gone, not yet repaid.
    owed: u64,
    /// All that has ever been granted.
    outlay: u64,
    /// How much is worth repaying.
    batch: u64,
}

impl Account {
    pub fn new() -> Self {
        Self {
            window: FIRST_WINDOW,
            granted: FIRST_WINDOW,
            owed: 0,
            outlay: FIRST_WINDOW,
            batch: REPAYMENT,
        }
    }

    #[inline]
    pub fn allows(&self, len: usize) -> bool {
        self.granted >= cost(len)
    }

    /// Charges for an arrival. False if the peer had no credit for it.
    #[inline]
    pub fn charge(&mut self, len: usize) -> bool {
        self.granted.checked_sub(cost(len)).map(|left| self.granted = left).is_some()
    }

    /// Notes that a message is gone. True once a repayment is worth a frame.
    #[inline]
    pub fn release(&mut self, len: usize) -> bool {
        self.owed += cost(len);
        self.is_due()
    }

    #[inline]
    pub fn is_due(&self) -> bool {
        self.owed >= self.batch
    }

    /// The credit to send back. When the budget is low, half of it goes there instead.
    pub fn repay(&mut self, budget: &mut Budget) -> u64 {
        let mut bytes = std::mem::take(&mut self.owed);
        if budget.free < budget.total / 2 {
            let reclaimed = (bytes / 2).min(self.window - FIRST_WINDOW);
            self.window -= reclaimed;
            budget.free += reclaimed;
            bytes -= reclaimed;
        } else if self.window < STEADY_WINDOW {
            bytes += self.widen(budget, budget.free.saturating_sub(budget.total / 4 * 3));
        }
        self.grant(bytes)
    }

    /// The credit for a peer that has run out: all it is owed, and up to its window again.
    pub fn answer(&mut self, budget: &mut Budget) -> u64 {
        let bytes = std::mem::take(&mut self.owed) + self.widen(budget, budget.free);
        self.grant(bytes);
        if budget.free == 0 {
            // This may be a refusal, which only a repayment ends.
            self.batch = REPAYMENT;
        }
        bytes
    }

    /// Doubles the window, by at `most` so much. Returns the growth.
    fn widen(&mut self, budget: &mut Budget, most: u64) -> u64 {
        let growth = self.window.min(most);
        budget.free -= growth;
        self.window += growth;
        growth
    }

    fn grant(&mut self, bytes: u64) -> u64 {
        self.batch = (self.window.min(STEADY_WINDOW) / 4).max(REPAYMENT);
        self.granted += bytes;
        self.outlay = self.outlay.wrapping_add(bytes);
        bytes
    }

    /// The cost of all messages so far.
    pub fn charged(&self) -> u64 {
        self.outlay.wrapping_sub(self.granted)
    }

    pub fn close(self, budget: &mut Budget) {
        budget.free += self.window - FIRST_WINDOW;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sends 1 KiB messages that are never received, until refused. Returns how many went.
    fn flood(wallet: &mut Wallet, account: &mut Account, budget: &mut Budget) -> u64 {
        for sent in 0.. {
            while !wallet.covers(1024) {
                match wallet.plead() {
                    Plea::Refused => return sent,
                    _ => wallet.receive(account.answer(budget), true),
                }
            }
            wallet.spend(1024);
            assert!(account.charge(1024));
        }
        unreachable!()
    }

    #[test]
    fn steady_traffic_is_repaid_rarely_and_leaves_most_of_the_budget() {
        let mut budget = Budget::new(64 << 20);
        let repayments = (0..100).map(|_| {
            let (mut wallet, mut account, mut repayments) = (Wallet::new(), Account::new(), 0);
            for _ in 0..1000 {
                assert!(wallet.covers(MAX_EAGER) && account.charge(MAX_EAGER));
                wallet.spend(MAX_EAGER);
                if account.release(MAX_EAGER) {
                    wallet.receive(account.repay(&mut budget), false);
                    repayments += 1;
                }
            }
            repayments
        });
        assert!(repayments.collect::<Vec<_>>()[0] < 100);
        assert_eq!(budget.free, 48 << 20);
    }

    #[test]
    fn a_flood_gets_the_whole_budget_and_no_more() {
        let (mut wallet, mut account) = (Wallet::new(), Account::new());
        let mut budget = Budget::new(8 << 20);
        let sent = flood(&mut wallet, &mut account, &mut budget);
        assert_eq!(sent, ((8 << 20) + FIRST_WINDOW) / cost(1024));
        assert!(!account.charge(1024));
        assert_eq!([wallet.spent(), account.charged()], [sent * cost(1024); 2]);

        let latecomer = flood(&mut Wallet::new(), &mut Account::new(), &mut budget);
        assert_eq!(latecomer, FIRST_WINDOW / cost(1024));

        for _ in 0..sent {
            if account.release(1024) {
                wallet.receive(account.repay(&mut budget), false);
            }
        }
        assert!(wallet.covers(MAX_EAGER));
        assert!(budget.free >= 3 << 20, "a drained window goes back to the budget");
        account.close(&mut budget);
        assert_eq!(budget.free, budget.total);
    }
}
