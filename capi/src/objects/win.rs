//! What an `MPI_Win` names.

use std::ffi::c_int;
use std::ops::Deref;

use weft::mpi::raw::{Flavor, Window};

use super::name::Name;
use super::{Attached, Attributes, Cached, Handled, Object, Value};
use crate::abi::{self, Handle};
use crate::args::Out;
use crate::fault::Result;

pub struct Win {
    window: Window,
    errhandler: Attached,
    attributes: Attributes<abi::Win>,
    pub name: Name,
    /// C reads these through their addresses.
    size: isize,
    unit: c_int,
    flavor: c_int,
}

impl Win {
    /// Hands the caller a new window.
    pub fn store(place: Out<abi::Win>, window: Window) -> Result {
        let errhandler = Attached::new::<abi::Win>(abi::MPI_ERRORS_ARE_FATAL)?;
        let segment = window.own_segment();
        let flavor = match window.flavor() {
            Flavor::Create => abi::MPI_WIN_FLAVOR_CREATE,
            Flavor::Allocate => abi::MPI_WIN_FLAVOR_ALLOCATE,
            Flavor::Shared => abi::MPI_WIN_FLAVOR_SHARED,
            Flavor::Dynamic => abi::MPI_WIN_FLAVOR_DYNAMIC,
        };
        place.set(Self::register_with(|handle| {
            window.set_label(handle.bits() as u32);
            Self {
                window,
                errhandler,
                attributes: Attributes::default(),
                name: Name::default(),
                size: segment.size as isize,
                unit: segment.unit.try_into().unwrap_or(abi::MPI_UNDEFINED),
                flavor,
            }
        })?);
        Ok(())
    }

    /// A window with an open epoch keeps its handle and its attributes.
    pub fn free(place: Out<abi::Win>) -> Result {
        Self::find(place.get(), Self::ARGUMENT)?.check_closed()?;
        Ok(Self::retire(place)?.window.free()?)
    }
}

impl Handled for abi::Win {
    fn handler<'call>(self) -> Result<&'call Attached> {
        Ok(&Win::find(self, Win::ARGUMENT)?.errhandler)
    }
}

impl Cached for Win {
    const ARGUMENT: &str = "win";

    fn attributes(&self) -> &Attributes<abi::Win> {
        &self.attributes
    }

    fn predefined_attribute(&self, key: c_int) -> Option<Option<Value>> {
        Some(Some(match key {
            abi::MPI_WIN_BASE => Value(self.own_segment().address.unwrap_or(0)),
            abi::MPI_WIN_SIZE => Value::integer(&self.size),
            abi::MPI_WIN_DISP_UNIT => Value::integer(&self.unit),
            abi::MPI_WIN_CREATE_FLAVOR => Value::integer(&self.flavor),
            abi::MPI_WIN_MODEL => Value::integer::<c_int>(&abi::MPI_WIN_UNIFIED),
            _ => return None,
        }))
    }
}

impl Deref for Win {
    type Target = Window;

    #[inline(always)]
    fn deref(&self) -> &Window {
        &self.window
    }
}
