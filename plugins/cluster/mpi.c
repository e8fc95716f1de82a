/* The cluster transport of desim sweep, on Open MPI. It is a separate module, so that only a sweep
 * under a launcher loads the library. MPI's default error handler aborts the job on any error. */
#include "plugins/common/cluster_transport.h"

#include <glib.h>
#include <mpi.h>

struct mpi {
    int rank, rank_count;
};

static bool mpi_setup(ds_context *ctx, void *state)
{
    struct mpi *mpi = state;

    if (MPI_Init(nullptr, nullptr) != MPI_SUCCESS) {
        return ds_fail(ctx, "MPI_Init failed");
    }
    MPI_Comm_rank(MPI_COMM_WORLD, &mpi->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &mpi->rank_count);
    return true;
}

static void mpi_release(void *state)
{
    const struct mpi *mpi = state;

    if (mpi->rank_count > 0) {
        MPI_Finalize();
    }
}

static uint32_t mpi_get_rank(void *state)
{
    return (uint32_t)((struct mpi *)state)->rank;
}

static uint32_t mpi_get_rank_count(void *state)
{
    return (uint32_t)((struct mpi *)state)->rank_count;
}

static void mpi_send(void *, uint32_t destination_rank, const void *data, size_t size)
{
    MPI_Send(data, (int)size, MPI_BYTE, (int)destination_rank, 0, MPI_COMM_WORLD);
}

static void *mpi_receive(void *, uint32_t *source_rank, size_t *size)
{
    MPI_Status status;
    int has_message = 0;
    int byte_count = 0;

    /* A failed probe runs MPI's progress engine, so a second probe may find a new message. */
    for (int attempt = 0; attempt < 2 && !has_message; attempt++) {
        MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &has_message, &status);
    }
    if (!has_message) {
        return nullptr;
    }
    MPI_Get_count(&status, MPI_BYTE, &byte_count);
    void *data = g_malloc((size_t)byte_count + 1);

    MPI_Recv(data, byte_count, MPI_BYTE, status.MPI_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    *source_rank = (uint32_t)status.MPI_SOURCE;
    *size = (size_t)byte_count;
    return data;
}

static const struct cluster_transport_ops ops = {mpi_get_rank, mpi_get_rank_count, mpi_send,
                                                 mpi_receive};
static const ds_offer offers[] = {DS_OFFER("cluster", ops), DS_END};

DS_PLUGIN(cluster, mpi, struct mpi, .offers = offers, .setup = mpi_setup, .release = mpi_release,
          .summary = "Distributes a sweep over the ranks of mpirun or srun; desim sweep loads it");
