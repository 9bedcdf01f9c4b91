//! The unnamed predefined datatypes, which stand for Fortran's kinds by precision and range.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::ptr;
use std::sync::Mutex;

use weft::datatype::{Datatype, Primitive};

use super::{Object, Type};
use crate::abi;
use crate::fault::Result;
use crate::state::lock;

/// The call that asked for such a type.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    pub combiner: c_int,
    pub arguments: Vec<c_int>,
}

struct Known {
    handles: BTreeMap<Kind, abi::Datatype>,
    /// By [`identity`], which stays unique because these types are never freed.
    kinds: BTreeMap<usize, (Kind, abi::Datatype)>,
}

static KNOWN: Mutex<Known> = Mutex::new(Known { handles: BTreeMap::new(), kinds: BTreeMap::new() });

impl Kind {
    /// The same kind always gets the same handle, since the program cannot free it.
    pub fn handle(self, primitive: Primitive) -> Result<abi::Datatype> {
        let mut known = lock(&KNOWN);
        if let Some(&handle) = known.handles.get(&self) {
            return Ok(handle);
        }
        let datatype = Datatype::dup(primitive.datatype())?;
        let identity = identity(&datatype);
        let handle = Type::new(datatype, false, true).register()?;
        known.handles.insert(self.clone(), handle);
        known.kinds.insert(identity, (self, handle));
        Ok(handle)
    }

    /// The kind that `datatype` stands for, if any, and its handle.
    pub fn of(datatype: &Datatype) -> Option<(Self, abi::Datatype)> {
        lock(&KNOWN).kinds.get(&identity(datatype)).cloned()
    }
}

/// A number that only clones of a datatype share.
fn identity(datatype: &Datatype) -> usize {
    ptr::from_ref(datatype.constructor()).addr()
}
