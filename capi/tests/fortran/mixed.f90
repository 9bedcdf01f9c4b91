! Fortran and the C of mixed.c share handles, statuses and attributes, and both can be profiled.
program mixed
    use mpi
    implicit none
    integer :: error, comm, key, copy, request, status(MPI_STATUS_SIZE), barriers
    integer, volatile :: heard
    integer(MPI_ADDRESS_KIND) :: value
    integer, external :: barriers_in_c
    logical :: found
    common /profile/ barriers

    barriers = 0
    call start_in_c(comm, key)
    call MPI_Comm_get_attr(comm, key, value, found, error)
    if (.not. found .or. value /= 17) error stop 'attribute from C'
    call MPI_Comm_set_attr(comm, key, -42_MPI_ADDRESS_KIND, error)
    call MPI_Comm_dup(comm, copy, error)
    call MPI_Comm_free(comm, error)
    call MPI_Irecv(heard, 1, MPI_INTEGER, 0, 6, MPI_COMM_SELF, request, error)
    call finish_in_c(copy, key, request, status, MPI_STATUS_IGNORE)
    if (heard /= -42 .or. status(MPI_TAG) /= 6 .or. request /= MPI_REQUEST_NULL) error stop 'request'

    call MPI_Barrier(copy, error)
    if (barriers /= 1) error stop 'profiling in Fortran'
    if (barriers_in_c() /= 1) error stop 'profiling in C'
    call MPI_Finalize(error)
end program

subroutine MPI_Barrier(comm, error)
    integer, intent(in) :: comm
    integer :: error, barriers
    common /profile/ barriers
    barriers = barriers + 1
    call PMPI_Barrier(comm, error)
end subroutine
