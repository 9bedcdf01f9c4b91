//! `weft info`

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use serde_json::json;

use crate::harness::*;

#[test]
fn it_lists_backends_and_every_setting() {
    let outcome = run(weft(&["info"]).env("WEFT_SPIN", "7ms"));
    let text = outcome.succeeded();
    assert!(text.starts_with(&format!("Weft {}", env!("CARGO_PKG_VERSION"))), "{text}");
    assert!(text.contains("  shm    usable\n"), "{text}");
    assert!(text.contains("WEFT_SPIN=7ms  (default: "), "{text}");
    for setting in weft::Settings::default().list() {
        assert!(text.contains(setting.name), "{text}");
    }
}

#[test]
fn json_stays_clean_beside_a_warning() {
    let outcome = run(weft(&["info", "--json"]).env("WEFT_SPINN", "1"));
    let warning = "WEFT_SPINN is not a setting; the nearest is WEFT_SPIN";
    assert_eq!(outcome.stderr, format!("weft: warning: {warning}\n"));
    let info = outcome.json();
    assert_eq!((&info["format_version"], &info["warnings"]), (&json!(1), &json!([warning])));
    let shm = json!({"name": "shm", "usable": true, "reason": null, "details": []});
    assert!(info["backends"].as_array().unwrap().contains(&shm), "{info}");
}

#[test]
fn the_compiler_wrappers_variables_draw_no_warning() {
    let install = include_str!("../../capi/dist/install");
    let wrappers = install.lines().filter(|line| line.starts_with("fill mpicc.in"));
    let words = wrappers.flat_map(str::split_whitespace);
    let variables: Vec<_> = words.filter(|word| word.starts_with("WEFT_")).collect();
    assert!(variables.contains(&"WEFT_FC"), "{variables:?}");
    let outcome = run(weft(&["info", "--json"]).envs(variables.iter().map(|name| (name, "cc"))));
    assert_eq!(outcome.json()["warnings"], json!([]));
}

#[test]
fn tcp_shows_its_driver_and_interfaces_or_why_it_cannot_start() {
    let mut command = weft(&["info"]);
    let outcome = run(command.env("WEFT_IFACE", "127.0.0.0/8").env("WEFT_TCP_DRIVER", "sockets"));
    for line in ["  tcp    usable\n", " driver: sockets\n", " interface: lo 127.0.0.1/8\n"] {
        assert!(outcome.succeeded().contains(line), "{outcome:?}");
    }
    let outcome = run(weft(&["info"]).env("WEFT_IFACE", "absent0"));
    let refusal = outcome.succeeded().lines().find(|line| line.starts_with("  tcp    not usable"));
    assert!(refusal.is_some_and(|line| line.contains("WEFT_IFACE=absent0")), "{outcome:?}");
}

#[test]
fn a_bad_setting_takes_one_line() {
    run(weft(&["info"]).env("WEFT_SPIN", "so\non")).refused(1, "WEFT_SPIN");
    run(weft(&["info"]).env("WEFT_TRANSPORT", "pigeon")).refused(1, "choose from: shm");
}

#[test]
fn a_closed_output_is_no_failure() {
    run(weft(&["info"]).stdout(closed_pipe())).succeeded();
}

/// `weft info --json`, started from a thread of its own whose filter it inherits.
fn info_without(call: libc::c_long, action: SeccompAction) -> serde_json::Value {
    let filtered = move || {
        let architecture = std::env::consts::ARCH.try_into().unwrap();
        let rules = [(call, Vec::new())].into();
        let filter = SeccompFilter::new(rules, SeccompAction::Allow, action, architecture);
        seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
        let scratch = tempfile::tempdir().unwrap();
        // A killed process may dump core there.
        run(weft(&["info", "--json"]).current_dir(&scratch)).json()
    };
    std::thread::spawn(filtered).join().unwrap()
}

#[test]
fn what_the_kernel_forbids_is_found_by_trying() {
    let denied = || SeccompAction::Errno(libc::EPERM as u32);
    let check = |verdict: &serde_json::Value, text: &str| {
        assert_eq!(verdict["usable"], false, "{verdict}");
        assert!(verdict["reason"].as_str().unwrap().contains(text), "{verdict}");
    };
    let read = libc::SYS_process_vm_readv;
    check(&info_without(read, denied())["single_copy"], "process_vm_readv failed");
    check(&info_without(read, SeccompAction::KillProcess)["single_copy"], "SINGLE_COPY=off");
    check(&info_without(libc::SYS_memfd_create, denied())["backends"][0], "memfd_create");
}

#[test]
fn a_job_reports_each_host_once() {
    let job = ["run", "-n", "3", env!("CARGO_BIN_EXE_weft"), "info", "--json"];
    let info = run(&mut weft(&job)).json();
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    let hosts = info["hosts"].as_array().unwrap();
    assert_eq!((hosts.len(), &hosts[0]["name"]), (1, &json!(host.trim())));
    assert_eq!(hosts[0]["backends"], info["backends"]);
    assert_eq!(info["backends"][0]["name"], "shm");
}
