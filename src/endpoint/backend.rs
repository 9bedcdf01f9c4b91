//! The backends that an endpoint can use, and the choice among them.

use super::Error;
use super::detour::{Detour, FALLBACK, PassedOver};
use crate::Settings;
use crate::psm::Psm;
use crate::psm::psm2::{self, Psm2};
use crate::shm::Shm;
use crate::tcp::Tcp;
use crate::transport::{self, Bulk, Company, Profile, Setup, Sharing, Transport};
use crate::verbs::{self, Verbs};

/// A running backend. Shared memory is dispatched statically, so that it inlines into a send.
pub(crate) enum Backend {
    Shm(Box<Shm>),
    Frames(Box<dyn Transport>),
    Bulk(Box<dyn Bulk>),
}

impl Backend {
    pub fn transport(&mut self) -> &mut dyn Transport {
        match self {
            Self::Shm(shm) => shm.as_mut(),
            Self::Frames(transport) => transport.as_mut(),
            Self::Bulk(transport) => transport.as_mut(),
        }
    }

    #[inline]
    pub fn sharing(&mut self) -> Option<&mut impl Sharing> {
        match self {
            Self::Shm(shm) => Some(shm.as_mut()),
            Self::Frames(_) | Self::Bulk(_) => None,
        }
    }

    pub fn bulk(&mut self) -> Option<&mut dyn Bulk> {
        match self {
            Self::Shm(shm) => Some(shm.as_mut()),
            Self::Frames(_) => None,
            Self::Bulk(transport) => Some(transport.as_mut()),
        }
    }
}

struct BuiltIn {
    name: &'static str,
    /// Whether to start it when `WEFT_TRANSPORT` names no backend.
    wanted: fn(&Settings, &Setup) -> bool,
    /// Whether its failure to start is an error even so.
    needed: fn(&Settings, &Setup) -> bool,
    start: fn(&Settings, &Setup) -> Result<Backend, transport::Error>,
}

/// In order of preference.
const BUILT_IN: &[BuiltIn] = &[
    BuiltIn {
        name: "shm",
        wanted: |_, _| true,
        needed: |_, _| false,
        start: |settings, _| Ok(Backend::Shm(Box::new(Shm::start(settings)?))),
    },
    BuiltIn {
        name: "psm2",
        wanted: |_, setup| setup.company == Company::ManyHosts && psm2::adapter_present(),
        needed: |_, _| false,
        start: |settings, setup| Ok(Backend::Bulk(Box::new(Psm2::start(settings, setup)?))),
    },
    BuiltIn {
        name: "verbs",
        wanted: |_, setup| setup.company == Company::ManyHosts && verbs::adapter_present(),
        needed: |_, _| false,
        start: |settings, setup| Ok(Backend::Bulk(Box::new(Verbs::start(settings, setup)?))),
    },
    BuiltIn {
        name: "tcp",
        wanted: Tcp::is_wanted,
        needed: Tcp::is_needed,
        start: |settings, setup| Ok(Backend::Bulk(Box::new(Tcp::start(settings, setup)?))),
    },
    BuiltIn {
        name: "psm",
        wanted: |_, _| false,
        needed: |_, _| false,
        start: |settings, setup| Ok(Backend::Frames(Box::new(Psm::start(settings, setup)?))),
    },
];

/// Starts the backends that `settings` ask for, best first.
pub(super) fn start(
    settings: &Settings,
    setup: &Setup,
    mut added: Vec<Backend>,
) -> Result<(Vec<Backend>, Detour), Error> {
    for backend in &mut added {
        check(&backend.transport().profile())?;
    }
    if settings.transport.is_empty() {
        let (mut failure, mut causes) = (None, Vec::new());
        for built_in in BUILT_IN {
            let stands_in = built_in.name == FALLBACK && added.is_empty();
            if !stands_in && !(built_in.wanted)(settings, setup) {
                continue;
            }
            match (built_in.start)(settings, setup) {
                Ok(backend) => added.push(backend),
                Err(cause) if (built_in.needed)(settings, setup) => {
                    return Err(Error::Backend { name: built_in.name, cause });
                }
                Err(cause) => {
                    causes.push(PassedOver { backend: built_in.name, why: cause.to_string() });
                    failure = failure.or(Some(Error::Backend { name: built_in.name, cause }))
                }
            }
        }
        let started: Vec<_> = added.iter_mut().map(|one| one.transport().profile().name).collect();
        let detour = if setup.speaks_for_host {
            Detour::after_start(&started, &causes)
        } else {
            Detour::default()
        };
        return failure.filter(|_| added.is_empty()).map_or(Ok((added, detour)), Err);
    }

    if setup.listen.is_some() && !settings.transport.iter().any(|name| name == "tcp") {
        let why = "a listen address needs it, but WEFT_TRANSPORT leaves it out".to_owned();
        return Err(Error::Backend { name: "tcp", cause: transport::Error::Unavailable(why) });
    }
    let mut added: Vec<_> =
        added.into_iter().map(|mut one| (one.transport().profile().name, Some(one))).collect();
    let mut chosen = Vec::new();
    for (position, name) in settings.transport.iter().enumerate() {
        if settings.transport[..position].contains(name) {
            continue;
        }
        if let Some((_, backend)) = added.iter_mut().find(|(known, _)| known == name) {
            chosen.extend(backend.take());
        } else if let Some(&BuiltIn { name, start, .. }) = BUILT_IN.iter().find(|b| b.name == name)
        {
            chosen.push(start(settings, setup).map_err(|cause| Error::Backend { name, cause })?);
        } else {
            let known = added.iter().map(|(name, _)| *name).chain(BUILT_IN.iter().map(|b| b.name));
            let known = known.collect::<Vec<_>>().join(", ");
            return Err(Error::UnknownBackend { name: name.clone(), known });
        }
    }
    Ok((chosen, Detour::default()))
}

/// Refuses a profile that the endpoint could not work with.
fn check(profile: &Profile) -> Result<(), Error> {
    let in_name = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    let fault = if profile.max_payload < Profile::MIN_PAYLOAD {
        "its frames hold less than 64 bytes"
    } else if profile.max_bulk == 0 || profile.fragment == 0 {
        "its max_bulk or fragment is zero"
    } else if matches!(profile.name, "" | "id") || !profile.name.bytes().all(in_name) {
        "its name must be lower-case letters, digits and '-', and not \"id\""
    } else if !profile.address.bytes().all(|byte| byte.is_ascii_graphic() && byte != b';') {
        "its address must be printable ASCII with no space or ';'"
    } else {
        return Ok(());
    };
    Err(Error::Backend { name: profile.name, cause: transport::Error::Failed(fault.to_owned()) })
}

/// Whether one built-in backend works on this host.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Availability {
    /// Its name in `WEFT_TRANSPORT`.
    pub name: &'static str,
    /// Its limits if it started, and otherwise why it did not.
    pub profile: Result<Profile, transport::Error>,
}

/// Starts and stops each built-in backend, to learn which are usable here.
pub fn available_backends(settings: &Settings) -> Vec<Availability> {
    let try_one = |built_in: &BuiltIn| Availability {
        name: built_in.name,
        profile: (built_in.start)(settings, &Setup::default())
            .map(|mut backend| backend.transport().profile()),
    };
    BUILT_IN.iter().map(try_one).collect()
}

/// A line for each port of this host's RDMA and Omni-Path adapters: its state, rate, MTU and error
/// counters. Without libibverbs there are none.
pub fn adapter_ports() -> Vec<String> {
    verbs::ports().iter().flatten().map(|port| port.summary()).collect()
}
