! What mpi_f08 adds: types, optional ierror, keywords, large counts and C pointers.
module operations
    use, intrinsic :: iso_c_binding
    use mpi_f08
    implicit none
contains
    subroutine append(left, right, count, datatype)
        type(c_ptr), value :: left, right
        integer(MPI_COUNT_KIND) :: count
        type(MPI_Datatype) :: datatype
        integer, pointer :: from(:), to(:)
        call c_f_pointer(left, from, [count])
        call c_f_pointer(right, to, [count])
        if (datatype == MPI_INTEGER) to = 10 * from + to
    end subroutine
end module

program modern
    use operations
    implicit none
    integer :: rank, value, error, key, at, integers(MPI_STATUS_SIZE)
    integer, asynchronous :: heard
    integer, target :: room(1000)
    integer(MPI_COUNT_KIND) :: large
    integer(MPI_ADDRESS_KIND) :: attribute
    logical :: found
    type(MPI_Status) :: status
    type(MPI_Request) :: requests(2)
    type(MPI_Datatype) :: huge_type
    type(MPI_Comm) :: comm
    type(MPI_Op) :: op
    type(MPI_File) :: file
    type(MPI_Info) :: hints
    character(20) :: text
    type(c_ptr) :: address
    type(c_ptr), volatile :: attached
    class(*), allocatable :: anything

    call MPI_Init()
    call PMPI_Comm_rank(rank=rank, comm=MPI_COMM_WORLD)
    requests = MPI_REQUEST_NULL
    call MPI_Irecv(heard, 1, MPI_INTEGER, MPI_ANY_SOURCE, 5, MPI_COMM_WORLD, requests(2))
    call MPI_Send(rank, 1_MPI_COUNT_KIND, MPI_INTEGER, 1 - rank, 5, MPI_COMM_WORLD)
    call MPI_Waitany(2, requests, at, status=status)
    if (at /= 2 .or. heard /= 1 - rank .or. status%MPI_SOURCE /= heard) error stop 'receive'
    if (requests(2) /= MPI_REQUEST_NULL) error stop 'request'
    call MPI_Status_f082f(status, integers)
    if (integers(MPI_TAG) /= 5) error stop 'status'

    call MPI_Type_contiguous(2_MPI_COUNT_KIND**33, MPI_INTEGER, huge_type)
    call MPI_Type_size(huge_type, large)
    if (large /= 2_MPI_COUNT_KIND**35) error stop 'large count'
    call MPI_Op_create_c(append, .false., op)
    value = rank + 1
    call MPI_Allreduce(MPI_IN_PLACE, value, 1, MPI_INTEGER, op, MPI_COMM_WORLD)
    if (value /= 12) error stop 'operation'

    call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, key, 0_MPI_ADDRESS_KIND)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, key, -3_MPI_ADDRESS_KIND)
    call MPI_Comm_dup(MPI_COMM_WORLD, comm)
    call MPI_Comm_get_attr(comm, key, attribute, found)
    if (.not. found .or. attribute /= -3) error stop 'attribute'
    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_HOST, attribute, found)
    if (.not. found .or. attribute /= MPI_PROC_NULL) error stop 'predefined attribute'
    call MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN)
    call MPI_Recv(value, 1, MPI_INTEGER, 99, 0, comm, MPI_STATUS_IGNORE, error)
    if (error /= MPI_ERR_RANK) error stop 'ierror'

    attached = c_loc(room)
    call MPI_Buffer_attach(room, 4000)
    call MPI_Buffer_detach(address, value)
    if (.not. c_associated(address, attached) .or. value /= 4000) error stop 'detached buffer'

    call MPI_File_open(comm, 'numbers  ', MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, file)
    call MPI_File_get_info(file, hints)
    call MPI_Info_get(hints, 'filename', len(text), text, found)
    if (.not. found .or. text /= 'numbers') error stop 'the name as it was opened'
    call MPI_File_close(file)
    if (file /= MPI_FILE_NULL) error stop 'closed file'

    allocate(anything, source=comm)
    if (storage_size(anything) /= 32) error stop 'polymorphic handle'
    call MPI_Finalize()
end program
