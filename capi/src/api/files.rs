//! Files: all but reading and writing.

use std::ffi::{OsStr, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Mutex;

use weft::datatype::{Datatype, Primitive};
use weft::mpi::raw::{self, OpenFile, Whence};
use weft::mpi::{Encoding, Error, ErrorClass, Info, Mode};

use super::contents::handle_for;
use crate::abi;
use crate::args::{CountOut, Out, TextOut};
use crate::fault::{Fault, Result, fault};
pub use crate::objects::File;
use crate::objects::{Comm, Group, InfoObject, Object, Type};
use crate::state::lock;

const MODES: [(c_int, Mode); 9] = [
    (abi::MPI_MODE_RDONLY, Mode::READ_ONLY),
    (abi::MPI_MODE_WRONLY, Mode::WRITE_ONLY),
    (abi::MPI_MODE_RDWR, Mode::READ_WRITE),
    (abi::MPI_MODE_CREATE, Mode::CREATE),
    (abi::MPI_MODE_EXCL, Mode::EXCLUSIVE),
    (abi::MPI_MODE_DELETE_ON_CLOSE, Mode::DELETE_ON_CLOSE),
    (abi::MPI_MODE_UNIQUE_OPEN, Mode::UNIQUE_OPEN),
    (abi::MPI_MODE_SEQUENTIAL, Mode::SEQUENTIAL),
    (abi::MPI_MODE_APPEND, Mode::APPEND),
];

/// The program's own representations. None converts, so all are stored as `native` is.
static REGISTERED: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

pub fn open(comm: &Comm, name: &[u8], amode: c_int, info: Info, file: Out<abi::File>) -> Result {
    let flags = MODES.iter().filter(|(bit, _)| amode & bit != 0);
    let mode = flags.fold(Mode::NONE, |mode, (_, flag)| mode | *flag);
    // Unknown bits make a mode that is refused in step with the other ranks.
    let mode = if amode_of(mode) == amode { mode } else { Mode::NONE };
    File::store(file, OpenFile::open(comm, path(name), mode, &info)?)
}

pub fn delete(name: &[u8], _: Info) -> Result {
    Ok(raw::delete_file(path(name))?)
}

pub fn file_set_size(file: &File, size: i64) -> Result {
    Ok(file.set_size(size)?)
}

pub fn file_preallocate(file: &File, size: i64) -> Result {
    Ok(file.preallocate(size)?)
}

pub fn file_get_size(file: &File, size: CountOut) -> Result {
    size.set(file.size()?)
}

pub fn file_get_group(file: &File, group: Out<abi::Group>) -> Result {
    Group::store(group, file.comm().group().clone())
}

pub fn file_get_amode(file: &File, amode: CountOut) -> Result {
    amode.set(amode_of(file.mode()))
}

pub fn file_set_info(file: &File, info: Info) -> Result {
    Ok(file.set_info(&info)?)
}

pub fn file_get_info(file: &File, info: Out<abi::Info>) -> Result {
    InfoObject::store(info, file.info())
}

pub fn file_set_view(
    file: &File,
    displacement: i64,
    etype: abi::Datatype,
    filetype: abi::Datatype,
    datarep: &[u8],
    info: Info,
) -> Result {
    let committed = |handle: abi::Datatype, name: &'static str| -> Result<Datatype> {
        let datatype = Type::find(handle, name)?;
        if !datatype.is_committed() {
            return Err(fault!(
                MPI_ERR_TYPE,
                "{name} is not committed; call MPI_Type_commit first"
            ));
        }
        Ok(Datatype::clone(datatype))
    };
    let types = committed(etype, "etype")
        .and_then(|etype| Ok([etype, committed(filetype, "filetype")?]))
        .map_err(for_all_ranks);
    let displacement = Some(displacement).filter(|&given| given != abi::MPI_DISPLACEMENT_CURRENT);
    let alias = lock(&REGISTERED).iter().find(|known| *known == datarep).cloned();
    let encoding = if alias.is_some() { Ok(Encoding::Native) } else { Encoding::named(datarep) };
    let encoding = types.clone().and(encoding);
    let types = types.as_ref().map_or([Primitive::Byte.datatype(); 2], |types| types.each_ref());
    file.set_view(displacement, types, encoding, &info)?;
    *lock(&file.datarep) = alias;
    Ok(())
}

pub fn file_get_view(
    file: &File,
    displacement: CountOut,
    etype: Out<abi::Datatype>,
    filetype: Out<abi::Datatype>,
    datarep: TextOut,
) -> Result {
    let view = file.view();
    etype.set(handle_for(&view.etype)?);
    filetype.set(handle_for(&view.filetype)?);
    let name = lock(&file.datarep).clone().unwrap_or_else(|| view.encoding.name().into());
    datarep.set(name, abi::MPI_MAX_DATAREP_STRING);
    displacement.set(view.displacement)
}

pub fn file_get_type_extent(file: &File, datatype: &Type, extent: CountOut) -> Result {
    extent.set(file.extent_of(datatype)?)
}

pub fn register_datarep(name: &[u8], converts: bool) -> Result {
    let mut registered = lock(&REGISTERED);
    if Encoding::named(name).is_ok() || registered.iter().any(|known| known == name) {
        Err(fault!(MPI_ERR_DUP_DATAREP, "\"{}\" exists already", name.escape_ascii()))
    } else if name.len() >= abi::MPI_MAX_DATAREP_STRING as usize {
        Err(fault!(MPI_ERR_ARG, "datarep does not fit in MPI_MAX_DATAREP_STRING"))
    } else if converts {
        Err(fault!(
            MPI_ERR_UNSUPPORTED_OPERATION,
            "Weft calls no conversion functions; use native or external32"
        ))
    } else {
        registered.push(name.into());
        Ok(())
    }
}

pub fn file_seek(file: &File, offset: i64, whence: c_int) -> Result {
    Ok(file.seek(offset, origin(whence)?)?)
}

pub fn file_get_position(file: &File, offset: CountOut) -> Result {
    offset.set(file.position()?)
}

pub fn file_get_byte_offset(file: &File, offset: i64, displacement: CountOut) -> Result {
    displacement.set(file.byte_offset(offset)?)
}

pub fn file_seek_shared(file: &File, offset: i64, whence: c_int) -> Result {
    Ok(file.seek_shared(offset, origin(whence).map_err(for_all_ranks))?)
}

pub fn file_get_position_shared(file: &File, offset: CountOut) -> Result {
    offset.set(file.shared_position()?)
}

pub fn file_set_atomicity(file: &File, flag: bool) -> Result {
    Ok(file.set_atomic(flag)?)
}

pub fn file_get_atomicity(file: &File, flag: CountOut) -> Result {
    flag.set(file.is_atomic())
}

pub fn file_sync(file: &File) -> Result {
    Ok(file.sync()?)
}

/// A bad argument of a collective call, as an error that the other ranks can be given.
pub fn for_all_ranks(fault: Fault) -> Error {
    let class = match fault.class() {
        abi::MPI_ERR_BUFFER => ErrorClass::Buffer,
        abi::MPI_ERR_COUNT => ErrorClass::Count,
        abi::MPI_ERR_TYPE => ErrorClass::Type,
        _ => ErrorClass::Arg,
    };
    Error::new(class, &fault.0.text)
}

fn path(name: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(name))
}

fn amode_of(mode: Mode) -> c_int {
    MODES.iter().filter(|(_, flag)| mode.contains(*flag)).map(|(bit, _)| bit).sum()
}

fn origin(whence: c_int) -> Result<Whence> {
    match whence {
        abi::MPI_SEEK_SET => Ok(Whence::Start),
        abi::MPI_SEEK_CUR => Ok(Whence::Current),
        abi::MPI_SEEK_END => Ok(Whence::End),
        _ => Err(fault!(MPI_ERR_ARG, "whence is {whence}, not MPI_SEEK_SET, _CUR or _END")),
    }
}
