/* The cache key of a point: a SHA-1 digest of everything that its result depends on. That is its
 * resolved graph, the content of its input files and plugins, and the installed binaries. */
#ifndef SWEEP_CACHE_KEY_H
#define SWEEP_CACHE_KEY_H

#include "point.h"

/* The digests that are computed once per sweep. */
struct digest_cache {
    GHashTable *file_digests; /* path -> digest */
    char *installation_digest;
    char *examples_path; /* a result names an example relative to this */
};

void digest_cache_init(struct digest_cache *cache);
void digest_cache_release(struct digest_cache *cache);

bool compute_cache_key(struct digest_cache *cache, const ds_value *graph, char key[CACHE_KEY_SIZE],
                       ds_error *error);

/* Whether each file in a result's `inputs` still has its digest. A plugin may compute the name of
 * such a file during set-up, so that the cache key cannot cover it. */
bool are_inputs_unchanged(struct digest_cache *cache, const ds_value *inputs);

#endif
