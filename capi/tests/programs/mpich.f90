! What a program needs that calls Weft through MPICH's Fortran library.
program through_mpich
    implicit none
    include 'mpif.h'
    integer :: error, rank, key, copy, status(MPI_STATUS_SIZE), heard
    integer(MPI_ADDRESS_KIND) :: value
    logical :: found

    call MPI_Init(error)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
    call MPI_Sendrecv(rank, 1, MPI_INTEGER, 1 - rank, 5, heard, 1, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, &
                      MPI_COMM_WORLD, status, error)
    if (heard /= 1 - rank .or. status(MPI_SOURCE) /= heard .or. status(MPI_TAG) /= 5) error stop 'status'
    call MPI_Allreduce(MPI_IN_PLACE, heard, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
    if (heard /= 1) error stop 'in place'

    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_HOST, value, found, error)
    if (.not. found .or. value /= MPI_PROC_NULL) error stop 'predefined attribute'
    call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, key, value, error)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, key, -42_MPI_ADDRESS_KIND, error)
    call MPI_Comm_dup(MPI_COMM_WORLD, copy, error)
    call MPI_Comm_get_attr(copy, key, value, found, error)
    if (.not. found .or. value /= -42) error stop 'copied attribute'
    call MPI_Comm_free(copy, error)
    call MPI_Finalize(error)
end program
