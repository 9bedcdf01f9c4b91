//! Queue pairs, the shared receive queue, and the steps that bring them into service.

use std::io;
use std::ptr;
use std::sync::Arc;

use super::device::{Completions, Device};
use super::sys::*;

pub struct SharedReceives {
    queue: Owned<Srq>,
    device: Arc<Device>,
}

impl SharedReceives {
    pub fn new(device: &Arc<Device>, entries: usize) -> io::Result<Arc<Self>> {
        let library = device.library;
        let mut wanted = SrqInitAttr { max_wr: entries as u32, max_sge: 1, ..Default::default() };
        // SAFETY: the device is kept.
        let queue = unsafe {
            Owned::new((library.create_srq)(device.domain.raw(), &mut wanted), library.destroy_srq)
        }?;
        Ok(Arc::new(Self { queue, device: Arc::clone(device) }))
    }

    /// # Safety
    ///
    /// The buffer is the device's until its completion is polled or its registration ends.
    #[inline]
    pub unsafe fn post(&self, wr_id: u64, buffer: Sge) -> io::Result<()> {
        let post = self.device.calls.post_srq_recv.ok_or(io::ErrorKind::Unsupported)?;
        let mut request = RecvWr { wr_id, next: 0, sg_list: &buffer, num_sge: 1 };
        // SAFETY: the request is copied, and the caller vouches for the buffer.
        check(unsafe { post(self.queue.raw(), &mut request, &mut ptr::null_mut()) })
    }
}

pub struct QueuePair {
    pub number: u32,
    /// The longest send that is copied as it is posted.
    pub inline: usize,
    pair: Owned<Qp>,
    completions: [Arc<Completions>; 2],
    _receives: Option<Arc<SharedReceives>>,
}

/// What a reliable queue pair must know of the other end.
#[derive(Clone, Copy)]
pub struct Path {
    pub route: AhAttr,
    pub mtu: u32,
    pub own_sequence: u32,
    pub peer_sequence: u32,
    pub reads_in_flight: u8,
    pub ack_timeout: u8,
}

/// With 7, Soft-RoCE retries for ever.
pub const RETRIES: u8 = 6;
/// A peer that has no buffer free is alive, and is waited for.
const RETRY_FOR_EVER: u8 = 7;
/// The code for 0.64 ms.
const NO_BUFFER_PAUSE: u8 = 12;
/// The key of every datagram. It is no secret.
pub const DATAGRAM_KEY: u32 = u32::from_be_bytes(*b"WEFT");

impl QueuePair {
    /// A reliable pair, which [`connect`](Self::connect) then joins to another.
    pub fn reliable(
        completions: &Arc<Completions>,
        receives: Option<&Arc<SharedReceives>>,
        port: u8,
        cap: QpCap,
        qp_access_flags: u32,
    ) -> io::Result<Self> {
        let pair = Self::new(IBV_QPT_RC, [completions; 2], receives, cap)?;
        let first = QpAttr { port_num: port, qp_access_flags, ..Default::default() };
        pair.enter(IBV_QPS_INIT, first, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)?;
        Ok(pair)
    }

    /// A pair for datagrams, ready for use. `completions` are for sends and for receives.
    pub fn datagram(completions: [&Arc<Completions>; 2], port: u8, cap: QpCap) -> io::Result<Self> {
        let pair = Self::new(IBV_QPT_UD, completions, None, cap)?;
        let values = QpAttr { port_num: port, qkey: DATAGRAM_KEY, ..Default::default() };
        pair.enter(IBV_QPS_INIT, values, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY)?;
        pair.enter(IBV_QPS_RTR, values, 0)?;
        pair.enter(IBV_QPS_RTS, values, IBV_QP_SQ_PSN)?;
        Ok(pair)
    }

    fn new(
        qp_type: u32,
        completions: [&Arc<Completions>; 2],
        receives: Option<&Arc<SharedReceives>>,
        cap: QpCap,
    ) -> io::Result<Self> {
        let device = &completions[0].device;
        let [send_cq, recv_cq] = completions.map(|one| one.queue.raw());
        let srq = receives.map_or(ptr::null_mut(), |shared| shared.queue.raw());
        let mut wanted = QpInitAttr { send_cq, recv_cq, srq, cap, qp_type, ..Default::default() };
        // SAFETY: the queues are kept, and they keep the device.
        unsafe {
            let made = (device.library.create_qp)(device.domain.raw(), &mut wanted);
            Ok(Self {
                pair: Owned::new(made, device.library.destroy_qp)?,
                number: (*made).qp_num,
                inline: wanted.cap.max_inline_data as usize,
                completions: completions.map(Arc::clone),
                _receives: receives.cloned(),
            })
        }
    }

    pub fn connect(&self, peer: u32, path: &Path) -> io::Result<()> {
        let values = QpAttr {
            ah_attr: path.route,
            path_mtu: path.mtu,
            dest_qp_num: peer,
            rq_psn: path.peer_sequence,
            sq_psn: path.own_sequence,
            max_dest_rd_atomic: path.reads_in_flight,
            max_rd_atomic: path.reads_in_flight,
            min_rnr_timer: NO_BUFFER_PAUSE,
            timeout: path.ack_timeout,
            retry_cnt: RETRIES,
            rnr_retry: RETRY_FOR_EVER,
            ..Default::default()
        };
        let peer = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
        self.enter(IBV_QPS_RTR, values, peer | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)?;
        let patience = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
        self.enter(IBV_QPS_RTS, values, patience | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC)
    }

    /// Stops all traffic. What is posted completes with an error.
    pub fn halt(&self) {
        // This fails only if the device is gone, which stops the traffic too.
        let _ = self.enter(IBV_QPS_ERR, QpAttr::default(), 0);
    }

    fn enter(&self, qp_state: u32, values: QpAttr, mask: u32) -> io::Result<()> {
        let (modify, mut values) = (self.device().library.modify_qp, QpAttr { qp_state, ..values });
        // SAFETY: the pair is alive.
        check(unsafe { modify(self.pair.raw(), &mut values, mask | IBV_QP_STATE) })
    }

    #[inline]
    fn device(&self) -> &Device {
        &self.completions[0].device
    }

    /// # Safety
    ///
    /// An inline buffer is readable now. Any other is the device's until the request has completed
    /// or its registration ends.
    #[inline]
    pub unsafe fn send(&self, mut request: SendWr, buffer: Option<&Sge>) -> io::Result<()> {
        let post = self.device().calls.post_send.ok_or(io::ErrorKind::Unsupported)?;
        request.sg_list = buffer.map_or(ptr::null(), ptr::from_ref);
        request.num_sge = buffer.is_some().into();
        // SAFETY: the request is copied, and the caller vouches for the buffer.
        check(unsafe { post(self.pair.raw(), &mut request, &mut ptr::null_mut()) })
    }

    /// # Safety
    ///
    /// As for [`SharedReceives::post`].
    pub unsafe fn receive(&self, wr_id: u64, buffer: Sge) -> io::Result<()> {
        let post = self.device().calls.post_recv.ok_or(io::ErrorKind::Unsupported)?;
        let mut request = RecvWr { wr_id, next: 0, sg_list: &buffer, num_sge: 1 };
        // SAFETY: the request is copied, and the caller vouches for the buffer.
        check(unsafe { post(self.pair.raw(), &mut request, &mut ptr::null_mut()) })
    }
}
