//! Blocking calls, matching and bad input.

use weft::datatype::{Datatype, Primitive};
use weft::mpi::{ErrorClass, Mpi, Rank, Status, Tag, View};
use weft::zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::harness::{LARGE, class, in_time, job, pattern};

#[test]
fn every_mode_carries_every_size_and_writes_no_further() {
    job(2, |world| {
        let near_powers =
            (0..=21).flat_map(|power| [-1, 0, 1].map(|by| ((1 << power) + by) as usize));
        for (index, len) in (0..70).chain(near_powers).enumerate() {
            for mode in 0..4 {
                let data = pattern(len, index + mode);
                if world.rank() == index as u32 % 2 {
                    let to = 1 - world.rank();
                    match mode {
                        0 => world.send(&data, to, mode)?,
                        1 => world.ssend(&data, to, mode)?,
                        2 => world.bsend(&data, to, mode)?,
                        _ => world.barrier().and_then(|()| world.rsend(&data, to, mode))?,
                    }
                    continue;
                }
                let request = world.irecv(vec![255u8; len + 9], Rank::ANY, mode)?;
                if mode == 3 {
                    world.barrier()?;
                }
                let (buffer, status) = request.wait()?;
                assert_eq!((status.bytes, status.tag), (len as u64, mode.into()));
                assert!(buffer[..len] == data && buffer[len..] == [255; 9], "{len} in mode {mode}");
            }
        }
        Ok(())
    });
}

#[test]
fn structs_strings_and_views_arrive() {
    #[derive(Debug, PartialEq, FromBytes, IntoBytes, Immutable)]
    #[zerocopy(crate = "weft::zerocopy")]
    #[repr(C)]
    struct Particle {
        position: [f64; 2],
        id: u64,
    }
    job(2, |world| {
        let particle = Particle { position: [1.5, -2.0], id: 7 };
        let numbers: Vec<u32> = (0..300_000).collect();
        if world.rank() == 0 {
            world.send(&particle, 1, 0)?;
            world.send("text", 1, 0)?;
            let backwards = Datatype::vector(3, 1, -2, Primitive::Uint32.datatype())?;
            world.send(&View::with_origin(&numbers, 16, 1, &backwards)?, 1, 0)?;
            return world.send(&View::strided(&numbers, 100_000, 1, 3)?, 1, 0);
        }
        assert_eq!(world.recv_value::<Particle>(0, 0)?.0, particle);
        assert_eq!(world.recv_vec::<u8>(0, 0)?.0, b"text");
        assert_eq!(world.recv_vec::<u32>(0, 0)?.0, [4, 2, 0]);
        let mut spread = vec![1u32; 200_000];
        world.recv(&mut View::strided(&mut spread, 100_000, 1, 2)?, 0, 0)?;
        assert!(spread.chunks(2).zip(0..).all(|(pair, index)| pair == [index * 3, 1]));
        Ok(())
    });
}

#[test]
fn wildcards_keep_each_senders_order_across_protocols() {
    job(4, |world| {
        let len = |index: usize| [4, 20_000, 0, 9000, 300][index % 5];
        if world.rank() != 0 {
            let messages: Vec<_> = (0..400).map(|index| pattern(len(index), index)).collect();
            return world.scope(|scope| {
                (0..400).try_for_each(|index| scope.isend(&messages[index], 0, index).map(drop))
            });
        }
        assert_eq!(world.probe(2, 399)?.bytes, 300);
        let mut next = [0; 4];
        for _ in 0..1200 {
            let (data, status) = world.recv_vec::<u8>(Rank::ANY, Tag::ANY)?;
            let index = &mut next[status.source.get().unwrap() as usize];
            assert_eq!(status.tag, *index as u32);
            assert!(data == pattern(len(*index), *index));
            *index += 1;
        }
        assert_eq!(world.iprobe(Rank::ANY, Tag::ANY)?, None);
        Ok(())
    });
}

#[test]
fn receives_match_in_the_order_they_were_posted() {
    job(1, |world| {
        let pattern = |index: u32| {
            let from = if index.is_multiple_of(2) { Rank::ANY } else { 0.into() };
            (from, if index.is_multiple_of(3) { Tag::ANY } else { 5.into() })
        };
        let post = |index| world.irecv(0u32, pattern(index).0, pattern(index).1);
        let requests = (0..200).map(post).collect::<Result<Vec<_>, _>>()?;
        (0..200u32).try_for_each(|value| world.send(&value, 0, 5))?;
        for (request, expected) in requests.into_iter().zip(0..) {
            assert_eq!(request.wait()?.0, expected);
        }
        Ok(())
    });
}

#[test]
fn a_ring_of_more_ranks_than_cores_turns() {
    let cores = std::thread::available_parallelism().unwrap().get() as u32;
    job((cores + 7).min(64), |world| {
        let (rank, size) = (world.rank(), world.size());
        let (right, left) = ((rank + 1) % size, (rank + size - 1) % size);
        for len in [3, 100_000] {
            let mut data = pattern(len, rank as usize);
            for _ in 0..size {
                world.sendrecv_replace(&mut data, (right, 1), (left, 1))?;
            }
            assert!(data == pattern(len, rank as usize));
        }
        Ok(())
    });
}

#[test]
fn a_rank_sends_to_itself_and_to_nobody() {
    job(2, |world| {
        let me = world.rank();
        for len in [0, 5, LARGE] {
            let (data, mut copy) = (pattern(len, 1), vec![0u8; len]);
            assert_eq!(world.sendrecv(&data, (me, 0), &mut copy, (me, 0))?.source, me);
            assert!(copy == data);
            assert_eq!(
                world.sendrecv(&data, (Rank::NULL, 0), &mut copy, (Rank::NULL, 0))?,
                Status::NULL
            );
            world.ssend(&data, Rank::NULL, 0)?;
            world.bsend(&data, Rank::NULL, 0)?;
        }
        assert_eq!(world.recv_value::<u8>(Rank::NULL, 0)?, (0, Status::NULL));
        assert_eq!(world.recv_vec::<u8>(Rank::NULL, 0)?, (vec![], Status::NULL));
        assert_eq!(world.irecv(9, Rank::NULL, 0)?.wait()?, (9, Status::NULL));
        assert_eq!(world.iprobe(Rank::NULL, 0)?, Some(Status::NULL));
        Ok(())
    });
}

#[test]
fn truncation_fills_the_buffer_and_no_more() {
    job(2, |world| {
        for (sent, room) in [(9, 5), (9, 0), (LARGE, 0), (LARGE, 7), (LARGE, LARGE - 1)] {
            for to in [0, 1] {
                let request = (world.rank() == 0).then(|| world.isend(pattern(sent, 0), to, 0));
                if world.rank() == to {
                    let mut buffer = vec![255u8; room + 8];
                    assert_eq!(class(world.recv(&mut buffer[..room], 0, 0)), ErrorClass::Truncate);
                    assert!(buffer[..room] == pattern(room, 0) && buffer[room..] == [255; 8]);
                }
                request.transpose()?.map(|request| request.wait()).transpose()?;
            }
        }
        Ok(())
    });
}

#[test]
fn a_matched_message_is_hidden_from_other_receives() {
    job(2, |world| {
        if world.rank() == 0 {
            let send = |seed| world.issend(pattern(LARGE, seed), 1, 0);
            let requests = (0..4).map(send).collect::<Result<Vec<_>, _>>()?;
            return weft::mpi::wait_all(&requests).map(drop);
        }
        let (first, second, third) =
            (world.mprobe(0, 0)?, world.mprobe(0, 0)?, world.mprobe(0, 0)?);
        assert_eq!(first.status().count::<u32>(), LARGE / 4);
        assert!(world.recv_vec::<u8>(0, 0)?.0 == pattern(LARGE, 3));
        assert!(world.improbe(0, 0)?.is_none());
        drop(third);
        let (mut buffer, _) = second.irecv(vec![0u8; LARGE])?.wait()?;
        assert!(buffer == pattern(LARGE, 1));
        world.scope(|scope| scope.imrecv(&mut buffer, first).map(drop))?;
        assert!(buffer == pattern(LARGE, 0));
        Ok(())
    });
}

#[test]
fn bad_input_gets_its_class() {
    job(1, |world| {
        for rank in [1.into(), (-1).into(), usize::MAX.into(), Rank::ANY] {
            assert_eq!(class(world.send(&0, rank, 0)), ErrorClass::Rank);
            assert_eq!(class(world.backend_to(rank)), ErrorClass::Rank);
            assert_eq!(class(world.broadcast(&mut 0, rank)), ErrorClass::Root);
            assert_eq!(class(world.gatherv(&[0], rank)), ErrorClass::Root);
        }
        for tag in [(-1).into(), (1u32 << 31).into(), Tag::ANY] {
            assert_eq!(class(world.send(&0, 0, tag)), ErrorClass::Tag);
        }
        assert_eq!(class(world.recv(&mut 0, 1, 0)), ErrorClass::Rank);
        assert_eq!(class(world.probe(0, -1)), ErrorClass::Tag);
        assert_eq!(class(world.sendrecv(&0, (0, 0), &mut 0, (1, 0))), ErrorClass::Rank);
        assert_eq!(world.iprobe(0, 0)?, None);
        assert_eq!(world.isend(vec![1, 2], 9, 0).unwrap_err().buffer, [1, 2]);

        (0..3).try_for_each(|_| world.send(&[0u8; 3], 0, Tag::MAX))?;
        assert_eq!(class(world.recv_value::<u32>(0, Tag::MAX)), ErrorClass::Type);
        assert_eq!(class(world.recv_vec::<u16>(0, Tag::MAX)), ErrorClass::Type);
        assert_eq!(class(world.recv_vec::<()>(0, Tag::MAX)), ErrorClass::Type);

        let (four, int) = ([0; 4], Primitive::Int32.datatype());
        assert_eq!(class(View::new(&four, 5, int)), ErrorClass::Count);
        assert_eq!(class(View::new(&four, usize::MAX, int)), ErrorClass::Count);
        assert_eq!(class(View::with_origin(&four, usize::MAX, 1, int)), ErrorClass::Count);
        assert_eq!(class(View::strided(&four, 2, 1, 4)), ErrorClass::Count);
        assert_eq!(class(View::new(View::strided(&four, 2, 1, 2)?, 1, int)), ErrorClass::Buffer);
        Ok(())
    });
}

#[test]
fn buffered_sends_keep_to_their_limit() {
    let limited = |_| Mpi::builder().buffered_limit(LARGE as u64);
    let job = move || {
        Mpi::threads_with(1, limited, |world| {
            world.bsend(&pattern(LARGE, 0), 0, 0)?;
            assert_eq!(class(world.bsend(&1u8, 0, 0)), ErrorClass::Buffer);
            assert!(world.recv_vec::<u8>(0, 0)?.0 == pattern(LARGE, 0));
            world.bsend(&1u8, 0, 0)
        })
    };
    in_time(job).unwrap();
}

#[test]
fn an_error_handler_may_call_mpi_again() {
    job(2, |world| {
        world.set_error_handler(|comm, error| {
            assert!(comm.send(&0, 0, -1).is_err());
            comm.send(&format!("{:?}", error.class()), 1 - comm.rank(), 5).unwrap();
        });
        let other = 1 - world.rank();
        assert_eq!(class(world.send(&0, 7, 0)), ErrorClass::Rank);
        assert_eq!(world.recv_vec::<u8>(other, 5)?.0, b"Rank");
        let short = world.irecv(0u8, other, 0)?;
        world.send(&0u64, other, 0)?;
        assert_eq!(class(short.wait()), ErrorClass::Truncate);
        assert_eq!(world.recv_vec::<u8>(other, 5)?.0, b"Truncate");

        let copy = world.duplicate()?;
        world.clear_error_handler();
        assert!(world.send(&0, 7, 0).is_err() && copy.broadcast(&mut 0, 7).is_err());
        assert_eq!(copy.recv_vec::<u8>(other, 5)?.0, b"Root");
        assert_eq!(world.iprobe(other, 5)?, None);
        Ok(())
    });
}

#[test]
fn a_view_whose_clone_is_shorter_is_refused() {
    #[derive(FromBytes, IntoBytes, Immutable, zerocopy::KnownLayout)]
    #[repr(C)]
    struct Shrinking([u8]);
    fn boxed(len: usize) -> Box<Shrinking> {
        zerocopy::FromZeros::new_box_zeroed_with_elems(len).unwrap()
    }
    impl Clone for Box<Shrinking> {
        fn clone(&self) -> Self {
            boxed(1)
        }
    }
    job(1, |world| {
        let view = View::new(boxed(64), 64, Primitive::Byte.datatype())?;
        let overrun = std::panic::AssertUnwindSafe(|| world.send(&view.clone(), 0, 0));
        assert!(std::panic::catch_unwind(overrun).is_err(), "it read past the clone's end");
        Ok(())
    });
}
