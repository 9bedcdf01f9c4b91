//! A lock that costs no atomic operation until a second thread wants it.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize, compiler_fence};
use std::sync::{Mutex, MutexGuard};

use super::membarrier::Scope;

const NOBODY: usize = 0;

/// Mutual exclusion that favours the first thread to lock.
///
/// That thread only sets and clears a flag. The first other thread to arrive ends the favour for
/// good, and from then on this is an ordinary mutex. It is not reentrant, and is not poisoned.
pub struct BiasedLock<T> {
    /// The favoured thread, or `NOBODY`. Written under `mutex`.
    owner: AtomicUsize,
    /// The favoured thread is inside. Only it writes this.
    inside: AtomicBool,
    /// Holds whether a thread has ever locked.
    mutex: Mutex<bool>,
    value: UnsafeCell<T>,
}

// SAFETY: the lock hands `value` to one thread at a time, as a mutex does.
unsafe impl<T: Send> Sync for BiasedLock<T> {}

/// Access to the value of a [`BiasedLock`].
pub struct BiasedGuard<'a, T> {
    lock: &'a BiasedLock<T>,
    mutex: Option<MutexGuard<'a, bool>>,
    exclusive: std::marker::PhantomData<&'a mut T>,
}

impl<T> BiasedLock<T> {
    /// A lock that favours nobody yet.
    pub const fn new(value: T) -> Self {
        Self {
            owner: AtomicUsize::new(NOBODY),
            inside: AtomicBool::new(false),
            mutex: Mutex::new(false),
            value: UnsafeCell::new(value),
        }
    }

    /// Waits for the lock. Panics or deadlocks if this thread holds it already.
    #[inline(always)]
    pub fn lock(&self) -> BiasedGuard<'_, T> {
        if self.enter() { self.guard(None) } else { self.guard(Some(self.lock_shared())) }
    }

    /// Runs `step` under the lock only if that is free of cost, which also means that no other
    /// thread uses it.
    #[inline(always)]
    pub fn if_favoured<R>(&self, step: impl FnOnce(&mut T) -> Option<R>) -> Option<R> {
        struct Leave<'a>(&'a AtomicBool);
        impl Drop for Leave<'_> {
            #[inline(always)]
            fn drop(&mut self) {
                self.0.store(false, Release);
            }
        }
        let _leave = self.enter().then(|| Leave(&self.inside))?;
        // SAFETY: this thread is inside until `_leave` drops.
        step(unsafe { &mut *self.value.get() })
    }

    /// Takes the lock by the flag, if this is the favoured thread.
    #[inline(always)]
    fn enter(&self) -> bool {
        let me = current_thread();
        if self.owner.load(Relaxed) != me || self.inside.load(Relaxed) {
            return false;
        }
        self.inside.store(true, Relaxed);
        // A full fence whenever it matters, thanks to the barrier in `lock_shared`: either that
        // thread sees `inside`, or this one sees that its favour has ended.
        compiler_fence(std::sync::atomic::Ordering::SeqCst);
        if self.owner.load(Relaxed) != me {
            self.inside.store(false, Release);
            return false;
        }
        true
    }

    #[inline(never)]
    fn lock_shared(&self) -> MutexGuard<'_, bool> {
        let me = current_thread();
        assert!(self.owner.load(Relaxed) != me, "a lock was taken twice by one thread");
        let mut used = super::lock(&self.mutex);
        if !*used {
            *used = true;
            if Scope::Process.available() {
                // Set first, so that this thread cannot come in again by the flag.
                self.inside.store(true, Relaxed);
                self.owner.store(me, Relaxed);
            }
        } else if self.owner.load(Relaxed) != NOBODY {
            self.owner.store(NOBODY, Relaxed);
            Scope::Process.barrier();
            // Pairs with the release in the guard's `drop`.
            while self.inside.load(Acquire) {
                std::thread::yield_now();
            }
        }
        used
    }

    #[inline(always)]
    fn guard<'a>(&'a self, mutex: Option<MutexGuard<'a, bool>>) -> BiasedGuard<'a, T> {
        BiasedGuard { lock: self, mutex, exclusive: std::marker::PhantomData }
    }
}

impl<T> BiasedGuard<'_, T> {
    /// Whether the lock is working as a mutex, so that other threads may be using it.
    #[inline(always)]
    pub fn is_shared(guard: &Self) -> bool {
        guard.mutex.is_some()
    }
}

impl<T> Drop for BiasedGuard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        // With the mutex held, an owner can only be this thread, locking for the first time.
        if self.mutex.is_none() || self.lock.owner.load(Relaxed) != NOBODY {
            self.lock.inside.store(false, Release);
        }
    }
}

impl<T> Deref for BiasedGuard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: only one guard exists at a time.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for BiasedGuard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: only one guard exists at a time, and it is borrowed exclusively.
        unsafe { &mut *self.lock.value.get() }
    }
}

/// A number that no other living thread has, and that is never `NOBODY`.
#[inline(always)]
pub(crate) fn current_thread() -> usize {
    #[cfg(target_arch = "x86_64")]
    {
        let pointer: usize;
        // SAFETY: the ELF TLS ABI keeps the thread pointer at fs:0. Reading it directly saves a
        // call through the PLT on every lock.
        unsafe {
            std::arch::asm!("mov {}, fs:0", out(reg) pointer,
                options(nostack, readonly, pure, preserves_flags));
        }
        pointer
    }
    #[cfg(not(target_arch = "x86_64"))]
    // SAFETY: pthread_self has no preconditions.
    unsafe {
        libc::pthread_self() as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_update_is_lost_while_the_favour_ends() {
        for _ in 0..200 {
            let lock = BiasedLock::new(0u64);
            std::thread::scope(|scope| {
                for _ in 0..3 {
                    scope.spawn(|| (0..2000).for_each(|_| *lock.lock() += 1));
                }
            });
            assert_eq!(*lock.lock(), 6000);
        }
    }

    #[test]
    fn one_thread_never_needs_the_mutex_again() {
        let lock = BiasedLock::new(());
        drop(lock.lock());
        assert_eq!(BiasedGuard::is_shared(&lock.lock()), !Scope::Process.available());
    }
}
