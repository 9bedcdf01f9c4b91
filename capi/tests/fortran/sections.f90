! Array sections as the buffers of mpi_f08. Fortran's own assignments say what each call must do.
program sections
    use mpi_f08
    implicit none
    type pair
        integer :: key
        real(8) :: value
    end type
    integer, asynchronous :: cube(5, 6, 7), line(210)
    integer :: start(5, 6, 7), wanted(5, 6, 7), rank, i, error, length
    integer, allocatable :: grown(:)
    type(pair), target, asynchronous :: pairs(4)
    integer, pointer, asynchronous :: keys(:)
    character(3), asynchronous :: words(4)
    character(:), allocatable :: deferred(:)
    character(MPI_MAX_ERROR_STRING) :: text
    type(MPI_Request) :: request
    type(MPI_Datatype) :: two
    type(MPI_Win) :: window

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    start = reshape([(i, i = 1, 210)], shape(start))
    line = [(-i, i = 1, 210)]

    call every_count(1, 5, 2, 6, 1, -2)
    call every_count(2, 4, 1, 1, 6, 1)
    call every_count(1, 5, 1, 2, 5, 1)
    call every_count(1, 5, 1, 1, 6, 1)
    call every_count(5, 1, -1, 3, 3, 1)

    ! A blocking call takes any section, whatever it does with it.
    cube = start
    call MPI_Allreduce(MPI_IN_PLACE, cube(2, ::2, :), 21, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
    call MPI_Allgather(line(rank + 1:5:2), 2, MPI_INTEGER, cube(4, 1, 7:1:-2), 2, MPI_INTEGER, MPI_COMM_WORLD)
    wanted = start
    wanted(2, ::2, :) = 2 * start(2, ::2, :)
    wanted(4, 1, 7:1:-2) = [-1, -3, -2, -4]
    if (any(cube /= wanted)) error stop 'collectives'

    ! Descriptors of other origins: a component, strings, an expression and a reallocated array.
    pairs = pair(0, 0.5d0)
    keys => pairs%key
    call receive_into(keys)
    grown = line(:2)
    grown = [grown, 7, 8]
    call MPI_Send(grown, 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    if (any(pairs%key /= [-1, -2, 7, 8]) .or. any(pairs%value /= 0.5d0)) error stop 'pointer to components'
    call MPI_Allreduce(cshift(grown, 1), pairs%key, 4, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
    if (any(pairs%key /= [-4, 14, 16, -2]) .or. any(pairs%value /= 0.5d0)) error stop 'components'
    words = '...'
    deferred = ['ab', 'cd', 'ef']
    call MPI_Irecv(words(::2), 6, MPI_CHARACTER, 0, 0, MPI_COMM_SELF, request)
    call MPI_Send(deferred, 6, MPI_CHARACTER, 0, 0, MPI_COMM_SELF)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    if (any(words /= ['abc', '...', 'def', '...'])) error stop 'strings'

    cube = start
    call MPI_Win_create(line, 840_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, window)
    call MPI_Win_fence(0, window)
    call MPI_Get(cube(1, 1, :), 7, MPI_INTEGER, 1 - rank, 0_MPI_ADDRESS_KIND, 7, MPI_INTEGER, window)
    call MPI_Win_fence(0, window)
    if (any(cube(1, 1, :) /= line(:7)) .or. any(cube(2:, :, :) /= start(2:, :, :))) error stop 'get'
    call MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN)
    call MPI_Put(cube(1, 1, :), 8, MPI_INTEGER, 0, 0_MPI_ADDRESS_KIND, 8, MPI_INTEGER, window, error)
    call refused('MPI_Put: origin_addr is an array section with gaps, and is too small')
    call MPI_Win_free(window)

    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN)
    call MPI_Iallreduce(MPI_IN_PLACE, line(::2), 2, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, request, error)
    call refused('MPI_Iallreduce: recvbuf is an array section')
    call MPI_Type_contiguous(2, MPI_INTEGER, two)
    call MPI_Type_commit(two)
    call MPI_Isend(line(::2), 1, two, 0, 0, MPI_COMM_WORLD, request, error)
    call refused('would lie across')
    call MPI_Finalize()

contains

    ! Receives each possible number of elements into a section, with and without blocking.
    subroutine every_count(a, b, c, d, e, f)
        integer, intent(in) :: a, b, c, d, e, f
        integer, allocatable :: flat(:)
        integer :: count
        do count = 0, size(cube(a:b:c, d:e:f, ::3))
            flat = pack(start(a:b:c, d:e:f, ::3), .true.)
            flat(:count) = line(:count)
            wanted = start
            wanted(a:b:c, d:e:f, ::3) = reshape(flat, shape(wanted(a:b:c, d:e:f, ::3)))
            cube = start
            call MPI_Irecv(cube(a:b:c, d:e:f, ::3), count, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request)
            call MPI_Send(line, count, MPI_INTEGER, 0, 0, MPI_COMM_SELF)
            call MPI_Wait(request, MPI_STATUS_IGNORE)
            if (any(cube /= wanted)) error stop 'nonblocking'
            cube = start
            call MPI_Sendrecv(wanted(a:b:c, d:e:f, ::3), count, MPI_INTEGER, 0, 0, cube(a:b:c, d:e:f, ::3), count, &
                              MPI_INTEGER, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE)
            if (any(cube /= wanted)) error stop 'blocking'
        end do
    end subroutine

    ! Where gfortran can see that an array is of components, it passes a copy of its own.
    subroutine receive_into(array)
        integer, pointer, asynchronous :: array(:)
        call MPI_Irecv(array, 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request)
    end subroutine

    subroutine refused(why)
        character(*), intent(in) :: why
        if (error /= MPI_ERR_BUFFER) error stop 'not refused: ' // why
        call MPI_Error_string(error, text, length)
        if (index(text, why) == 0) error stop trim(text)
    end subroutine
end program
