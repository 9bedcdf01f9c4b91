//! The ports of this host, and the choice of one with its address and MTU.

use std::net::Ipv6Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::device::Device;
use super::sys::{self, IBV_MTU_1024, IBV_MTU_4096};
use crate::Settings;
use crate::transport::{Company, Error, Setup};

const DEVICES: &str = "/sys/class/infiniband";

/// One port of an RDMA device.
#[derive(Clone, Debug)]
pub(crate) struct Port {
    pub device: String,
    pub number: u8,
    /// "active", "down" and so on.
    pub state: &'static str,
    /// In the kernel's words, such as "100 Gb/sec (4X EDR)".
    pub rate: String,
    /// In bytes.
    pub mtu: usize,
    /// "InfiniBand" or "Ethernet".
    pub link_layer: &'static str,
    /// False for a driver that imitates an adapter in software.
    pub is_hardware: bool,
    /// Error counters by name, zeros included.
    pub errors: Vec<(String, u64)>,
}

/// Every port on this host, working or not.
pub(crate) fn ports() -> Result<Vec<Port>, Error> {
    Ok(survey()?.iter().map(Found::describe).collect())
}

/// Whether the kernel knows of a real adapter, even one that libibverbs cannot use.
pub(crate) fn adapter_present() -> bool {
    std::fs::read_dir(DEVICES).into_iter().flatten().flatten().any(|one| is_adapter(&one.path()))
}

/// A software device hangs from a network interface, which `parent` names, or from nothing.
fn is_adapter(device: &Path) -> bool {
    device.join("device").exists() && !device.join("parent").exists()
}

/// Whether a counter counts something going wrong. Each driver has names of its own.
fn counts_trouble(name: &str) -> bool {
    let name = name.to_lowercase().replace("deferred", "");
    let signs = ["err", "discard", "drop", "downed", "retry", "rnr", "out_of", "timeout"];
    signs.iter().any(|sign| name.contains(sign))
}

impl Port {
    pub fn summary(&self) -> String {
        let Self { device, number, state, rate, mtu, link_layer, .. } = self;
        let kind = if self.is_hardware { "" } else { ", in software" };
        let errors = self.errors.iter().filter(|(_, count)| *count > 0);
        let errors: Vec<_> = errors.map(|(name, count)| format!(", {name} {count}")).collect();
        format!(
            "{device}:{number} {state}, {link_layer}{kind}, {rate}, MTU {mtu}{}",
            errors.concat()
        )
    }
}

pub struct Found {
    pub device: Arc<Device>,
    pub number: u8,
    pub facts: sys::PortAttr,
}

/// The port that a backend uses.
pub struct Chosen {
    pub port: Found,
    pub gid: [u8; 16],
    pub gid_index: u8,
    /// As the code that verbs uses.
    pub mtu: u32,
}

fn survey() -> Result<Vec<Found>, Error> {
    let mut found = Vec::new();
    for device in Device::open_all()? {
        for number in 1..=device.limits.phys_port_cnt {
            if let Ok(facts) = device.port(number) {
                found.push(Found { device: Arc::clone(&device), number, facts });
            }
        }
    }
    Ok(found)
}

pub fn mtu_bytes(code: u32) -> usize {
    128 << code.min(IBV_MTU_4096)
}

impl Found {
    pub fn name(&self) -> String {
        format!("{}:{}", self.device.name, self.number)
    }

    pub fn is_ethernet(&self) -> bool {
        self.read("link_layer") == "Ethernet"
    }

    fn is_hardware(&self) -> bool {
        is_adapter(&Path::new(DEVICES).join(&self.device.name))
    }

    fn path(&self, file: &str) -> PathBuf {
        format!("{DEVICES}/{}/ports/{}/{file}", self.device.name, self.number).into()
    }

    fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.path(file)).unwrap_or_default().trim().to_owned()
    }

    fn gigabits(&self) -> u32 {
        self.read("rate").split([' ', '.']).next().and_then(|n| n.parse().ok()).unwrap_or(0)
    }

    fn describe(&self) -> Port {
        let mut errors = Vec::new();
        for directory in ["counters", "hw_counters"] {
            for entry in std::fs::read_dir(self.path(directory)).into_iter().flatten().flatten() {
                let name = entry.file_name().to_string_lossy().into_owned();
                if counts_trouble(&name)
                    && let Ok(count) = self.read(&format!("{directory}/{name}")).parse()
                {
                    errors.push((name, count));
                }
            }
        }
        errors.sort();
        let states = ["unknown", "down", "waiting for a subnet manager", "armed", "active"];
        Port {
            device: self.device.name.clone(),
            number: self.number,
            state: states.get(self.facts.state as usize).unwrap_or(&states[0]),
            rate: self.read("rate"),
            mtu: mtu_bytes(self.facts.active_mtu),
            link_layer: if self.is_ethernet() { "Ethernet" } else { "InfiniBand" },
            is_hardware: self.is_hardware(),
            errors,
        }
    }

    /// On Ethernet, what routers carry best: RoCE v2, and IPv4 before IPv6 before link-local.
    fn best_gid(&self) -> u8 {
        let entries = if self.is_ethernet() { self.facts.gid_tbl_len.clamp(1, 256) } else { 1 };
        let ranked = (0..=(entries - 1) as u8).filter_map(|index| {
            let address = Ipv6Addr::from(self.device.gid(self.number, index)?);
            let old = self.read(&format!("gid_attrs/types/{index}")) != "RoCE v2";
            Some((old, address.to_ipv4_mapped().is_none(), address.is_unicast_link_local(), index))
        });
        ranked.min().map_or(0, |(.., index)| index)
    }
}

/// The fastest active port, hardware first, among those that the settings allow.
pub fn choose(settings: &Settings, setup: &Setup) -> Result<Chosen, Error> {
    let refuse = Error::Unavailable;
    let (mut found, wanted) = (survey()?, settings.verbs_device.as_str());
    let states = |ports: &[Found]| {
        let state = |port: &Found| format!("{} is {}", port.name(), port.describe().state);
        ports.iter().map(state).collect::<Vec<_>>().join(", ")
    };
    let allowed = |port: &Found| ["", &port.device.name, &port.name()].contains(&wanted);
    if !wanted.is_empty() && !found.iter().any(allowed) {
        let here = states(&found);
        return Err(refuse(format!("WEFT_VERBS_DEVICE={wanted} names no port here: {here}")));
    }
    found.retain(allowed);
    // A software device is slower than TCP, so a job takes one only when asked to.
    if setup.company == Company::ManyHosts && settings.transport.is_empty() && wanted.is_empty() {
        found.retain(Found::is_hardware);
        if found.is_empty() {
            return Err(refuse(
                "libibverbs finds only software devices. Install the adapter's user-space driver \
                 (ibverbs-providers or rdma-core)"
                    .to_owned(),
            ));
        }
    }
    let best = (0..found.len())
        .filter(|&index| found[index].facts.state == sys::IBV_PORT_ACTIVE)
        .rev()
        .max_by_key(|&index| (found[index].is_hardware(), found[index].gigabits()));
    let Some(port) = best.map(|index| found.swap_remove(index)) else {
        let here = states(&found);
        return Err(refuse(format!("no port is active: {here}. Check the cable and the switch")));
    };

    let name = port.name();
    let gid_index = match settings.verbs_gid.as_str() {
        "" => port.best_gid(),
        text => text.parse().map_err(|_| {
            refuse(format!("WEFT_VERBS_GID={text} is not valid: expected an index up to 255"))
        })?,
    };
    let gid = port.device.gid(port.number, gid_index).ok_or_else(|| {
        refuse(format!(
            "{name} has no GID at index {gid_index}. Give its interface an IP address, or set \
             WEFT_VERBS_GID to an index that `ibv_devinfo -v` lists"
        ))
    })?;

    // A handshake's longest message must fit in one packet.
    let (most, bytes) = (port.facts.active_mtu, mtu_bytes(port.facts.active_mtu));
    if most < IBV_MTU_1024 {
        return Err(refuse(format!("{name} has an MTU of {bytes}. Raise it to 1024 or more")));
    }
    let mtu = match settings.verbs_mtu {
        0 => most,
        asked => (1..=most).find(|&code| mtu_bytes(code) as u64 == asked).ok_or_else(|| {
            refuse(format!(
                "WEFT_VERBS_MTU={asked} does not suit {name}: expected a power of two from 256 \
                 to {bytes}"
            ))
        })?,
    };
    Ok(Chosen { port, gid, gid_index, mtu })
}

#[test]
fn error_counters_are_told_from_the_others() {
    assert!(["symbol_error", "VL15_dropped", "RxICrcErr"].into_iter().all(counts_trouble));
    assert!(!["ack_deferred", "port_rcv_data"].into_iter().any(counts_trouble));
}
