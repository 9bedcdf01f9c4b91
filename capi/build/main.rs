//! Turns `table/` into the library's exports, its constants and `mpi.h`.
//! `docs/c-api.md` describes the table's notation.

mod constants;
mod exports;
mod header;
mod table;
mod types;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs, process};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() {
    println!("cargo::rerun-if-changed=table");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libmpi_abi.so.1");
    // An exit handler points into the library, so `dlclose` must leave it.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    if let Err(error) = generate() {
        eprintln!("{error}");
        process::exit(1);
    }
}

fn generate() -> Result<()> {
    let abi = constants::read(Path::new("table/abi/standard.abi"))?;
    let table = table::read(Path::new("table"))?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("constants.rs"), constants::rust(&abi)?)?;
    fs::write(out.join("callbacks.rs"), exports::callbacks(&table)?)?;
    fs::write(out.join("exports.rs"), exports::functions(&table)?)?;
    fs::write(out.join("mpi.h"), header::write(&abi, &table)?)?;
    Ok(())
}
