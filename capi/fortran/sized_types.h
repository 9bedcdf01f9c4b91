! The types that MPI_Sizeof takes.
SIZED(character(*), size_of_character)
SIZED(logical, size_of_logical)
SIZED(integer(1), size_of_integer1)
SIZED(integer(2), size_of_integer2)
SIZED(integer(4), size_of_integer4)
SIZED(integer(8), size_of_integer8)
SIZED(integer(16), size_of_integer16)
SIZED(real(4), size_of_real4)
SIZED(real(8), size_of_real8)
SIZED(real(16), size_of_real16)
SIZED(complex(4), size_of_complex4)
SIZED(complex(8), size_of_complex8)
SIZED(complex(16), size_of_complex16)
#ifdef __GFC_REAL_10__
SIZED(real(10), size_of_real10)
SIZED(complex(10), size_of_complex10)
#endif
