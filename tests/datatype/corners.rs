//! Known values, limits and bad input.

use std::ptr;

use weft::datatype::Primitive::{self, Byte, Char, Double, Int};
use weft::datatype::{
    Constructor, DarrayDimension, Datatype, Distribution, Error, ErrorClass, MAX_DEPTH, Order,
    Sink, Source, SubarrayDimension,
};

fn bounds(datatype: &Datatype) -> (u64, i64, i64) {
    (datatype.size(), datatype.lower_bound(), datatype.extent())
}

fn two_fields(first: &Datatype, second: &Datatype, at: i64) -> Result<Datatype, Error> {
    Datatype::structure(&[1, 1], &[0, at], &[first.clone(), second.clone()])
}

fn class<T: std::fmt::Debug>(result: Result<T, Error>) -> ErrorClass {
    result.unwrap_err().class()
}

#[test]
fn pairs_are_laid_out_like_c_structs() {
    for (pair, size, extent, runs) in [
        (Primitive::FloatInt, 8, 8, &[(0, 8)][..]),
        (Primitive::DoubleInt, 12, 16, &[(0, 12)]),
        (Primitive::LongInt, 12, 16, &[(0, 12)]),
        (Primitive::ShortInt, 6, 8, &[(0, 2), (4, 4)]),
        (Primitive::LongDoubleInt, 20, 32, &[(0, 20)]),
        (Primitive::TwoDoublePrecision, 16, 16, &[(0, 16)]),
    ] {
        let datatype = pair.datatype();
        assert_eq!(bounds(datatype), (size, 0, extent), "{pair:?}");
        assert_eq!(datatype.runs(0..size).unwrap().collect::<Vec<_>>(), runs);
        assert_eq!(datatype.elements_in(3 * size), Some(6));
    }
}

#[test]
fn sized_fortran_types_have_the_size_in_their_name() {
    let sized =
        Primitive::ALL.iter().filter(|&&it| it != Primitive::Float16).filter_map(|primitive| {
            let stem = primitive.name().trim_end_matches(|c: char| c.is_ascii_digit());
            Some((primitive, primitive.name()[stem.len()..].parse::<u64>().ok()?))
        });
    assert_eq!(sized.clone().count(), 18);
    for (primitive, size) in sized {
        assert_eq!(bounds(primitive.datatype()), (size, 0, size as i64), "{primitive:?}");
    }
}

#[test]
fn explicit_bounds_stick_and_stop_padding() {
    let padded = two_fields(Double.datatype(), Char.datatype(), 8).unwrap();
    assert_eq!(bounds(&padded), (9, 0, 16));
    let marked = Datatype::resized(-3, 9, Int.datatype()).unwrap();
    assert_eq!(bounds(&Datatype::contiguous(2, &marked).unwrap()), (8, -3, 18));
    assert_eq!(bounds(&two_fields(&marked, Double.datatype(), 100).unwrap()), (12, -3, 9));
}

#[test]
fn a_type_remembers_arguments_that_have_no_effect() {
    let datatype = Datatype::indexed(&[0, 2], &[i64::MAX, 3], Int.datatype()).unwrap();
    let Constructor::Indexed { blocks, inner } = datatype.constructor() else {
        panic!("{datatype:?} is not indexed");
    };
    let blocks: Vec<_> = blocks.iter().map(|block| (block.length, block.displacement)).collect();
    assert_eq!(blocks, [(0, i64::MAX), (2, 3)]);
    assert!(matches!(inner.constructor(), Constructor::Primitive(Int)));
    assert_eq!(bounds(&datatype), (8, 12, 8));
}

#[test]
fn a_huge_struct_without_gaps_is_one_run() {
    let mebibyte = Datatype::contiguous(1 << 20, Byte.datatype()).unwrap();
    let types = [mebibyte, Datatype::primitive(Byte)];
    let huge = Datatype::structure(&[4096, 3], &[0, 1 << 32], &types).unwrap();
    // SAFETY: it is never read.
    let source = unsafe { Source::typed(ptr::dangling(), 1, &huge) }.unwrap();
    assert_eq!((source.contiguous(), source.len()), (Some(ptr::dangling()), (1 << 32) + 3));
}

#[test]
fn cost_follows_the_description_and_not_the_data() {
    // Each level names the one below twice, which makes 2^50 separate bytes.
    let mut doubled = Datatype::primitive(Byte);
    for _ in 0..50 {
        doubled = two_fields(&doubled, &doubled, doubled.extent() + 1).unwrap();
    }
    let strided = Datatype::vector(1 << 50, 1, 2, Byte.datatype()).unwrap();
    for datatype in [doubled, strided] {
        let last = (1 << 50) - 1;
        let runs: Vec<_> = datatype.runs(last - 1..last + 1).unwrap().collect();
        assert_eq!(runs, [(2 * last as i64 - 2, 1), (2 * last as i64, 1)]);
        assert_eq!(datatype.elements_in(last), Some(last));
    }
}

#[test]
fn the_deepest_type_needs_little_stack() {
    let deepest = || {
        let mut datatype = Datatype::primitive(Byte);
        for level in 1..=MAX_DEPTH {
            datatype = two_fields(&datatype, Byte.datatype(), 2 * i64::from(level)).unwrap();
        }
        assert_eq!(class(Datatype::dup(&datatype)), ErrorClass::Type);
        let memory: Vec<u8> = (0..datatype.extent()).map(|at| (at % 251) as u8).collect();
        let mut packed = vec![0; datatype.size() as usize];
        datatype.pack(1, &memory, 0, &mut packed).unwrap();
        assert!(packed.iter().eq(memory.iter().step_by(2)));
        assert_eq!(datatype.elements_in(1), Some(1));
        assert!(format!("{datatype:?}").len() < 100);
    };
    std::thread::Builder::new().stack_size(128 << 10).spawn(deepest).unwrap().join().unwrap();
}

#[test]
fn overflow_is_refused() {
    let double = Double.datatype();
    let wide = Datatype::resized(0, 1 << 62, double).unwrap();
    let whole = SubarrayDimension { size: 1 << 32, subsize: 1, start: 0 };
    for result in [
        Datatype::contiguous(1 << 60, double),
        Datatype::contiguous(3, &wide),
        Datatype::vector(2, 1, i64::MAX, double),
        Datatype::hvector(1 << 60, 1, 0, double),
        Datatype::hindexed(&[1], &[i64::MAX - 7], double),
        Datatype::hindexed_block(1, &[i64::MIN, 0], double),
        Datatype::resized(1, i64::MAX, double),
        Datatype::subarray(&[whole; 2], Order::C, double),
    ] {
        assert_eq!(class(result), ErrorClass::Count);
    }
    for (count, datatype) in [(1 << 60, double), (u64::MAX, double), (3, &wide)] {
        // SAFETY: it is never read.
        let source = unsafe { Source::typed(ptr::null(), count, datatype) };
        assert_eq!(class(source), ErrorClass::Count);
    }
    assert_eq!(class(wide.runs(0..17)), ErrorClass::Count);
    assert_eq!(double.bytes_of_elements(1 << 60), None);
    assert_eq!(bounds(&Datatype::vector(1, 2, i64::MAX, double).unwrap()), (16, 0, 16));
}

/// Whatever the constructors accept must compile and be walked without overflow.
#[test]
fn extreme_arguments_never_panic() {
    let counts = [0, 1, 2, 17, 1 << 31, 1 << 62, u64::MAX];
    let distances = [0, 1, -1, 1 << 31, -1 << 61, 1 << 62, i64::MIN, i64::MAX];
    let grow = |inner: &Datatype| {
        let pairs = counts.iter().flat_map(|&count| distances.map(|distance| (count, distance)));
        let made = pairs.flat_map(|(count, distance)| {
            let block = Some(distance as u64);
            let cyclic = DarrayDimension {
                size: count,
                distribution: Distribution::Cyclic,
                block,
                processes: 2,
            };
            [
                Datatype::vector(count, 2, distance, inner),
                Datatype::hindexed(&[1, count], &[distance, 0], inner),
                Datatype::resized(count as i64, distance, inner),
                Datatype::darray(2, 1, &[cyclic], Order::C, inner),
            ]
        });
        made.flatten().collect::<Vec<_>>()
    };
    for datatype in grow(Byte.datatype()).iter().flat_map(grow) {
        let (size, data) = (datatype.size(), datatype.span(1).unwrap());
        let tail: Vec<_> = datatype.runs(size.saturating_sub(40)..size).unwrap().collect();
        assert_eq!(tail.iter().map(|run| run.1).sum::<u64>(), size.min(40));
        assert!(tail.iter().all(|&(at, len)| data.start <= at && at + len as i64 <= data.end));
    }
}

#[test]
fn inconsistent_arguments_are_refused() {
    let int = Int.datatype();
    let part = |subsize, start| {
        Datatype::subarray(&[SubarrayDimension { size: 4, subsize, start }], Order::C, int)
    };
    let share = |size, rank, block, processes| {
        let dimension =
            DarrayDimension { size: 10, distribution: Distribution::Block, block, processes };
        Datatype::darray(size, rank, &[dimension], Order::C, int)
    };
    assert!(part(2, 2).is_ok() && share(2, 1, Some(5), 2).is_ok());
    for result in [
        Datatype::indexed(&[1, 2], &[0], int),
        Datatype::structure(&[1], &[0], &[]),
        Datatype::subarray(&[], Order::C, int),
        part(5, 0),
        part(2, 3),
        part(2, u64::MAX),
        share(2, 2, None, 2),
        share(3, 0, None, 2),
        share(0, 0, None, 0),
        share(2, 0, Some(0), 2),
        share(2, 0, Some(4), 2),
    ] {
        assert_eq!(class(result), ErrorClass::Arg);
    }
}

#[test]
fn slices_must_hold_the_true_bounds() {
    let backward = Datatype::vector(3, 1, -2, Byte.datatype()).unwrap();
    let (mut memory, mut packed) = (*b"abcde", [0; 4]);
    assert_eq!(backward.pack(1, &memory, 4, &mut packed), Ok(3));
    assert_eq!(&packed, b"eca\0");
    for (count, origin) in [(1, 3), (1, 5), (1, usize::MAX), (2, 4)] {
        let result = backward.unpack(count, &mut memory, origin, b"xxxxxx");
        assert!(matches!(result, Err(Error::OutOfBounds { .. })), "{result:?}");
    }
    assert_eq!(
        backward.unpack(1, &mut memory, 4, b"xx"),
        Err(Error::PackedTooShort { needed: 3, len: 2 })
    );
    assert_eq!(&memory, b"abcde");
    assert_eq!(backward.unpack(1, &mut memory, 4, b"321"), Ok(3));
    assert_eq!(&memory, b"1b2d3");
}

#[test]
fn every_run_length_is_copied_exactly() {
    let memory: Vec<u8> = (0..=250).cycle().take(20_000).collect();
    for len in 1..300 {
        let rows = Datatype::vector(37, len as u64, len as i64 + 1, Byte.datatype()).unwrap();
        let mut packed = vec![0; 37 * len];
        rows.pack(1, &memory, 0, &mut packed).unwrap();
        assert!(packed.chunks(len).eq(memory.chunks(len + 1).take(37).map(|row| &row[..len])));
        let mut back = vec![255; 37 * (len + 1)];
        rows.unpack(1, &mut back, 0, &packed).unwrap();
        let expected = packed.chunks(len).flat_map(|row| row.iter().chain(&[255]));
        assert!(back.iter().eq(expected), "{len} bytes");
    }
}

#[test]
fn displacements_from_null_are_addresses() {
    let (a, b) = (Box::new(*b"heap"), *b"stack");
    let addresses = [a.as_ptr(), b.as_ptr()].map(|at| at.expose_provenance() as i64);
    let both = Datatype::hindexed(&[4, 5], &addresses, Byte.datatype()).unwrap();
    let mut packed = [0; 9];
    // SAFETY: the type names just the bytes of `a` and `b`.
    unsafe { Source::typed(ptr::null(), 1, &both) }.unwrap().read(0, &mut packed);
    assert_eq!(&packed, b"heapstack");
}

#[test]
#[should_panic(expected = "reach past the end")]
fn a_range_past_the_end_is_caught() {
    Sink::empty().write(u64::MAX, &[1]);
}

#[test]
fn a_type_without_data_counts_only_an_empty_message() {
    let empty = Datatype::contiguous(0, Int.datatype()).unwrap();
    assert_eq!((empty.count_in(0), empty.elements_in(0)), (Some(0), Some(0)));
    assert_eq!((empty.count_in(4), empty.elements_in(4)), (None, None));
    assert_eq!(class(empty.runs(0..1)), ErrorClass::Type);
}

#[test]
fn narrowed_columns_transpose_a_matrix() {
    const SIDE: usize = 101;
    let column = Datatype::vector(SIDE as u64, 1, SIDE as i64, Byte.datatype()).unwrap();
    let narrow = Datatype::resized(0, 1, &column).unwrap();
    let matrix: Vec<u8> = (0..=250).cycle().take(SIDE * SIDE).collect();
    let transposed: Vec<u8> =
        (0..SIDE * SIDE).map(|i| matrix[i % SIDE * SIDE + i / SIDE]).collect();
    let (mut packed, mut unpacked) = (vec![0; SIDE * SIDE], vec![0; SIDE * SIDE]);
    narrow.pack(SIDE as u64, &matrix, 0, &mut packed).unwrap();
    assert_eq!(packed, transposed);
    // Both sides are scattered, and longer than the scratch space between them.
    // SAFETY: the columns cover just the two vectors, which outlive the copy.
    unsafe {
        let source = Source::typed(matrix.as_ptr(), SIDE as u64, &narrow).unwrap();
        Sink::typed(unpacked.as_mut_ptr(), SIDE as u64, &narrow).unwrap().copy_from(&source);
    }
    assert_eq!(unpacked, matrix);
}
