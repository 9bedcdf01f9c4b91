//! Solves the heat equation on a plate whose top edge is hot. Each rank has a strip of rows, and in
//! each step sends its edge rows to its neighbours while it works on the inner ones. Rank 0 checks
//! the result against a serial solution.
//!
//! Run it with `weft run -n 4 target/debug/examples/halo`.

use weft::mpi::{Communicator, Mpi, Rank, Result};

const ROWS: usize = 61;
const COLUMNS: usize = 32;
const STEPS: usize = 200;
const DOWNWARD: u32 = 0;
const UPWARD: u32 = 1;

type Row = [f64; COLUMNS];

/// What lies beyond the plate's first and last rows. Its sides are held at zero.
const TOP: Row = [100.0; COLUMNS];
const BOTTOM: Row = [0.0; COLUMNS];

/// One explicit step for one row.
fn advance(above: &Row, row: &Row, below: &Row) -> Row {
    let mut next = [0.0; COLUMNS];
    for at in 1..COLUMNS - 1 {
        let around = above[at] + below[at] + row[at - 1] + row[at + 1];
        next[at] = row[at] + 0.2 * (around - 4.0 * row[at]);
    }
    next
}

fn solve_serially() -> Vec<Row> {
    let mut plate = vec![[0.0; COLUMNS]; ROWS];
    for _ in 0..STEPS {
        let bordered = [&[TOP], &plate[..], &[BOTTOM]].concat();
        plate = bordered.windows(3).map(|rows| advance(&rows[0], &rows[1], &rows[2])).collect();
    }
    plate
}

/// Gives this rank's strip.
fn solve(world: &Communicator) -> Result<Vec<Row>> {
    // Ranks beyond the number of rows have nothing to do.
    let (rank, ranks) = (world.rank() as usize, ROWS.min(world.size() as usize));
    if rank >= ranks {
        return Ok(Vec::new());
    }
    // A message to or from the null rank does nothing, so the plate's edges need no special case.
    let up = if rank > 0 { Rank::from(rank - 1) } else { Rank::NULL };
    let down = if rank + 1 < ranks { Rank::from(rank + 1) } else { Rank::NULL };
    let last = ROWS * (rank + 1) / ranks - ROWS * rank / ranks - 1;
    let (mut strip, mut above, mut below) = (vec![[0.0; COLUMNS]; last + 1], TOP, BOTTOM);
    let mut next = strip.clone();
    for _ in 0..STEPS {
        world.scope(|scope| {
            scope.irecv(&mut above, up, DOWNWARD)?;
            scope.irecv(&mut below, down, UPWARD)?;
            scope.isend(&strip[last], down, DOWNWARD)?;
            scope.isend(&strip[0], up, UPWARD)?;
            for (row, rows) in next[1..].iter_mut().zip(strip.windows(3)) {
                *row = advance(&rows[0], &rows[1], &rows[2]);
            }
            Ok(())
        })?;
        for edge in [0, last] {
            let before = edge.checked_sub(1).map_or(&above, |at| &strip[at]);
            next[edge] = advance(before, &strip[edge], strip.get(edge + 1).unwrap_or(&below));
        }
        std::mem::swap(&mut strip, &mut next);
    }
    Ok(strip)
}

/// Solves it, and checks that every bit is the serial solution's.
pub fn main() -> Result<()> {
    Mpi::run(|world| {
        if let Some((plate, _)) = world.gatherv(&solve(world)?, 0)? {
            assert!(plate == solve_serially(), "the serial solution differs");
            let mean = plate.as_flattened().iter().sum::<f64>() / (ROWS * COLUMNS) as f64;
            println!("the mean temperature is {mean:.4}, as in the serial solution");
        }
        Ok(())
    })
}
