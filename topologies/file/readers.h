/* The readers of topology/file. Each creates the fabric's nodes and links. */
#ifndef FILE_READERS_H
#define FILE_READERS_H

#include "topologies/common/grid_builder.h"

/* Nodes from `rank_count` on are switches. If it is 0, every node is a rank. */
bool read_edge_list(ds_fabric *fabric, const char *path, uint32_t rank_count);

bool read_anynet(ds_fabric *fabric, const char *path);

#endif
