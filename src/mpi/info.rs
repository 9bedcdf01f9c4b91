//! Hints, as pairs of strings.

use std::ffi::OsString;
use std::fmt;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use crate::boot;

/// Keys with values, in the order in which the keys were first set: `MPI_Info`.
///
/// A call that takes hints ignores those that it does not know.
///
/// ```
/// use weft::mpi::Info;
///
/// let mut info = Info::from_iter([("mpi_assert_no_any_tag", "true")]);
/// info.set("cb_nodes", 4);
/// assert_eq!(info.get("cb_nodes"), Some("4"));
/// assert_eq!(info.flag("mpi_assert_no_any_tag"), Some(true));
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Info {
    /// Bytes, since C programs need not write UTF-8.
    pairs: Vec<(Vec<u8>, Vec<u8>)>,
}

impl Info {
    /// No hints.
    pub const fn new() -> Self {
        Self { pairs: Vec::new() }
    }

    /// How this process was started: `MPI_INFO_ENV`. The keys are `command`, `argv`, `maxprocs`,
    /// `host`, `arch` and `wdir`, where they are known.
    pub fn environment() -> Self {
        let words: Vec<_> = std::env::args_os().map(OsString::into_vec).collect();
        let mut info = Self::new();
        info.set_command_line(&words);
        if let Some(size) = boot::announced_size() {
            info.set("maxprocs", size);
        }
        let system = rustix::system::uname();
        info.set_bytes(b"host", system.nodename().to_bytes());
        info.set_bytes(b"arch", system.machine().to_bytes());
        if let Ok(directory) = std::env::current_dir() {
            info.set_bytes(b"wdir", directory.as_os_str().as_bytes());
        }
        info
    }

    /// Adds `key`, or replaces its value.
    pub fn set(&mut self, key: &str, value: impl fmt::Display) {
        self.set_bytes(key.as_bytes(), value.to_string().as_bytes());
    }

    /// The value of `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        str::from_utf8(self.get_bytes(key.as_bytes())?).ok()
    }

    /// The value of `key`, if that is `true` or `false`.
    pub fn flag(&self, key: &str) -> Option<bool> {
        self.get(key)?.trim().parse().ok()
    }

    /// Removes `key`, and says whether it was there.
    pub fn remove(&mut self, key: &str) -> bool {
        self.remove_bytes(key.as_bytes())
    }

    /// The keys with their values.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let text = |bytes| str::from_utf8(bytes).ok();
        self.pairs.iter().filter_map(move |(key, value)| text(key).zip(text(value)))
    }

    /// How many keys there are.
    pub fn len(&self) -> usize {
        self.pairs.len()
    }

    /// Whether there is no key.
    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }

    fn position(&self, key: &[u8]) -> Option<usize> {
        self.pairs.iter().position(|pair| pair.0 == key)
    }
}

/// For the bindings of other languages, like [`raw`](super::raw).
#[doc(hidden)]
impl Info {
    pub fn set_bytes(&mut self, key: &[u8], value: &[u8]) {
        match self.position(key) {
            Some(index) => self.pairs[index].1 = value.into(),
            None => self.pairs.push((key.into(), value.into())),
        }
    }

    pub fn get_bytes(&self, key: &[u8]) -> Option<&[u8]> {
        Some(&self.pairs[self.position(key)?].1)
    }

    pub fn remove_bytes(&mut self, key: &[u8]) -> bool {
        self.position(key).map(|index| self.pairs.remove(index)).is_some()
    }

    pub fn key_at(&self, index: usize) -> Option<&[u8]> {
        Some(&self.pairs.get(index)?.0)
    }

    /// Sets `command` and `argv`, unless there are no words.
    pub fn set_command_line(&mut self, words: &[impl std::borrow::Borrow<[u8]>]) {
        let Some((command, arguments)) = words.split_first() else { return };
        self.set_bytes(b"command", command.borrow());
        if arguments.is_empty() {
            self.remove("argv");
        } else {
            self.set_bytes(b"argv", &arguments.join(&b' '));
        }
    }
}

impl<K: AsRef<str>, V: fmt::Display> FromIterator<(K, V)> for Info {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut info = Self::new();
        pairs.into_iter().for_each(|(key, value)| info.set(key.as_ref(), value));
        info
    }
}

impl fmt::Debug for Info {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_map().entries(self.iter()).finish()
    }
}
