! Each kind of argument that mpif.h and `use mpi` convert. It is built for both, and for MPICH's ABI.
module binding
#ifdef HEADER
    include 'mpif.h'
#else
    use mpi
#endif
end module

module checks
    use binding
    implicit none
    integer, parameter :: aint = MPI_ADDRESS_KIND
    integer :: error, rank, heard(2)
contains
    subroutine sentinels()
        integer, volatile :: value
        integer :: at_bottom, graph, sources, destinations, none(1)
        integer(aint) :: address(1)
        logical :: weighted
        value = rank + 1
        call MPI_Allreduce(MPI_IN_PLACE, value, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
        if (value /= 3) error stop 'MPI_IN_PLACE'
        value = rank
        call MPI_Get_address(value, address(1), error)
        call MPI_Type_create_struct(1, [1], address, [MPI_INTEGER], at_bottom, error)
        call MPI_Type_commit(at_bottom, error)
        call MPI_Sendrecv_replace(MPI_BOTTOM, 1, at_bottom, 1 - rank, 1, 1 - rank, 1, MPI_COMM_WORLD, &
                                  MPI_STATUS_IGNORE, error)
        if (value /= 1 - rank) error stop 'MPI_BOTTOM'
        if (any(MPI_STATUS_IGNORE /= 0)) error stop 'MPI_STATUS_IGNORE was written'
        call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 0, none, MPI_UNWEIGHTED, 0, none, MPI_UNWEIGHTED, &
                                            MPI_INFO_NULL, .false., graph, error)
        call MPI_Dist_graph_neighbors_count(graph, sources, destinations, weighted, error)
        if (weighted) error stop 'MPI_UNWEIGHTED'
    end subroutine

    subroutine strings()
        character(MPI_MAX_OBJECT_NAME) :: name
        character(8) :: value
        integer :: length, info
        logical :: found
        name = repeat('x', len(name))
        call MPI_Comm_set_name(MPI_COMM_SELF, ' me  ', error)
        call MPI_Comm_get_name(MPI_COMM_SELF, name, length, error)
        if (name /= ' me' .or. length /= 3) error stop 'name'
        call MPI_Info_create(info, error)
        call MPI_Info_set(info, '  key ', ' a value that is long ', error)
        call MPI_Info_get(info, 'key', 100, value, found, error)
        if (.not. found .or. value /= 'a value') error stop 'cut value'
        length = 0
        value = 'kept'
        call MPI_Info_get_string(info, 'key', length, value, found, error)
        if (length /= 20 .or. value /= 'kept') error stop 'length alone'
        length = 3
        call MPI_Info_get_string(info, 'key', length, value, found, error)
        if (length /= 20 .or. value /= 'a v') error stop 'measured value'
        call MPI_Info_get(info, 'other', 8, value, found, error)
        if (found .or. value /= 'a v') error stop 'absent value'
        call MPI_Info_free(info, error)
        if (info /= MPI_INFO_NULL) error stop 'freed handle'
    end subroutine

    ! More requests than are converted on the stack.
    subroutine indices()
        integer :: requests(100), found(100), statuses(MPI_STATUS_SIZE, 100), count, value
        requests = MPI_REQUEST_NULL
        call MPI_Waitany(100, requests, count, MPI_STATUS_IGNORE, error)
        if (count /= MPI_UNDEFINED) error stop 'no index'
        call MPI_Irecv(value, 1, MPI_INTEGER, 0, 4, MPI_COMM_SELF, requests(100), error)
        call MPI_Send(7, 1, MPI_INTEGER, 0, 4, MPI_COMM_SELF, error)
        call MPI_Waitsome(100, requests, count, found, statuses, error)
        if (count /= 1 .or. found(1) /= 100 .or. statuses(MPI_TAG, 1) /= 4) error stop 'indices'
        call MPI_Ibarrier(MPI_COMM_WORLD, requests(1), error)
        call MPI_Waitany(100, requests, count, statuses(:, 1), error)
        if (count /= 1 .or. any(requests /= MPI_REQUEST_NULL)) error stop 'index'
    end subroutine

    subroutine lists_of_types()
        integer :: line, sent(2), types(2), dims(1), coords(1)
        logical :: periods(1)
        types = MPI_INTEGER
        sent = 10 * rank + [0, 1]
        call MPI_Alltoallw(sent, [1, 1], [0, 4], types, heard, [1, 1], [0, 4], types, MPI_COMM_WORLD, error)
        if (any(heard /= [0, 10] + rank)) error stop 'alltoallw'
        call MPI_Cart_create(MPI_COMM_WORLD, 1, [2], [.false.], .true., line, error)
        call MPI_Cart_get(line, 1, dims, periods, coords, error)
        if (periods(1)) error stop 'logical array'
        call MPI_Neighbor_alltoallw(sent, [1, 1], [0_aint, 4_aint], types, heard, [1, 1], [0_aint, 4_aint], types, &
                                    line, error)
        if (heard(2 - rank) /= merge(10, 1, rank == 0)) error stop 'neighbor_alltoallw'
    end subroutine

    subroutine callbacks()
        integer :: op, handler, comm, key, request, status(MPI_STATUS_SIZE), value
        integer(aint) :: attribute
        integer(aint), volatile :: frees
        logical :: found
        call MPI_Op_create(append, .false., op, error)
        call MPI_Allreduce(rank + 1, value, 1, MPI_INTEGER, op, MPI_COMM_WORLD, error)
        if (value /= 12) error stop 'operation'

        call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_HOST, attribute, found, error)
        if (.not. found .or. attribute /= MPI_PROC_NULL) error stop 'predefined attribute'
        call MPI_Comm_create_keyval(add_state, MPI_COMM_NULL_DELETE_FN, key, 2_aint**40, error)
        call MPI_Comm_set_attr(MPI_COMM_WORLD, key, -1_aint, error)
        call MPI_Comm_dup(MPI_COMM_WORLD, comm, error)
        call MPI_Comm_get_attr(comm, key, attribute, found, error)
        if (.not. found .or. attribute /= 2_aint**40 - 1) error stop 'copied attribute'

        call MPI_Comm_create_errhandler(note, handler, error)
        call MPI_Comm_set_errhandler(comm, handler, error)
        call MPI_Send(value, 1, MPI_INTEGER, 99, 0, comm, error)
        if (error /= MPI_ERR_RANK .or. any(heard /= [comm, MPI_ERR_RANK])) error stop 'handler'

        frees = 0
        call MPI_Grequest_start(query, count_free, cancel, frees, request, error)
        call MPI_Grequest_complete(request, error)
        call MPI_Wait(request, status, error)
        if (status(MPI_TAG) /= 9 .or. frees /= 1) error stop 'generalised request'

        call MPI_Register_datarep('mine', MPI_CONVERSION_FN_NULL, MPI_CONVERSION_FN_NULL, note, 0_aint, error)
        if (error /= MPI_SUCCESS) error stop 'MPI_CONVERSION_FN_NULL'
    end subroutine

    subroutine append(left, right, count, datatype)
        integer :: count, left(count), right(count), datatype
        if (datatype == MPI_INTEGER) right = 10 * left + right
    end subroutine

    subroutine add_state(comm, key, state, old, new, flag, code)
        integer :: comm, key, code
        integer(aint) :: state, old, new
        logical :: flag
        new = old + state
        flag = comm == MPI_COMM_WORLD
        code = MPI_SUCCESS
    end subroutine

    subroutine note(comm, code)
        integer :: comm, code
        heard = [comm, code]
    end subroutine

    subroutine query(state, status, code)
        integer(aint) :: state
        integer :: status(MPI_STATUS_SIZE), code
        status(MPI_TAG) = 9
        code = MPI_SUCCESS
    end subroutine

    subroutine count_free(state, code)
        integer(aint) :: state
        integer :: code
        state = state + 1
        code = MPI_SUCCESS
    end subroutine

    subroutine cancel(state, is_complete, code)
        integer(aint) :: state
        logical :: is_complete
        integer :: code
        error stop 'cancelled'
    end subroutine

    ! Each child checks its own arguments.
    subroutine spawning()
        character(4096) :: commands(2)
        character(8) :: arguments(2, 3)
        integer :: children
        call get_command_argument(0, commands(1))
        commands(2) = commands(1)
        arguments(1, :) = [character(8) :: ' a b', '0', '']
        arguments(2, :) = [character(8) :: 'a b', '1', '']
        call MPI_Comm_spawn_multiple(2, commands, arguments, [1, 1], [MPI_INFO_NULL, MPI_INFO_NULL], 0, &
                                     MPI_COMM_WORLD, children, MPI_ERRCODES_IGNORE, error)
        call MPI_Comm_disconnect(children, error)
    end subroutine
end module

program classic
    use checks
    implicit none
    character(MPI_MAX_LIBRARY_VERSION_STRING) :: text
    integer :: parent, length

    call MPI_Init(error)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
    call MPI_Comm_get_parent(parent, error)
    if (parent == MPI_COMM_NULL) then
        call MPI_Get_library_version(text, length, error)
        if (text(:5) /= 'Weft ' .or. len_trim(text) /= length) error stop 'version'
        call sentinels()
        call strings()
        call indices()
        call lists_of_types()
        call callbacks()
        call spawning()
    else
        call get_command_argument(1, text(:3), length)
        call get_command_argument(2, text(4:))
        if (command_argument_count() /= 2 .or. length /= 3 .or. text /= 'a b' // achar(48 + rank)) error stop 'arguments'
        call MPI_Comm_disconnect(parent, error)
    end if
#ifndef HEADER
    call MPI_Sizeof([1d0], length, error)
    if (length /= 8) error stop 'size'
#endif
    call MPI_Finalize(error)
end program
