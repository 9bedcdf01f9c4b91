//! What a routine of `mpi_f08` does with a buffer that is an array section with gaps.

use super::routine::{Class, Routine};
use crate::table::{Direction, Parameter};

pub enum Treatment<'a> {
    /// The call is over when it returns, so it works on a contiguous copy.
    Copy,
    /// A datatype that has the gaps replaces this count and datatype.
    Describe(&'a Parameter, &'a Parameter),
    /// The memory is used after the call, and no datatype can stand for it.
    Refuse,
    /// Only the address matters.
    Locate,
}

const ADDRESS_ONLY: &[&str] = &["Get_address", "F_sync_reg", "Free_mem", "Win_detach"];

impl Routine {
    /// For the buffer that is parameter `at`.
    pub fn treatment(&self, at: usize) -> Treatment<'_> {
        let (name, all) = (self.function.name.as_str(), &self.function.parameters);
        if ADDRESS_ONLY.contains(&name) || name.ends_with("_end") {
            return Treatment::Locate;
        }
        let lasts = all.iter().any(|it| matches!(it.kind.as_str(), "Request" | "Win"))
            || name.ends_with("_begin")
            || name.contains("attach");
        // There a count is for one peer's share, or a datatype for both buffers.
        let is_divided =
            all.iter().any(|it| it.name == "recvbuf") && !all.iter().any(|it| it.name == "source");
        match &all[at + 1..] {
            _ if !lasts => Treatment::Copy,
            [count, datatype, ..]
                if !is_divided && count.kind == "count" && datatype.kind == "Datatype" =>
            {
                Treatment::Describe(count, datatype)
            }
            _ => Treatment::Refuse,
        }
    }

    /// The parameter whose error handler hears of a refusal.
    pub fn owner(&self) -> Option<&Parameter> {
        self.function.parameters.iter().find(|it| {
            it.class() == Class::Handle
                && it.direction == Direction::In
                && matches!(it.kind.as_str(), "Comm" | "Win" | "File")
        })
    }
}
