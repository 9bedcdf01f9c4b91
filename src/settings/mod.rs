//! Every `WEFT_*` setting, declared once with its default and its help.

pub(crate) mod collectives;
mod network;
mod value;

use std::time::Duration;

pub use collectives::Algorithms;
pub use network::{Interfaces, Ports, TcpDriver};
use value::Value;
pub use value::parse_size;

/// Declares [`Settings`] and the table behind its methods. Help comes from the doc comments.
macro_rules! settings {
    ($($(#[doc = $help:literal])+ $field:ident: $type:ty = $name:literal, $default:literal;)+) => {
        /// The settings of an endpoint or an MPI library.
        ///
        /// ```
        /// let mut settings = weft::Settings::default();
        /// settings.set("WEFT_EAGER_BUDGET", "16M")?;
        /// assert_eq!(settings.eager_budget, 16 << 20);
        /// assert!(settings.set("WEFT_EAGER_BUDGET", "lots").is_err());
        /// # Ok::<(), weft::SettingError>(())
        /// ```
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        pub struct Settings {
            $($(#[doc = $help])+ #[doc = concat!("\n\n`", $name, "`")] pub $field: $type,)+
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($field: Value::parse($default).expect("the defaults are valid"),)+ }
            }
        }

        const DECLARATIONS: &[Declaration] = &[$(Declaration {
            name: $name,
            default: $default,
            help: concat!($($help),+),
            store: |settings, text| Value::parse(text).map(|value| settings.$field = value),
            show: |settings| settings.$field.show(),
        },)+];
    };
}

settings! {
    /// Backends to use, comma-separated in order of preference. One that cannot start is an
    /// error. Empty: the best that reaches each peer.
    transport: Vec<String> = "WEFT_TRANSPORT", "";
    /// Memory for messages that arrive before their receive. Past it, senders wait. Each peer has
    /// 128K besides.
    eager_budget: u64 = "WEFT_EAGER_BUDGET", "64M";
    /// How long a waiting thread polls before it sleeps.
    spin: Duration = "WEFT_SPIN", "5ms";
    /// Start a thread that moves MPI's messages and nonblocking collectives while the program
    /// computes. It makes every call slower.
    progress_thread: bool = "WEFT_PROGRESS_THREAD", "off";
    /// Look for mistakes that usually pass in silence, as mpiexec --check does. It makes every call
    /// slower, and must be the same on every rank.
    check: bool = "WEFT_CHECK", "off";
    /// Print the time, calls and bytes of each MPI function at the end, as mpiexec --profile does.
    /// It must be the same on every rank.
    profile: bool = "WEFT_PROFILE", "off";
    /// The file to which rank 0 writes a timeline of the job, for Perfetto. Empty: none.
    trace: String = "WEFT_TRACE", "";
    /// Memory for each rank's part of the timeline. Later calls are left out.
    trace_limit: u64 = "WEFT_TRACE_LIMIT", "16M";
    /// Largest message sent through shared memory without waiting for its receive, up to 64K.
    /// Auto: 32K on Intel's processors, where the kernel's copy wins past that, and else 64K.
    shm_eager: Option<u64> = "WEFT_SHM_EAGER", "auto";
    /// Have the kernel copy large messages straight between processes, where it allows that.
    shm_single_copy: bool = "WEFT_SHM_SINGLE_COPY", "on";
    /// Have a waiting sender pass a large message through shared memory, in two copies that overlap,
    /// although the kernel could copy it. Auto: whichever is measured to be faster.
    shm_relay: Option<bool> = "WEFT_SHM_RELAY", "auto";
    /// Forces the algorithms of collectives, such as chain or allreduce:halving,bcast:binary. It
    /// must be the same on every rank. Empty: chosen by size.
    coll_algorithm: Algorithms = "WEFT_COLL_ALGORITHM", "";
    /// The size of the pieces in which collectives move large data, the same on every rank.
    coll_segment: u64 = "WEFT_COLL_SEGMENT", "256K";
    /// How many collectives a communicator runs by messages before it sets up shared memory for
    /// them, the same on every rank.
    coll_shared_after: u64 = "WEFT_COLL_SHARED_AFTER", "16";
    /// The most communicators and persistent collectives that have shared memory at once. Each
    /// takes up to 532K for each rank. The others use messages.
    coll_boards: u64 = "WEFT_COLL_BOARDS", "32";
    /// Collectives treat ranks of one host that have different names here as on different hosts.
    /// Give all ranks a name, or none.
    coll_group: String = "WEFT_COLL_GROUP", "";
    /// Network interfaces to listen on, by name or subnet, comma-separated with the best first.
    /// Empty: all of them in a job on several hosts.
    iface: Interfaces = "WEFT_IFACE", "";
    /// Ports to listen on, such as 50000-50100. Each process on a host needs one. Empty: any.
    tcp_ports: Ports = "WEFT_TCP_PORTS", "";
    /// How TCP talks to the kernel: sockets, uring, or auto, which is sockets.
    tcp_driver: TcpDriver = "WEFT_TCP_DRIVER", "auto";
    /// The RDMA device or port to use, such as mlx5_0 or mlx5_0:2. Empty: the fastest active one.
    verbs_device: String = "WEFT_VERBS_DEVICE", "";
    /// The index of the RDMA port's address to use. Empty: on Ethernet, RoCE v2 over IPv4 first.
    verbs_gid: String = "WEFT_VERBS_GID", "";
    /// The largest RDMA packet, a power of two from 256 to 4K. 0: what both ports allow.
    verbs_mtu: u64 = "WEFT_VERBS_MTU", "0";
    /// UDP ports for the psm backend, such as 50000-50100. Each process on a host needs one.
    /// Empty: any.
    psm_ports: Ports = "WEFT_PSM_PORTS", "";
    /// How long reaching a peer or starting a remote host may take before it counts as failed.
    connect_timeout: Duration = "WEFT_CONNECT_TIMEOUT", "10s";
    /// How long a host may stay silent before it counts as lost. A busy rank is not silent.
    peer_timeout: Duration = "WEFT_PEER_TIMEOUT", "30s";
    /// Ends an MPI job after this time, with a report of what each rank is doing and status 124.
    timeout: Option<Duration> = "WEFT_TIMEOUT", "off";
    /// Weft's launcher ends a job that it has proved to be in a deadlock for this long, with a
    /// report. Off: the job hangs.
    deadlock: Option<Duration> = "WEFT_DEADLOCK", "3s";
    /// Every part of an MPI job must be the same build. Off: one wire version is enough.
    same_build: bool = "WEFT_SAME_BUILD", "on";
    /// Where MPI_Publish_name keeps its files. Hosts that share it share the names. Empty: TMPDIR,
    /// or /tmp.
    name_directory: String = "WEFT_NAME_DIRECTORY", "";
    /// How long MPI_Comm_connect waits to be accepted, unless it has the hint `timeout`, and how
    /// long MPI_Comm_join waits for the call.
    port_timeout: Duration = "WEFT_PORT_TIMEOUT", "180s";
    /// Accepts file views that MPI forbids: out of order, or overlapping in a file that is written.
    unordered_views: bool = "WEFT_UNORDERED_VIEWS", "off";
    /// The command that starts the launcher's helper on another host, split as a shell would.
    ssh: String = "WEFT_SSH", "ssh";
}

/// `WEFT_*` variables that Weft's commands and scripts read themselves.
const OTHER_VARIABLES: &[&str] = &["WEFT_CC", "WEFT_CXX", "WEFT_FC"];

struct Declaration {
    name: &'static str,
    default: &'static str,
    help: &'static str,
    store: fn(&mut Settings, &str) -> Result<(), &'static str>,
    show: fn(&Settings) -> String,
}

/// One setting, as `weft info` lists it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Setting {
    /// The name of its environment variable.
    pub name: &'static str,
    /// Its present value.
    pub value: String,
    /// Its value when nothing sets it.
    pub default: &'static str,
    /// What it does.
    pub help: &'static str,
}

/// A setting that does not exist, or a value that it cannot take.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SettingError {
    /// No setting has this name.
    #[error("{name} is not a setting; the nearest is {nearest}")]
    #[non_exhaustive]
    Unknown {
        /// The name given.
        name: String,
        /// The setting with the most similar name.
        nearest: &'static str,
    },
    /// The value is not of the setting's kind.
    #[error("{name}={value:?} is not valid: expected {expected}")]
    #[non_exhaustive]
    Invalid {
        /// The setting.
        name: &'static str,
        /// The value given.
        value: String,
        /// What it can take.
        expected: &'static str,
    },
}

impl Settings {
    /// The defaults, overridden by the environment. An empty variable counts as unset.
    pub fn from_env() -> Result<Self, SettingError> {
        let mut settings = Self::default();
        for declaration in DECLARATIONS {
            if let Some(value) = std::env::var_os(declaration.name).filter(|v| !v.is_empty()) {
                settings.set(declaration.name, &value.to_string_lossy())?;
            }
        }
        Ok(settings)
    }

    /// Changes one setting, given as it would be in the environment.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), SettingError> {
        let declaration = declaration(name)?;
        (declaration.store)(self, value.trim()).map_err(|expected| SettingError::Invalid {
            name: declaration.name,
            value: value.to_owned(),
            expected,
        })
    }

    /// Every setting, with its value.
    pub fn list(&self) -> Vec<Setting> {
        let describe = |declaration: &Declaration| Setting {
            name: declaration.name,
            value: (declaration.show)(self),
            default: declaration.default,
            help: declaration.help.trim(),
        };
        DECLARATIONS.iter().map(describe).collect()
    }

    /// The `WEFT_*` variables in the environment that mean nothing, to warn about.
    pub fn unknown_in_env() -> Vec<SettingError> {
        std::env::vars_os()
            .map(|(name, _)| name.to_string_lossy().into_owned())
            .filter(|name| name.starts_with("WEFT_") && !OTHER_VARIABLES.contains(&name.as_str()))
            .filter_map(|name| declaration(&name).err())
            .collect()
    }
}

fn declaration(name: &str) -> Result<&'static Declaration, SettingError> {
    DECLARATIONS.iter().find(|declaration| declaration.name == name).ok_or_else(|| {
        let upper = name.to_uppercase();
        let names = DECLARATIONS.iter().map(|declaration| declaration.name);
        let nearest = names.min_by_key(|known| strsim::damerau_levenshtein(known, &upper));
        SettingError::Unknown { name: name.to_owned(), nearest: nearest.unwrap_or_default() }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_are_shown_as_declared() {
        for setting in Settings::default().list() {
            assert_eq!(setting.value, setting.default, "{}", setting.name);
        }
    }

    #[test]
    fn a_misspelt_name_is_offered_the_nearest() {
        let error = Settings::default().set("WEFT_TRANSPROT", "shm").unwrap_err();
        assert_eq!(
            error.to_string(),
            "WEFT_TRANSPROT is not a setting; the nearest is WEFT_TRANSPORT"
        );
    }

    #[test]
    fn values_may_be_typed_loosely() {
        let mut settings = Settings::default();
        settings.set("WEFT_TRANSPORT", " SHM, tcp\r").unwrap();
        settings.set("WEFT_SHM_SINGLE_COPY", "No").unwrap();
        settings.set("WEFT_SPIN", "1.5 s").unwrap();
        assert_eq!(settings.transport, ["shm", "tcp"]);
        assert!(!settings.shm_single_copy);
        assert_eq!(settings.spin, Duration::from_millis(1500));
    }
}
