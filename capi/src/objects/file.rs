//! What an `MPI_File` names.

use std::ops::Deref;
use std::sync::{LazyLock, Mutex};

use weft::mpi::raw::OpenFile;

use super::table::kind_of;
use super::{Attached, Handled, Object, Reaction};
use crate::abi::{self, Handle};
use crate::args::Out;
use crate::entry::{self, Owner};
use crate::fault::{Fault, Result};

/// The handler of `MPI_FILE_NULL`: for calls that have no file yet, and for new files.
static DEFAULT: LazyLock<Attached> = LazyLock::new(|| {
    Attached::new::<abi::File>(abi::MPI_ERRORS_RETURN).ok().expect("the handler is predefined")
});

pub struct File {
    file: OpenFile,
    errhandler: Attached,
    /// The name of the view's representation, if the program registered it.
    pub datarep: Mutex<Option<Vec<u8>>>,
}

impl File {
    pub fn store(place: Out<abi::File>, file: OpenFile) -> Result {
        let errhandler = DEFAULT.share()?;
        place.set(Self::register_with(|handle| {
            file.comm().set_label(handle.bits() as u32);
            Self { file, errhandler, datarep: Mutex::default() }
        })?);
        Ok(())
    }

    /// The reaction to an error of a request, if it is a file's. The file may have been closed.
    pub fn reaction_of_label(label: usize) -> Option<Reaction> {
        let handle = abi::File::from_bits(label as u32);
        (kind_of(label) == Some(Self::KIND)).then(|| handle.reaction())?
    }

    /// The handle is freed even after an error, but only once its handler has heard of that.
    pub fn close(place: Out<abi::File>) -> Result {
        let closed = Self::find(place.get(), "fh")?.file.close();
        let report = |error| entry::raise(&"MPI_File_close", place.get(), Fault::from(error));
        let closed = closed.map_err(report).map_err(Fault::reported);
        Self::unregister(place, "fh").and(closed)
    }
}

impl Handled for abi::File {
    fn handler<'call>(self) -> Result<&'call Attached> {
        Ok(if self == Self::NULL { &DEFAULT } else { &File::find(self, "file")?.errhandler })
    }

    fn for_errors(self) -> Self {
        if File::try_find(self).is_some() { self } else { Self::NULL }
    }
}

impl Deref for File {
    type Target = OpenFile;

    fn deref(&self) -> &OpenFile {
        &self.file
    }
}
