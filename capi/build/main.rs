//! Turns `table/` into a library's exports and constants, into `mpi.h`, and into the
//! sources of the Fortran bindings. `docs/c-api.md` describes the table's notation.

mod constants;
mod exports;
mod fortran;
mod header;
mod missing;
mod table;
mod types;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs, process};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() {
    println!("cargo::rustc-check-cfg=cfg(mpich_abi)");
    // An exit handler points into the library, so `dlclose` must leave it.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    let generated = match env!("CARGO_PKG_NAME") {
        "weft-capi-mpich" => mpich(),
        _ => standard(),
    };
    if let Err(error) = generated {
        eprintln!("{error}");
        process::exit(1);
    }
}

fn standard() -> Result<()> {
    println!("cargo::rerun-if-changed=table");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libmpi_abi.so.1");
    let abi = constants::read(Path::new("table/abi/standard.abi"))?;
    let table = table::read(Path::new("table"))?;
    write_rust(&abi, &table)?;
    write("mpi.h", header::write("table/abi/standard.h.in", &abi, &table)?)?;
    let bindings = fortran::Bindings::read(Path::new("table/fortran"), &abi, &table)?;
    bindings.write_library()?;
    bindings.write_declarations()
}

/// This library is for programs that have been built already. Its header is only for Fortran's library.
fn mpich() -> Result<()> {
    println!("cargo::rerun-if-changed=../table");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libmpi.so.12");
    println!("cargo::rustc-cfg=mpich_abi");
    let abi = constants::read(Path::new("../table/abi/mpich.abi"))?;
    let mut table = table::read(Path::new("../table"))?;
    write("mpi.h", header::write("../table/abi/mpich.h.in", &abi, &table)?)?;
    fortran::Bindings::read(Path::new("../table/fortran"), &abi, &table)?.write_library()?;
    table.extend(table::read(Path::new("../table/mpich"))?);
    write_rust(&abi, &table)?;
    let missing = Path::new("../table/mpich/missing");
    write("lacking.h", missing::for_fortran(missing)?)?;
    write("missing.rs", missing::functions(missing, &table)?)
}

fn write_rust(abi: &[constants::Section], table: &[table::Chapter]) -> Result<()> {
    write("constants.rs", constants::rust(abi)?)?;
    write("callbacks.rs", exports::callbacks(table)?)?;
    write("exports.rs", exports::functions(table)?)
}

fn write(name: &str, text: String) -> Result<()> {
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join(name), text)?)
}
