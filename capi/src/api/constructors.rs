//! Making communicators.

use std::ffi::c_int;

use weft::mpi::{Communicator, Error, ErrorClass, Info, Rank, Resource, Tag, raw};

use crate::args::Out;
use crate::fault::{Result, fault};
use crate::objects::{Attached, Comm, Group, InfoObject, Object};
use crate::{abi, state};

pub type New<'a> = Out<'a, abi::Comm>;

/// Gives the caller what was made from `parent`, or `MPI_COMM_NULL`.
pub fn hand_over(parent: &Comm, made: Option<Communicator>, new: New) -> Result {
    new.set(made.map_or(Ok(abi::MPI_COMM_NULL), |made| parent.derive(made))?);
    Ok(())
}

pub fn with_hints(made: Communicator, hints: &Info) -> Communicator {
    made.set_info(hints);
    made
}

pub fn comm_dup(comm: &Comm, new: New) -> Result {
    comm_dup_with_info(comm, Info::new(), new)
}

pub fn comm_dup_with_info(comm: &Comm, hints: Info, new: New) -> Result {
    comm.store_duplicate(new, with_hints(comm.duplicate()?, &hints))
}

pub fn comm_idup(comm: &Comm, new: New, request: Out<abi::Request>) -> Result {
    comm_idup_with_info(comm, Info::new(), new, request)
}

pub fn comm_idup_with_info(
    comm: &Comm,
    hints: Info,
    new: New,
    request: Out<abi::Request>,
) -> Result {
    let (copy, started) = raw::idup(comm)?;
    abi::Request::store(request, Ok(started))?;
    comm.store_duplicate(new, with_hints(copy, &hints))
}

pub fn comm_split(comm: &Comm, color: c_int, key: c_int, new: New) -> Result {
    // A rank with a bad color still takes part, so that the others do not wait for ever.
    hand_over(comm, comm.split(color.try_into().ok(), key)?, new)?;
    if color < 0 && color != abi::MPI_UNDEFINED {
        return Err(fault!(
            MPI_ERR_ARG,
            "color is {color}, but must be 0 or more, or MPI_UNDEFINED"
        ));
    }
    Ok(())
}

pub fn comm_split_type(comm: &Comm, kind: c_int, key: c_int, info: abi::Info, new: New) -> Result {
    let open = || (info != abi::MPI_INFO_NULL).then(|| InfoObject::open(info, "info")).transpose();
    let hints = open()?.map_or_else(Info::new, |hints| hints.clone());
    let resource = match kind {
        abi::MPI_UNDEFINED => Ok(None),
        abi::MPI_COMM_TYPE_SHARED => Ok(Some(Resource::SharedMemory)),
        abi::MPI_COMM_TYPE_HW_GUIDED => raw::guiding_resource(&hints, false),
        abi::MPI_COMM_TYPE_RESOURCE_GUIDED => raw::guiding_resource(&hints, true),
        abi::MPI_COMM_TYPE_HW_UNGUIDED => {
            let (made, resource) = comm.split_hardware(key)?.unzip();
            if let Some((mut hints, resource)) = open()?.zip(resource) {
                raw::name_resource(&mut hints, resource);
            }
            return hand_over(comm, made.map(|made| with_hints(made, &hints)), new);
        }
        _ => {
            let message = format_args!("split_type is {kind}, which is no MPI_COMM_TYPE_ constant");
            Err(Error::new(ErrorClass::Arg, message))
        }
    };
    // As with a bad color, the rank still takes part.
    let made = comm.split_type(resource.clone().unwrap_or(None), key)?;
    hand_over(comm, made.map(|made| with_hints(made, &hints)), new)?;
    Ok(resource.map(drop)?)
}

pub fn get_hw_resource_info(info: Out<abi::Info>) -> Result {
    InfoObject::store(info, raw::hardware_info())
}

pub fn comm_create(comm: &Comm, group: &Group, new: New) -> Result {
    hand_over(comm, comm.create(group)?, new)
}

pub fn comm_create_group(comm: &Comm, group: &Group, tag: Tag, new: New) -> Result {
    hand_over(comm, comm.create_group(group, tag)?, new)
}

pub fn comm_create_from_group(
    group: &Group,
    name: &[u8],
    hints: Info,
    errhandler: abi::Errhandler,
    new: New,
) -> Result {
    without_parent(name, &hints, errhandler, new, |world| raw::comm_from_group(world, group, name))
}

pub fn intercomm_create_from_groups(
    local: &Group,
    local_leader: Rank,
    remote: &Group,
    remote_leader: Rank,
    name: &[u8],
    hints: Info,
    errhandler: abi::Errhandler,
    new: New,
) -> Result {
    without_parent(name, &hints, errhandler, new, |world| {
        raw::intercomm_from_groups(world, (local, local_leader), (remote, remote_leader), name)
    })
}

fn without_parent(
    name: &[u8],
    hints: &Info,
    errhandler: abi::Errhandler,
    new: New,
    make: impl FnOnce(&Communicator) -> weft::mpi::Result<Option<Communicator>>,
) -> Result {
    Attached::new::<abi::Comm>(errhandler)?;
    let most = abi::MPI_MAX_STRINGTAG_LEN;
    if name.len() > most as usize {
        return Err(fault!(MPI_ERR_ARG, "stringtag is longer than {most} characters"));
    }
    let made = make(&state::process()?.world)?.map(|made| with_hints(made, hints));
    new.set(made.map_or(Ok(abi::MPI_COMM_NULL), |made| Comm::adopt(made, errhandler))?);
    Ok(())
}

pub fn intercomm_create(
    local: &Comm,
    leader: Rank,
    peer: abi::Comm,
    remote_leader: Rank,
    tag: Tag,
    new: New,
) -> Result {
    let bridge = Comm::find(peer, "peer_comm")
        .map(|peer| (&**peer, remote_leader, tag))
        .map_err(|fault| Error::new(ErrorClass::Comm, fault.0.text));
    hand_over(local, Some(raw::intercomm_create(local, leader, bridge)?), new)
}

pub fn intercomm_merge(comm: &Comm, high: bool, new: New) -> Result {
    hand_over(comm, Some(comm.merge(high)?), new)
}
