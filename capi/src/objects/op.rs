//! What an `MPI_Op` names.

use std::ffi::c_int;
use std::sync::Arc;

use weft::datatype::Datatype;
use weft::mpi::raw::{self, Operation};

use super::{Object, Type};
use crate::abi;
use crate::fault::{Result, fault};

#[derive(Clone, Copy)]
pub enum Op {
    Predefined(Operation),
    /// `MPI_REPLACE` or `MPI_NO_OP`.
    OneSided,
    User {
        function: Function,
        commutes: bool,
    },
}

/// A user's reduction function.
#[derive(Clone, Copy)]
pub enum Function {
    Ordinary(abi::User_function),
    Large(abi::User_function_c),
    #[cfg(mpich_abi)]
    WithState(abi::User_function_x, super::Value),
}

impl Op {
    pub fn define_all() {
        for (handle, operation) in [
            (abi::MPI_MAX, Operation::Max),
            (abi::MPI_MIN, Operation::Min),
            (abi::MPI_SUM, Operation::Sum),
            (abi::MPI_PROD, Operation::Product),
            (abi::MPI_LAND, Operation::LogicalAnd),
            (abi::MPI_LOR, Operation::LogicalOr),
            (abi::MPI_LXOR, Operation::LogicalXor),
            (abi::MPI_BAND, Operation::BitAnd),
            (abi::MPI_BOR, Operation::BitOr),
            (abi::MPI_BXOR, Operation::BitXor),
            (abi::MPI_MAXLOC, Operation::MaxLoc),
            (abi::MPI_MINLOC, Operation::MinLoc),
        ] {
            Self::Predefined(operation).define(handle);
        }
        Self::OneSided.define(abi::MPI_REPLACE);
        Self::OneSided.define(abi::MPI_NO_OP);
    }

    pub fn commutes(self) -> bool {
        matches!(self, Self::Predefined(_) | Self::User { commutes: true, .. })
    }

    /// Runs a reduction with this operation, on items of `datatype`, which `handle` names.
    #[inline(always)]
    pub fn apply(
        self,
        handle: abi::Datatype,
        datatype: &Datatype,
        reduction: impl FnOnce(raw::Op) -> Result,
    ) -> Result {
        let call;
        let op = match self {
            Self::Predefined(operation) => raw::Op::Predefined(operation),
            Self::OneSided => {
                return Err(fault!(
                    MPI_ERR_OP,
                    "MPI_REPLACE and MPI_NO_OP are only for one-sided calls"
                ));
            }
            Self::User { function, .. } => {
                let extent = datatype.extent();
                // SAFETY: `weft` passes two vectors of `count` items of the reduction's datatype.
                call = move |left, right, count| unsafe {
                    function.call(left, right, count, handle, extent)
                };
                raw::Op::User(&call)
            }
        };
        reduction(op)
    }

    /// A user's function, for a request that may outlive the handles of the operation and the type.
    pub fn lasting(
        self,
        handle: abi::Datatype,
        datatype: &Datatype,
    ) -> Option<Arc<impl Fn(*const u8, *mut u8, u64) + Send + Sync + 'static>> {
        let (Self::User { function, .. }, datatype) = (self, datatype.clone()) else { return None };
        Some(Arc::new(move |left, right, count| {
            // The function may ask about the type, so one that has been freed gets a new handle.
            let revive = || Type::new(datatype.clone(), false, true).register().ok();
            let revived = Type::try_find(handle).is_none().then(revive).flatten();
            // SAFETY: `weft` passes two vectors of `count` items of the reduction's datatype.
            unsafe {
                function.call(left, right, count, revived.unwrap_or(handle), datatype.extent())
            };
            revived.map(|revived| Type::unregister(&revived.into(), "datatype"));
        }))
    }
}

impl Function {
    /// # Safety
    /// `left` and `right` each hold `count` items of `datatype`, which lie `extent` apart.
    unsafe fn call(
        self,
        left: *const u8,
        right: *mut u8,
        count: u64,
        datatype: abi::Datatype,
        extent: i64,
    ) {
        // An ordinary function counts in an `int`, so it may need several calls.
        let most = if matches!(self, Self::Ordinary(_)) { c_int::MAX.into() } else { i64::MAX };
        for first in (0..count).step_by(most as usize) {
            let offset = (first as i64).wrapping_mul(extent) as isize;
            let (left, right) = (
                left.cast_mut().wrapping_offset(offset).cast(),
                right.wrapping_offset(offset).cast(),
            );
            let (mut len, mut datatype) = ((count - first).min(most as u64) as i64, datatype);
            // SAFETY: the user registered it as a reduction function, and these are whole items.
            unsafe {
                match self {
                    Self::Ordinary(function) => {
                        function(left, right, &mut (len as c_int), &mut datatype)
                    }
                    Self::Large(function) => function(left, right, &mut len, &mut datatype),
                    #[cfg(mpich_abi)]
                    Self::WithState(function, state) => {
                        function(left, right, len, datatype, state.to_c())
                    }
                }
            }
        }
    }
}
