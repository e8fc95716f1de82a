/* The protocol between hosts and memories on a duplex port, and address interleaving for hosts.
 *
 * A host sends requests, each for a contiguous range of bytes. A memory admits them in FIFO order
 * and drops none. Each request selects its response: none, one on completion, or one on admission.
 * The last is for credit-based flow control. */
#ifndef DESIM_MEMORY_H
#define DESIM_MEMORY_H

#include <desim/plugin.h>

constexpr uint64_t DS_MEMORY_MAX_ADDRESS = UINT64_C(1) << 40;
constexpr uint32_t DS_MEMORY_MAX_BYTES = UINT32_C(1) << 28;
constexpr uint32_t DS_MEMORY_MAX_ID = UINT32_C(1) << 24;

/* The kind of response, which is also the tag of the response event. */
typedef enum ds_memory_answer {
    DS_MEMORY_SILENT,   /* no response */
    DS_MEMORY_DONE,     /* its data is the request's id */
    DS_MEMORY_ADMITTED, /* its data is a credit count: the number of free queue entries */
} ds_memory_answer;

/* ABI: frozen, because its encoding takes every bit of an event's tag and data. */
typedef struct ds_memory_request {
    uint64_t address; /* below DS_MEMORY_MAX_ADDRESS */
    uint32_t bytes;   /* 1 .. DS_MEMORY_MAX_BYTES */
    uint32_t id;      /* below DS_MEMORY_MAX_ID */
    bool write;
    ds_memory_answer answer;
} ds_memory_request;

/* Encodes `request` in an event, and sends it as ds_send() does. */
static inline void ds_memory_send(ds_context *ctx, uint32_t port, uint32_t peer, ds_time delay,
                                  ds_memory_request request)
{
    ds_send(ctx, port, peer, delay, request.bytes << 3 | request.answer << 1 | request.write,
            request.address << 24 | request.id);
}

/* Decodes an event that ds_memory_send() sent. */
static inline ds_memory_request ds_memory_request_of(const ds_event *event)
{
    return (ds_memory_request){.address = event->data >> 24,
                               .bytes = event->tag >> 3,
                               .id = (uint32_t)(event->data % DS_MEMORY_MAX_ID),
                               .write = event->tag & 1,
                               .answer = (ds_memory_answer)(event->tag >> 1 & 3)};
}

/* An address space that is interleaved over `peers` consecutive peers of `port`, in blocks of
 * `interleave` bytes. ABI: new members are taken from `reserved`. */
typedef struct ds_memory_map {
    uint32_t port, first_peer, peers;
    uint64_t interleave;
    uint64_t reserved[2]; /* zero */
} ds_memory_map;

#define DS_MEMORY_INTERLEAVE(type, member)                                                   \
    DS_SIZE(type, member, "2KiB", "Block size for interleaving addresses over the memories", \
            .min = 1, .max = 1 << 30)

/* Returns the peer that holds `address`, and sets *local_address to the address within it. */
static inline uint32_t ds_memory_locate(const ds_memory_map *map, uint64_t address,
                                        uint64_t *local_address)
{
    uint64_t block = address / map->interleave;

    *local_address = block / map->peers * map->interleave + address % map->interleave;
    return map->first_peer + (uint32_t)(block % map->peers);
}

/* Reads or writes any number of bytes. Returns the number of requests that it sent, each of which
 * gets a DS_MEMORY_DONE response with `id`. */
uint32_t ds_memory_transfer(ds_context *ctx, const ds_memory_map *map, ds_time delay,
                            uint64_t address, uint64_t bytes, bool is_write, uint32_t id);

#endif
