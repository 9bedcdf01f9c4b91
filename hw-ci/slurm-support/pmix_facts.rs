//! Prints a C program that succeeds if Weft's declarations agree with `pmix.h`.

#[allow(dead_code)]
#[path = "../../src/boot/pmix/abi.rs"]
mod abi;

macro_rules! numbers {
    ($($name:ident),*) => {
        $(println!("assert((PMIX_{}) == {});", stringify!($name), abi::$name);)*
    };
}

macro_rules! keys {
    ($($name:ident),*) => {
        $(println!("assert(!strcmp(PMIX_{}, {:?}));", stringify!($name), abi::$name);)*
    };
}

macro_rules! layout {
    ($ours:ty, $theirs:literal, $($($field:ident).+),*) => {
        println!("assert(sizeof({}) == {});", $theirs, size_of::<$ours>());
        println!("assert(_Alignof({}) == {});", $theirs, align_of::<$ours>());
        $(
            let field = stringify!($($field).+).replace("r#", "");
            let offset = std::mem::offset_of!($ours, $($field).+);
            let size = size_behind(|whole: *const $ours| unsafe { &raw const (*whole).$($field).+ });
            println!("assert(offsetof({}, {field}) == {offset});", $theirs);
            println!("assert(sizeof((({} *)0)->{field}) == {size});", $theirs);
        )*
    };
}

fn size_behind<Whole, Field>(_: fn(*const Whole) -> *const Field) -> usize {
    size_of::<Field>()
}

fn main() {
    println!("#include <assert.h>\n#include <stddef.h>\n#include <pmix.h>\nint main(void) {{");
    numbers!(SUCCESS, MAX_NSLEN, MAX_KEYLEN, RANK_WILDCARD, GLOBAL, BOOL, STRING, UINT32);
    keys!(APPNUM, COLLECT_DATA, JOB_SIZE, LOCAL_SIZE, OPTIONAL);
    layout!(abi::Proc, "pmix_proc_t", nspace, rank);
    layout!(abi::Value, "pmix_value_t", r#type, data, data.flag, data.string, data.uint32);
    layout!(abi::Info, "pmix_info_t", key, flags, value);
    println!("assert(sizeof(pmix_scope_t) == {});", size_of_val(&abi::GLOBAL));
    println!("assert(sizeof(pmix_status_t) == {});\n}}", size_of_val(&abi::SUCCESS));
}
