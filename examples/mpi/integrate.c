/* Integrates x^power over [0, 1] by the midpoint rule. Each rank sums its share of the steps. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    const long steps = 1000000;
    int rank, ranks;
    double share = 0, integral;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    /* Every rank has the task's parameters in its environment. */
    const char *power = getenv("power");
    if (power == NULL) {
        fprintf(stderr, "rank %d has no variable named power\n", rank);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    for (long step = rank; step < steps; step += ranks) {
        share += pow((step + 0.5) / steps, atof(power)) / steps;
    }
    MPI_Reduce(&share, &integral, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0) {
        printf("integral=%.6f\nranks=%d\n", integral, ranks);
    }
    return MPI_Finalize();
}
