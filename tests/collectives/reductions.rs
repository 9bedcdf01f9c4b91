//! The reducing collectives.

use std::ops::Range;

use weft::datatype::Primitive;
use weft::mpi::Communicator;
use weft::mpi::raw::{self, Collective, Op, Operands, Operation};

use crate::harness::Layout::{self, Dense, Spaced};
use crate::harness::{Buffer, GAP, at_every_size, job};

/// The count, the layout, whether to work in place, and whether the operation is the user's.
type Case = (usize, Layout, bool, bool);

/// The three bits of a variant give the rest of a case.
pub const VARIANTS: &[u8] = &[0, 1, 2, 3, 4, 5, 6, 7];

fn cases(counts: &[usize], variants: &[u8]) -> impl Iterator<Item = Case> {
    let variant = |count, n: u8| (count, [Dense, Spaced][usize::from(n & 1)], n & 2 > 0, n & 4 > 0);
    counts.iter().flat_map(move |&count| variants.iter().map(move |&n| variant(count, n)))
}

/// Long enough to be cut in halves, which are uneven.
const LONG: usize = 8195;

/// Composes two maps `x -> a x + b` of 16-bit numbers. It is associative, and does not commute.
fn compose(f: u32, g: u32) -> u32 {
    ((f >> 16) * (g >> 16)) << 16 | ((f >> 16) * (g & 0xffff) + (f & 0xffff)) & 0xffff
}

fn operand(rank: u32, index: usize) -> u32 {
    (rank + 1).wrapping_mul(0x9e37_79b9).wrapping_add(index as u32).wrapping_mul(0x85eb_ca6b)
        | 1 << 16
}

/// Runs a reduction, whose result here is these items of the first `ranks` ranks'. With 0 ranks it
/// is not written.
fn check(
    world: &Communicator,
    (count, layout, in_place, user): Case,
    (ranks, items): (u32, Range<usize>),
    reduction: impl Fn(Operands<'_>, Op<'_>) -> weft::mpi::Result<()>,
) {
    let function = move |left: *const u8, right: *mut u8, count: u64| {
        for item in 0..count as usize {
            let at = if matches!(layout, Dense) { item } else { 3 * item + 1 };
            // SAFETY: both hold `count` items in this layout.
            unsafe {
                let right = right.cast::<u32>().add(at);
                *right = compose(*left.cast::<u32>().add(at), *right);
            }
        }
    };
    let (op, formula): (_, fn(u32, u32) -> u32) = if user {
        (Op::User(&function), compose)
    } else {
        (Operation::Sum.into(), u32::wrapping_add)
    };
    let own: Vec<u32> = (0..count).map(|index| operand(world.rank(), index)).collect();
    let before = if in_place { own.clone() } else { vec![GAP; count] };
    let (send, receive) = (Buffer::new(layout, own.clone()), Buffer::new(layout, before.clone()));
    reduction(receive.operands((!in_place).then_some(&send)), op).unwrap();

    let result = |index| (0..ranks).map(|rank| operand(rank, index)).reduce(formula);
    let wanted = |index| Some(items.start + index).filter(|item| items.contains(item));
    let expected: Vec<u32> =
        (0..count).map(|index| wanted(index).and_then(result).unwrap_or(before[index])).collect();
    let case = (count, layout, in_place, user);
    assert!(receive.values() == expected, "wrong result on {world:?} for {case:?}");
    assert!(send.values() == own, "the send buffer changed on {world:?} for {case:?}");
}

pub fn check_reduce(world: &Communicator, root: u32, counts: &[usize], variants: &[u8]) {
    let is_root = world.rank() == root;
    for (count, layout, in_place, user) in cases(counts, variants) {
        let wanted = (if is_root { world.size() } else { 0 }, 0..count);
        check(world, (count, layout, in_place && is_root, user), wanted, |operands, op| {
            raw::reduce(world, operands, op, root.into())
        });
    }
}

pub fn check_allreduce(world: &Communicator, counts: &[usize], variants: &[u8]) {
    for case in cases(counts, variants) {
        let wanted = (world.size(), 0..case.0);
        check(world, case, wanted, |operands, op| raw::allreduce(world, operands, op));
    }
}

pub fn check_scans(world: &Communicator, counts: &[usize], variants: &[u8]) {
    for case in cases(counts, variants) {
        let upto = |ranks| (ranks, 0..case.0);
        check(world, case, upto(world.rank() + 1), |operands, op| raw::scan(world, operands, op));
        check(world, case, upto(world.rank()), |operands, op| raw::exscan(world, operands, op));
    }
}

/// With equal shares of `share` items, and with shares of once, twice and no times that.
pub fn check_reduce_scatter(world: &Communicator, share: u64, variants: &[u8]) {
    for equal in [true, false] {
        let count = |rank| if equal { share } else { share * ((u64::from(rank) + 1) % 3) };
        let start = |rank| (0..rank).map(count).sum::<u64>() as usize;
        let counts: Vec<u64> = (0..world.size()).map(count).collect();
        for case in cases(&[start(world.size())], variants) {
            let wanted = (world.size(), start(world.rank())..start(world.rank() + 1));
            check(world, case, wanted, |operands, op| {
                Collective::ReduceScatter(operands, op, (!equal).then_some(&counts)).run(world)
            });
        }
    }
}

#[test]
fn reduces_to_every_root() {
    at_every_size(|world| {
        for root in 0..world.size() {
            let long = root == 1 && world.size() < 6;
            check_reduce(world, root, if long { &[0, 19, LONG] } else { &[0, 19] }, VARIANTS);
        }
    });
}

#[test]
fn allreduces() {
    at_every_size(|world| check_allreduce(world, &[0, 1, 19, LONG], VARIANTS));
}

#[test]
fn scans() {
    at_every_size(|world| {
        check_scans(world, if world.size() < 5 { &[0, 19, LONG] } else { &[0, 19] }, VARIANTS);
    });
}

#[test]
fn an_allreduce_gives_the_same_bits_everywhere() {
    let body = |world: &Communicator| {
        for (operation, count) in
            [Operation::Sum, Operation::Max].into_iter().flat_map(|op| [(op, 600), (op, LONG)])
        {
            // Floats whose sum depends on the bracketing, zeros of both signs, and different NaNs.
            let float = |index| match (index % 3, operand(world.rank(), index)) {
                (0, bits) => bits & 0x83ff_ffff | 0x4000_0000,
                (1, bits) => bits & 0x8000_0000,
                (_, bits) => bits | 0x7fc0_0000,
            };
            let mut floats: Vec<u32> = (0..count).map(float).collect();
            let (start, datatype) = (floats.as_mut_ptr().cast(), Primitive::Float.datatype());
            // SAFETY: the vector holds `count` floats.
            let operands = unsafe { Operands::new(None, start, count as u64, datatype) };
            raw::allreduce(world, operands, operation.into()).unwrap();
            let first = Buffer::dense(floats.clone());
            raw::bcast(world, first.sink(), 0.into()).unwrap();
            assert!(first.values() == floats);
        }
    };
    (2..=9).for_each(|size| job(size, body));
}

#[test]
fn a_users_operation_may_call_mpi() {
    job(3, |world| {
        let alone = world.split(Some(world.rank()), 0).unwrap().unwrap();
        let add = |left: *const u8, right: *mut u8, _| {
            alone.duplicate().unwrap();
            // SAFETY: both hold one word.
            let operands =
                unsafe { Operands::new(Some(left), right, 1, Primitive::Uint32.datatype()) };
            raw::reduce_local(operands, Operation::Sum.into()).unwrap();
        };
        let buffer = Buffer::dense([world.rank() + 1]);
        raw::allreduce(world, buffer.operands(None), Op::User(&add)).unwrap();
        assert_eq!(buffer.values(), [6]);
    });
}
