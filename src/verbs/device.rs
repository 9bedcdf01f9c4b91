//! An open device, and the memory and completion queues that belong to it.

use std::ffi::CStr;
use std::io;
use std::os::fd::BorrowedFd;
use std::ptr;
use std::sync::Arc;

use memmap2::{Advice, MmapOptions, MmapRaw};

use super::sys::{self, Library, Owned, check};
use crate::transport::{Error, Region};

pub struct Device {
    pub name: String,
    pub library: &'static Library,
    /// A copy of the driver's entry points for posting and polling.
    pub calls: sys::Context,
    pub limits: sys::DeviceAttr,
    pub domain: Owned<sys::Pd>,
    context: Owned<sys::Context>,
}

impl Device {
    /// Opens every device that can be opened. It is an error if there is none.
    pub fn open_all() -> Result<Vec<Arc<Self>>, Error> {
        let library = Library::get()?;
        let (mut devices, mut count) = (Vec::new(), 0);
        let mut why = "no RDMA device was found. Load the adapter's kernel driver and ib_uverbs, \
                       and install its user-space driver (ibverbs-providers or rdma-core)"
            .to_owned();
        // SAFETY: the list has `count` devices, and those that were opened outlive it.
        unsafe {
            let list = (library.get_device_list)(&mut count);
            if !list.is_null() {
                for &entry in std::slice::from_raw_parts(list, count as usize) {
                    let name = CStr::from_ptr((library.get_device_name)(entry)).to_string_lossy();
                    let context = Owned::new((library.open_device)(entry), library.close_device);
                    match context.and_then(|context| Self::new(library, &name, context)) {
                        Ok(device) => devices.push(Arc::new(device)),
                        Err(error) => {
                            why = format!(
                                "{name} cannot be opened: {error}. Check the permissions in \
                                 /dev/infiniband, and `ulimit -l`"
                            );
                        }
                    }
                }
                (library.free_device_list)(list);
            }
        }
        if devices.is_empty() { Err(Error::Unavailable(why)) } else { Ok(devices) }
    }

    fn new(
        library: &'static Library,
        name: &str,
        context: Owned<sys::Context>,
    ) -> io::Result<Self> {
        let mut limits = sys::DeviceAttr::default();
        // SAFETY: the context is open, and is dropped after the domain.
        unsafe {
            check((library.query_device)(context.raw(), &mut limits))?;
            let domain = Owned::new((library.alloc_pd)(context.raw()), library.dealloc_pd)?;
            let calls = *context.raw();
            Ok(Self { name: name.to_owned(), library, calls, limits, domain, context })
        }
    }

    pub fn port(&self, number: u8) -> io::Result<sys::PortAttr> {
        let mut port = sys::PortAttr::default();
        // SAFETY: the context is open.
        check(unsafe { (self.library.query_port)(self.context.raw(), number, &mut port) })?;
        Ok(port)
    }

    /// An entry of a port's table of addresses, unless it is empty.
    pub fn gid(&self, port: u8, index: u8) -> Option<[u8; 16]> {
        let mut gid = [0; 2];
        // SAFETY: the context is open.
        let code =
            unsafe { (self.library.query_gid)(self.context.raw(), port, index.into(), &mut gid) };
        (code == 0 && gid[1] != 0).then(|| zerocopy::transmute!(gid))
    }
}

/// Memory that the device may use, until this is dropped.
pub struct Registration {
    pub local_key: u32,
    pub remote_key: u32,
    _region: Owned<sys::Mr>,
    _device: Arc<Device>,
}

impl Registration {
    /// # Safety
    ///
    /// The region allows `access` for as long as the result lives.
    pub unsafe fn new(device: &Arc<Device>, region: Region, access: u32) -> io::Result<Self> {
        let (library, start) = (device.library, ptr::with_exposed_provenance_mut(region.address));
        // SAFETY: the caller vouches for the memory, and the device is kept.
        unsafe {
            let made = (library.reg_mr)(device.domain.raw(), start, region.len, access);
            let region = Owned::new(made, library.dereg_mr)?;
            let (local_key, remote_key) = ((*made).lkey, (*made).rkey);
            Ok(Self { local_key, remote_key, _region: region, _device: Arc::clone(device) })
        }
    }
}

/// Registered buffers of one size.
pub struct Pool {
    registration: Registration,
    memory: MmapRaw,
    size: usize,
}

impl Pool {
    pub fn new(device: &Arc<Device>, slots: usize, size: usize) -> io::Result<Self> {
        let memory = MmapRaw::from(MmapOptions::new().len(slots * size).map_anon()?);
        // Before Linux 5.12, a fork could move these pages from under the device.
        memory.advise(Advice::DontFork)?;
        let region = Region { address: memory.as_mut_ptr().expose_provenance(), len: memory.len() };
        // SAFETY: the memory is dropped after its registration.
        let registration =
            unsafe { Registration::new(device, region, sys::IBV_ACCESS_LOCAL_WRITE) }?;
        Ok(Self { registration, memory, size })
    }

    /// Names the start of a slot to the device.
    #[inline]
    pub fn entry(&self, slot: usize, len: usize) -> sys::Sge {
        assert!(len <= self.size && slot * self.size < self.memory.len());
        let addr = (self.memory.as_ptr().addr() + slot * self.size) as u64;
        sys::Sge { addr, length: len as u32, lkey: self.registration.local_key }
    }

    /// # Safety
    ///
    /// The slot is not posted to any queue.
    #[inline]
    pub unsafe fn bytes(&mut self, slot: usize, len: usize) -> &mut [u8] {
        let start = ptr::with_exposed_provenance_mut(self.entry(slot, len).addr as usize);
        // SAFETY: `entry` has checked the bounds, and the device is not using the slot.
        unsafe { std::slice::from_raw_parts_mut(start, len) }
    }
}

/// A completion queue, with a descriptor to sleep on.
pub struct Completions {
    pub queue: Owned<sys::Cq>,
    channel: Owned<sys::Channel>,
    pub device: Arc<Device>,
}

impl Completions {
    pub fn new(device: &Arc<Device>, entries: usize) -> io::Result<Arc<Self>> {
        let (library, context) = (device.library, device.context.raw());
        // SAFETY: the fields are dropped in the order queue, channel, device.
        let completions = unsafe {
            let channel = (library.create_comp_channel)(context);
            let channel = Owned::new(channel, library.destroy_comp_channel)?;
            let queue = (library.create_cq)(context, entries as i32, 0, channel.raw(), 0);
            let queue = Owned::new(queue, library.destroy_cq)?;
            Self { queue, channel, device: Arc::clone(device) }
        };
        rustix::io::ioctl_fionbio(completions.descriptor(), true)?;
        Ok(Arc::new(completions))
    }

    /// Takes as many completions as there are and as fit.
    #[inline]
    pub fn poll<'a>(&self, room: &'a mut [sys::Wc]) -> io::Result<&'a [sys::Wc]> {
        let poll = self.device.calls.poll_cq.ok_or(io::ErrorKind::Unsupported)?;
        // SAFETY: the queue is alive, and the room is as long as said.
        let count = unsafe { poll(self.queue.raw(), room.len() as i32, room.as_mut_ptr()) };
        Ok(&room[..usize::try_from(count).map_err(|_| io::ErrorKind::InvalidData)?])
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        // SAFETY: the channel keeps its descriptor open.
        unsafe { BorrowedFd::borrow_raw((*self.channel.raw()).fd) }
    }

    /// Has the next completion make the descriptor readable.
    pub fn arm(&self) -> io::Result<()> {
        let arm = self.device.calls.req_notify_cq.ok_or(io::ErrorKind::Unsupported)?;
        // SAFETY: the queue is alive.
        check(unsafe { arm(self.queue.raw(), 0) })
    }

    /// Uses up what made the descriptor readable, and says whether there was anything.
    pub fn take_wake_ups(&self) -> bool {
        let (library, mut queue, mut context, mut any) =
            (self.device.library, ptr::null_mut(), 0, false);
        // SAFETY: the channel is alive, and names only this queue.
        unsafe {
            while (library.get_cq_event)(self.channel.raw(), &mut queue, &mut context) == 0 {
                (library.ack_cq_events)(queue, 1);
                any = true;
            }
        }
        any
    }
}
