/* Sums i * (rank + 1) + the number in the file "offset" over the ranks, and says on how many hosts they ran.
 * Each rank takes i from its own environment. With HOLD set, each notes that it has begun and then waits for ever. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_RANKS = 64, NAME_BYTES = 64 };

int main(int argc, char **argv) {
    char host[NAME_BYTES] = "", hosts[MOST_RANKS][NAME_BYTES];
    int rank, ranks, offset, own, sum, distinct = 0;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    FILE *file = fopen("offset", "r");
    if (ranks > MOST_RANKS || !getenv("i") || !file || fscanf(file, "%d", &offset) != 1) {
        fprintf(stderr, "rank %d lacks the parameter i or the file offset\n", rank);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    own = atoi(getenv("i")) * (rank + 1) + offset;
    gethostname(host, NAME_BYTES - 1);
    MPI_Reduce(&own, &sum, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
    MPI_Gather(host, NAME_BYTES, MPI_CHAR, hosts, NAME_BYTES, MPI_CHAR, 0, MPI_COMM_WORLD);
    if (getenv("HOLD")) {
        FILE *notes = fopen(getenv("HOLD"), "a");
        fprintf(notes, "%s\n", host);
        fclose(notes);
        for (;;) pause();
    }
    if (rank == 0) {
        for (int one = 0; one < ranks; one++) {
            int first = 0;
            while (strcmp(hosts[first], hosts[one])) first++;
            distinct += first == one;
        }
        printf("sum=%d\nranks=%d\nhosts=%d\n", sum, ranks, distinct);
    }
    return MPI_Finalize();
}
