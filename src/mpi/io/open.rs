//! Opening and closing a file.

use std::path::Path;
use std::sync::{Arc, Mutex};

use super::{
    Disk, FileView, Hints, Hosts, Keeper, Mode, OpenFile, Shared, State, Team, delete_file, pause,
};
use crate::mpi::engine::observer;
use crate::mpi::{Communicator, Error, ErrorClass, Info, Result};
use crate::status::record::Role;

impl OpenFile {
    /// `MPI_File_open`
    pub fn open(parent: &Communicator, path: &Path, mode: Mode, info: &Info) -> Result<Self> {
        if parent.is_inter() {
            let message = "an intercommunicator cannot open a file; merge its groups first";
            return Err(Error::new(ErrorClass::Comm, message));
        }
        let _opening = observer::opening(path);
        let comm = parent.duplicate_bare()?;
        comm.describe(Role::File, &path.to_string_lossy());
        comm.clear_error_handler();
        let (team, runtime) = (Team::start(&comm), comm.runtime());
        let (disk, hosts, hints) = runtime.block_on(async {
            let disk = open_everywhere(&team, path, mode, info).await?;
            let hosts = Hosts::find(&team).await?;
            let hints = Hints::new(&disk, &hosts).updated(&team, info).await?;
            Ok::<_, Error>((disk, hosts, hints))
        })?;
        let keeper = Keeper::new(&team)?;
        let mut position = 0;
        if mode.contains(Mode::APPEND) {
            position = runtime.block_on(team.on_first(async {
                let size = disk.size()?;
                keeper.swap(size).await.map(|_| size)
            }))?;
        }
        let view = Arc::new(FileView::whole());
        let state = Mutex::new(State { view, position, atomic: false, hints, split: None });
        Ok(Self(Arc::new(Shared {
            comm,
            disk,
            mode,
            hosts,
            keeper,
            state,
            failed_write: Mutex::default(),
        })))
    }

    /// The collective part of `MPI_File_close`, after which the file is only to be dropped.
    pub fn close(&self) -> Result<()> {
        let Shared { comm, disk, mode, hosts, .. } = &*self.0;
        let split = self.state().split.take();
        let unended = split.map(|(_, request)| comm.runtime().wait(request).into_result());
        let team = self.team();
        self.block_on(async {
            // The program may have freed requests that are not complete.
            while Arc::strong_count(&self.0) > 1 {
                pause(comm).await;
            }
            let doomed = mode.contains(Mode::DELETE_ON_CLOSE);
            let is_safe = disk.is_local && !hosts.are_many();
            let flushed = if doomed || is_safe { Ok(()) } else { disk.flush() };
            let closed =
                team.agree(unended.transpose().and(self.0.take_failed_write()).and(flushed)).await;
            if doomed {
                let delete = async {
                    match delete_file(disk.path()) {
                        // Another communicator may have had it open in the same way.
                        Err(error) if error.class() != ErrorClass::NoSuchFile => Err(error),
                        _ => Ok(0),
                    }
                };
                team.on_first(delete).await?;
            }
            closed
        })
    }

    /// What can be done of [`close`](Self::close) without the other ranks.
    pub(crate) fn abandon(&self) {
        if self.mode().contains(Mode::DELETE_ON_CLOSE) && self.comm().rank() == 0 {
            let _ = delete_file(self.0.disk.path());
        }
    }
}

/// Rank 0 goes first, since it alone may create the file.
async fn open_everywhere(team: &Team<'_>, path: &Path, mode: Mode, info: &Info) -> Result<Disk> {
    let same = team.require_same([mode.0.into(), 0], "the access mode").await;
    mode.check().and(same)?;
    let permissions = info.get("file_perm").and_then(|text| u32::from_str_radix(text, 8).ok());
    let create = || Disk::open(path, mode, permissions.or(Some(0o666)));
    let first = team.agree((team.comm.rank() == 0).then(create).transpose()).await?;
    team.agree(first.map_or_else(|| Disk::open(path, mode, None), Ok)).await
}
