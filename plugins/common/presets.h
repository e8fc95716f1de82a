/* Takes the optional parameters that the user has not set from a preset. */
#ifndef COMMON_PRESETS_H
#define COMMON_PRESETS_H

#include <desim/plugin.h>
#include <glib.h>
#include <string.h>

/* `parameters` and `preset` point to the struct that `fields` describes. Its DS_OPTIONAL members
 * must be scalars. */
static inline void apply_preset(const ds_context *ctx, const ds_field *fields, void *parameters,
                                const void *preset)
{
    static_assert(sizeof(double) == sizeof(uint64_t));
    for (const ds_field *field = fields; field->name; field++) {
        char *destination = (char *)parameters + field->offset;
        const char *source = (const char *)preset + field->offset;
        bool is_32_bit = field->type == DS_FIELD_COUNT || field->type == DS_FIELD_CHOICE;
        size_t number_size = is_32_bit ? sizeof(uint32_t) : sizeof(uint64_t);

        if (field->type == DS_FIELD_TABLE) {
            apply_preset(ctx, field->table, destination, source);
        } else if (g_strcmp0(field->fallback, DS_OPTIONAL) == 0 && !ds_is_set(ctx, field->name)) {
            memcpy(destination, source, field->type == DS_FIELD_BOOL ? sizeof(bool) : number_size);
        }
    }
}

#endif
