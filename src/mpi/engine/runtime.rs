//! One rank's MPI library, and how it joins its job and reaches the other ranks.

use std::sync::{Arc, Mutex, MutexGuard};

use super::context::Context;
use super::observer::Observer;
use super::point_to_point::partitioned::Transfers;
use super::send_buffer::SendBuffer;
use super::{Engine, joining, strangers};
use crate::Settings;
use crate::boot::{self, Bootstrap, Parent};
use crate::endpoint::Builder;
use crate::endpoint::driver::Driver;
use crate::mpi::check::Ledger;
use crate::mpi::communicator::ContextIds;
use crate::mpi::group::{Group, Process};
use crate::mpi::profile::{self, Output, Profile, Receives};
use crate::mpi::{Communicator, Error, ErrorClass, Result};
use crate::status::Page;
use crate::support::lock;
use crate::transport::{self, Company};

/// What all of a rank's communicators and requests share. Any thread may use it.
pub struct Runtime {
    pub(crate) driver: Driver<Engine>,
    bootstrap: Mutex<Box<dyn Bootstrap>>,
    /// The waker of [`block_on`](Self::block_on).
    pub(super) stack_waker: std::sync::OnceLock<std::task::Waker>,
    /// Each board of a collective holds a clone.
    pub(super) boards: Mutex<Arc<()>>,
    pub(super) transfers: Transfers,
    /// For buffered sends that have no nearer one.
    pub send_buffer: SendBuffer,
    settings: Settings,
    /// Whether calls are checked or profiled.
    is_observed: bool,
    pub(crate) profile: Option<Arc<Profile>>,
    /// Held from a checked send's note until the send has started.
    pub(super) announcing: Mutex<()>,
    pub(super) rank: u32,
    pub(super) size: u32,
    pub(super) key: transport::Key,
    /// The same for all the processes of one job.
    pub(crate) job_identity: u64,
    /// Whether it listens for other hosts without having been asked.
    pub(crate) on_network: bool,
    pub(crate) parent: Option<Parent>,
    app_number: u32,
    /// Where it is seen from outside, if it is.
    pub(crate) page: Option<&'static Page>,
}

/// The communicators that a rank starts with.
#[derive(Clone)]
pub struct Started {
    /// `MPI_COMM_WORLD`
    pub world: Communicator,
    /// `MPI_COMM_SELF`
    pub own: Communicator,
}

/// The library that a communicator belongs to.
///
/// # Safety
///
/// Give it only ids that the caller owns. Those of the safe API stand for borrowed buffers.
#[allow(unsafe_code)]
#[inline]
pub unsafe fn runtime(comm: &Communicator) -> &Arc<Runtime> {
    comm.runtime()
}

impl Runtime {
    /// Starts an endpoint and joins the job. Every rank must call it.
    pub fn join(endpoint: Builder, bootstrap: Box<dyn Bootstrap>) -> Result<Started> {
        Self::join_in_view(endpoint, bootstrap, None)
    }

    /// Like [`join`](Self::join), and shows on `page` what the rank is doing.
    pub(crate) fn join_in_view(
        mut endpoint: Builder,
        mut bootstrap: Box<dyn Bootstrap>,
        page: Option<&'static Page>,
    ) -> Result<Started> {
        let (rank, size, start) = (bootstrap.rank(), bootstrap.size(), profile::now());
        if rank >= size || size > i32::MAX as u32 {
            return Err(Error::new(
                ErrorClass::Other,
                format_args!("the launcher says this is rank {rank} of {size}"),
            ));
        }
        if rank == 0 {
            Settings::unknown_in_env()
                .iter()
                .for_each(|unknown| eprintln!("weft: warning: {unknown}"));
        }
        let parent = bootstrap.parent();
        let on_network = bootstrap.spans_hosts() || parent.as_ref().is_some_and(|it| it.on_network);
        endpoint.setup.company = if on_network { Company::ManyHosts } else { Company::OneHost };
        endpoint.setup.speaks_for_host = boot::is_first_on_host();
        let (driver, settings) =
            endpoint.start(Engine { own_rank: rank, size, ..Engine::default() })?;
        let address = driver.with(|core| core.messenger.address());
        let is_traced = rank == 0 && !settings.trace.is_empty();
        let trace = is_traced.then(|| Output::create(&settings.trace, bootstrap.as_mut()));
        let profile = Profile::new(&settings, start, trace.transpose()?);
        let is_observed = settings.check || profile.is_some();
        if is_observed {
            driver.with(|core| {
                core.handler.observe_calls();
                core.handler.requests.uncounted = profile.as_ref().map(Receives::new);
                core.handler.requests.ledger = settings.check.then(|| Box::new(Ledger::new(rank)));
            });
        }
        let key = joining::exchange(bootstrap.as_mut(), &address, &settings)?;
        driver.with(|core| core.messenger.admit(Some(key.clone()), Some(rank.into())));
        let observer = page.map(|page| Box::new(Observer::new(page, &settings)));
        driver.with(|core| core.handler.observer = observer);
        let app_number = bootstrap.app_number();
        let runtime = Arc::new(Self {
            driver,
            bootstrap: Mutex::new(bootstrap),
            stack_waker: Default::default(),
            boards: Mutex::default(),
            transfers: Transfers::default(),
            send_buffer: SendBuffer::default(),
            settings,
            is_observed,
            profile,
            announcing: Mutex::default(),
            rank,
            size,
            job_identity: strangers::first_identity(&key),
            key,
            on_network,
            parent,
            app_number,
            page,
        });

        // The first contexts of every rank have the same ids.
        let predefined = |rank, group| {
            let context = Context::reserve(&runtime);
            let ids = ContextIds::Same(context.id());
            Communicator::assemble(context, rank, group, ids)
        };
        let world = predefined(rank, Group::consecutive(Process(0), size));
        let own = predefined(0, Group::consecutive(Process(rank), 1));
        world.set_name("MPI_COMM_WORLD");
        own.set_name("MPI_COMM_SELF");
        runtime.profile.iter().try_for_each(|profile| profile.open(&world))?;
        // Only now: a message for a context that does not exist is dropped.
        runtime.start_progress_thread()?;
        Ok(Started { world, own })
    }

    /// The settings in force.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Whether calls are checked or profiled, so that a binding must enter each.
    #[inline(always)]
    pub fn is_observed(&self) -> bool {
        self.is_observed
    }

    /// `MPI_APPNUM`
    pub fn app_number(&self) -> u32 {
        self.app_number
    }

    /// `MPI_UNIVERSE_SIZE`
    pub fn universe_size(&self) -> Option<u32> {
        boot::universe_size().map(|size| size.clamp(self.size, i32::MAX as u32))
    }

    /// Whether `comm` lies within this job, and that has several hosts. All its ranks agree.
    pub(crate) fn may_span_hosts(&self, comm: &Communicator) -> bool {
        let bootstrap = self.bootstrap();
        (bootstrap.spans_hosts() || !self.settings().coll_group.is_empty())
            && (0..comm.size()).all(|rank| comm.group().process(rank).0 < bootstrap.size())
    }

    pub(crate) fn bootstrap(&self) -> MutexGuard<'_, Box<dyn Bootstrap>> {
        lock(&self.bootstrap)
    }

    /// Makes a peer of a process, on first use.
    #[cold]
    pub(super) fn connect(&self, process: Process) -> Result<()> {
        self.check_alive()?;
        let card = self.card(process)?;
        let is_stranger = process.0 >= self.size;
        let pass = is_stranger.then(|| (card.key, self.identity(Process(self.rank))));
        self.driver.with(|core| {
            // Another thread may have shut the library down meanwhile.
            core.handler.failure.clone().map_or(Ok(()), Err)?;
            let peer = core.messenger.connect_as(&card.address, pass).map_err(|error| {
                let whom =
                    if is_stranger { "another job".into() } else { format!("rank {}", process.0) };
                let message = format_args!("rank {} cannot send to {whom}: {error}", self.rank);
                Error::new(ErrorClass::ProcAborted, message)
            })?;
            core.handler.set_peer(process, peer);
            Ok(())
        })
    }

    /// The name of the backend that carries messages to `rank`, which is below `comm`'s size.
    pub(crate) fn backend_to(&self, comm: &Communicator, rank: u32) -> Result<&'static str> {
        let (process, _) = comm.destination(rank);
        self.connect(process)?;
        let name = self.driver.with(|core| core.messenger.backend_of(core.handler.peer(process)?));
        name.ok_or_else(|| {
            Error::new(ErrorClass::ProcAborted, format_args!("rank {rank} has left"))
        })
    }

    /// The other ranks that this one has a link to, each with the name of its backend.
    pub(crate) fn backends(&self) -> Vec<(u32, &'static str)> {
        self.driver.with(|core| {
            let backend = |rank| core.messenger.backend_of(core.handler.peer(Process(rank))?);
            let others = (0..self.size).filter(|&rank| rank != self.rank);
            others.filter_map(|rank| Some((rank, backend(rank)?))).collect()
        })
    }
}
