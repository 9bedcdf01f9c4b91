! Counts the ranks.
program count_ranks
  use mpi_f08
  implicit none
  integer :: rank, ranks

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Reduce(1, ranks, 1, MPI_INTEGER, MPI_SUM, 0, MPI_COMM_WORLD)
  if (rank == 0) print '(i0, a)', ranks, ' ranks'
  call MPI_Finalize()
end program
