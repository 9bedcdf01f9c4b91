//! Attributes, hints and sessions.

use std::sync::mpsc::{Sender, channel};

use weft::endpoint;
use weft::mpi::{AttributeKey, Communicator, ErrorClass, Info, Mpi, Session};

use crate::harness::{class, in_each_process, is_rank, job, launch, text};

#[test]
fn a_duplicate_copies_attributes_and_no_hints() {
    job(2, |world| {
        let (copied, kept) = (AttributeKey::copied_by(|n: &u32| Some(n + 1)), AttributeKey::new());
        world.set_attribute(&copied, 1);
        world.set_attribute(&kept, "here");
        world.set_info(&Info::from_iter([("mpi_assert_no_any_tag", true)]));
        let copy = world.duplicate()?;
        assert_eq!((copy.attribute(&copied), copy.attribute(&kept)), (Some(2.into()), None));
        assert_eq!(world.remove_attribute(&kept).as_deref(), Some(&"here"));
        assert_eq!(world.attribute(&kept), None);
        let asserted = |comm: &Communicator| comm.info().flag("mpi_assert_no_any_tag");
        assert_eq!((asserted(world), asserted(&copy)), (Some(true), Some(false)));
        assert_eq!((&*world.name(), &*copy.name()), ("MPI_COMM_WORLD", ""));
        Ok(())
    });
}

#[test]
fn finalizing_drops_attributes_while_mpi_works() {
    struct Last(u32, Communicator, Sender<u32>);
    impl Drop for Last {
        fn drop(&mut self) {
            self.1.barrier().unwrap();
            self.2.send(self.0).unwrap();
        }
    }
    in_each_process(2, || {
        let (mpi, (sender, dropped)) = (Mpi::init()?, channel());
        for (number, comm) in (0..).zip([mpi.alone(), mpi.alone(), mpi.world()]) {
            comm.set_attribute(&AttributeKey::new(), Last(number, mpi.world(), sender.clone()));
        }
        mpi.finalize()?;
        assert_eq!(dropped.try_iter().collect::<Vec<_>>(), [1, 0, 2]);
        Ok(())
    });
}

#[test]
fn sessions_come_before_and_after_the_world() {
    in_each_process(3, || {
        let first = Session::new()?;
        assert_eq!(class(first.group("mpi://NOWHERE")), ErrorClass::Arg);
        assert_eq!(first.process_set_info("mpi://WORLD")?.get("mpi_size"), Some("3"));
        drop(first);
        let rank = Mpi::run(|world| world.barrier().map(|()| world.rank()))?;
        let last = Session::new()?;
        assert_eq!(last.group("mpi://WORLD")?.rank(), Some(rank));
        last.finalize()
    });
}

#[test]
fn a_rank_that_cannot_join_ends_the_job_without_exiting() {
    if is_rank() {
        let bad = std::env::var("PMI_RANK").unwrap() == "1";
        let endpoint = endpoint::Builder::default();
        let endpoint = if bad { endpoint.set("WEFT_TRANSPORT", "none0") } else { endpoint };
        let _joined = Mpi::builder().endpoint(endpoint).init();
        return std::thread::sleep(std::time::Duration::from_secs(30));
    }
    let output = launch(2);
    assert_eq!(output.status.code(), Some(1));
    assert!(text(&output.stderr).contains("rank 1 cannot join its job"), "{output:?}");
}
