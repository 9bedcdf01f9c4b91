//! Run with `weft run -n 4 target/debug/examples/hello`.

use weft::mpi::{Mpi, Rank, Result};

/// Every other rank greets rank 0.
pub fn main() -> Result<()> {
    let mpi = Mpi::init()?;
    let world = mpi.world();
    if world.rank() != 0 {
        return world.send(&vec![1.5; world.rank() as usize], 0, 7);
    }
    println!("rank 0 of {} is listening", world.size());
    for _ in 1..world.size() {
        let (values, status) = world.recv_vec::<f64>(Rank::ANY, 7)?;
        println!("rank {} sent {values:?}", status.source);
    }
    Ok(())
}
