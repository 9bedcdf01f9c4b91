//! The objects that handles name.

mod attribute;
mod comm;
mod datatype;
mod errhandler;
mod file;
mod generalised;
mod group;
mod ids;
mod info;
mod keyval;
mod kind;
#[cfg(mpich_abi)]
mod mpich;
mod name;
mod op;
mod session;
mod table;
mod win;

pub use attribute::{Attribute, Language, Value};
pub use comm::Comm;
pub use datatype::Type;
pub use errhandler::{Attached, Errhandler, Handled, HandlerFunction, Holder, Reaction};
pub use file::File;
pub use generalised::{GENERALISED, RequestFunctions};
pub use group::Group;
pub use info::InfoObject;
pub use keyval::{Attributes, Cached, CopyFunction, DeleteFunction, Functions, Keyval, Proxies};
pub use kind::Kind;
#[cfg(mpich_abi)]
pub use mpich::HandlerWithState;
pub use name::Name;
pub use op::{Function, Op};
pub use session::Session;
pub use win::Win;

use std::ffi::c_int;

use crate::abi::Handle;
use crate::fault::{Fault, Result, fault};
use table::Table;

/// What a kind of handle names.
pub trait Object: Send + Sync + Sized + 'static {
    type Handle: Handle;
    /// Sets this kind's handles apart from those of others.
    const KIND: u32;
    /// The error class of a bad handle.
    const CLASS: c_int;

    fn table() -> &'static Table<Self>;

    /// The object that the argument `name` names. It lasts for the call in progress, because a
    /// program may not free a handle while it is passing it to a call.
    #[inline(always)]
    fn find<'call>(handle: Self::Handle, name: &'static str) -> Result<&'call Self> {
        Self::try_find(handle).ok_or_else(|| invalid(handle, Self::KIND, Self::CLASS, name))
    }

    #[inline(always)]
    fn try_find<'call>(handle: Self::Handle) -> Option<&'call Self> {
        // SAFETY: see `find`. The calls that free a handle hold no reference when they do.
        unsafe { Self::table().get(handle.bits()) }
    }

    /// Makes a predefined handle name this object.
    fn define(self, handle: Self::Handle) {
        Self::table().define(handle.bits(), self);
    }

    /// Gives this object a new handle.
    fn register(self) -> Result<Self::Handle> {
        Self::register_with(|_| self)
    }

    /// Gives a new handle to an object that needs to know it.
    fn register_with(make: impl FnOnce(Self::Handle) -> Self) -> Result<Self::Handle> {
        let bits = Self::table().insert(Self::KIND, |bits| make(Handle::from_bits(bits)));
        bits.map(Handle::from_bits).ok_or_else(|| {
            let (most, kind) = (table::CAPACITY, Self::Handle::TYPE);
            fault!(
                MPI_ERR_NO_MEM,
                "{most} {kind} objects exist already; free those no longer needed"
            )
        })
    }

    /// Takes the object of a user's handle, and sets the handle to null.
    fn unregister(place: crate::args::Out<Self::Handle>, name: &'static str) -> Result<Self> {
        let handle = place.get();
        let Some(object) = Self::table().remove(handle.bits()) else {
            return Err(match handle.name().filter(|_| handle != Handle::NULL) {
                Some(constant) => Fault::new(
                    Self::CLASS,
                    format_args!("{constant} is predefined, and cannot be freed"),
                ),
                None => invalid(handle, Self::KIND, Self::CLASS, name),
            });
        };
        place.set(Handle::NULL);
        Ok(*object)
    }
}

/// Says what is wrong with a handle that names no object.
#[cold]
#[inline(never)]
fn invalid<H: Handle>(handle: H, kind: u32, class: c_int, name: &str) -> Fault {
    let (bits, c_type) = (handle.bits(), H::TYPE);
    let what = match handle.name() {
        Some(constant) if handle != H::NULL => {
            format!("{constant}, which exists only from MPI_Init to MPI_Finalize")
        }
        Some(constant) => format!("{constant}, which is not allowed here"),
        None if table::kind_of(bits) == Some(kind) => {
            format!("an {c_type} that has been freed ({bits:#x})")
        }
        None => format!(
            "{bits:#x}, which is no {c_type}; check that it is initialised and of that type"
        ),
    };
    Fault::new(class, format_args!("{name} is {what}"))
}

macro_rules! objects {
    ($($object:ty: $handle:ident, $kind:literal, $class:ident;)*) => {$(
        impl Object for $object {
            type Handle = crate::abi::$handle;
            const KIND: u32 = $kind;
            const CLASS: c_int = crate::abi::$class;

            #[inline(always)]
            fn table() -> &'static Table<Self> {
                static TABLE: Table<$object> = Table::new();
                &TABLE
            }
        }
        crate::args::from_c!(|raw: crate::abi::$handle, name| -> &$object { Object::find(raw, name) });
    )*};
}

// No object is of kind 1, whose handles would meet MPICH's predefined pair types (0x8c00000N).
objects! {
    Comm: Comm, 2, MPI_ERR_COMM;
    Type: Datatype, 3, MPI_ERR_TYPE;
    Errhandler: Errhandler, 4, MPI_ERR_ERRHANDLER;
    Op: Op, 5, MPI_ERR_OP;
    Group: Group, 6, MPI_ERR_GROUP;
    InfoObject: Info, 7, MPI_ERR_INFO;
    Session: Session, 8, MPI_ERR_SESSION;
    Win: Win, 9, MPI_ERR_WIN;
    File: File, 10, MPI_ERR_FILE;
}
