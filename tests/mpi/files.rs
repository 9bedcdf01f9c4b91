//! Files, with threads as ranks.

use std::io::SeekFrom;

use weft::datatype::{Datatype, Primitive};
use weft::mpi::{At, Encoding, ErrorClass, File, Info, Mode, Mpi};

#[test]
fn pointers_count_the_etypes_of_the_view() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("numbers");
    Mpi::threads(2, |world| {
        let file = File::open(world, &path, Mode::READ_WRITE | Mode::CREATE, &Info::new())?;
        let (number, start) = (Primitive::Uint32.datatype(), 4 * u64::from(world.rank()));
        file.set_view(start, number, &Datatype::resized(0, 8, number)?, Encoding::Native)?;
        assert_eq!((file.view().0, file.view().2.extent()), (start, 8));
        file.write_all(At::Own, &[1, 2, 3].map(|value| value + 10 * world.rank()))?;
        file.sync()?;
        assert_eq!((file.position()?, file.byte_offset(2)?), (3, start + 16));

        file.seek(SeekFrom::Current(-2))?;
        let mut value = 0u32;
        file.read(At::Own, &mut value)?;
        assert_eq!(value, 2 + 10 * world.rank());
        file.seek(SeekFrom::End(-3))?;
        assert_eq!(file.position()?, 0);
        assert_eq!(file.seek(SeekFrom::Current(-1)).unwrap_err().class(), ErrorClass::Arg);
        file.close()
    })
    .unwrap();
    assert_eq!(std::fs::read(&path).unwrap().len(), 24);
}

#[test]
fn a_file_is_sized_tuned_and_deleted() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("bytes");
    Mpi::threads(2, |world| {
        let file = File::open(world, &path, Mode::READ_WRITE | Mode::CREATE, &Info::new())?;
        file.preallocate(100)?;
        file.set_atomic(true)?;
        file.seek_shared(SeekFrom::End(-10))?;
        assert_eq!((file.size()?, file.is_atomic(), file.shared_position()?), (100, true, 90));
        let mut hints = Info::new();
        hints.set("cb_nodes", 1);
        file.set_info(&hints)?;
        assert_eq!(file.info().get("cb_nodes"), Some("1"));
        file.close()
    })
    .unwrap();
    File::delete(&path).unwrap();
    assert_eq!(File::delete(&path).unwrap_err().class(), ErrorClass::NoSuchFile);
}
