//! Published names. Each is a file that only its user can read, and that counts only while its
//! publisher holds a lock on it. So a name ends with its process, however that ends.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;

use crate::mpi::raw::Runtime;
use crate::mpi::{Error, ErrorClass, Result};
use crate::support::lock;
use crate::support::random::random_u64;

/// This process's, by service.
static PUBLISHED: Mutex<BTreeMap<String, Published>> = Mutex::new(BTreeMap::new());

struct Published {
    port: String,
    path: PathBuf,
    _locked: File,
}

impl Drop for Published {
    fn drop(&mut self) {
        // If it stays, it no longer counts.
        let _ = fs::remove_file(&self.path);
    }
}

/// `MPI_Publish_name`.
pub fn publish_name(runtime: &Runtime, service: &str, port: &str) -> Result<()> {
    let created = path_of(runtime, service).and_then(|path| Ok((create(&path, port)?, path)));
    let (_locked, path) = created.map_err(|error| {
        let why = match error.kind() {
            ErrorKind::AlreadyExists => "it is published already".to_owned(),
            _ => error.to_string(),
        };
        Error::new(ErrorClass::Service, format_args!("cannot publish {service:?}: {why}"))
    })?;
    lock(&PUBLISHED).insert(service.into(), Published { port: port.into(), path, _locked });
    Ok(())
}

/// `MPI_Unpublish_name`.
pub fn unpublish_name(service: &str, port: &str) -> Result<()> {
    let mut published = lock(&PUBLISHED);
    if published.get(service).is_none_or(|entry| entry.port != port) {
        let message = format_args!("this process has not published {service:?} with that port");
        return Err(Error::new(ErrorClass::Service, message));
    }
    published.remove(service);
    Ok(())
}

/// `MPI_Lookup_name`.
pub fn lookup_name(runtime: &Runtime, service: &str) -> Result<String> {
    let why = match path_of(runtime, service).and_then(|path| read(&path)) {
        Ok(Some(port)) => return Ok(port),
        Ok(None) => {
            "no running process has published it; between hosts, set WEFT_NAME_DIRECTORY".into()
        }
        Err(error) => error.to_string(),
    };
    Err(Error::new(ErrorClass::Name, format_args!("cannot look up {service:?}: {why}")))
}

/// For a process that leaves its job.
pub(crate) fn unpublish_all() {
    lock(&PUBLISHED).clear();
}

fn path_of(runtime: &Runtime, service: &str) -> io::Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let parent = match &*runtime.settings().name_directory {
        "" => std::env::temp_dir(),
        chosen => chosen.into(),
    };
    let directory = parent.join(format!("weft-names-{user}"));
    let made = DirBuilder::new().mode(0o700).create(&directory);
    match fs::symlink_metadata(&directory) {
        Ok(found) if found.is_dir() && found.uid() == user && found.mode() & 0o077 == 0 => {
            Ok(directory.join(blake3::hash(service.as_bytes()).to_hex().as_str()))
        }
        Ok(_) => Err(io::Error::other(format!(
            "{directory:?} is not a directory that only you can use; remove it, or set WEFT_NAME_DIRECTORY"
        ))),
        Err(error) => {
            Err(io::Error::other(format!("{directory:?}: {}", made.err().unwrap_or(error))))
        }
    }
}

/// The file gets its name only once it is whole and locked.
fn create(path: &Path, port: &str) -> io::Result<File> {
    let draft = path.with_extension(format!("{:x}", random_u64()?));
    let mut file = File::create_new(&draft)?;
    let mut install = || {
        file.write_all(port.as_bytes())?;
        flock(&file, FlockOperation::NonBlockingLockExclusive)?;
        file.sync_data()?;
        match fs::hard_link(&draft, path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && read(path)?.is_none() => {
                fs::rename(&draft, path)
            }
            linked => linked,
        }
    };
    let installed = install();
    // It is gone already if it was renamed.
    let _ = fs::remove_file(&draft);
    installed.map(|()| file)
}

fn read(path: &Path) -> io::Result<Option<String>> {
    let file = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    match flock(&file, FlockOperation::NonBlockingLockShared) {
        Ok(()) => Ok(None),
        Err(Errno::WOULDBLOCK) => io::read_to_string(file).map(Some),
        Err(error) => Err(error.into()),
    }
}
