# A project that finds MPI as its users' projects do, and runs a program in each of LANGUAGES.
cmake_minimum_required(VERSION 3.10)
project(uses_mpi LANGUAGES ${LANGUAGES})

set(MPI_DETERMINE_LIBRARY_VERSION ON)
find_package(MPI 5.0 REQUIRED COMPONENTS ${LANGUAGES})

set(suffix_C c)
set(suffix_CXX cc)
set(suffix_Fortran f90)
enable_testing()
foreach(language ${LANGUAGES})
  if(NOT MPI_${language}_LIBRARY_VERSION_STRING MATCHES "^Weft")
    message(FATAL_ERROR "${language} has another MPI: ${MPI_${language}_LIBRARY_VERSION_STRING}")
  endif()
  add_executable(ranks_${language} ranks.${suffix_${language}})
  target_link_libraries(ranks_${language} MPI::MPI_${language})
  add_test(NAME ${language}
    COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 3 $<TARGET_FILE:ranks_${language}>)
  set_tests_properties(${language} PROPERTIES PASS_REGULAR_EXPRESSION "^3 ranks\n$")
endforeach()

if(MPI_Fortran_FOUND AND NOT
    (MPI_Fortran_HAVE_F77_HEADER AND MPI_Fortran_HAVE_F90_MODULE AND MPI_Fortran_HAVE_F08_MODULE))
  message(FATAL_ERROR "one of mpif.h, `use mpi` and `use mpi_f08` does not work")
endif()
