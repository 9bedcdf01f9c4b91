use crate::harness::{isolated, isolated_with};

#[path = "../../examples/own_backend.rs"]
mod own_backend;
#[path = "../../examples/rpc.rs"]
mod rpc;
#[path = "../../examples/worker_pool.rs"]
mod worker_pool;

#[test]
fn the_worker_pool_sorts_every_list() {
    if let Some(output) = isolated(|| worker_pool::main().unwrap()) {
        assert!(output.contains("3 workers sorted 16 lists"), "{output}");
    }
}

#[test]
fn an_outside_backend_conforms_and_carries_checked_mpi() {
    if let Some(output) = isolated_with(&[("WEFT_CHECK", "on")], || own_backend::main().unwrap()) {
        assert!(output.contains("rank 0 heard from rank 2 over unix"), "{output}");
    }
}

#[test]
fn the_rpc_service_answers_every_call_and_idles_under_two_percent() {
    if let Some(output) = isolated(|| rpc::main().unwrap()) {
        assert!(output.contains("answered 200 calls from 2 clients"), "{output}");
        let share = output.split_once("connected: ").and_then(|(_, rest)| rest.split_once('%'));
        assert!(share.is_some_and(|(share, _)| share.parse::<f64>().unwrap() < 2.0), "{output}");
    }
}
