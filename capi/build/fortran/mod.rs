//! Writes the generated part of the Fortran bindings. `capi/fortran` holds the rest, and
//! `capi/dist/fortran` compiles both.

mod constants;
mod interfaces;
mod routine;
mod sections;
mod shims;

use std::path::Path;

use crate::constants::Section;
use crate::table::{self, Chapter, Function, Role};
use crate::{Result, header, write};
use routine::{Routine, Standing};

pub struct Bindings<'a> {
    abi: &'a [Section],
    table: &'a [Chapter],
    routines: Vec<Routine>,
}

impl<'a> Bindings<'a> {
    /// Takes C's table, with the entries in `differences` in place of C's.
    pub fn read(differences: &Path, abi: &'a [Section], table: &'a [Chapter]) -> Result<Self> {
        let mut routines = Vec::new();
        for chapter in table::read(differences)? {
            let standing = match chapter.name.as_str() {
                "deprecated" => Standing::Deprecated,
                "removed" => Standing::Removed,
                _ => Standing::Current,
            };
            for function in chapter.functions {
                let adapter = (!function.call.contains('(')).then(|| function.call.clone());
                routines.push(Routine { function, standing, adapter });
            }
        }
        for function in table.iter().flat_map(|chapter| &chapter.functions) {
            let is_replaced = routines.iter().any(|it| it.function.name == function.name);
            if !is_replaced && exists_in_fortran(function) {
                let function = function.clone();
                routines.push(Routine { function, standing: Standing::Current, adapter: None });
            }
        }
        Ok(Self { abi, table, routines })
    }

    /// The C that Fortran's calls arrive in.
    pub fn write_library(&self) -> Result<()> {
        let private = self.table.iter().filter(|chapter| chapter.name == header::PRIVATE);
        write("private.h", header::declarations(private)?.concat())?;
        write("adapters.h", shims::adapters(&self.routines))?;
        write("shims.c", shims::write(&self.routines)?)?;
        write("handles.h", constants::handle_list(self.abi)?)
    }

    /// What `mpif.h` and the modules include.
    pub fn write_declarations(&self) -> Result<()> {
        write("integers.inc", constants::integers(self.abi)?)?;
        write("handles.inc", constants::handles(self.abi, false)?)?;
        write("handles_f08.inc", constants::handles(self.abi, true)?)?;
        write("interfaces.inc", interfaces::classic(&self.routines))?;
        write("interfaces_f08.inc", interfaces::modern(&self.routines))?;
        let functions = self.table.iter().flat_map(|chapter| &chapter.functions);
        let callbacks = functions.filter(|it| it.role == Role::Callback).filter(|callback| {
            self.routines.iter().any(|it| it.standing == Standing::Current && it.takes(callback))
        });
        write("callbacks_f08.inc", interfaces::callbacks(callbacks))
    }
}

fn exists_in_fortran(function: &Function) -> bool {
    let only_c = ["_toint", "_fromint", "_c2f", "_f2c", "_c2f08", "_f082c"];
    function.role != Role::Callback
        && !["T_", "MPI"].iter().any(|start| function.name.starts_with(start))
        && !only_c.iter().any(|end| function.name.ends_with(end))
}
