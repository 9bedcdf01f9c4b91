//! MPI with raw buffers and plain handles, for the bindings of other languages.
//!
//! The buffers' constructors are `unsafe`: each must stay valid until its operation has completed.
//! This module follows the needs of Weft's own C API, and may change in any release.
#![doc(hidden)]

pub use super::attributes::{Attributes, Callbacks};
pub use super::calls::{Entered, Name, favour, name_if_favoured};
pub use super::coll::{
    Blocks, Collective, Kept, Operands, Reduction, Root, allgather, allreduce, alltoall, bcast,
    exscan, gather, gatherv, reduce, reduce_local, scan, scatter, scatterv,
};
pub use super::construct::{
    comm_from_group, guiding_resource, hardware_info, idup, intercomm_create,
    intercomm_from_groups, name_resource,
};
pub use super::controls::{CATEGORIES, CONTROLS, Category, Control, Unwritten};
pub use super::dynamic::names::{lookup_name, publish_name, unpublish_name};
pub use super::dynamic::port::{accept, close_port, connect, join, open_port};
pub use super::dynamic::spawn::{Program, join_parents, spawn};
pub use super::engine::completion::{Completion, Harvest};
pub use super::engine::point_to_point::partitioned::{precv_init, psend_init};
pub use super::engine::point_to_point::{
    MessageId, SendMode, improbe, iprobe, irecv, irecv_as, isend, isend_as, isendrecv,
    isendrecv_replace, mprobe, probe, recv, recv_as, recv_init, send, send_as, send_init, sendrecv,
    sendrecv_replace,
};
pub use super::engine::request::RequestId;
pub use super::engine::runtime::{Runtime, Started, runtime};
pub use super::engine::selection::{Quorum, Selected};
pub use super::engine::send_buffer::{Attachment, SendBuffer, send_buffer_of};
pub use super::generalised::{Generalised, GeneralisedRequests};
pub use super::group::ranks_in_ranges;
pub use super::io::{Access, FileView, OpenFile, Split, Transfer, Whence, delete_file};
pub use super::memory::{alignment_hint, allocate};
pub use super::op::{Op, Operation, UserFunction};
pub use super::rma::{Backing, Flavor, LockKind, Segment, Target, Update, Window};
pub use super::session::job::Job;
pub use super::topology::{cart_map, graph_map};
pub use crate::memory::{Allocation, KnownRange, MemoryKey, SharedMemory};
