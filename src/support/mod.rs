//! Small building blocks that know nothing of messages.

#[allow(unsafe_code)]
pub mod at_exit;
pub mod bell;
#[allow(unsafe_code)]
pub mod biased_lock;
#[allow(unsafe_code)]
pub mod credentials;
pub mod fifo;
pub mod membarrier;
pub mod namespace;
#[allow(unsafe_code)]
pub mod own_file;
pub mod random;
#[allow(unsafe_code)]
pub mod readiness;
#[allow(unsafe_code)]
pub mod scheduler;
#[cfg(test)]
pub mod seeded;
#[allow(unsafe_code)]
pub mod signals;
#[allow(unsafe_code)]
pub mod stack;
#[allow(unsafe_code)]
pub mod streaming;
pub mod table;
pub mod vectors;

/// Locks a mutex whose contents a panic cannot leave broken.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
