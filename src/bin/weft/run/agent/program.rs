//! Finds the user's program, and says why if it cannot be run.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

/// Why a job cannot start.
pub struct Refusal {
    pub status: u8,
    pub message: String,
}

// As in the shell.
pub const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Looks in `search` and then, as users of other launchers expect, in the directory that the ranks
/// start in and in the launcher's. If there is a `directory`, the result is absolute.
pub fn find(
    name: &OsStr,
    search: Option<&OsStr>,
    directory: Option<&Path>,
) -> Result<PathBuf, Refusal> {
    let is_path = name.as_bytes().contains(&b'/');
    let mut candidates: Vec<PathBuf> = if is_path {
        vec![name.into()]
    } else {
        let search = search.unwrap_or("/usr/bin:/bin".as_ref());
        let directories = std::env::split_paths(search).chain([PathBuf::new()]);
        let inside = |directory| Path::new(".").join::<PathBuf>(directory).join(name);
        directories.map(inside).collect()
    };
    if let Some(directory) = directory {
        let bases = [directory.to_owned(), std::env::current_dir().unwrap_or_default()];
        let from = |base| candidates.iter().map(move |path| Path::join(base, path));
        candidates = bases.iter().map(PathBuf::as_path).flat_map(from).collect();
    }
    let runs = |path: &&PathBuf| path.is_file() && access(*path, Access::EXEC_OK).is_ok();
    if let Some(path) = candidates.iter().find(runs) {
        return Ok(path.clone());
    }
    Err(if candidates.iter().any(|path| path.is_file()) {
        refusal(name, NOT_EXECUTABLE, "it is not executable; try chmod +x")
    } else if !is_path {
        let why = "there is no such program in PATH or in the current directory";
        refusal(name, NOT_FOUND, why)
    } else {
        match candidates[0].metadata() {
            Ok(found) if found.is_dir() => refusal(name, NOT_EXECUTABLE, "it is a directory"),
            Ok(_) => refusal(name, NOT_EXECUTABLE, "it is not a regular file"),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                refusal(name, NOT_FOUND, "there is no such file")
            }
            Err(error) => refusal(name, NOT_EXECUTABLE, &error.to_string()),
        }
    })
}

/// Explains why a rank could not be started from a program that [`find`] accepted.
pub fn explain(path: &Path, error: &io::Error) -> Refusal {
    let name = path.as_os_str();
    let general = |advice: &str| Refusal {
        status: 1,
        message: format!("cannot start every rank: {error}. Start fewer ranks{advice}"),
    };
    match error.raw_os_error() {
        Some(libc::ENOENT) => refusal(name, NOT_FOUND, &missing_interpreter(path)),
        Some(libc::EMFILE) => general(", or raise `ulimit -Hn`"),
        Some(libc::EAGAIN) => general(", or raise `ulimit -u`"),
        Some(libc::ENOMEM | libc::ENFILE) => general(""),
        _ => refusal(name, NOT_EXECUTABLE, &error.to_string()),
    }
}

fn missing_interpreter(path: &Path) -> String {
    let mut line = Vec::new();
    let _ =
        File::open(path).map(|file| BufReader::new(file.take(256)).read_until(b'\n', &mut line));
    match line.strip_prefix(b"#!") {
        Some(rest) if rest.ends_with(b"\r\n") => {
            "its lines end in CRLF, which spoils the #! line; try dos2unix".into()
        }
        Some(rest) => {
            let interpreter = String::from_utf8_lossy(rest.trim_ascii());
            format!("its interpreter {interpreter:?} does not exist")
        }
        None => "the dynamic loader that it was linked for does not exist".into(),
    }
}

pub fn refusal(name: &OsStr, status: u8, why: &str) -> Refusal {
    let message = format!("cannot run {name:?}: {why}");
    Refusal { status, message }
}
