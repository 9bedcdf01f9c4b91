//! A queue whose push and pop inline to a few instructions.
//!
//! `VecDeque::push_back` is a call that takes its value through the stack, and reading that back
//! stalls on the stores just made. It was a tenth of a small receive.

/// First in, first out. The space before the head is reused when the vector fills.
pub struct Fifo<T> {
    /// `None` before `head`, and only there.
    items: Vec<Option<T>>,
    head: usize,
}

impl<T> Default for Fifo<T> {
    fn default() -> Self {
        Self { items: Vec::new(), head: 0 }
    }
}

impl<T> Fifo<T> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.items.len() - self.head
    }

    /// Adds the value that `make` builds in place, and lends it.
    #[inline(always)]
    pub fn push_with(&mut self, make: impl FnOnce() -> T) -> &mut T {
        let last = self.vacancy();
        std::mem::forget(last.replace(make()));
        last.as_mut().expect("it was just filled")
    }

    #[inline(always)]
    fn vacancy(&mut self) -> &mut Option<T> {
        if self.items.len() == self.items.capacity() {
            self.reclaim();
        }
        self.items.push(None);
        self.items.last_mut().expect("it was just pushed")
    }

    #[cold]
    fn reclaim(&mut self) {
        self.items.drain(..std::mem::take(&mut self.head));
        // At least half is free afterwards, so that moving the items is rare.
        self.items.reserve(self.items.len().max(8));
    }

    #[inline(always)]
    pub fn get(&self, position: usize) -> Option<&T> {
        self.items.get(self.head + position)?.as_ref()
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<T> {
        let first = self.items.get_mut(self.head)?.take();
        self.head += 1;
        first
    }

    /// Takes time in proportion to `position`.
    pub fn remove(&mut self, position: usize) -> Option<T> {
        self.items.get_mut(self.head..=self.head + position)?.rotate_right(1);
        self.pop()
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.items[self.head..].iter().flatten()
    }
}
