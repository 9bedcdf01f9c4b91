//! Compares every size, offset and constant in `src/verbs/abi.rs` with rdma-sys, which is
//! generated from the installed header.

use std::mem::{offset_of, transmute_copy};
use std::process::ExitCode;

type Post<Queue, Request> =
    unsafe extern "C" fn(*mut Queue, *mut Request, *mut *mut Request) -> i32;
/// What is compared, Weft's figure, and C's.
type Fact = (&'static str, usize, usize);

macro_rules! c_offset {
    ($c:ident, $field:ident) => { offset_of!(rdma_sys::$c, $field) };
    ($c:ident, $field:ident, $($path:ident).+) => { offset_of!(rdma_sys::$c, $($path).+) };
}

macro_rules! c_size {
    (whole, $name:ident, $c:ident) => {
        size_of::<rdma_sys::$c>()
    };
    (prefix, $name:ident, $c:ident) => {
        size_of::<rdma_sys::$c>().min(size_of::<$name>())
    };
}

macro_rules! structs {
    ($($extent:ident $name:ident = $c:ident {
        $($field:ident: $type:ty $(= $($path:ident).+)?,)+
    })+) => {
        $(#[repr(C)] struct $name { $($field: $type,)+ })+

        fn layouts() -> Vec<Fact> {
            vec![$(
                (stringify!($c), size_of::<$name>(), c_size!($extent, $name, $c)),
                $((
                    stringify!($c.$field),
                    offset_of!($name, $field),
                    c_offset!($c, $field $(, $($path).+)?),
                ),)+
            )+]
        }
    };
}

macro_rules! constants {
    ($($group:ident { $($name:ident = $value:expr,)+ })+) => {
        fn values() -> Vec<Fact> {
            use rdma_sys::*;
            vec![$($((stringify!($name), $value, number($group::$name)),)+)+]
        }
    };
}

include!("../../../src/verbs/abi.rs");

/// rdma-sys gives some constants as integers, and wraps others.
fn number<T>(constant: T) -> usize {
    assert_eq!(size_of::<T>(), size_of::<u32>());
    // SAFETY: each is a C enum of this size.
    unsafe { transmute_copy::<T, u32>(&constant) as usize }
}

fn main() -> ExitCode {
    use rdma_sys::ibv_send_wr;
    // Two fields of a send serve for datagrams too.
    let shared = vec![
        ("ah", offset_of!(SendWr, remote_addr), offset_of!(ibv_send_wr, wr.ud.ah)),
        ("remote_qpn", offset_of!(SendWr, rkey), offset_of!(ibv_send_wr, wr.ud.remote_qpn)),
    ];
    let facts = [layouts(), values(), shared].concat();
    let wrong: Vec<_> = facts.iter().filter(|(_, ours, theirs)| ours != theirs).collect();
    for (what, ours, theirs) in &wrong {
        println!("{what}: Weft has {ours}, and the header {theirs}");
    }
    println!("{} of {} sizes, offsets and constants agree", facts.len() - wrong.len(), facts.len());
    if wrong.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
