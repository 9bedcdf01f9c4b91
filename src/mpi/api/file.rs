//! Files that ranks read and write together.

use std::fmt;
use std::io::SeekFrom;
use std::path::Path;

use super::{Buffer, Data, Failed, Request, abort_on_panic};
use crate::datatype::Datatype;
use crate::mpi::raw::{Access, OpenFile, Transfer, Whence, delete_file};
use crate::mpi::{At, Communicator, Encoding, Info, Mode, Result, Status};

/// A file of plain bytes, open on all ranks of a communicator.
///
/// Every rank must make each *collective* call, in the same order. If it fails on one, it fails on
/// all. Dropping a file does not wait for the other ranks, and so cannot do all that
/// [`close`](Self::close) does.
///
/// ```
/// use weft::datatype::{Datatype, Primitive};
/// use weft::mpi::{At, Encoding, File, Info, Mode, Mpi};
///
/// let folder = tempfile::tempdir()?;
/// let path = folder.path().join("interleaved");
/// Mpi::threads(2, |world| {
///     let file = File::open(world, &path, Mode::READ_WRITE | Mode::CREATE, &Info::new())?;
///     // Each rank sees every other number.
///     let number = Primitive::Uint16.datatype();
///     let spaced = Datatype::resized(0, 4, number)?;
///     file.set_view(2 * u64::from(world.rank()), number, &spaced, Encoding::External32)?;
///     file.write_all(At::Own, &[world.rank() as u16 + 1; 2])?;
///
///     let (numbers, status) = file.iread(At::Offset(1), vec![0_u16; 5])?.wait()?;
///     assert_eq!(numbers[..status.count::<u16>()], [world.rank() as u16 + 1]);
///     file.close()
/// })?;
/// assert_eq!(std::fs::read(&path)?, [0, 1, 0, 2, 0, 1, 0, 2]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct File {
    file: OpenFile,
    is_closed: bool,
}

macro_rules! accesses {
    ($($(#[$doc:meta])* $read:ident, $write:ident, $iread:ident, $iwrite:ident: $collective:literal;)*) => {$(
        /// Fills `buffer`, or as much of it as the file has data for, which the status tells.
        $(#[$doc])*
        pub fn $read<K>(&self, at: At, buffer: &mut (impl Buffer<K> + ?Sized)) -> Result<Status> {
            let _call = self.file.comm().enter(&concat!("MPI_File_", stringify!($read)));
            // SAFETY: the buffer stays borrowed until the read is complete.
            let transfer = Transfer::Read(unsafe { buffer.sink() });
            abort_on_panic(|| self.file.access(access(at, transfer, $collective)))
        }

        /// Writes all of `data`.
        $(#[$doc])*
        pub fn $write<K>(&self, at: At, data: &(impl Data<K> + ?Sized)) -> Result<()> {
            let _call = self.file.comm().enter(&concat!("MPI_File_", stringify!($write)));
            // SAFETY: the data stays borrowed until the write is complete.
            let transfer = Transfer::Write(unsafe { data.source() });
            abort_on_panic(|| self.file.access(access(at, transfer, $collective))).map(drop)
        }

        #[doc = concat!("Starts a [`", stringify!($read), "`](Self::", stringify!($read), ").")]
        pub fn $iread<K, B>(&self, at: At, buffer: B) -> Result<Request<B>, Failed<B>>
        where
            B: Buffer<K> + Send + 'static,
        {
            let _call = self.file.comm().enter(&concat!("MPI_File_", stringify!($iread)));
            Request::collective(self.file.comm(), buffer, B::HAS_DESTRUCTOR, |buffer| {
                // SAFETY: an active request leaves its buffer alone.
                self.file.start(access(at, Transfer::Read(unsafe { B::sink(buffer) }), $collective))
            })
        }

        #[doc = concat!("Starts a [`", stringify!($write), "`](Self::", stringify!($write), ").")]
        pub fn $iwrite<K, B>(&self, at: At, data: B) -> Result<Request<B>, Failed<B>>
        where
            B: Data<K> + Send + 'static,
        {
            let _call = self.file.comm().enter(&concat!("MPI_File_", stringify!($iwrite)));
            Request::collective(self.file.comm(), data, B::HAS_DESTRUCTOR, |data| {
                // SAFETY: an active request leaves its buffer alone.
                self.file.start(access(at, Transfer::Write(unsafe { B::source(data) }), $collective))
            })
        }
    )*};
}

impl File {
    /// Opens a file. Collective.
    pub fn open(
        comm: &Communicator,
        path: impl AsRef<Path>,
        mode: Mode,
        hints: &Info,
    ) -> Result<Self> {
        let _call = comm.enter(&"MPI_File_open");
        Ok(Self { file: OpenFile::open(comm, path.as_ref(), mode, hints)?, is_closed: false })
    }

    /// Removes a file. One rank calls it, with a name as [`open`](Self::open) takes it.
    pub fn delete(path: impl AsRef<Path>) -> Result<()> {
        delete_file(path.as_ref())
    }

    /// Completes its requests, and returns once all ranks' data is in the file. Collective.
    pub fn close(mut self) -> Result<()> {
        let _call = self.file.comm().enter(&"MPI_File_close");
        self.is_closed = true;
        self.file.close()
    }

    /// From byte `displacement` on, lets this rank see only the data of `filetype`, repeated.
    /// Offsets then count `etype`s, and both pointers start again at 0. With
    /// [`Encoding::External32`], buffers are taken to hold `etype`s. A sequential file ignores
    /// `displacement`, and goes on from its shared pointer. Collective.
    pub fn set_view(
        &self,
        displacement: u64,
        etype: &Datatype,
        filetype: &Datatype,
        encoding: Encoding,
    ) -> Result<()> {
        let _call = self.file.comm().enter(&"MPI_File_set_view");
        let given = (!self.file.mode().contains(Mode::SEQUENTIAL)).then_some(displacement as i64);
        self.file.set_view(given, [etype, filetype], Ok(encoding), &Info::new())
    }

    accesses! {
        read, write, iread, iwrite: false;
        /// Collective, which is much faster where the ranks' data interleaves. At [`At::Shared`],
        /// even the nonblocking form waits until all ranks have called it.
        read_all, write_all, iread_all, iwrite_all: true;
    }

    /// What [`set_view`](Self::set_view) was last given, in the same order.
    pub fn view(&self) -> (u64, Datatype, Datatype, Encoding) {
        let view = self.file.view();
        (view.displacement, view.etype.clone(), view.filetype.clone(), view.encoding)
    }

    /// Moves this rank's own pointer, counting in etypes.
    pub fn seek(&self, to: SeekFrom) -> Result<()> {
        let _call = self.file.comm().enter(&"MPI_File_seek");
        let (offset, whence) = relative(to);
        self.file.seek(offset, whence)
    }

    /// Moves the shared pointer, counting in etypes. Collective.
    pub fn seek_shared(&self, to: SeekFrom) -> Result<()> {
        let _call = self.file.comm().enter(&"MPI_File_seek_shared");
        let (offset, whence) = relative(to);
        self.file.seek_shared(offset, Ok(whence))
    }

    /// Where this rank's own pointer is, in etypes.
    pub fn position(&self) -> Result<u64> {
        self.file.position()
    }

    /// Where the shared pointer is, in etypes.
    pub fn shared_position(&self) -> Result<u64> {
        let _call = self.file.comm().enter(&"MPI_File_get_position_shared");
        self.file.shared_position()
    }

    /// The byte of the file at which the view's etype number `offset` begins.
    pub fn byte_offset(&self, offset: u64) -> Result<u64> {
        self.file.byte_offset(offset as i64)
    }

    /// The file's size in bytes.
    pub fn size(&self) -> Result<u64> {
        let _call = self.file.comm().enter(&"MPI_File_get_size");
        self.file.size()
    }

    /// Cuts the file short, or extends it with zeros. Collective.
    pub fn set_size(&self, bytes: u64) -> Result<()> {
        let _call = self.file.comm().enter(&"MPI_File_set_size");
        self.file.set_size(bytes as i64)
    }

    /// Reserves storage for the first `bytes`, and extends a shorter file with zeros. Collective.
    pub fn preallocate(&self, bytes: u64) -> Result<()> {
        let _call = self.file.comm().enter(&"MPI_File_preallocate");
        self.file.preallocate(bytes as i64)
    }

    /// Puts what all ranks have written in storage, and lets each read it. Collective.
    pub fn sync(&self) -> Result<()> {
        let _call = self.file.comm().enter(&"MPI_File_sync");
        self.file.sync()
    }

    /// In atomic mode, every read and write happens as a whole, and all ranks see it. Collective.
    pub fn set_atomic(&self, atomic: bool) -> Result<()> {
        let _call = self.file.comm().enter(&"MPI_File_set_atomicity");
        self.file.set_atomic(atomic)
    }

    /// Whether it is in [atomic mode](Self::set_atomic).
    pub fn is_atomic(&self) -> bool {
        self.file.is_atomic()
    }

    /// The hints in force.
    pub fn info(&self) -> Info {
        self.file.info()
    }

    /// Changes hints. Collective.
    pub fn set_info(&self, hints: &Info) -> Result<()> {
        let _call = self.file.comm().enter(&"MPI_File_set_info");
        self.file.set_info(hints)
    }
}

fn relative(to: SeekFrom) -> (i64, Whence) {
    match to {
        SeekFrom::Start(offset) => (offset as i64, Whence::Start),
        SeekFrom::Current(offset) => (offset, Whence::Current),
        SeekFrom::End(offset) => (offset, Whence::End),
    }
}

fn access(at: At, transfer: Transfer, collective: bool) -> Access<'static> {
    Access { at, transfer, datatype: None, collective, refusal: None }
}

impl Drop for File {
    fn drop(&mut self) {
        if !self.is_closed {
            self.file.abandon();
        }
    }
}

impl fmt::Debug for File {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("File").field(&self.info()).finish()
    }
}
