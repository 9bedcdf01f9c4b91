use crate::harness::isolated;

#[path = "../../examples/own_backend.rs"]
mod own_backend;
#[path = "../../examples/worker_pool.rs"]
mod worker_pool;

#[test]
fn the_worker_pool_sorts_every_list() {
    if let Some(output) = isolated(|| worker_pool::main().unwrap()) {
        assert!(output.contains("3 workers sorted 16 lists"), "{output}");
    }
}

#[test]
fn an_outside_backend_conforms_and_carries_mpi() {
    if let Some(output) = isolated(|| own_backend::main().unwrap()) {
        assert!(output.contains("rank 0 heard from rank 2 over unix"), "{output}");
    }
}
