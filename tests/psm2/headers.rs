//! Has the C compiler compare what Weft declares with libpsm2's headers.

use std::mem::offset_of;
use std::process::Command;

use crate::abi::*;

macro_rules! constants {
    ($($name:ident),+) => {
        vec![$(format!("(long)PSM2_{} == {}", stringify!($name), $name)),+]
    };
}

macro_rules! layout {
    ($ours:ty, $theirs:literal: $($field:ident),+) => {
        vec![
            format!("sizeof({}) == {}", $theirs, size_of::<$ours>()),
            format!("_Alignof({}) == {}", $theirs, align_of::<$ours>()),
            $(format!(
                "offsetof({0}, {1}) == {2} && sizeof((({0} *)0)->{1}) == {3}",
                $theirs,
                stringify!($field),
                offset_of!($ours, $field),
                size_of_val(&<$ours>::default().$field),
            )),+
        ]
    };
}

pub fn agree() {
    let facts = [
        constants!(VERNO_MAJOR, VERNO_MINOR, OK, TIMEOUT, ERRHANDLER_NO_HANDLER),
        constants!(EP_OPEN_AFFINITY_SKIP, AM_FLAG_NOREPLY, MQ_FLAG_SENDSYNC, MQ_ORDERMASK_NONE),
        layout!(OpenOptions, "struct psm2_ep_open_opts": timeout, unit, affinity),
        layout!(AmParameters, "struct psm2_am_parameters":
            max_handlers, max_nargs, max_request_short, max_reply_short),
        layout!(MqStatus, "psm2_mq_status_t": msg_tag, msg_length, nbytes, error_code, context),
        vec![
            format!("sizeof(psm2_error_t) == {}", size_of::<Code>()),
            "sizeof(psm2_amarg_t) == 8 && sizeof(psm2_epid_t) == 8".to_owned(),
            "sizeof(psm2_uuid_t) == 16 && sizeof(psm2_handler_t) == 4".to_owned(),
        ],
    ];
    let mut source =
        String::from("#include <psm2.h>\n#include <psm2_am.h>\n#include <psm2_mq.h>\n");
    source.extend(facts.concat().iter().map(|fact| format!("_Static_assert({fact}, \"\");\n")));
    let file = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
    std::fs::write(&file, source).unwrap();
    let output = Command::new("cc").arg("-fsyntax-only").arg(file.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
