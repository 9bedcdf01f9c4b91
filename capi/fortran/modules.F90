! The modules mpi and mpi_f08. Most of the files that they include are generated from the table.

#if !defined(__GFORTRAN__) || __GNUC__ < 8
#error "the modules need gfortran 8 or later, whose directives and array descriptors they rely on"
#endif

! What both modules have.
module weft_mpi_base
    implicit none
    include 'kinds.inc'
    include 'integers.inc'

    type, bind(C) :: MPI_Status
        integer(4) :: MPI_SOURCE, MPI_TAG, MPI_ERROR
        integer(4), private :: internal(MPI_STATUS_SIZE - 3)
    end type

#define HANDLE(T, eq, ne) type, bind(C) :: T; integer(4) :: MPI_VAL; end type; private :: eq, ne; \
    interface operator(==); module procedure eq; end interface; \
    interface operator(/=); module procedure ne; end interface
#include "handle_types.h"
#undef HANDLE

#define SIZED(T, name) private :: name; interface MPI_Sizeof; module procedure name; end interface; \
    interface PMPI_Sizeof; module procedure name; end interface
#include "sized_types.h"
#undef SIZED

contains

#define COMPARE(T, name, op) elemental logical function name(a, b); type(T), intent(in) :: a, b; \
    name = a%MPI_VAL op b%MPI_VAL; end function
#define HANDLE(T, eq, ne) COMPARE(T, eq, ==); COMPARE(T, ne, /=)
#include "handle_types.h"

#define SIZED(T, name) subroutine name(x, size, ierror); T, intent(in) :: x(..); \
    integer(4), intent(out) :: size; integer(4), optional, intent(out) :: ierror; \
    size = storage_size(x) / 8; if (present(ierror)) ierror = MPI_SUCCESS; end subroutine
#include "sized_types.h"

end module

module mpi
    use, intrinsic :: iso_c_binding, only: c_ptr
    use weft_mpi_base
    implicit none
    private :: c_ptr
    include 'handles.inc'
    include 'classic.inc'
    include 'interfaces.inc'
end module

module mpi_f08
    use, intrinsic :: iso_c_binding, only: c_ptr
    use weft_mpi_base
    implicit none
    private :: c_ptr
    include 'handles_f08.inc'

    ! Some nonblocking calls refuse an array section with gaps.
    logical, parameter :: MPI_SUBARRAYS_SUPPORTED = .false.
    logical, parameter :: MPI_ASYNC_PROTECTS_NONBLOCKING = .true.

    ! The library knows these by their addresses.
    integer(4), target, bind(C, name='weft_f08_bottom') :: MPI_BOTTOM
    integer(4), target, bind(C, name='weft_f08_in_place') :: MPI_IN_PLACE
    integer(4), target, bind(C, name='weft_f08_automatic') :: MPI_BUFFER_AUTOMATIC
    integer(4), target, bind(C, name='weft_f08_codes') :: MPI_ERRCODES_IGNORE(1)
    integer(4), target, bind(C, name='weft_f08_unweighted') :: MPI_UNWEIGHTED(1)
    integer(4), target, bind(C, name='weft_f08_weights_empty') :: MPI_WEIGHTS_EMPTY(1)
    character, target, bind(C, name='weft_f08_argv') :: MPI_ARGV_NULL(1)
    character, target, bind(C, name='weft_f08_argvs') :: MPI_ARGVS_NULL(1, 1)
    type(MPI_Status), target, bind(C, name='weft_f08_status') :: MPI_STATUS_IGNORE
    type(MPI_Status), target, bind(C, name='weft_f08_statuses') :: MPI_STATUSES_IGNORE(1)

    include 'callbacks_f08.inc'
    procedure(MPI_Comm_copy_attr_function) :: MPI_COMM_DUP_FN, MPI_COMM_NULL_COPY_FN
    procedure(MPI_Type_copy_attr_function) :: MPI_TYPE_DUP_FN, MPI_TYPE_NULL_COPY_FN
    procedure(MPI_Win_copy_attr_function) :: MPI_WIN_DUP_FN, MPI_WIN_NULL_COPY_FN
    procedure(MPI_Comm_delete_attr_function) :: MPI_COMM_NULL_DELETE_FN
    procedure(MPI_Type_delete_attr_function) :: MPI_TYPE_NULL_DELETE_FN
    procedure(MPI_Win_delete_attr_function) :: MPI_WIN_NULL_DELETE_FN
    procedure(MPI_Datarep_conversion_function) :: MPI_CONVERSION_FN_NULL
    procedure(MPI_Datarep_conversion_function_c) :: MPI_CONVERSION_FN_NULL_C

    include 'interfaces_f08.inc'
end module
