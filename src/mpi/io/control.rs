//! The calls on an open file that move no data: views, pointers, sizes, hints and consistency.

use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use super::{Disk, Encoding, FileView, Mode, OpenFile, not_negative};
use crate::datatype::Datatype;
use crate::mpi::hints::MEMORY_KINDS;
use crate::mpi::{Error, ErrorClass, Info, Result};

/// What a seek counts from.
#[derive(Clone, Copy)]
pub enum Whence {
    /// The start of the view.
    Start,
    /// The pointer.
    Current,
    /// The end of the file.
    End,
}

impl OpenFile {
    /// `MPI_File_set_view`. No displacement is `MPI_DISPLACEMENT_CURRENT`. If it fails, every rank
    /// keeps its view.
    pub fn set_view(
        &self,
        displacement: Option<i64>,
        [etype, filetype]: [&Datatype; 2],
        encoding: Result<Encoding>,
        info: &Info,
    ) -> Result<()> {
        let (team, keeper, hints) = (self.team(), &self.0.keeper, self.state().hints);
        let sequential = self.mode().contains(Mode::SEQUENTIAL);
        let (view, hints) = self.block_on(async {
            // Every rank's earlier calls have moved the shared pointer after this.
            let encoding = team.agree(encoding).await?;
            team.require_same([encoding as u64, 0], "the data representation").await?;
            let current = if sequential { team.on_first(keeper.advance(0)).await? } else { 0 };
            let displacement = match (displacement, sequential) {
                (Some(given), false) => not_negative(given, "the displacement"),
                (None, true) => self.view().offset_of_etype(current),
                _ => Err(Error::new(
                    ErrorClass::Arg,
                    "the displacement must be MPI_DISPLACEMENT_CURRENT in sequential mode, and only there",
                )),
            };
            let view = displacement.and_then(|at| FileView::new(at, etype, filetype, encoding));
            let view = view.and_then(|view| {
                if !team.comm.runtime().settings().unordered_views {
                    view.check_order(self.mode().contains(Mode::READ_ONLY))?;
                }
                Ok(view)
            });
            let view = team.agree(view).await?;
            let reset = if team.comm.rank() == 0 { keeper.swap(0).await } else { Ok(0) };
            // No rank gets past this before the pointer is reset.
            reset.and(hints.updated(&team, info).await).map(|hints| (Arc::new(view), hints))
        })?;
        let mut state = self.state();
        (state.view, state.hints, state.position) = (view, hints, 0);
        Ok(())
    }

    /// `MPI_File_get_view`
    pub fn view(&self) -> Arc<FileView> {
        Arc::clone(&self.state().view)
    }

    /// `MPI_File_get_type_extent`
    pub fn extent_of(&self, datatype: &Datatype) -> Result<i64> {
        Ok(self.view().encoding.layout(datatype)?.extent())
    }

    /// `MPI_File_get_byte_offset`
    pub fn byte_offset(&self, offset: i64) -> Result<u64> {
        self.view().offset_of_etype(not_negative(offset, "the offset")?)
    }

    /// `MPI_File_get_position`
    pub fn position(&self) -> Result<u64> {
        self.require_random_access().map(|()| self.state().position)
    }

    /// `MPI_File_seek`
    pub fn seek(&self, offset: i64, whence: Whence) -> Result<()> {
        let position = self.destination(self.position()?, offset, whence)?;
        self.state().position = position;
        Ok(())
    }

    /// `MPI_File_get_position_shared`
    pub fn shared_position(&self) -> Result<u64> {
        self.require_random_access()?;
        self.block_on(self.0.keeper.advance(0))
    }

    /// `MPI_File_seek_shared`
    pub fn seek_shared(&self, offset: i64, whence: Result<Whence>) -> Result<()> {
        self.require_random_access()?;
        let (team, keeper) = (self.team(), &self.0.keeper);
        self.block_on(async {
            let whence = team.agree(whence).await?;
            team.require_same([offset as u64, whence as u64], "the place to seek").await?;
            let seek = async {
                keeper.swap(self.destination(keeper.advance(0).await?, offset, whence)?).await
            };
            team.on_first(seek).await.map(drop)
        })
    }

    fn destination(&self, current: u64, offset: i64, whence: Whence) -> Result<u64> {
        let origin = match whence {
            Whence::Start => 0,
            Whence::Current => current,
            Whence::End => self.view().end(self.size()?),
        };
        not_negative((origin as i64).saturating_add(offset), "the position after a seek")
    }

    /// `MPI_File_get_size`
    pub fn size(&self) -> Result<u64> {
        self.0.disk.size()
    }

    /// `MPI_File_set_size`
    pub fn set_size(&self, size: i64) -> Result<()> {
        self.change_size(size, Disk::resize)
    }

    /// `MPI_File_preallocate`
    pub fn preallocate(&self, size: i64) -> Result<()> {
        self.change_size(size, Disk::reserve)
    }

    fn change_size(&self, size: i64, change: fn(&Disk, u64) -> Result<()>) -> Result<()> {
        self.require_random_access().and(self.require_writable())?;
        let (team, disk) = (self.team(), &self.0.disk);
        self.block_on(async {
            let same = team.require_same([size as u64, 0], "the size").await;
            let size = not_negative(size, "the size").and_then(|size| same.map(|()| size))?;
            if self.0.hosts.are_many() {
                team.agree(disk.flush()).await?;
            }
            team.on_first(async { change(disk, size).and(self.0.publish()).map(|()| 0) }).await
        })?;
        self.0.refresh();
        Ok(())
    }

    /// `MPI_File_sync`
    pub fn sync(&self) -> Result<()> {
        self.block_on(self.team().agree(self.0.take_failed_write().and(self.0.disk.flush())))?;
        self.0.refresh();
        Ok(())
    }

    /// `MPI_File_set_atomicity`
    pub fn set_atomic(&self, atomic: bool) -> Result<()> {
        let team = self.team();
        self.block_on(async {
            team.agree(self.0.publish()).await?;
            team.require_same([atomic.into(), 0], "the flag for atomic mode").await
        })?;
        self.state().atomic = atomic;
        Ok(())
    }

    /// `MPI_File_get_atomicity`
    pub fn is_atomic(&self) -> bool {
        self.state().atomic
    }

    /// `MPI_File_set_info`
    pub fn set_info(&self, info: &Info) -> Result<()> {
        let hints = self.state().hints;
        let hints = self.block_on(hints.updated(&self.team(), info))?;
        self.state().hints = hints;
        Ok(())
    }

    /// `MPI_File_get_info`
    pub fn info(&self) -> Info {
        /// The longest value that C programs have room for.
        const LONGEST: usize = 1023;
        let (mut info, path) = (self.state().hints.to_info(), self.0.disk.name.as_os_str());
        info.set(MEMORY_KINDS.0, MEMORY_KINDS.1);
        if path.len() <= LONGEST {
            info.set_bytes(b"filename", path.as_bytes());
        }
        info
    }
}
