//! Which MPI library a program was linked to, and putting Weft's in its place.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use elf::ElfStream;
use elf::abi::DT_NEEDED;
use elf::endian::AnyEndian;

use super::program::{NOT_EXECUTABLE, Refusal, refusal};

/// Each ABI's library for C, and its library for Fortran.
const STANDARD: [&str; 2] = ["libmpi_abi.so.1", "libweftfort.so.1"];
const MPICH: [&str; 2] = ["libmpi.so.12", "libmpifort.so.12"];
/// Debian's names for MPICH's, which in Weft's tree only load those above.
const DEBIAN: [&str; 2] = ["libmpich.so.12", "libmpichfort.so.12"];
/// From Open MPI 2 on.
const OPEN_MPI: &[&str] = &[
    "libmpi.so.20",
    "libmpi.so.40",
    "libmpi_mpifh.so.20",
    "libmpi_mpifh.so.40",
    "libmpi_usempi_ignore_tkr.so.20",
    "libmpi_usempi_ignore_tkr.so.40",
    "libmpi_usempif08.so.20",
    "libmpi_usempif08.so.40",
];

/// Refuses a program for Open MPI, each of whose ranks would take itself for the whole job.
pub fn prepare(
    program: &Path,
    preload: bool,
    environment: &mut BTreeMap<OsString, OsString>,
) -> Result<(), Refusal> {
    let refuse = |why: String| refusal(program.as_os_str(), NOT_EXECUTABLE, &why);
    let needed = needed_libraries(program).unwrap_or_default();
    if let Some(library) = needed.iter().find(|name| OPEN_MPI.contains(&name.as_str())) {
        return Err(refuse(format!(
            "it is linked to {library}, which has Open MPI's own ABI; rebuild it with Weft's mpicc"
        )));
    }
    if preload {
        let is_standard = needed.iter().any(|name| STANDARD.contains(&name.as_str()));
        // A profiler that the user preloads must come first.
        let mut list = Vec::from_iter(environment.get(OsStr::new("LD_PRELOAD")).cloned());
        // All of them, since a script or a library may be what needs one.
        let libraries: &[_] = if is_standard { &[STANDARD] } else { &[MPICH, DEBIAN] };
        for name in libraries.as_flattened() {
            list.push(installed(name).map_err(|why| refuse(format!("--preload {why}")))?);
        }
        environment.insert("LD_PRELOAD".into(), list.join(":".as_ref()));
    }
    Ok(())
}

/// `None` for a script, or for anything else that names no libraries.
fn needed_libraries(program: &Path) -> Option<Vec<String>> {
    let mut file = ElfStream::<AnyEndian, _>::open_stream(File::open(program).ok()?).ok()?;
    let entries = file.dynamic().ok()??.into_iter().filter(|entry| entry.d_tag == DT_NEEDED);
    let offsets: Vec<_> = entries.map(|entry| entry.d_val() as usize).collect();
    let (_, names) = file.dynamic_symbol_table().ok()??;
    offsets.into_iter().map(|offset| names.get(offset).ok().map(String::from)).collect()
}

/// The path of a library of the tree that this command is in, as `LD_PRELOAD` can hold it.
fn installed(name: &str) -> Result<OsString, String> {
    let command = std::env::current_exe().map_err(|error| format!("cannot find Weft: {error}"))?;
    let path = command.ancestors().nth(2).unwrap_or(&command).join("lib").join(name);
    if !path.is_file() {
        Err(format!("needs {path:?}, which `make install` puts there"))
    } else if path.as_os_str().as_bytes().iter().any(|byte| b" :".contains(byte)) {
        Err(format!("cannot use {path:?}, since the loader splits paths at spaces and colons"))
    } else {
        Ok(path.into())
    }
}
