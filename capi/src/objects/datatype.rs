//! What an `MPI_Datatype` names.

use std::ops::Deref;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use weft::datatype::{Constructor, Datatype, Primitive};

use super::name::Name;
use super::{Attributes, Cached, Object};
use crate::abi::{self, Handle};
use crate::args::{CountedArray, from_c};
use crate::fault::{Result, fault};

pub struct Type {
    datatype: Datatype,
    committed: AtomicBool,
    /// Whether a large-count constructor made it, which changes the layout of its contents.
    pub large: bool,
    pub name: Name,
    attributes: Attributes<abi::Datatype>,
}

impl Type {
    pub fn new(datatype: Datatype, large: bool, committed: bool) -> Self {
        Self {
            datatype,
            committed: committed.into(),
            large,
            name: Name::default(),
            attributes: Attributes::default(),
        }
    }

    /// Gives the predefined handles their types, which `weft` knows by the same names.
    pub fn define_all() -> Result {
        for &primitive in Primitive::ALL {
            // The standard ABI has no handle for `_Float16`.
            let Ok(handle) = Self::predefined(primitive) else { continue };
            // Of two synonyms, programs expect the name that MPICH gives.
            let name = match primitive {
                Primitive::LongLong => "MPI_LONG_LONG_INT",
                Primitive::CFloatComplex => "MPI_C_COMPLEX",
                _ => primitive.name(),
            };
            let named = Self {
                name: Name::new(name),
                ..Self::new(primitive.datatype().clone(), false, true)
            };
            named.define(handle);
        }
        Ok(())
    }

    pub fn predefined(primitive: Primitive) -> Result<abi::Datatype> {
        static PLACES: LazyLock<Vec<Option<usize>>> = LazyLock::new(|| {
            let place = |name| abi::Datatype::PREDEFINED.iter().position(|entry| entry.1 == name);
            Primitive::ALL.iter().map(|primitive| place(primitive.name())).collect()
        });
        PLACES[primitive as usize]
            .map(|place| abi::Datatype::PREDEFINED[place].0)
            .ok_or_else(|| fault!(MPI_ERR_INTERN, "{} has no handle", primitive.name()))
    }

    pub fn is_predefined(&self) -> bool {
        matches!(self.constructor(), Constructor::Primitive(_))
    }

    #[inline(always)]
    pub fn is_committed(&self) -> bool {
        self.committed.load(Ordering::Relaxed)
    }

    pub fn commit(&self) {
        self.datatype.commit();
        self.committed.store(true, Ordering::Relaxed);
    }
}

impl Cached for Type {
    const ARGUMENT: &str = "datatype";

    fn attributes(&self) -> &Attributes<abi::Datatype> {
        &self.attributes
    }
}

impl Deref for Type {
    type Target = Datatype;

    #[inline(always)]
    fn deref(&self) -> &Datatype {
        &self.datatype
    }
}

from_c!(|raw: abi::Datatype, name| -> &Datatype { Ok(&Type::find(raw, name)?.datatype) });

from_c!(|raw: CountedArray<*const abi::Datatype>, name| -> Vec<Datatype> {
    // SAFETY: the same terms.
    let handles = unsafe { <&[abi::Datatype]>::from_c(raw, name) }?;
    handles.iter().map(|&handle| Ok(Type::find(handle, name)?.datatype.clone())).collect()
});
