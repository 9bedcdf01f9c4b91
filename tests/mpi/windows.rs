//! Windows, with threads as ranks.

use weft::datatype::{Datatype, Primitive};
use weft::mpi::{ErrorClass, Mpi, Target, View, Window, ops};

#[test]
fn a_vector_comes_back_with_what_the_others_wrote() {
    Mpi::threads(2, |world| {
        let (other, window) = (1 - world.rank(), Window::create(world, vec![0u32; 50_000])?);
        let thirds = Datatype::vector(2, 1, 3, Primitive::Uint32.datatype())?;
        assert_eq!(window.put(&1u32, (other, 0)).unwrap_err().class(), ErrorClass::RmaSync);
        window.fence()?;
        window.put(&View::strided([7u32, 0, 8], 2, 1, 2)?, Target::typed(other, 1, 1, &thirds))?;
        window.iput(vec![9u32; 40_000], (other, 10_000))?.wait()?;
        window.fence()?;
        let mut own = [0u32; 2];
        window.load(&mut own, 0)?;
        assert_eq!(own, [0, 7]);
        window.store(&3u32, 5)?;
        world.barrier()?;
        window.lock(other)?;
        assert_eq!(window.get_accumulate(&[1, 1], (other, 0), ops::Sum)?, [0, 7]);
        assert_eq!(window.compare_and_swap(5, 6, (other, 4))?, 8);
        assert_eq!(window.compare_and_swap(8, 6, (other, 4))?, 8);
        assert_eq!((window.swap(2, (other, 2))?, window.fetch((other, 2))?), (0, 2));
        assert_eq!(window.iget(vec![0u32; 40_000], (other, 10_000))?.wait()?.0, [9; 40_000]);
        window.iaccumulate(vec![2, 3], (other, 6), ops::Sum)?.wait()?;
        let ([_, earlier], _) = window.iget_accumulate(vec![5, 5], (other, 6), ops::Sum)?.wait()?;
        assert_eq!((earlier, window.fetch((other, 7))?), (vec![2, 3], 8));
        assert_eq!(window.put(&1u32, (other, 50_000)).unwrap_err().class(), ErrorClass::RmaRange);
        window.unlock(other)?;
        assert_eq!(window.free()?[..6], [1, 8, 2, 0, 6, 3]);
        Ok(())
    })
    .unwrap();
}

#[test]
fn attached_memory_is_reached_by_its_address() {
    Mpi::threads(2, |world| {
        let (other, mut window) = (1 - world.rank(), Window::<f64>::dynamic(world)?);
        let own = window.attach(vec![1.0; 2])?;
        let theirs = world.allgather(&[own])?[other as usize];
        window.post(world.group())?;
        window.start(world.group())?;
        window.accumulate(&[0.5], (other, theirs + 8), ops::Sum)?;
        window.complete()?;
        window.wait()?;
        assert_eq!(window.detach(own)?, [1.0, 1.5]);
        window.free().map(drop)
    })
    .unwrap();
}
