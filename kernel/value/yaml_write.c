/* The YAML writer. */
#include "value_internal.h"

#include <yaml.h>

static int add_scalar(yaml_document_t *document, const char *text, bool is_text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);

    return yaml_document_add_scalar(document, nullptr, (yaml_char_t *)valid, -1,
                                    is_text && is_yaml_null(text) ? YAML_SINGLE_QUOTED_SCALAR_STYLE
                                                                  : YAML_ANY_SCALAR_STYLE);
}

static bool has_only_scalars(const ds_value *value)
{
    for (size_t i = 0; i < ds_length(value); i++) {
        if (ds_length(ds_item(value, i))) {
            return false;
        }
    }
    return true;
}

static int add_node(yaml_document_t *document, const ds_value *value, bool is_root)
{
    bool is_flow_style = !is_root && has_only_scalars(value);
    int node = 0;

    if (ds_type_of(value) == DS_VALUE_LIST) {
        node = yaml_document_add_sequence(document, nullptr,
                                          is_flow_style ? YAML_FLOW_SEQUENCE_STYLE
                                                        : YAML_BLOCK_SEQUENCE_STYLE);
    } else if (ds_type_of(value) == DS_VALUE_MAP) {
        node = yaml_document_add_mapping(
            document, nullptr, is_flow_style ? YAML_FLOW_MAPPING_STYLE : YAML_BLOCK_MAPPING_STYLE);
    } else {
        const char *text = ds_as_text(value);
        return add_scalar(document, text ? text : "null", text != nullptr);
    }
    for (size_t i = 0; i < ds_length(value); i++) {
        int item = add_node(document, ds_item(value, i), false);

        if (ds_key(value, i)) {
            yaml_document_append_mapping_pair(document, node,
                                              add_scalar(document, ds_key(value, i), true), item);
        } else {
            yaml_document_append_sequence_item(document, node, item);
        }
    }
    return node;
}

// NOLINTNEXTLINE(readability-non-const-parameter): libyaml's signature
static int append_bytes(void *out, unsigned char *bytes, size_t size)
{
    g_string_append_len(out, (const char *)bytes, (gssize)size);
    return 1;
}

void write_yaml(GString *out, const ds_value *value)
{
    yaml_emitter_t emitter;
    yaml_document_t document;

    yaml_document_initialize(&document, nullptr, nullptr, nullptr, 1, 1);
    add_node(&document, value, true);
    yaml_emitter_initialize(&emitter);
    yaml_emitter_set_output(&emitter, append_bytes, out);
    yaml_emitter_set_unicode(&emitter, 1);
    yaml_emitter_set_width(&emitter, 90);
    yaml_emitter_dump(&emitter, &document);
    yaml_emitter_delete(&emitter);
}
