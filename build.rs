//! Compiles the arithmetic that Rust has no types for, and fingerprints the source.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=src");
    cc::Build::new()
        .file("src/mpi/op/foreign.c")
        .flag_if_supported("-ffp-contract=off")
        .compile("weft_foreign");

    let mut hasher = blake3::Hasher::new();
    hash_tree(&mut hasher, Path::new("src"))?;
    // The command and the C library of one install differ in `cli`, which the library ignores.
    let features = env::var("CARGO_CFG_FEATURE").unwrap_or_default();
    for feature in features.split(',').filter(|name| !matches!(*name, "" | "cli" | "default")) {
        hasher.update(feature.as_bytes());
    }
    hasher.update(env!("CARGO_PKG_VERSION").as_bytes());
    println!("cargo::rustc-env=SOURCE_FINGERPRINT={}", &hasher.finalize().to_hex()[..16]);
    Ok(())
}

fn hash_tree(hasher: &mut blake3::Hasher, path: &Path) -> io::Result<()> {
    if path.is_dir() {
        let mut entries =
            fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        entries.sort();
        return entries.iter().try_for_each(|entry| hash_tree(hasher, entry));
    }
    // An editor's lock or backup file is no part of the build.
    if path.is_file()
        && path.extension().is_some_and(|extension| extension == "rs" || extension == "c")
    {
        hasher.update(path.as_os_str().as_encoded_bytes()).update(&fs::read(path)?);
    }
    Ok(())
}
