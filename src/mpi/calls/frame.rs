//! What is known of a call while calls are checked or profiled.

use std::cell::Cell;
use std::mem::ManuallyDrop;

use super::Name;
use crate::datatype::{Datatype, Primitive};
use crate::mpi::engine::runtime::Runtime;
use crate::mpi::profile::Timing;

/// What a call has said of the elements in one of its buffers.
#[derive(Clone)]
pub(crate) enum Typing {
    /// They are as their datatype says, which is this one unless the buffer brings its own.
    Datatype(Option<Datatype>),
    /// Rust values: numbers of one kind, or else plain bytes.
    Values(Option<Primitive>),
}

/// Of what a call sends, and of what it receives.
#[derive(Clone)]
pub(crate) struct Typings {
    pub send: Typing,
    pub receive: Typing,
}

impl Typings {
    pub const BYTES: Self = Self { send: Typing::Values(None), receive: Typing::Values(None) };
}

struct Frame {
    typings: Typings,
    timing: Option<Timing>,
    /// The call whose callback made this one.
    outer: Option<Box<Frame>>,
}

thread_local! {
    /// It has no destructor, so that it works in exit handlers too.
    static INNERMOST: Cell<ManuallyDrop<Option<Box<Frame>>>> = const { Cell::new(ManuallyDrop::new(None)) };
}

fn replace(frame: Option<Box<Frame>>) -> Option<Box<Frame>> {
    ManuallyDrop::into_inner(INNERMOST.replace(ManuallyDrop::new(frame)))
}

fn with_frame<R>(work: impl FnOnce(&mut Frame) -> R) -> Option<R> {
    let mut frame = replace(None);
    let result = frame.as_deref_mut().map(work);
    replace(frame);
    result
}

#[cold]
pub(super) fn open(name: Name, runtime: &Runtime) {
    let outer = replace(None);
    let timing = runtime.profile.as_ref().map(|profile| profile.begin(name, outer.is_some()));
    replace(Some(Box::new(Frame { typings: Typings::BYTES, timing, outer })));
}

#[cold]
pub(super) fn close() {
    let Some(Frame { timing, outer, .. }) = replace(None).map(|frame| *frame) else { return };
    replace(outer);
    if let Some(elapsed) = timing.map(Timing::end) {
        with_timing(|outer| outer.nested += elapsed);
    }
}

/// What this thread's call has said of its buffers.
pub(crate) fn typings() -> Typings {
    with_frame(|frame| frame.typings.clone()).unwrap_or(Typings::BYTES)
}

#[cold]
pub(crate) fn declare(typings: Typings) {
    with_frame(|frame| frame.typings = typings);
}

/// Adds to what the profile says of this thread's call, if there is a profile.
pub(crate) fn with_timing(work: impl FnOnce(&mut Timing)) {
    with_frame(|frame| frame.timing.as_mut().map(work));
}

/// Counts bytes that this thread's call moves.
#[cold]
pub(crate) fn count_bytes(sent: u64, received: u64) {
    with_timing(|timing| timing.count_bytes(sent, received));
}

/// Ends the timing of this thread's call before the call ends.
pub(crate) fn end_timing() {
    with_frame(|frame| frame.timing.take().map(Timing::end));
}
