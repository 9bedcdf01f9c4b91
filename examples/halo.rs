//! Smooths a spike on a ring of cells that the ranks share. Each step sends the edge cells to the
//! neighbours while it works on the inner ones.

use weft::mpi::{Mpi, Result, ops};

const CELLS: usize = 50;
const RIGHTWARD: u32 = 0;
const LEFTWARD: u32 = 1;

fn main() -> Result<()> {
    Mpi::run(|world| {
        let (rank, size) = (world.rank(), world.size());
        let (left, right) = ((rank + size - 1) % size, (rank + 1) % size);
        let (mut cells, mut next) = (vec![0.0f64; CELLS], vec![0.0; CELLS]);
        if rank == 0 {
            cells[0] = 100.0;
        }
        for _ in 0..1000 {
            let (mut before, mut after) = (0.0, 0.0);
            world.scope(|scope| {
                scope.irecv(&mut before, left, RIGHTWARD)?;
                scope.irecv(&mut after, right, LEFTWARD)?;
                scope.isend(&cells[CELLS - 1], right, RIGHTWARD)?;
                scope.isend(&cells[0], left, LEFTWARD)?;
                for (cell, around) in next[1..].iter_mut().zip(cells.windows(3)) {
                    *cell = around.iter().sum::<f64>() / 3.0;
                }
                Ok(())
            })?;
            next[0] = (before + cells[0] + cells[1]) / 3.0;
            next[CELLS - 1] = (cells[CELLS - 2] + cells[CELLS - 1] + after) / 3.0;
            std::mem::swap(&mut cells, &mut next);
        }
        let total: f64 = world.allreduce_value(cells.iter().sum(), ops::Sum)?;
        if rank == 0 {
            println!("the spike has sunk to {:.3}, and the total is {total:.3}", cells[0]);
        }
        Ok(())
    })
}
