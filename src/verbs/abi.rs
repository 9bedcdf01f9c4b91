// What Weft uses of `<infiniband/verbs.h>`. `hw-ci/verbs-abi` includes this file with macros of
// its own, which compare every line with the header.
//
// A `whole` struct has C's size, and a `prefix` is the start of one. `= path` gives a field's C
// name where that differs. Addresses that only C follows are `usize`.

structs! {
    prefix Context = ibv_context {
        device: usize,
        before_poll: [usize; 11] = ops,
        poll_cq: Option<unsafe extern "C" fn(*mut Cq, i32, *mut Wc) -> i32> = ops.poll_cq,
        req_notify_cq: Option<unsafe extern "C" fn(*mut Cq, i32) -> i32> = ops.req_notify_cq,
        before_srq: [usize; 7] = ops._compat_cq_event,
        post_srq_recv: Option<Post<Srq, RecvWr>> = ops.post_srq_recv,
        before_send: [usize; 4] = ops._compat_create_qp,
        post_send: Option<Post<Qp, SendWr>> = ops.post_send,
        post_recv: Option<Post<Qp, RecvWr>> = ops.post_recv,
    }
    prefix Pd = ibv_pd { context: usize, }
    prefix Cq = ibv_cq { context: usize, }
    prefix Srq = ibv_srq { context: usize, }
    prefix Ah = ibv_ah { context: usize, }
    prefix Channel = ibv_comp_channel { context: usize, fd: i32, }
    prefix Qp = ibv_qp { owners: [usize; 6] = context, handle: u32, qp_num: u32, }
    prefix Mr = ibv_mr { place: [usize; 4] = context, handle: u32, lkey: u32, rkey: u32, }
    whole DeviceAttr = ibv_device_attr {
        identity: [u64; 12] = fw_ver,
        before_reads: [u32; 12] = vendor_id,
        max_qp_rd_atom: i32,
        between_reads: [u32; 2] = max_ee_rd_atom,
        max_qp_init_rd_atom: i32,
        before_ports: [u32; 16] = max_ee_init_rd_atom,
        max_pkeys: u16,
        local_ca_ack_delay: u8,
        phys_port_cnt: u8,
    }
    // The exported `ibv_query_port` fills the struct's first form, which is this long.
    prefix PortAttr = ibv_port_attr {
        state: u32,
        max_mtu: u32,
        active_mtu: u32,
        gid_tbl_len: i32,
        port_cap_flags: u32,
        max_msg_sz: u32,
        violations: [u32; 2] = bad_pkey_cntr,
        pkey_tbl_len: u16,
        lid: u16,
        subnet: [u8; 10] = sm_lid,
        link_layer: u8,
        flags: u8,
        port_cap_flags2: u16,
    }
    whole Wc = ibv_wc {
        wr_id: u64,
        status: u32,
        opcode: u32,
        vendor_err: u32,
        byte_len: u32,
        imm_data: u32 = imm_data_invalidated_rkey_union,
        qp_num: u32,
        source: [u32; 4] = src_qp,
    }
    whole GlobalRoute = ibv_global_route {
        dgid: [u64; 2],
        flow_label: u32,
        sgid_index: u8,
        hop_limit: u8,
        traffic_class: u8,
    }
    whole AhAttr = ibv_ah_attr {
        grh: GlobalRoute,
        dlid: u16,
        sl: u8,
        src_path_bits: u8,
        static_rate: u8,
        is_global: u8,
        port_num: u8,
    }
    whole QpCap = ibv_qp_cap {
        max_send_wr: u32,
        max_recv_wr: u32,
        max_send_sge: u32,
        max_recv_sge: u32,
        max_inline_data: u32,
    }
    whole QpInitAttr = ibv_qp_init_attr {
        qp_context: usize,
        send_cq: *mut Cq,
        recv_cq: *mut Cq,
        srq: *mut Srq,
        cap: QpCap,
        qp_type: u32,
        sq_sig_all: i32,
    }
    whole QpAttr = ibv_qp_attr {
        qp_state: u32,
        cur_qp_state: u32,
        path_mtu: u32,
        path_mig_state: u32,
        qkey: u32,
        rq_psn: u32,
        sq_psn: u32,
        dest_qp_num: u32,
        qp_access_flags: u32,
        cap: QpCap,
        ah_attr: AhAttr,
        alt_ah_attr: AhAttr,
        pkey_index: u16,
        alt_pkey_index: u16,
        en_sqd_async_notify: u8,
        sq_draining: u8,
        max_rd_atomic: u8,
        max_dest_rd_atomic: u8,
        min_rnr_timer: u8,
        port_num: u8,
        timeout: u8,
        retry_cnt: u8,
        rnr_retry: u8,
        alt_port_num: u8,
        alt_timeout: u8,
        rate_limit: u32,
    }
    whole SrqInitAttr = ibv_srq_init_attr {
        srq_context: usize,
        max_wr: u32 = attr.max_wr,
        max_sge: u32 = attr.max_sge,
        srq_limit: u32 = attr.srq_limit,
    }
    whole Sge = ibv_sge { addr: u64, length: u32, lkey: u32, }
    whole RecvWr = ibv_recv_wr { wr_id: u64, next: usize, sg_list: *const Sge, num_sge: i32, }
    whole SendWr = ibv_send_wr {
        wr_id: u64,
        next: usize,
        sg_list: *const Sge,
        num_sge: i32,
        opcode: u32,
        send_flags: u32,
        imm_data: u32 = imm_data_invalidated_rkey_union,
        // For a datagram, these two are the address handle and the queue pair's number.
        remote_addr: u64 = wr.rdma.remote_addr,
        rkey: u32 = wr.rdma.rkey,
        remote_qkey: u32 = wr.ud.remote_qkey,
        rest: [u64; 9] = wr.atomic.swap,
    }
}

constants! {
    ibv_port_state { IBV_PORT_ACTIVE = 4, }
    ibv_qp_type { IBV_QPT_RC = 2, IBV_QPT_UD = 4, }
    ibv_qp_state { IBV_QPS_INIT = 1, IBV_QPS_RTR = 2, IBV_QPS_RTS = 3, IBV_QPS_ERR = 6, }
    ibv_wc_status { IBV_WC_SUCCESS = 0, IBV_WC_RETRY_EXC_ERR = 12, }
    ibv_wr_opcode {
        IBV_WR_RDMA_WRITE = 0,
        IBV_WR_SEND = 2,
        IBV_WR_SEND_WITH_IMM = 3,
        IBV_WR_RDMA_READ = 4,
    }
    ibv_send_flags { IBV_SEND_SIGNALED = 2, IBV_SEND_INLINE = 8, }
    ibv_access_flags {
        IBV_ACCESS_LOCAL_WRITE = 1,
        IBV_ACCESS_REMOTE_WRITE = 2,
        IBV_ACCESS_REMOTE_READ = 4,
    }
    ibv_qp_attr_mask {
        IBV_QP_STATE = 1,
        IBV_QP_ACCESS_FLAGS = 1 << 3,
        IBV_QP_PKEY_INDEX = 1 << 4,
        IBV_QP_PORT = 1 << 5,
        IBV_QP_QKEY = 1 << 6,
        IBV_QP_AV = 1 << 7,
        IBV_QP_PATH_MTU = 1 << 8,
        IBV_QP_TIMEOUT = 1 << 9,
        IBV_QP_RETRY_CNT = 1 << 10,
        IBV_QP_RNR_RETRY = 1 << 11,
        IBV_QP_RQ_PSN = 1 << 12,
        IBV_QP_MAX_QP_RD_ATOMIC = 1 << 13,
        IBV_QP_MIN_RNR_TIMER = 1 << 15,
        IBV_QP_SQ_PSN = 1 << 16,
        IBV_QP_MAX_DEST_RD_ATOMIC = 1 << 17,
        IBV_QP_DEST_QPN = 1 << 20,
    }
    ibv_mtu { IBV_MTU_1024 = 3, IBV_MTU_4096 = 5, }
}
