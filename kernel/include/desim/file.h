/* Reading and writing entire files. Returned buffers end in a NUL; the caller must free() them. */
#ifndef DESIM_FILE_H
#define DESIM_FILE_H

#include <desim/error.h>
#include <stddef.h>

/* A file that is missing, or longer than `limit`, is DS_BAD_INPUT. `size` may be nullptr. */
char *ds_file_read(const char *path, size_t limit, size_t *size, ds_error *error);

/* The same for text, which must be UTF-8. A byte-order mark is removed. */
char *ds_text_read(const char *path, size_t limit, size_t *size, ds_error *error);

/* Writes a file atomically. A nullptr path, or "-", is standard output. */
bool ds_file_write(const char *path, const void *data, size_t size, ds_error *error);

typedef struct ds_file_content {
    const char *path;
    const void *data;
    size_t size;
} ds_file_content;

/* The same for a set of files: none is replaced unless all could be written. */
bool ds_file_write_all(const ds_file_content *files, size_t count, ds_error *error);

/* The digest of a file's content, as a result stores it: "xxh128:" and 32 hexadecimal digits.
 * Returns nullptr unless `path` is a readable regular file. */
char *ds_file_compute_digest(const char *path);

/* The absolute path of `name`: in the current directory, or else among the examples. */
char *ds_file_find(const char *name);

/* The absolute path of an installed data file, such as "examples/phold.graph". */
char *ds_data_path(const char *name);

#endif
