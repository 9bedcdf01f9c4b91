/* A case that sends one message of WHOLE_GIBS GiB + TAIL bytes. */
#include "check.h"
#include <stdint.h>
#include <string.h>

enum { GIB = 1 << 30, GUARD = 64 };

static uint64_t word_at(size_t i)
{
    return (i + 1) * UINT64_C(0x9e3779b97f4a7c15);
}

static MPI_Datatype message_type(void)
{
    MPI_Datatype parts[2] = {MPI_DATATYPE_NULL, MPI_BYTE}, type;
    int lengths[2] = {WHOLE_GIBS, TAIL};
    MPI_Aint offsets[2] = {0, (MPI_Aint)WHOLE_GIBS * GIB};

    MPI_Type_contiguous(GIB, MPI_BYTE, &parts[0]);
    MPI_Type_create_struct(2, lengths, offsets, parts, &type);
    MPI_Type_commit(&type);
    MPI_Type_free(&parts[0]);
    return type;
}

static void check_status(MPI_Status *status, MPI_Datatype type, MPI_Count bytes)
{
    MPI_Count elements;
    int count;

    MPI_Get_count(status, type, &count);
    CHECK(count == 1, "count in whole types is %d", count);
    MPI_Get_elements_x(status, type, &elements);
    CHECK(elements == bytes, "%lld elements, not %lld", (long long)elements, (long long)bytes);
    MPI_Get_elements(status, type, &count);
    CHECK(count == MPI_UNDEFINED, "elements as an int is %d, not MPI_UNDEFINED", count);
}

int main(int argc, char **argv)
{
    const size_t body = (size_t)WHOLE_GIBS * GIB, bytes = body + TAIL;
    MPI_Status status;
    MPI_Count type_size;
    int rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Datatype type = message_type();
    MPI_Type_size_x(type, &type_size);
    CHECK(type_size == (MPI_Count)bytes, "type size is %lld", (long long)type_size);

    uint64_t *words = malloc(bytes + GUARD);
    CHECK(words, "out of memory");
    unsigned char *tail = (unsigned char *)words + body;

    if (rank == 0) {
        for (size_t i = 0; i < body / 8; i++)
            words[i] = word_at(i);
        for (int i = 0; i < TAIL + GUARD; i++)
            tail[i] = (unsigned char)(i + 1);
        MPI_Send(words, 1, type, 1, 0, MPI_COMM_WORLD);
    } else {
        memset(words, 0xff, bytes + GUARD);
        MPI_Probe(0, 0, MPI_COMM_WORLD, &status);
        check_status(&status, type, bytes);
        MPI_Recv(words, 1, type, 0, 0, MPI_COMM_WORLD, &status);
        check_status(&status, type, bytes);
        for (size_t i = 0; i < body / 8; i++)
            CHECK(words[i] == word_at(i), "wrong data at byte %zu", 8 * i);
        for (int i = 0; i < TAIL + GUARD; i++)
            CHECK(tail[i] == (i < TAIL ? i + 1 : 0xff), "byte %zu is %d", body + i, tail[i]);
    }

    long extra = peak_mib() - (long)(bytes >> 20);
    CHECK(extra < 64, "rank %d used %ld MiB beyond its buffer", rank, extra);

    free(words);
    MPI_Type_free(&type);
    MPI_Finalize();
    return 0;
}
