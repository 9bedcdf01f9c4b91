use std::time::Duration;

use weft::Settings;
use weft::conformance::{Suite, Verdict, built_in};
use weft::transport::{
    Bulk, Departure, Dwords, Error, Events, Faults, Faulty, Header, LinkId, Profile, Scan, Sleep,
    Transport, Urgency,
};

pub fn shm() -> impl Bulk {
    built_in("shm", &Settings::default()).unwrap()
}

fn passes(suite: Suite) {
    let report = suite.run();
    print!("{report}");
    assert!(report.passed(), "{report}");
}

fn passes_with(setting: &str, value: &str) {
    let mut settings = Settings::default();
    settings.set(setting, value).unwrap();
    passes(Suite::with_bulk(move || built_in("shm", &settings).unwrap()));
}

#[test]
fn shared_memory() {
    passes(Suite::with_bulk(shm));
}

#[test]
fn shared_memory_without_single_copy() {
    passes_with("WEFT_SHM_SINGLE_COPY", "off");
}

#[test]
fn shared_memory_by_the_kernel_alone() {
    passes_with("WEFT_SHM_RELAY", "off");
}

#[test]
fn shared_memory_always_relayed() {
    passes_with("WEFT_SHM_RELAY", "on");
}

#[test]
fn tiny_limits() {
    passes(Suite::with_bulk(|| Faulty::new(shm(), Faults::tiny())));
}

#[test]
fn tiny_limits_and_faults() {
    for seed in 0..3 {
        passes(Suite::with_bulk(move || Faulty::new(shm(), Faults::rough(seed))));
    }
}

#[test]
fn faults_without_bulk() {
    passes(Suite::new(|| Faulty::new(shm(), Faults::rough(9))));
}

#[test]
fn every_frame_held_and_every_read_failed() {
    let mut faults = Faults::default();
    (faults.hold, faults.fail_read) = (1.0, 2.0);
    passes(Suite::with_bulk(move || Faulty::new(shm(), faults.clone())));
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    ShortensFrames,
    LosesChannel,
    Panics,
    NeverWakes,
}

struct Flawed<T>(T, Flaw);

impl<T: Transport> Transport for Flawed<T> {
    fn profile(&self) -> Profile {
        self.0.profile()
    }

    fn connect(&mut self, address: &str) -> Result<LinkId, Error> {
        assert!(self.1 != Flaw::Panics, "no dial tone");
        self.0.connect(address)
    }

    fn disconnect(&mut self, link: LinkId) {
        self.0.disconnect(link);
    }

    fn lend(&mut self, link: LinkId, payload: Dwords) -> Option<&mut [u8]> {
        self.0.lend(link, payload)
    }

    fn commit(&mut self, link: LinkId, header: &Header, urgency: Urgency) -> Departure {
        let header = match self.1 {
            Flaw::ShortensFrames if header.len == 47 => Header { len: 46, ..*header },
            Flaw::LosesChannel => Header { channel: 0, ..*header },
            _ => *header,
        };
        self.0.commit(link, &header, urgency)
    }

    fn poll(&mut self, scan: Scan, events: &mut dyn Events) -> bool {
        self.0.poll(scan, events)
    }

    fn prepare_to_sleep(&mut self) -> Sleep<'_> {
        match self.1 {
            Flaw::NeverWakes => Sleep { descriptor: None, timeout: Some(Duration::from_secs(9)) },
            _ => self.0.prepare_to_sleep(),
        }
    }
}

#[test]
fn the_suite_names_a_backends_flaws() {
    for (flaw, check, reason) in [
        (Flaw::ShortensFrames, "every-length", "arrived as"),
        (Flaw::LosesChannel, "every-length", "arrived as"),
        (Flaw::Panics, "frames/profile", "panic: no dial tone"),
        (Flaw::NeverWakes, "sleep-and-wake", "did not end within"),
    ] {
        let limit = Duration::from_secs(if flaw == Flaw::NeverWakes { 1 } else { 60 });
        let report = Suite::new(move || Flawed(shm(), flaw)).only(check).time_limit(limit).run();
        let verdict = report.verdicts().next().unwrap().1;
        assert!(matches!(verdict, Verdict::Failed(why) if why.contains(reason)), "{report}");
        assert!(!report.passed());
    }
    assert!(!Suite::new(shm).only("no such check").run().passed());
}

#[test]
#[should_panic(expected = "is padded with")]
fn the_wrapper_notices_dirty_padding() {
    let (mut caller, callee) = (Faulty::new(shm(), Faults::tiny()), shm());
    let link = caller.connect(&callee.profile().address).unwrap();
    caller.lend(link, Dwords::covering(5)).unwrap()[..5].fill(1);
    caller.commit(link, &Header { len: 5, ..Header::default() }, Urgency::Now);
}

/// Has one link, which is backed up, and whose id is not the first that a wrapper would give.
struct Clogged;

impl Transport for Clogged {
    fn profile(&self) -> Profile {
        Profile::new("clogged", String::new(), Profile::MIN_PAYLOAD)
    }

    fn connect(&mut self, _: &str) -> Result<LinkId, Error> {
        Ok(LinkId(7))
    }

    fn disconnect(&mut self, _: LinkId) {}

    fn lend(&mut self, _: LinkId, _: Dwords) -> Option<&mut [u8]> {
        None
    }

    fn commit(&mut self, _: LinkId, _: &Header, _: Urgency) -> Departure {
        unreachable!("nothing was lent")
    }

    fn poll(&mut self, _: Scan, _: &mut dyn Events) -> bool {
        false
    }

    fn prepare_to_sleep(&mut self) -> Sleep<'_> {
        Sleep { descriptor: None, timeout: None }
    }

    fn is_backed_up(&mut self, link: LinkId) -> bool {
        link == LinkId(7)
    }

    fn take_warning(&mut self) -> Option<String> {
        Some("it is clogged".to_owned())
    }
}

#[test]
fn the_wrapper_passes_on_a_backed_up_link_and_a_warning() {
    let mut wrapped = Faulty::new(Clogged, Faults::default());
    let link = wrapped.connect("").unwrap();
    assert!(wrapped.is_backed_up(link));
    assert_eq!(wrapped.take_warning().as_deref(), Some("it is clogged"));
}
