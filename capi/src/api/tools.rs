//! The tool interface. Its errors reach no handler, so they are bare codes.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_int;
use std::sync::Mutex;

pub use weft::mpi::raw::{CATEGORIES, CONTROLS};
use weft::mpi::raw::{Category, Control, Unwritten};

use crate::abi::{self, Handle, T_cvar_handle, T_pvar_handle, T_pvar_session};
use crate::args::{Out, TextOut};
use crate::fault::{Fault, Result};
use crate::state::lock;

/// The room that a tool is told to have for a value, unless the present one needs more.
const VALUE_ROOM: usize = 1024;

static TOOLS: Mutex<Tools> = Mutex::new(Tools {
    users: 0,
    last_handle: 0,
    controls: BTreeMap::new(),
    sessions: BTreeSet::new(),
});

/// No handle is given out twice.
struct Tools {
    users: usize,
    last_handle: u32,
    /// Each with the room for its value.
    controls: BTreeMap<usize, (&'static Control, c_int)>,
    sessions: BTreeSet<usize>,
}

impl Tools {
    fn new_handle<H: Handle>(&mut self, when_none: c_int) -> Result<H> {
        self.last_handle =
            self.last_handle.checked_add(1).ok_or_else(|| Fault::reported(when_none))?;
        Ok(H::from_bits(self.last_handle))
    }
}

/// A result that the tool may not want.
type Wanted<'a, T> = Option<Out<'a, T>>;

fn tell<T>(place: Wanted<T>, value: T) {
    if let Some(place) = place {
        place.set(value);
    }
}

/// Without a place the length is still told, and without a length nothing is.
fn tell_text(place: Option<TextOut>, length: Wanted<c_int>, text: &str) -> Result {
    let Some(length) = length else { return Ok(()) };
    if place.is_none() {
        length.set(0);
    }
    TextOut::set_measured(place, text.as_bytes(), length)
}

pub fn open(required: c_int, provided: Out<c_int>) -> Result {
    lock(&TOOLS).users += 1;
    provided.set(super::environment::thread_level_for(required));
    Ok(())
}

pub fn require_open() -> Result {
    if lock(&TOOLS).users > 0 {
        Ok(())
    } else {
        Err(Fault::reported(abi::MPI_T_ERR_NOT_INITIALIZED))
    }
}

pub fn close() -> Result {
    let mut tools = lock(&TOOLS);
    tools.users = tools.users.saturating_sub(1);
    if tools.users == 0 {
        tools.controls.clear();
        tools.sessions.clear();
    }
    Ok(())
}

pub fn give(number: usize, place: Out<c_int>) -> Result {
    place.set(number as c_int);
    Ok(())
}

pub fn no_index<T>() -> Result<T> {
    Err(Fault::reported(abi::MPI_T_ERR_INVALID_INDEX))
}

pub fn no_name() -> Result {
    Err(Fault::reported(abi::MPI_T_ERR_INVALID_NAME))
}

pub fn no_handle<T>() -> Result<T> {
    Err(Fault::reported(abi::MPI_T_ERR_INVALID_HANDLE))
}

fn at<T>(list: &[T], index: c_int) -> Result<&T> {
    usize::try_from(index).ok().and_then(|index| list.get(index)).map_or_else(no_index, Ok)
}

pub fn t_cvar_get_index(name: &[u8], index: Out<c_int>) -> Result {
    let found = CONTROLS.iter().position(|control| control.name.as_bytes() == name);
    found.map_or_else(no_name, |found| give(found, index))
}

pub fn t_cvar_get_info(
    index: c_int,
    name: Option<TextOut>,
    name_length: Wanted<c_int>,
    verbosity: Wanted<c_int>,
    datatype: Wanted<abi::Datatype>,
    enumeration: Wanted<abi::T_enum>,
    help: Option<TextOut>,
    help_length: Wanted<c_int>,
    bind: Wanted<c_int>,
    scope: Wanted<c_int>,
) -> Result {
    let control = at(&CONTROLS, index)?;
    let is_common = CATEGORIES[control.category].needs_agreement;
    tell(verbosity, abi::MPI_T_VERBOSITY_USER_BASIC);
    tell(datatype, abi::MPI_CHAR);
    tell(enumeration, abi::MPI_T_ENUM_NULL);
    tell(bind, abi::MPI_T_BIND_NO_OBJECT);
    tell(scope, if is_common { abi::MPI_T_SCOPE_ALL } else { abi::MPI_T_SCOPE_LOCAL });
    tell_text(name, name_length, control.name).and(tell_text(help, help_length, control.help))
}

pub fn t_cvar_handle_alloc(index: c_int, handle: Out<T_cvar_handle>, count: Out<c_int>) -> Result {
    let control = at(&CONTROLS, index)?;
    let room = VALUE_ROOM.max(value_of(control)?.len() + 1) as c_int;
    let mut tools = lock(&TOOLS);
    let new: T_cvar_handle = tools.new_handle(abi::MPI_T_ERR_OUT_OF_HANDLES)?;
    tools.controls.insert(new.bits(), (control, room));
    handle.set(new);
    count.set(room);
    Ok(())
}

pub fn t_cvar_handle_free(handle: Out<T_cvar_handle>) -> Result {
    lock(&TOOLS).controls.remove(&handle.get().bits()).map_or_else(no_handle, Ok)?;
    handle.set(Handle::NULL);
    Ok(())
}

pub fn t_cvar_read(handle: T_cvar_handle, place: TextOut) -> Result {
    let (control, room) = control_of(handle)?;
    place.set(value_of(control)?, room);
    Ok(())
}

pub fn t_cvar_write(handle: T_cvar_handle, value: &[u8]) -> Result {
    let (control, _) = control_of(handle)?;
    let value = str::from_utf8(value).ok().filter(|value| value.len() < VALUE_ROOM);
    match value.ok_or(Unwritten::Invalid).and_then(|value| control.write(value)) {
        Ok(()) => Ok(()),
        Err(Unwritten::TooLate) => Err(Fault::reported(abi::MPI_T_ERR_CVAR_SET_NEVER)),
        Err(Unwritten::Invalid) => Err(Fault::reported(abi::MPI_T_ERR_INVALID)),
    }
}

fn control_of(handle: T_cvar_handle) -> Result<(&'static Control, c_int)> {
    lock(&TOOLS).controls.get(&handle.bits()).copied().map_or_else(no_handle, Ok)
}

fn value_of(control: &Control) -> Result<String> {
    control.read().map_err(|_| Fault::reported(abi::MPI_T_ERR_NOT_ACCESSIBLE))
}

pub fn t_category_get_index(name: &[u8], index: Out<c_int>) -> Result {
    let found = CATEGORIES.iter().position(|category| category.name.as_bytes() == name);
    found.map_or_else(no_name, |found| give(found, index))
}

pub fn t_category_get_info(
    index: c_int,
    name: Option<TextOut>,
    name_length: Wanted<c_int>,
    help: Option<TextOut>,
    help_length: Wanted<c_int>,
    controls: Wanted<c_int>,
    performance_variables: Wanted<c_int>,
    categories: Wanted<c_int>,
) -> Result {
    let category: &Category = at(CATEGORIES, index)?;
    tell(controls, members(index).count() as c_int);
    tell(performance_variables, 0);
    tell(categories, 0);
    tell_text(name, name_length, category.name).and(tell_text(help, help_length, category.help))
}

pub fn t_category_get_num_events(index: c_int, events: Out<c_int>) -> Result {
    at(CATEGORIES, index)?;
    give(0, events)
}

pub fn t_category_get_cvars(index: c_int, places: &[Cell<c_int>]) -> Result {
    at(CATEGORIES, index)?;
    places.iter().zip(members(index)).for_each(|(place, member)| place.set(member));
    Ok(())
}

pub fn has_none(index: c_int, _: &[Cell<c_int>]) -> Result {
    at(CATEGORIES, index).map(drop)
}

fn members(category: c_int) -> impl Iterator<Item = c_int> {
    let is_member = move |(control, _): &(&Control, c_int)| control.category == category as usize;
    CONTROLS.iter().zip(0..).filter(is_member).map(|(_, index)| index)
}

pub fn t_pvar_session_create(session: Out<T_pvar_session>) -> Result {
    let mut tools = lock(&TOOLS);
    session.set(tools.new_handle(abi::MPI_T_ERR_OUT_OF_SESSIONS)?);
    tools.sessions.insert(session.get().bits());
    Ok(())
}

pub fn t_pvar_session_free(session: Out<T_pvar_session>) -> Result {
    check_session(session.get())?;
    lock(&TOOLS).sessions.remove(&session.replace(Handle::NULL).bits());
    Ok(())
}

pub fn check_session(session: T_pvar_session) -> Result {
    let is_open = lock(&TOOLS).sessions.contains(&session.bits());
    if is_open { Ok(()) } else { Err(Fault::reported(abi::MPI_T_ERR_INVALID_SESSION)) }
}

/// A call that needs one variable's handle, which no session has.
pub fn for_one(session: T_pvar_session) -> Result {
    check_session(session).and(no_handle())
}

/// A call that may be for all of a session's variables.
pub fn for_all(session: T_pvar_session, handle: T_pvar_handle) -> Result {
    if handle == abi::MPI_T_PVAR_ALL_HANDLES { check_session(session) } else { for_one(session) }
}
