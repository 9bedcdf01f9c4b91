//! One rank's descriptor of a file, and every system call on it.

use std::ffi::OsStr;
use std::fmt::Display;
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};

use io_uring::{IoUring, opcode, types};
use rustix::fs::{self, Advice, AtFlags, FallocateFlags, FileType, OFlags, StatxFlags};
use rustix::io::{Errno, retry_on_intr};

use super::Mode;
use super::view::Extent;
use crate::datatype::{Sink, Source};
use crate::mpi::engine::observer::on_disk;
use crate::mpi::{Error, ErrorClass, Result};

/// The writes that io_uring is given at once.
const BATCH: usize = 256;
/// Fewer are written one by one.
const SMALLEST_BATCH: usize = 16;

/// What ROMIO's users put before a path to name its file system.
const PREFIXES: &[&str] = &["ufs", "nfs", "xfs", "lustre", "gpfs", "panfs", "pvfs2", "beegfs"];

/// `statfs`'s numbers for ext4, XFS, Btrfs, tmpfs, overlayfs, ZFS and F2FS.
const LOCAL: &[u32] =
    &[0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994, 0x794c_7630, 0x2fc1_2fc1, 0xf2f5_2010];

pub struct Disk {
    file: OwnedFd,
    path: PathBuf,
    /// As the program gave it.
    pub name: PathBuf,
    /// The size of write that the file system prefers.
    pub block: u64,
    /// The file system is the host's own, so a write that succeeded has its space.
    pub is_local: bool,
    /// Something was written since the last flush.
    dirty: AtomicBool,
    /// Why a flush failed. The kernel says so only once, although the data stays lost.
    lost: OnceLock<Errno>,
    /// Made for the first batch, and `None` if that is denied.
    ring: OnceLock<Mutex<Option<IoUring>>>,
}

impl Disk {
    /// With `permissions`, it creates the file if the mode says so.
    pub fn open(name: &Path, mode: Mode, permissions: Option<u32>) -> Result<Self> {
        let (path, _shown) = (without_prefix(name), on_disk(name));
        // Opening one would wait for its other end.
        if fs::stat(path).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode) == FileType::Fifo)
        {
            let message = format!("cannot open {}: it is a pipe", path.display());
            return Err(Error::new(ErrorClass::BadFile, message));
        }
        let mut flags = OFlags::CLOEXEC | OFlags::NOCTTY;
        flags.set(OFlags::WRONLY, mode.contains(Mode::WRITE_ONLY));
        flags.set(OFlags::RDWR, mode.contains(Mode::READ_WRITE));
        if permissions.is_some() && mode.contains(Mode::CREATE) {
            flags |= OFlags::CREATE;
            flags.set(OFlags::EXCL, mode.contains(Mode::EXCLUSIVE));
        }
        let bits = fs::Mode::from_bits_truncate(permissions.unwrap_or(0));
        let open = || retry_on_intr(|| fs::open(path, flags, bits));
        let opened = open().or_else(|errno| {
            // This host may remember that the file was missing before another created it.
            let folder = path.parent().filter(|_| errno == Errno::NOENT).ok_or(errno)?;
            let _ = fs::statx(fs::CWD, folder, AFRESH, StatxFlags::MTIME);
            open()
        });
        let described = opened.and_then(|file| match fs::fstat(&file)? {
            stat if FileType::from_raw_mode(stat.st_mode).is_dir() => Err(Errno::ISDIR),
            stat => Ok((file, stat.st_blksize as u64)),
        });
        let (file, block) = described.map_err(|errno| failure("open", path, errno))?;
        Ok(Self {
            is_local: fs::fstatfs(&file).is_ok_and(|about| LOCAL.contains(&(about.f_type as u32))),
            // The program may change its directory before the file is deleted.
            path: std::path::absolute(path).unwrap_or_else(|_| path.into()),
            name: name.into(),
            block: block.max(1),
            dirty: AtomicBool::new(false),
            lost: OnceLock::new(),
            ring: OnceLock::new(),
            file,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// An error that goes on from the file's name with `why`.
    pub fn refusal(&self, class: ErrorClass, why: impl Display) -> Error {
        Error::new(class, format_args!("{} {why}", self.path.display()))
    }

    /// Fills a sink that is one run, and returns the bytes read, which are fewer only at the end.
    pub fn read(&self, offset: u64, sink: &Sink) -> Result<u64> {
        let _shown = on_disk(&self.path);
        let start = sink.contiguous().expect("the disk is given one run");
        let mut done = 0;
        while done < sink.len() {
            let (fd, left) = (self.file.as_raw_fd(), (sink.len() - done) as usize);
            // SAFETY: these are the sink's last bytes, for which its maker has vouched.
            let read = || unsafe {
                libc::pread(fd, start.add(done as usize).cast(), left, (offset + done) as i64)
            };
            match retry_on_intr(|| outcome(read())) {
                Ok(0) => break,
                Ok(bytes) => done += bytes,
                Err(errno) => return Err(self.failure("read", offset..offset + sink.len(), errno)),
            }
        }
        Ok(done)
    }

    /// Writes these parts of a source that is one run, and no byte between them.
    pub fn write(&self, source: &Source, extents: &[Extent]) -> Result<()> {
        let _shown = on_disk(&self.path);
        let start = source.contiguous().expect("the disk is given one run");
        assert!(extents.iter().all(|extent| extent.at + extent.len <= source.len()));
        let ended = extents.chunks(BATCH).try_for_each(|batch| {
            let mut written = [0; BATCH];
            // SAFETY: the extents lie within the source, for which its maker has vouched.
            unsafe {
                if batch.len() >= SMALLEST_BATCH {
                    self.try_batch(start, batch, &mut written);
                }
                // Whatever the batch left undone, and the reason for it.
                batch.iter().zip(written).try_for_each(|(extent, done)| {
                    self.finish(start.add(extent.at as usize), extent, done)
                })
            }
        });
        self.dirty.fetch_or(!extents.is_empty(), Relaxed);
        ended
    }

    /// # Safety
    /// The extent's bytes must be readable at `start`.
    unsafe fn finish(&self, start: *const u8, extent: &Extent, mut done: u64) -> Result<()> {
        while done < extent.len {
            let (left, offset) = ((extent.len - done) as usize, (extent.offset + done) as i64);
            // SAFETY: these are the extent's last bytes.
            let write = || unsafe {
                libc::pwrite(self.file.as_raw_fd(), start.add(done as usize).cast(), left, offset)
            };
            done += retry_on_intr(|| outcome(write()))
                .and_then(|bytes| if bytes == 0 { Err(Errno::IO) } else { Ok(bytes) })
                .map_err(|errno| self.failure("write", extent.offset..extent.end(), errno))?;
        }
        Ok(())
    }

    /// Notes how much of each extent io_uring wrote. The kernel has let go of them on return.
    ///
    /// # Safety
    /// The extents' bytes must be readable from `start` on.
    unsafe fn try_batch(&self, start: *const u8, batch: &[Extent], written: &mut [u64]) {
        let ring = self.ring.get_or_init(|| Mutex::new(IoUring::new(BATCH as u32).ok()));
        let Ok(mut slot) = ring.try_lock() else { return };
        let Some(ring) = slot.as_mut() else { return };
        let mut queue = ring.submission();
        for (index, extent) in batch.iter().enumerate() {
            let (fd, len) = (types::Fd(self.file.as_raw_fd()), extent.len.min(1 << 30) as u32);
            let write = opcode::Write::new(fd, start.wrapping_add(extent.at as usize), len);
            // SAFETY: all that is submitted is waited for below, and the rest goes with the ring.
            unsafe { queue.push(&write.offset(extent.offset).build().user_data(index as u64)) }
                .expect("the queue was empty, and holds a batch");
        }
        drop(queue);
        let submitted = ring.submit().unwrap_or(0);
        let mut ended = 0;
        loop {
            for completion in ring.completion() {
                written[completion.user_data() as usize] = completion.result().max(0) as u64;
                ended += 1;
            }
            if ended == submitted {
                break;
            }
            let (wanted, events) = ((submitted - ended) as u32, io_uring::EnterFlags::GETEVENTS);
            // SAFETY: it only waits, and takes no argument. After a signal it is called again.
            let _ = unsafe { ring.submitter().enter::<()>(0, wanted, events.bits(), None) };
        }
        if submitted < batch.len() {
            *slot = None;
        }
    }

    /// The size that the file's server knows, whatever this host remembers.
    pub fn size(&self) -> Result<u64> {
        let _shown = on_disk(&self.path);
        let fresh = fs::statx(&self.file, "", AFRESH, StatxFlags::SIZE).map(|stat| stat.stx_size);
        let size = fresh.or_else(|_| fs::fstat(&self.file).map(|stat| stat.st_size as u64));
        size.map_err(|errno| failure("find the size of", &self.path, errno))
    }

    pub fn resize(&self, size: u64) -> Result<()> {
        let _shown = on_disk(&self.path);
        self.dirty.store(true, Relaxed);
        retry_on_intr(|| fs::ftruncate(&self.file, size))
            .map_err(|errno| failure(format_args!("give {size} bytes to"), &self.path, errno))
    }

    /// Reserves the first `size` bytes. Where that cannot be asked for, it appends zeros.
    pub fn reserve(&self, size: u64) -> Result<()> {
        let _shown = on_disk(&self.path);
        self.dirty.store(true, Relaxed);
        match retry_on_intr(|| fs::fallocate(&self.file, FallocateFlags::empty(), 0, size)) {
            _ if size == 0 => Ok(()),
            Err(Errno::OPNOTSUPP) => {
                let zeros = vec![0; 1 << 20];
                // SAFETY: the vector outlives the source, and nothing writes it.
                let source = unsafe { Source::bytes(zeros.as_ptr(), zeros.len()) };
                (self.size()?..size).step_by(zeros.len()).try_for_each(|offset| {
                    let len = source.len().min(size - offset);
                    self.write(&source, &[Extent { offset, at: 0, len }])
                })
            }
            other => other.map_err(|errno| self.failure("reserve", 0..size, errno)),
        }
    }

    /// Waits until what this rank has written is in storage.
    pub fn flush(&self) -> Result<()> {
        let _shown = on_disk(&self.path);
        if self.dirty.swap(false, Relaxed) {
            match retry_on_intr(|| fs::fdatasync(&self.file)) {
                // A device such as /dev/null has no storage.
                Ok(()) | Err(Errno::INVAL) => {}
                Err(errno) => _ = self.lost.set(errno),
            }
        }
        let failed = |&errno: &Errno| Err(failure("store what was written to", &self.path, errno));
        self.lost.get().map_or(Ok(()), failed)
    }

    /// Makes this host forget what it has cached, so that it sees what others have flushed.
    pub fn forget(&self) {
        let _ = self.size();
        let _ = fs::fadvise(&self.file, 0, None, Advice::DontNeed);
    }

    fn failure(&self, verb: &str, bytes: Range<u64>, errno: Errno) -> Error {
        failure(format_args!("{verb} bytes {bytes:?} of"), &self.path, errno)
    }
}

const AFRESH: AtFlags = AtFlags::EMPTY_PATH.union(AtFlags::STATX_FORCE_SYNC);

/// `MPI_File_delete`
pub fn delete_file(name: &Path) -> Result<()> {
    let (path, _shown) = (without_prefix(name), on_disk(name));
    fs::unlink(path).map_err(|errno| failure("delete", path, errno))
}

fn without_prefix(name: &Path) -> &Path {
    let mut parts = name.as_os_str().as_bytes().splitn(2, |&byte| byte == b':');
    let is_known =
        |word: &[u8]| PREFIXES.iter().any(|known| word.eq_ignore_ascii_case(known.as_bytes()));
    match (parts.next(), parts.next()) {
        (Some(prefix), Some(rest)) if is_known(prefix) => Path::new(OsStr::from_bytes(rest)),
        _ => name,
    }
}

fn outcome(returned: isize) -> Result<u64, Errno> {
    let last = || Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO);
    u64::try_from(returned).map_err(|_| last())
}

#[cold]
fn failure(action: impl Display, path: &Path, errno: Errno) -> Error {
    let class = match errno {
        Errno::NOENT => ErrorClass::NoSuchFile,
        Errno::ACCESS | Errno::PERM => ErrorClass::Access,
        Errno::EXIST => ErrorClass::FileExists,
        Errno::ROFS => ErrorClass::ReadOnly,
        Errno::NOSPC => ErrorClass::NoSpace,
        Errno::DQUOT => ErrorClass::Quota,
        Errno::BUSY | Errno::TXTBSY => ErrorClass::FileInUse,
        Errno::NAMETOOLONG | Errno::NOTDIR | Errno::ISDIR | Errno::LOOP => ErrorClass::BadFile,
        Errno::NOMEM => ErrorClass::NoMem,
        _ => ErrorClass::Io,
    };
    Error::new(class, format_args!("cannot {action} {}: {errno}", path.display()))
}
